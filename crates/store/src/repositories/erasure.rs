//! Erases a machine from raw, ledgers and state objects. Each step is idempotent and leaves a readable store.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::Value;
use skep_shared::{
    erasure::{ErasureIdentifiers, PendingErasure},
    record::RecordParser,
};

use super::{json_objects::encode_json, raw::RawRepository};
use crate::{
    error::{Context, Result},
    keys::{self, encode_segment},
    schema::current::raw_chunk::RawChunk,
    traits::{object_store::ObjectStore, purger::Purger},
};

/// The prefixes of small JSON objects that may quote a key, a file name or an error.
const STATE_OBJECT_PREFIXES: [&str; 2] = [keys::STATE_PREFIX, keys::RECEIPTS_PREFIX];
const MAX_CONCURRENT_READS: usize = 16;

#[derive(Clone, Copy)]
pub struct ErasureRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) raw: RawRepository<'a>,
}

impl ErasureRepository<'_> {
    /// Lists the erasures that have begun and not finished.
    pub async fn list_pending_erasures(self) -> Result<Vec<PendingErasure>> {
        let mut erasures = Vec::new();
        for key in self.objects.list_keys(keys::PENDING_ERASURES_PREFIX).await? {
            if let Some(erasure) = self.objects.get_json(&key).await? {
                erasures.push(erasure);
            }
        }
        Ok(erasures)
    }

    /// Records `erasure`. It purges the key first, so that it stores nothing if the caller has no permission to purge.
    pub async fn begin_erasure(self, erasure: &PendingErasure, purger: &dyn Purger) -> Result<()> {
        let key = keys::format_erasure_key(&erasure.identifiers.endpoint_ids);
        purger.purge_objects(&key).await?;
        self.objects.overwrite_object(&key, encode_json(erasure)?).await
    }

    /// Purges the old versions of every object that may have been redacted, and then the record of `erasure`.
    pub async fn finish_erasure(self, erasure: &PendingErasure, purger: &dyn Purger) -> Result<()> {
        let redacted_prefixes =
            [keys::DECISION_ENTRIES_PREFIX, keys::QUARANTINE_PREFIX, keys::SENT_ALERTS_PREFIX, keys::OUTBOX_PREFIX];
        for prefix in redacted_prefixes.into_iter().chain(STATE_OBJECT_PREFIXES) {
            purger.purge_old_versions(prefix).await?;
        }
        purger.compact_storage().await?;
        purger.purge_objects(&keys::format_erasure_key(&erasure.identifiers.endpoint_ids)).await
    }

    /// Purges uploads, raw, ledgers and markers. Raw precedes the ledgers, so that no ledger is rebuilt from it.
    pub async fn erase_scans(self, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        for endpoint_id in &identifiers.endpoint_ids {
            purger.purge_uploads(endpoint_id).await?;
            purger.purge_objects(&keys::format_endpoint_prefix(endpoint_id)).await?;
            purger.purge_objects(&keys::format_endpoint_ledgers_prefix(endpoint_id)).await?;
        }
        let erased_segments: BTreeSet<String> = identifiers.endpoint_ids.iter().map(|id| encode_segment(id)).collect();
        for marker_key in self.objects.list_keys(keys::PENDING_DIAGNOSTICS_PREFIX).await? {
            if let Some((endpoint_segment, prefix)) = keys::parse_pending_diagnostics_key(&marker_key)
                && erased_segments.contains(endpoint_segment)
            {
                purger.purge_objects(prefix).await?;
            }
        }
        Ok(())
    }

    /// Erases the machine's records that name no endpoint, such as a plain scanner's diagnostics. Its streams must
    /// already be erased.
    ///
    /// Chunks of another machine's run are not modified, because they may be evidence of that machine's coverage gap.
    pub async fn erase_orphan_records(self, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        let erased_runs: BTreeSet<String> = identifiers.run_ids.iter().map(|id| encode_segment(id)).collect();
        let chunk_keys = self.raw.list_chunk_keys(&keys::format_endpoint_prefix(&"".into())).await?;
        let mut chunks = stream::iter(chunk_keys)
            .map(|key| async move { (self.raw.load_chunk(&key).await, key) })
            .buffered(MAX_CONCURRENT_READS);
        let mut parser = RecordParser::default();
        let mut rewrites = Vec::new();
        while let Some((result, key)) = chunks.next().await {
            let chunk = match result {
                Err(error) if error.is_unreadable() => None,
                result => result?,
            };
            let lines = chunk.and_then(|chunk| chunk.parse_lines(&mut parser).ok()).unwrap_or_default();
            let (erased_lines, retained_lines): (Vec<_>, Vec<_>) = lines
                .into_iter()
                .partition(|raw_line| identifiers.is_sender_of(&String::from_utf8_lossy(&raw_line.line), ""));
            if erased_runs.contains(key.run_segment()) {
                rewrites.push((key, Vec::new()));
            } else if !erased_lines.is_empty() {
                rewrites.push((key, retained_lines));
            }
        }
        if rewrites.is_empty() {
            return Ok(());
        }

        let other_runs = self.list_stream_run_segments().await?;
        for (key, retained_lines) in rewrites {
            if other_runs.contains(key.run_segment()) {
                continue;
            }
            if let Some(first_line) = retained_lines.first() {
                let text: Vec<u8> =
                    retained_lines.iter().flat_map(|raw_line| raw_line.line.iter().chain(b"\n")).copied().collect();
                self.raw
                    .create_chunk(&RawChunk::compress(key.run_prefix().into(), &text, first_line.ingest_ts)?)
                    .await?;
            }
            purger.purge_objects(&key.to_string()).await?;
        }
        Ok(())
    }

    /// Redacts `identifiers`, and the key segments of their endpoint ids, in state objects and receipts.
    pub async fn erase_from_state_objects(self, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        let endpoint_segments = identifiers.endpoint_ids.iter().map(|id| encode_segment(id).into());
        let hostnames = identifiers.hostnames.iter().cloned().chain(endpoint_segments).collect();
        let identifiers = ErasureIdentifiers { hostnames, ..identifiers.clone() };
        let mut state_keys =
            try_join_all(STATE_OBJECT_PREFIXES.map(|prefix| self.objects.list_keys(prefix))).await?.concat();
        state_keys.retain(|key| !key.starts_with(keys::DECISION_STATE_PREFIX) && key != keys::PACKAGE_INDEX_KEY);
        for key in &state_keys {
            // A receipt's key contains the name of the ingested file.
            if key.starts_with(keys::RECEIPTS_PREFIX) && identifiers.redact_text(key) != *key {
                purger.purge_objects(key).await?;
            }
            let Some(object) = self.objects.get_object(key).await? else { continue };
            let Ok(json) = serde_json::from_slice::<Value>(&object.bytes) else { continue };
            let redacted = redact_json(&identifiers, json.clone());
            if redacted != json {
                self.objects.overwrite_object(key, serde_json::to_vec(&redacted).context("write JSON")?.into()).await?;
            }
        }
        Ok(())
    }

    /// Lists the run segments of all runs of all streams.
    async fn list_stream_run_segments(self) -> Result<BTreeSet<String>> {
        let list_endpoint_runs = |endpoint_prefix: String| async move {
            let chunk_keys = self.raw.list_chunk_keys(&endpoint_prefix).await?;
            let stream_keys = chunk_keys.iter().filter(|key| key.is_in_stream());
            Result::Ok(stream_keys.map(|key| key.run_segment().to_owned()).collect::<BTreeSet<_>>())
        };
        let endpoint_prefixes = self.objects.list_child_prefixes(keys::RAW_PREFIX).await?;
        stream::iter(endpoint_prefixes)
            .map(list_endpoint_runs)
            .buffer_unordered(MAX_CONCURRENT_READS)
            .try_concat()
            .await
    }
}

fn redact_json(identifiers: &ErasureIdentifiers, value: Value) -> Value {
    match value {
        Value::String(text) => identifiers.redact_text(&text).into(),
        Value::Array(elements) => elements.into_iter().map(|element| redact_json(identifiers, element)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, field)| (name, redact_json(identifiers, field))).collect()
        }
        scalar => scalar,
    }
}
