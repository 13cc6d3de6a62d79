//! A feed's state, the states of its records, and the feed URL secret.
//!
//! Feeds are new in format 3. In format 4, a feed's state contains no URL.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use skep_advisories::parse::response;
use skep_shared::{Text, Time};

use crate::{
    error::Result,
    model::{feed_urls, feeds},
    schema::{
        Persist,
        encoding::{pack, parse_postcard, unpack},
        persisted,
    },
};

/// Also the version of index segments.
pub(crate) const FORMAT_VERSION: u32 = 4;
const RECORD_STATES_MAGIC: &[u8] = b"skep-seen";

pub(crate) fn encode_record_states(record_states: &IndexMap<Text, feeds::FeedRecordState>) -> Result<Vec<u8>> {
    let records: Vec<_> = record_states.iter().map(|(id, state)| (id, state.to_schema())).collect();
    pack(RECORD_STATES_MAGIC, FORMAT_VERSION, &records)
}

pub(crate) fn decode_record_states(key: &str, bytes: &[u8]) -> Result<IndexMap<Text, feeds::FeedRecordState>> {
    let (_, payload) = unpack(key, RECORD_STATES_MAGIC, FORMAT_VERSION, bytes)?;
    let records: Vec<(Text, FeedRecordState)> = parse_postcard(key, &payload)?;
    Ok(records.into_iter().map(Persist::from_schema).collect())
}

/// Redacts URLs, because an error message of format 3 quotes the URL's path.
fn deserialize_last_error<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(|message| feed_urls::redact_urls(&message)))
}

persisted! {
    struct FeedState for feeds::FeedState {
        current_version as "edition": BTreeMap<Text, Vec<String>>,
        alerted_version as "announced": BTreeMap<Text, Vec<String>>,
        fully_matched_version as "settled": BTreeMap<Text, Vec<String>>,
        cursors as "bookmarks": BTreeMap<Text, SyncCursor>,
        first_attempt_at as "since": Option<Time>,
        last_success_at as "good_at": Option<Time>,
        #[serde(deserialize_with = "deserialize_last_error")]
        last_error as "failure": Option<String>,
        retry_at as "not_before": Time,
        has_raised_stale_alert as "has_alarmed": bool,
        full_export_deadline as "dumping_until": Time,
        #[serde(default)]
        mirror_name as "mirror_name": String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        legacy_mirror_url as "mirror": String,
        #[serde(default)]
        probed_change_at as "probed_change_at": Option<Time>,
        no_ecosystem_etag as "moved_tag": Option<String>,
        is_default as "is_default": bool,
        #[serde(default)]
        garbage_collection_count as "garbage_collections": u64,
    }
}

persisted! {
    struct FeedUrlSecret for feed_urls::FeedUrlSecret {
        feeds as "feeds": Vec<FeedUrl>,
        osv_mirror as "osv_mirror": Option<String>,
    }
}

persisted! {
    struct FeedUrl for feed_urls::FeedUrl {
        url as "url": String,
        ecosystem as "ecosystem": Option<Text>,
    }
}

persisted! {
    struct LastToken for response::LastToken {
        name as "name": Text,
        version as "version": Option<Text>,
    }
}

persisted! {
    struct SyncCursor for feeds::SyncCursor {
        osv_directory as "folder": Option<String>,
        etag as "tag": Option<String>,
        full_export_etag as "dump_tag": Option<String>,
        full_export_at as "dumped_at": Time,
        changed_at as "changed_at": Time,
        record_states_key as "seen": Option<String>,
        malware_count as "malware": u64,
        unfetched_count as "unfetched": u64,
        #[serde(default)]
        next_withdrawal_at as "next_withdrawal_at": Option<Time>,
        #[serde(default)]
        reply_status as "reply": Option<ReplyStatus>,
    }
}

persisted! {
    struct ReplyStatus for feeds::ReplyStatus {
        defect as "defect": Option<String>,
        expects_final_newline as "expects_final_newline": bool,
        last_token as "last_token": Option<LastToken>,
    }
}

persisted! {
    struct FeedRecordState for feeds::FeedRecordState {
        modified_at_ms as "modified": i64,
        is_malware as "is_malware": bool,
        was_in_change_list as "was_listed": bool,
    }
}
