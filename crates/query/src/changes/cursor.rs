//! The position of a program that polls for changes.
//!
//! A timestamp would not work, because a run can be promoted long after it was ingested, and after runs that were
//! ingested later. So a cursor records which promoted runs of each stream it has returned, as a checksum that takes a few
//! bytes and names no machine.
//!
//! Reading a stream advances past all its changes, including those that the filter omits. So a [`ChangeCursorSet`] has a
//! separate cursor for each filter.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_shared::{
    Outcome, RunId, StreamId, Text, Time,
    ledger::Ledger,
    run::Run,
    tables::StreamStatusItem,
    text::{content_hash, content_hash_hex},
};
use skep_store::{Result, keys, schema};

const FORMAT_VERSION: u32 = 2;

/// The contents of a cursor file.
#[derive(Serialize, Deserialize)]
pub struct ChangeCursorSet {
    /// The starting position of a new filter. It never advances. Format 1 has only these fields.
    #[serde(flatten)]
    initial: ChangeCursor,
    #[serde(default, rename = "filters")]
    by_filter_hash: BTreeMap<String, ChangeCursor>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChangeCursor {
    /// Runs that were ingested before this time are never listed.
    #[serde(rename = "start")]
    start_at: Time,
    /// By [`hash_stream_id`].
    streams: BTreeMap<String, StreamCursor>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct StreamCursor {
    /// The version of the stream's ledger when it was last read, or an earlier version.
    #[serde(rename = "ledger")]
    ledger_version: Text,
    /// The newest ingest time among the runs that have been returned.
    #[serde(rename = "landed")]
    last_ingested_at: Option<Time>,
    /// The checksum of those runs.
    #[serde(rename = "sum")]
    run_checksum: u64,
    /// The checksum of the runs from before `start_at`, with which the first returned run was compared.
    #[serde(rename = "before")]
    pre_start_checksum: Option<u64>,
}

impl ChangeCursorSet {
    pub fn from_start_time(start_at: Time) -> Self {
        Self { initial: ChangeCursor { start_at, streams: BTreeMap::new() }, by_filter_hash: BTreeMap::new() }
    }

    /// `file_name` is only for error messages.
    pub fn from_json(file_name: &str, json: &[u8]) -> Result<Self> {
        schema::from_json(file_name, json, FORMAT_VERSION)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        schema::to_json(FORMAT_VERSION, self)
    }

    /// `filter_key` must differ between any two filters that can list different rows. Only its hash is stored.
    pub fn get_or_insert(&mut self, filter_key: &str) -> &mut ChangeCursor {
        self.by_filter_hash.entry(content_hash_hex(filter_key.as_bytes())).or_insert_with(|| self.initial.clone())
    }
}

impl ChangeCursor {
    /// Records the ledger version in `item`. Returns `true` if it is new, so that the ledger must be read.
    pub(super) fn advance_ledger_version(&mut self, stream: &StreamId, item: &StreamStatusItem) -> bool {
        if !item.writer.is_written() || item.status.last_ingested_at < Some(self.start_at) {
            return false;
        }
        let cursor = self.streams.entry(hash_stream_id(stream)).or_default();
        let previous_version = std::mem::replace(&mut cursor.ledger_version, item.writer.ledger_version.clone());
        previous_version != cursor.ledger_version
    }

    /// Returns the promoted runs of `ledger` that the cursor has not returned before, and advances past them.
    pub(super) fn consume_new_runs(&mut self, ledger: &Ledger) -> BTreeSet<RunId> {
        let promoted_runs = ledger.runs().filter(|run| run.outcome() == Outcome::Promoted);
        let (pre_start_runs, runs): (Vec<_>, Vec<_>) = promoted_runs.partition(|run| run.ingested_at < self.start_at);

        let cursor = self.streams.entry(hash_stream_id(ledger.stream())).or_default();
        let pre_start_checksum = Some(compute_run_checksum(&pre_start_runs));
        if cursor.pre_start_checksum != pre_start_checksum {
            cursor.pre_start_checksum = pre_start_checksum;
            cursor.last_ingested_at = None;
            cursor.run_checksum = 0;
        }

        let (earlier_runs, mut new_runs): (Vec<_>, Vec<_>) =
            runs.iter().copied().partition(|run| Some(run.ingested_at) <= cursor.last_ingested_at);
        let checksum_difference = compute_run_checksum(&earlier_runs).wrapping_sub(cursor.run_checksum);
        if checksum_difference != 0 {
            // The difference identifies a single run that was promoted late. After any other change, all are repeated.
            match earlier_runs.iter().find(|run| hash_run_id(run) == checksum_difference) {
                Some(late_run) => new_runs.push(late_run),
                None => new_runs.extend(earlier_runs),
            }
        }
        cursor.last_ingested_at = runs.iter().map(|run| run.ingested_at).max();
        cursor.run_checksum = compute_run_checksum(&runs);
        new_runs.into_iter().map(|run| run.key.run_id.clone()).collect()
    }
}

fn hash_stream_id(stream: &StreamId) -> String {
    content_hash_hex(keys::format_ledger_key(stream).as_bytes())
}

fn hash_run_id(run: &Run) -> u64 {
    u128::from_le_bytes(content_hash(run.key.run_id.as_bytes())) as u64
}

/// The wrapping sum of the runs' hashes, so it does not depend on their order.
fn compute_run_checksum(runs: &[&Run]) -> u64 {
    runs.iter().map(|run| hash_run_id(run)).fold(0, u64::wrapping_add)
}
