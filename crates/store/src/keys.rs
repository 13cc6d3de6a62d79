//! Every object key and prefix. They are part of the stored format, and `testdata/object_keys.txt` pins them.
//!
//! The data bucket, or a local store's directory:
//!
//! ```text
//! raw/<endpoint>/<profile>.<uid>/<run>/<content hash>.ndjson.zst   the records of a run
//! raw/<endpoint>/other/<run>/<content hash>.ndjson.zst             records that name no stream
//! raw/<endpoint>/<profile>.<uid>/judged.mark                       empty: the stream has been evaluated
//! ledgers/<endpoint>/<profile>.<uid>
//! ledgers/_awaited/<run>/<endpoint>/<profile>.<uid>                empty: the run is missing diagnostics
//! quarantine/<content hash>.ndjson
//! decisions/<number>.json                                          the decision log
//! decisions/...                                                    watched files, pending erasures, local secrets
//! feeds/<feed>/state.json, feeds/<feed>/<time>-<content hash>
//! outbox/<alert id>.json, alerts/<time>-<alert id>.json            unsent and sent alerts
//! receipts/...                                                     the results of `skep ingest`
//! state/...                                                        progress and caches
//! ```
//!
//! The uploads bucket, where write permission on a prefix determines which endpoints its records may name:
//!
//! ```text
//! devices/<device id>/...   one device, through IAM or through `receive`
//! fleet/...                 a log shipper, or `receive` with the fleet's key: any endpoint
//! ingest/...                `skep ingest`, which waits for a receipt: any endpoint
//! ```

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use skep_shared::{
    EndpointId, StreamId, Time, decision::WatchlistSource, record::Record, run::ChunkId, text::content_hash_hex,
};

pub const RAW_PREFIX: &str = "raw/";
const CHUNK_SUFFIX: &str = ".ndjson.zst";
/// Replaces the stream segment for records that name no stream.
pub(crate) const NO_STREAM_SEGMENT: &str = "other";

const LEDGERS_PREFIX: &str = "ledgers/";
pub(crate) const PENDING_DIAGNOSTICS_PREFIX: &str = "ledgers/_awaited/";

pub const QUARANTINE_PREFIX: &str = "quarantine/";
pub(crate) const QUARANTINE_SUFFIX: &str = ".ndjson";

pub const DECISIONS_PREFIX: &str = "decisions/";
/// Matches only the log's entries, whose numbers are padded with zeros.
pub(crate) const DECISION_ENTRIES_PREFIX: &str = "decisions/0";
pub(crate) const PENDING_ERASURES_PREFIX: &str = "decisions/erasing/";
const LISTS_PREFIX: &str = "decisions/lists/";
pub(crate) const DEVICE_SECRET_KEY: &str = "decisions/device-secret";
pub(crate) const WEBHOOKS_SECRET_KEY: &str = "decisions/webhook";
pub(crate) const FEED_URLS_SECRET_KEY: &str = "decisions/feed-urls";

pub const FEEDS_PREFIX: &str = "feeds/";
pub(crate) const LIST_INDEXES_PREFIX: &str = "feeds/files/";
pub(crate) const LIST_INDEX_SUFFIX: &str = ".index";
const FEED_STATE_NAME: &str = "state.json";

pub(crate) const OUTBOX_PREFIX: &str = "outbox/";
pub(crate) const SENT_ALERTS_PREFIX: &str = "alerts/";
/// In the order in which an alert moves, so that a scan in this order misses no alert.
pub(crate) const ALERT_PREFIXES: [&str; 2] = [OUTBOX_PREFIX, SENT_ALERTS_PREFIX];

pub(crate) const RECEIPTS_PREFIX: &str = "receipts/";

pub(crate) const STATE_PREFIX: &str = "state/";
/// Matches the three keys that follow.
pub(crate) const DECISION_STATE_PREFIX: &str = "state/decisions.";
pub(crate) const DECISION_SNAPSHOT_KEY: &str = "state/decisions.snapshot";
pub(crate) const DECISION_PROGRESS_KEY: &str = "state/decisions.json";
pub(crate) const MIGRATED_EXCEPTIONS_KEY: &str = "state/decisions.exceptions.json";
pub(crate) const PACKAGE_INDEX_KEY: &str = "state/packages.summary";
pub(crate) const RECONCILIATION_REPORT_KEY: &str = "state/checkup.json";
pub(crate) const MESSAGE_FAILURES_PREFIX: &str = "state/failing/";
pub(crate) const STALE_ALERT_WATERMARK_KEY: &str = "state/alerts/silence.json";
pub(crate) const ALERTED_ROWS_PREFIX: &str = "state/alerts/rows/";
const ALERTED_ROWS_SHARD_COUNT: u32 = 64;

const DEVICES_PREFIX: &str = "devices/";
const INGEST_PREFIX: &str = "ingest/";

/// How many characters of an id [`encode_segment`] retains.
const MAX_READABLE_LENGTH: usize = 64;

/// Encodes `id` as one segment of a key or path: readable, short, and distinct on a case-insensitive file system.
pub fn encode_segment(id: &str) -> String {
    if id.is_empty() {
        return "_".into();
    }
    if id.len() <= MAX_READABLE_LENGTH && id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return id.into();
    }
    let readable: String = id
        .chars()
        .take(MAX_READABLE_LENGTH)
        .map(|character| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' })
        .collect();
    format!("{readable}~{}", &content_hash_hex(id.as_bytes())[..16])
}

/// Guesses the id that [`encode_segment`] encoded as `segment`, and returns it only if it encodes to `segment`.
fn decode_segment(segment: &str) -> Option<String> {
    let readable = segment.split('~').next().unwrap_or(segment);
    let dotted = readable.replace('_', ".");
    // An id that needed no replacement, `host:` and a host name, an id with dots, or the empty id.
    let candidates = [readable.into(), dotted.replacen('.', ":", 1), dotted, String::new()];
    candidates.into_iter().find(|id| encode_segment(id) == segment)
}

fn is_valid_segment(segment: &str) -> bool {
    !segment.is_empty() && !segment.starts_with('.')
}

// Raw

/// The key of a raw chunk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkKey {
    run_prefix: String,
    id: ChunkId,
}

impl ChunkKey {
    pub(crate) fn new(run_prefix: String, id: ChunkId) -> Self {
        Self { run_prefix, id }
    }

    /// Returns `None` if skep would not have written a chunk at `key`.
    pub fn parse(key: &str) -> Option<Self> {
        let (run_path, file_name) = key.rsplit_once('/')?;
        let segments: Vec<&str> = run_path.strip_prefix(RAW_PREFIX)?.split('/').collect();
        let mut hash = [0; _];
        hex::decode_to_slice(file_name.strip_suffix(CHUNK_SUFFIX)?, &mut hash).ok()?;
        let is_valid = segments.len() == 3 && segments.iter().all(|segment| is_valid_segment(segment));
        is_valid.then(|| Self { run_prefix: format!("{run_path}/"), id: ChunkId(hash) })
    }

    pub fn id(&self) -> ChunkId {
        self.id
    }

    pub fn run_prefix(&self) -> &str {
        &self.run_prefix
    }

    /// The last segment of [`Self::run_prefix`]: the encoded run id.
    pub fn run_segment(&self) -> &str {
        self.run_prefix[self.stream_prefix().len()..].trim_end_matches('/')
    }

    pub fn stream_prefix(&self) -> &str {
        let without_slash = &self.run_prefix[..self.run_prefix.len() - 1];
        without_slash.trim_end_matches(|character| character != '/')
    }

    /// Returns `true` if the key is under a stream's prefix.
    pub fn is_in_stream(&self) -> bool {
        self.stream_prefix().rsplit('/').nth(1) != Some(NO_STREAM_SEGMENT)
    }

    /// Returns `true` if the chunk's records name a run but no stream, as the scanner's diagnostics do.
    pub fn is_orphan(&self) -> bool {
        !self.is_in_stream() && self.run_segment() != encode_segment("")
    }

    /// Returns the prefixes that may contain orphan chunks of this chunk's run: its endpoint's, then the empty id's.
    pub fn format_orphan_prefixes(&self) -> [String; 2] {
        let endpoint_segment = self.run_prefix[RAW_PREFIX.len()..].split('/').next().unwrap_or_default();
        [endpoint_segment, &encode_segment("")]
            .map(|segment| format!("{RAW_PREFIX}{segment}/{NO_STREAM_SEGMENT}/{}/", self.run_segment()))
    }
}

impl fmt::Display for ChunkKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{CHUNK_SUFFIX}", self.run_prefix, hex::encode(self.id.0))
    }
}

impl Serialize for ChunkKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ChunkKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not the key of a chunk"))
    }
}

/// The raw prefix of one stream's runs, under the endpoint id with which they were sent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct StreamPrefix(String);

impl StreamPrefix {
    /// Returns the stream's id if the prefix determines it. Otherwise only a chunk's records do.
    pub fn parse_stream_id(&self) -> Option<StreamId> {
        let (endpoint_segment, stream_segment) =
            self.strip_prefix(RAW_PREFIX)?.trim_end_matches('/').split_once('/')?;
        let (profile, uid) = stream_segment.split_once('.')?;
        Some(StreamId {
            endpoint_id: decode_segment(endpoint_segment)?.as_str().into(),
            profile: decode_segment(profile)?.as_str().into(),
            uid: decode_segment(uid)?.into(),
        })
    }
}

impl TryFrom<String> for StreamPrefix {
    type Error = &'static str;

    fn try_from(prefix: String) -> Result<Self, Self::Error> {
        match prefix.split('/').collect_vec()[..] {
            ["raw", endpoint, stream, ""]
                if is_valid_segment(endpoint) && is_valid_segment(stream) && stream != NO_STREAM_SEGMENT =>
            {
                Ok(Self(prefix))
            }
            _ => Err("not the prefix of a stream"),
        }
    }
}

impl std::ops::Deref for StreamPrefix {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Returns `true` if `key` has a chunk's suffix but is not a valid chunk key.
pub fn is_misplaced_chunk(key: &str) -> bool {
    key.contains(CHUNK_SUFFIX) && ChunkKey::parse(key).is_none()
}

pub fn format_endpoint_prefix(endpoint_id: &EndpointId) -> String {
    format!("{RAW_PREFIX}{}/", encode_segment(endpoint_id))
}

pub fn format_stream_prefix(stream: &StreamId) -> StreamPrefix {
    StreamPrefix(format!("{RAW_PREFIX}{}/", format_stream_path(stream)))
}

/// Returns the raw prefixes of `stream`: one for each of `source_ids`, the ids under which its scans were sent.
pub fn format_source_prefixes(stream: &StreamId, source_ids: &BTreeSet<EndpointId>) -> Vec<StreamPrefix> {
    source_ids
        .iter()
        .map(|source_id| format_stream_prefix(&StreamId { endpoint_id: source_id.clone(), ..stream.clone() }))
        .collect()
}

/// Returns the prefix under which `record` lands. A record with no stream belongs to `sender`, if a device sent it.
pub fn format_run_prefix(record: &Record, sender: Option<&EndpointId>) -> String {
    let run_segment = encode_segment(record.run_id());
    match record.run_header() {
        Some(header) => format!("{}{run_segment}/", &*format_stream_prefix(&header.stream)),
        None => {
            let endpoint_prefix = format_endpoint_prefix(sender.unwrap_or(record.endpoint_id()));
            format!("{endpoint_prefix}{NO_STREAM_SEGMENT}/{run_segment}/")
        }
    }
}

/// The name cannot collide with a run segment, which never contains a dot.
pub(crate) fn format_evaluated_marker_key(stream: &StreamId) -> String {
    format!("{}judged.mark", &*format_stream_prefix(stream))
}

/// Returns `<endpoint>/<profile>.<uid>`.
pub(crate) fn format_stream_path(stream: &StreamId) -> String {
    format!(
        "{}/{}.{}",
        encode_segment(&stream.endpoint_id),
        encode_segment(&stream.profile),
        encode_segment(&stream.uid)
    )
}

pub(crate) fn format_quarantine_key(content: &[u8]) -> String {
    format!("{QUARANTINE_PREFIX}{}{QUARANTINE_SUFFIX}", content_hash_hex(content))
}

// Ledgers

pub fn format_ledger_key(stream: &StreamId) -> String {
    format!("{LEDGERS_PREFIX}{}", format_stream_path(stream))
}

pub(crate) fn format_endpoint_ledgers_prefix(endpoint_id: &EndpointId) -> String {
    format!("{LEDGERS_PREFIX}{}/", encode_segment(endpoint_id))
}

/// Returns the prefix of the markers of all runs that have the run id of `chunk`. A stream path follows it.
pub(crate) fn format_pending_diagnostics_prefix(chunk: &ChunkKey) -> String {
    format!("{PENDING_DIAGNOSTICS_PREFIX}{}/", chunk.run_segment())
}

/// Returns the key of the marker of the run that contains `chunk`.
pub(crate) fn format_pending_diagnostics_key(chunk: &ChunkKey) -> String {
    let stream_path = chunk.stream_prefix().trim_start_matches(RAW_PREFIX).trim_end_matches('/');
    format_pending_diagnostics_prefix(chunk) + stream_path
}

/// Returns the raw prefix of the run in `stream_path` that has the run id of `orphan`.
pub(crate) fn format_pending_run_prefix(stream_path: &str, orphan: &ChunkKey) -> String {
    format!("{RAW_PREFIX}{stream_path}/{}/", orphan.run_segment())
}

/// Returns the endpoint segment of `marker_key`, and the prefix that ends with that segment.
pub(crate) fn parse_pending_diagnostics_key(marker_key: &str) -> Option<(&str, &str)> {
    let (endpoint_path, _stream_segment) = marker_key.rsplit_once('/')?;
    let (_, endpoint_segment) = endpoint_path.rsplit_once('/')?;
    Some((endpoint_segment, &marker_key[..=endpoint_path.len()]))
}

// Decisions

pub(crate) fn format_decision_key(number: u64) -> String {
    format!("{DECISIONS_PREFIX}{number:010}.json")
}

pub(crate) fn parse_decision_number(key: &str) -> Option<u64> {
    let number = key.strip_circumfix(DECISIONS_PREFIX, ".json")?.parse().ok()?;
    (format_decision_key(number) == key).then_some(number)
}

pub(crate) fn format_alerted_marker_key(decision_number: u64) -> String {
    format!("{DECISIONS_PREFIX}announced/{decision_number}")
}

/// The hashed text is part of the stored format: an interrupted erasure must be found again under the same key.
pub(crate) fn format_erasure_key(endpoint_ids: &BTreeSet<EndpointId>) -> String {
    let quoted_ids = endpoint_ids.iter().map(|id| format!("EndpointId({:?})", &**id)).join(", ");
    format!("{PENDING_ERASURES_PREFIX}{}.json", content_hash_hex(format!("{{{quoted_ids}}}").as_bytes()))
}

// Watched lists and feeds

/// Returns the key of the watched files whose content hash is `hash`.
pub fn format_list_key(hash: &str) -> String {
    format!("{LISTS_PREFIX}{}.json.zst", encode_segment(hash))
}

/// Returns the key of the index of the list at `list_key`. It names the release, since a later one may parse more.
pub(crate) fn format_list_index_key(list_key: &str) -> String {
    let base_key = list_key.replacen(LISTS_PREFIX, LIST_INDEXES_PREFIX, 1);
    format!("{base_key}.{}{LIST_INDEX_SUFFIX}", env!("CARGO_PKG_VERSION"))
}

pub(crate) fn format_feed_prefix(feed: &WatchlistSource) -> String {
    match feed {
        WatchlistSource::Osv {} => format!("{FEEDS_PREFIX}osv/"),
        WatchlistSource::Files { .. } => LIST_INDEXES_PREFIX.into(),
        WatchlistSource::Url { id, .. } => format!("{FEEDS_PREFIX}{id}/"),
    }
}

pub(crate) fn format_feed_state_key(feed: &WatchlistSource) -> String {
    format_feed_prefix(feed) + FEED_STATE_NAME
}

pub(crate) fn is_feed_state_key(key: &str) -> bool {
    key.rsplit_once('/').is_some_and(|(_, name)| name == FEED_STATE_NAME)
}

pub(crate) fn format_feed_object_key(feed: &WatchlistSource, written_at: Time, content: &[u8]) -> String {
    format!("{}{}-{}", format_feed_prefix(feed), written_at.0.as_second(), content_hash_hex(content))
}

/// Returns the Unix time, in seconds, in the `key` of an object under `feed_prefix`.
pub(crate) fn parse_feed_object_time(feed_prefix: &str, key: &str) -> Option<i64> {
    let (seconds, _hash) = key[feed_prefix.len()..].split_once('-')?;
    seconds.parse().ok()
}

// Alerts

pub(crate) fn format_outbox_key(alert_id: &str) -> String {
    format!("{OUTBOX_PREFIX}{}.json", encode_segment(alert_id))
}

/// Returns the file name in `key` without its extension. For an outbox key, that is the alert's id.
pub(crate) fn parse_alert_id(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key).trim_end_matches(".json")
}

/// With an empty `alert_id`, returns a lower bound for the keys of alerts queued at `queued_at` or later.
pub(crate) fn format_sent_alert_key(queued_at: Time, alert_id: &str) -> String {
    let suffix = if alert_id.is_empty() { String::new() } else { format!("-{}.json", encode_segment(alert_id)) };
    format!("{SENT_ALERTS_PREFIX}{}{suffix}", queued_at.0.strftime("%Y%m%dT%H%M%S%.3f"))
}

/// Returns the key of the shard that contains the alerted rows of `endpoint_id`.
pub(crate) fn format_alerted_rows_key(endpoint_id: &EndpointId) -> String {
    format!("{ALERTED_ROWS_PREFIX}{:02}", crc32fast::hash(endpoint_id.as_bytes()) % ALERTED_ROWS_SHARD_COUNT)
}

pub(crate) fn format_notified_mentions_key(list_name: &str) -> String {
    format!("{STATE_PREFIX}alerts/mentions/{}.json", content_hash_hex(list_name.as_bytes()))
}

pub(crate) fn format_rate_limit_key(destination_name: &str) -> String {
    format!("{STATE_PREFIX}alerts/pace/{}.json", encode_segment(destination_name))
}

// Health

pub(crate) fn format_message_failure_key(message_id: &str) -> String {
    format!("{MESSAGE_FAILURES_PREFIX}{}.json", encode_segment(message_id))
}

pub(crate) fn format_health_check_key(check_name: impl fmt::Display) -> String {
    format!("{STATE_PREFIX}found/{check_name}.json")
}

// Uploads

/// Returns the only endpoint that the upload at `key` may name, or `None` if it may name any.
pub fn parse_device_id(key: &str) -> Option<EndpointId> {
    let segment = key.strip_prefix(DEVICES_PREFIX)?.split('/').next()?;
    Some(percent_decode_str(segment).decode_utf8_lossy().trim().into())
}

/// An IAM principal tag cannot contain `%`, so no device can write under another's escaped id.
pub(crate) fn format_device_prefix(device_id: &EndpointId) -> String {
    format!("{DEVICES_PREFIX}{}/", device_id.replace('%', "%25").replace('/', "%2F"))
}

pub fn format_http_batch_key(device_id: Option<&EndpointId>, token: &str) -> String {
    match device_id {
        Some(device_id) => format!("{}http/{token}", format_device_prefix(device_id)),
        None => format!("fleet/http/{token}"),
    }
}

pub fn format_ingest_key(token: &str, file_path: &str) -> String {
    let file_name = file_path.rsplit('/').next().unwrap_or(file_path);
    format!("{INGEST_PREFIX}{token}/{}", encode_segment(file_name))
}

/// Returns the data bucket key at which `land` reports the result of `upload_key`, if the uploader waits for one.
pub fn format_receipt_key(upload_key: &str) -> Option<String> {
    upload_key.strip_prefix(INGEST_PREFIX).map(|suffix| format!("{RECEIPTS_PREFIX}{suffix}"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn object_keys_are_stable() {
        let device: EndpointId = "DEV/1".into();
        let stream = StreamId { endpoint_id: device.clone(), profile: "project".into(), uid: "501".into() };
        let chunk = ChunkKey::new(format!("{}r1/", &*format_stream_prefix(&stream)), ChunkId([0xab; 16]));
        let diagnostic = br#"{"record_type":"diagnostic","run_id":"r1","level":"warn","message":"m"}"#;
        let record = skep_shared::record::RecordParser::default().parse(diagnostic).unwrap();
        let url_feed = WatchlistSource::Url { id: "f00d".into(), name: "example.com".into(), ecosystem: None };
        let time = Time("2026-01-02T03:04:05.678Z".parse().unwrap());
        let list_key = format_list_key("c0ffee");
        let keys = [
            ("chunk", chunk.to_string()),
            ("orphan_prefixes", chunk.format_orphan_prefixes().join(" ")),
            ("endpoint_prefix", format_endpoint_prefix(&device)),
            ("stream_prefix", format_stream_prefix(&stream).to_string()),
            ("source_prefixes", format_source_prefixes(&stream, &["old".into()].into())[0].to_string()),
            ("run_prefix", format_run_prefix(&record, None)),
            ("run_prefix_with_sender", format_run_prefix(&record, Some(&device))),
            ("evaluated_marker", format_evaluated_marker_key(&stream)),
            ("stream_path", format_stream_path(&stream)),
            ("ledger", format_ledger_key(&stream)),
            ("endpoint_ledgers_prefix", format_endpoint_ledgers_prefix(&device)),
            ("pending_diagnostics_prefix", format_pending_diagnostics_prefix(&chunk)),
            ("pending_diagnostics", format_pending_diagnostics_key(&chunk)),
            ("pending_run_prefix", format_pending_run_prefix("dev-1/project.501", &chunk)),
            ("quarantine", format_quarantine_key(b"content")),
            ("decision", format_decision_key(7)),
            ("alerted_marker", format_alerted_marker_key(7)),
            ("erasure", format_erasure_key(&[device.clone()].into())),
            ("list", list_key.clone()),
            ("list_index", format_list_index_key(&list_key).replace(env!("CARGO_PKG_VERSION"), "VERSION")),
            ("osv_feed_prefix", format_feed_prefix(&WatchlistSource::Osv {})),
            ("files_feed_prefix", format_feed_prefix(&WatchlistSource::Files { hash: "h".into(), entry_count: 1 })),
            ("feed_state", format_feed_state_key(&url_feed)),
            ("feed_object", format_feed_object_key(&url_feed, time, b"content")),
            ("outbox", format_outbox_key("A1")),
            ("sent_alert", format_sent_alert_key(time, "A1")),
            ("sent_alert_lower_bound", format_sent_alert_key(time, "")),
            ("alerted_rows_shard", format_alerted_rows_key(&device)),
            ("noticed_mentions", format_notified_mentions_key("incident")),
            ("rate_limit", format_rate_limit_key("Ops")),
            ("message_failure", format_message_failure_key("m-1")),
            ("health_check", format_health_check_key("survey")),
            ("device_prefix", format_device_prefix(&device)),
            ("device_http_batch", format_http_batch_key(Some(&device), "token")),
            ("fleet_http_batch", format_http_batch_key(None, "token")),
            ("ingest", format_ingest_key("token", "scans/a.ndjson")),
            ("receipt", format_receipt_key("ingest/token/a").unwrap()),
            ("device_secret", DEVICE_SECRET_KEY.into()),
            ("webhooks_secret", WEBHOOKS_SECRET_KEY.into()),
            ("feed_urls_secret", FEED_URLS_SECRET_KEY.into()),
            ("decision_entries_prefix", DECISION_ENTRIES_PREFIX.into()),
            ("decision_snapshot", DECISION_SNAPSHOT_KEY.into()),
            ("decision_progress", DECISION_PROGRESS_KEY.into()),
            ("migrated_exceptions", MIGRATED_EXCEPTIONS_KEY.into()),
            ("package_index", PACKAGE_INDEX_KEY.into()),
            ("reconciliation_report", RECONCILIATION_REPORT_KEY.into()),
            ("stale_alert_watermark", STALE_ALERT_WATERMARK_KEY.into()),
        ];
        let lines = keys.map(|(name, key)| format!("{name}: {key}\n"));
        expect_test::expect_file!["../testdata/object_keys.txt"].assert_eq(&lines.concat());
    }

    #[test]
    fn erasure_key_is_stable() {
        let key = format_erasure_key(&["DEV-1".into(), "host:a\"b".into()].into());
        assert_eq!(key, "decisions/erasing/b39aec679ce88371b876770920e2281a.json");
    }

    #[test]
    fn encoded_segments_are_distinct_and_path_safe() {
        let long_id = "x".repeat(300);
        let ids = ["", "_", ".", "..", "../..", "a/b", "a_b", "a#b", "dev-1", "DEV-1", "é", &long_id, &long_id[1..]];
        let segments: HashSet<_> = ids.iter().map(|id| encode_segment(id).to_lowercase()).collect();
        assert_eq!(segments.len(), ids.len());
        for segment in segments {
            assert!(!segment.is_empty() && segment.len() < 100 && !segment.contains(['/', '.', '#']));
        }
    }

    #[test]
    fn chunk_key_round_trips() {
        let text = format!("raw/other/project.501/r1/{}.ndjson.zst", "ab".repeat(16));
        let key = ChunkKey::parse(&text).unwrap();
        assert_eq!(key.to_string(), text);
        assert_eq!(key.stream_prefix(), "raw/other/project.501/");
        assert!(key.is_in_stream());
        assert!(!ChunkKey::parse(&text.replace("project.501", "other")).unwrap().is_in_stream());
        assert_eq!(ChunkKey::parse(&text.replace("r1", "..")), None);
    }

    #[test]
    fn device_id_round_trips_through_upload_key() {
        for id in ["DEV-1", "a/b", "a%2Fb", "a b+é"].map(EndpointId::from) {
            assert_eq!(parse_device_id(&format_http_batch_key(Some(&id), "t")), Some(id));
        }
        assert_eq!(parse_device_id(&format_http_batch_key(None, "t")), None);
    }

    #[test]
    fn pending_diagnostics_key_yields_endpoint_prefix() {
        let parsed = parse_pending_diagnostics_key("ledgers/_awaited/r1/dev-1/project.501");
        assert_eq!(parsed, Some(("dev-1", "ledgers/_awaited/r1/dev-1/")));
    }
}
