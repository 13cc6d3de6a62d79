//! An entry of the decision log: `{"format": 4, "sum": "...", "decision": {...}}`.
//!
//! `sum` is a hash of the entry's number and of the exact text of `decision`, so a change to either is detected.
//! Format 3 only added actions. It has a feed's URL, where format 4 has only the feed's id and name.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skep_shared::{decision::Decision, text::content_hash_hex};

use crate::{
    error::{Context, Corruption, Error, Result},
    model::feed_urls::FeedUrl,
    schema::{
        Persist,
        current::decision as current,
        encoding::{parse_json, parse_json_version},
        migrations::v1,
    },
};

const FORMAT_VERSION: u32 = 4;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "format")]
    format_version: u32,
    #[serde(rename = "sum")]
    checksum: String,
    #[serde(rename = "decision", borrow)]
    decision: &'a RawValue,
}

pub(crate) fn encode(number: u64, decision: &Decision) -> Result<Vec<u8>> {
    let decision = &serde_json::value::to_raw_value(&decision.to_schema()).context("encode a decision")?;
    let envelope = Envelope { format_version: FORMAT_VERSION, checksum: compute_checksum(number, decision), decision };
    serde_json::to_vec(&envelope).context("encode a decision")
}

pub(crate) fn decode(key: &str, number: u64, json: &[u8]) -> Result<Decision> {
    if parse_json_version(key, json, FORMAT_VERSION)? == 1 {
        return Ok(Decision::from_schema(parse_json::<v1::Decision>(key, json)?.into()));
    }
    let envelope: Envelope = parse_json(key, json)?;
    if envelope.checksum != compute_checksum(number, envelope.decision) {
        return Err(Error::corrupt_with_source(key, Corruption::ChecksumMismatch));
    }
    parse_json(key, envelope.decision.get().as_bytes()).map(Decision::from_schema)
}

/// Returns the feed URLs in an entry of format 3, which [`decode`] omits.
pub(crate) fn decode_legacy_urls(json: &[u8]) -> Vec<FeedUrl> {
    if memchr::memmem::find(json, br#""url":"#).is_some()
        && let Ok(envelope) = serde_json::from_slice::<Envelope>(json)
        && let Ok(decision) = serde_json::from_str::<current::Decision>(envelope.decision.get())
        && let current::DecisionAction::Amend { added_sources, removed_sources, .. } = decision.action
    {
        let get_url = |source| match source {
            current::WatchlistSource::LegacyUrl { url, ecosystem } => Some(FeedUrl { url, ecosystem }),
            _ => None,
        };
        return added_sources.into_iter().chain(removed_sources).filter_map(get_url).collect();
    }
    Vec::new()
}

fn compute_checksum(number: u64, decision: &RawValue) -> String {
    content_hash_hex(format!("{number} {decision}").as_bytes())
}
