//! Streams raw as a listing: each distinct line of a run once, grouped by machine and run.

use std::collections::BTreeSet;

use foldhash::HashSet;
use futures::{
    StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use skep_advisories::PackagePattern;
use skep_shared::{
    EndpointId,
    record::{Record, RecordParser},
    text::content_hash,
};
use skep_store::{
    Result, keys,
    keys::ChunkKey,
    repositories::raw::{RawChunk, RawLine},
};

use crate::{QueryFilter, QueryService};

/// Parses chunks in run order, and drops the lines that an earlier chunk of the same run had.
#[derive(Default)]
struct DistinctLineReader {
    /// Shared by all runs, because its cache makes a line that repeats one of the previous run cheap.
    parser: RecordParser,
    run_prefix: String,
    /// Of the run at `run_prefix`.
    seen_line_hashes: HashSet<[u8; 16]>,
}

impl DistinctLineReader {
    fn read_new_lines(&mut self, chunk: &RawChunk) -> Result<Vec<RawLine>> {
        if self.run_prefix != chunk.key.run_prefix() {
            self.run_prefix = chunk.key.run_prefix().into();
            self.seen_line_hashes = HashSet::default();
        }
        let mut lines = chunk.parse_lines(&mut self.parser)?;
        lines.retain(|raw_line| self.seen_line_hashes.insert(content_hash(&raw_line.line)));
        Ok(lines)
    }
}

impl QueryService {
    /// Lists the raw lines that match `filter`: those of the run `run_id` or, for `None`, of every run.
    pub fn list_raw_lines<'a>(
        &'a self,
        filter: &'a QueryFilter,
        run_id: Option<&'a str>,
    ) -> BoxStream<'a, Result<RawLine>> {
        let list_runs = move |prefixes| {
            stream::iter(prefixes)
                .then(move |prefix| self.list_chunk_keys_by_run(prefix, run_id))
                .map_ok(|runs| stream::iter(runs).map(Ok))
                .try_flatten()
        };
        let keys_by_run: BoxStream<Result<Vec<ChunkKey>>> =
            self.list_raw_prefixes(filter).map_ok(list_runs).try_flatten_stream().boxed();

        let handles_by_run = keys_by_run.and_then(|keys| self.store.raw().load_chunk_handles(keys));
        let handles = handles_by_run.map_ok(|(handles, corrupt_chunks)| {
            for corrupt_chunk in corrupt_chunks {
                tracing::warn!("A raw chunk is omitted: {}", corrupt_chunk.error);
            }
            stream::iter(handles).map(Ok)
        });

        let initial_state = (handles.try_flatten().boxed(), DistinctLineReader::default());
        let lines_by_chunk = stream::try_unfold(initial_state, move |(mut handles, mut reader)| async move {
            let Some(handle) = handles.try_next().await? else { return Ok(None) };
            let chunk = self.store.raw().load_chunk_from_handle(&handle).await?;
            let mut lines = reader.read_new_lines(&chunk)?;
            lines.retain(|line| matches_record(filter, &line.record));
            Result::Ok(Some((stream::iter(lines).map(Ok), (handles, reader))))
        });
        lines_by_chunk.try_flatten().boxed()
    }

    /// Lists the key prefixes that can contain a line that matches `filter`. Raw is keyed by the id that was sent, so a
    /// machine may have several.
    async fn list_raw_prefixes(&self, filter: &QueryFilter) -> Result<BTreeSet<String>> {
        let decision_state = self.store.decisions.load_state().await?;
        let list_source_ids = |endpoint_id: &EndpointId| {
            let mut source_ids = decision_state.devices.inventory.list_source_endpoint_ids(endpoint_id);
            source_ids.insert(endpoint_id.clone());
            source_ids
        };

        if filter.package.name.is_some() {
            let rows = self.list_package_items(filter).await?;
            let prefixes = rows
                .iter()
                .flat_map(|row| keys::format_source_prefixes(&row.stream, &list_source_ids(&row.stream.endpoint_id)));
            Ok(prefixes.map(|prefix| prefix.to_string()).collect())
        } else if let Some(endpoint_ids) = &filter.endpoint_ids {
            let source_ids = endpoint_ids.iter().flat_map(list_source_ids);
            Ok(source_ids.map(|source_id| keys::format_endpoint_prefix(&source_id)).collect())
        } else {
            Ok(self.store.objects.list_child_prefixes(keys::RAW_PREFIX).await?.into_iter().collect())
        }
    }

    async fn list_chunk_keys_by_run(&self, prefix: String, run_id: Option<&str>) -> Result<Vec<Vec<ChunkKey>>> {
        let mut keys = self.store.raw().list_chunk_keys(&prefix).await?;
        if let Some(run_id) = run_id {
            let run_suffix = format!("/{}/", keys::encode_segment(run_id));
            keys.retain(|key| key.run_prefix().ends_with(&run_suffix));
        }
        Ok(keys.chunk_by(|left, right| left.run_prefix() == right.run_prefix()).map(<[ChunkKey]>::to_vec).collect())
    }
}

/// A record that is not a package or a finding matches only a filter that has no package pattern.
fn matches_record(filter: &QueryFilter, record: &Record) -> bool {
    if !filter.matches_profile(record.profile()) {
        return false;
    }
    match record {
        Record::Observation(_, observation) => {
            filter.matches_package(observation.location.package(), observation.requested_spec())
        }
        _ => filter.package == PackagePattern::default(),
    }
}
