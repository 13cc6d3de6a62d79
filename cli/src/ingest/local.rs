//! Ingests into a local store.
//!
//! Inputs are grouped by the stream of their first record. One worker lands a group's inputs sequentially, so that it
//! parses each package once, and promotes the stream once at the end. Memory use is proportional to the size of a
//! stream, not of the fleet. The grouping is only an optimization: any input may contain records of any stream.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    mem,
};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use itertools::Itertools;
use skep_actions::MaintenanceService;
use skep_land::{RawWriter, Upload};
use skep_promote::PromoteJob;
use skep_shared::StreamId;
use skep_store::{Result, join_task, run_blocking};
use tokio::sync::Semaphore;

use super::{inputs::IngestInput, report::IngestReport};
use crate::local::{LocalPipeline, get_worker_count, run_on_current_thread_runtime};

/// After an ingest of at least this many streams, the fleet package index is refreshed immediately. Otherwise the
/// refresh would delay the first query for a long time.
const PACKAGE_INDEX_REFRESH_THRESHOLD: usize = 500;

/// A group below this size needs little memory and mostly waits for the disk, so several share a core.
const SMALL_GROUP_THRESHOLD_BYTES: u64 = 512 << 10;
const SMALL_GROUPS_PER_CORE: u32 = 3;

/// The number of inputs whose first records one blocking task reads.
const PEEK_BATCH_SIZE: usize = 16;

struct InputGroup {
    /// `None` for inputs that have no readable first record, and for pipes.
    stream_id: Option<StreamId>,
    inputs: Vec<IngestInput>,
}

impl InputGroup {
    /// A pipe can have any size, so it never counts as small.
    fn estimate_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.size_bytes.unwrap_or(SMALL_GROUP_THRESHOLD_BYTES)).sum()
    }
}

pub async fn ingest_inputs(pipeline: LocalPipeline, inputs: Vec<IngestInput>, progress: &ProgressBar) -> IngestReport {
    let groups = group_by_stream(inputs).await;
    // If there are more groups than cores, spreading one group over several threads gains nothing.
    let uses_one_thread_per_group = groups.len() > get_worker_count();
    let total_permits = get_worker_count() * SMALL_GROUPS_PER_CORE as usize;
    let semaphore = &Semaphore::new(total_permits);
    let tasks = stream::iter(groups).map(|group| {
        let permit_count = if group.estimate_bytes() < SMALL_GROUP_THRESHOLD_BYTES { 1 } else { SMALL_GROUPS_PER_CORE };
        let pipeline = pipeline.clone();
        let progress = progress.clone();
        let task = async move {
            let mut report = IngestReport::default();
            report.store_error = ingest_group(&pipeline, group, &progress, &mut report).await.err();
            report
        };
        async move {
            let _permits = semaphore.acquire_many(permit_count).await;
            if uses_one_thread_per_group {
                run_on_current_thread_runtime(task).await
            } else {
                join_task(tokio::spawn(task)).await
            }
        }
    });
    let mut group_reports = tasks.buffer_unordered(total_permits);
    let mut report = IngestReport::default();
    while let Some(group_report) = group_reports.next().await {
        report.merge(group_report);
    }

    if report.count_streams() >= PACKAGE_INDEX_REFRESH_THRESHOLD
        && let Err(error) = MaintenanceService::new(pipeline.store().clone()).refresh_package_index(None).await
    {
        tracing::debug!(%error, "the next `skep packages` will refresh the package index");
    }
    report
}

/// Groups `inputs` by their first stream. The largest group comes first, so that the workers finish at similar times.
async fn group_by_stream(inputs: Vec<IngestInput>) -> Vec<InputGroup> {
    let batches = stream::iter(inputs).chunks(PEEK_BATCH_SIZE).map(|batch| {
        run_blocking(move || batch.into_iter().map(|input| (peek_stream_id(&input), input)).collect_vec())
    });
    let mut inputs_by_stream: BTreeMap<_, Vec<IngestInput>> = BTreeMap::new();
    for (stream_id, input) in batches.buffered(get_worker_count()).concat().await {
        inputs_by_stream.entry(stream_id).or_default().push(input);
    }
    let groups = inputs_by_stream.into_iter().map(|(stream_id, inputs)| InputGroup { stream_id, inputs });
    groups.sorted_by_key(|group| Reverse(group.estimate_bytes())).collect()
}

fn peek_stream_id(input: &IngestInput) -> Option<StreamId> {
    // An input with no size is a pipe, which can be read only once.
    input.size_bytes?;
    Upload::new("", input.open().ok()?).read_first_stream_id()
}

async fn ingest_group(
    pipeline: &LocalPipeline,
    group: InputGroup,
    progress: &ProgressBar,
    report: &mut IngestReport,
) -> Result<()> {
    let InputGroup { stream_id, inputs } = group;
    // For a single run, loading the ledger while the run lands saves a large share of the total time.
    let store = pipeline.store().clone();
    let mut ledger_prefetch =
        stream_id.map(|stream_id| tokio::spawn(async move { store.ledgers().load_ledger(&stream_id).await.ok() }));
    let create_writer = || RawWriter::new(pipeline.store().clone());
    let mut writer = create_writer();
    let mut pending_uploads = VecDeque::new();
    let mut promote_requests = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        match input.open() {
            Ok(reader) => {
                let upload = Upload::new(input.name(), progress.wrap_read(reader));
                pending_uploads.push_back((input, writer.start_upload(upload).await?));
            }
            Err(error) => report.add_read_error(input.name(), error),
        }
        let should_promote = writer.is_cache_full() || index + 1 == inputs.len();
        // Between promotions, the latest upload stays pending, so that it is written while the next input is read.
        let max_pending_uploads = if should_promote { 0 } else { 1 };
        while pending_uploads.len() > max_pending_uploads
            && let Some((input, pending_upload)) = pending_uploads.pop_front()
        {
            let land_result = writer.finish_upload(pending_upload).await?;
            promote_requests.extend(land_result.to_promote_requests());
            report.add_landed_input(input.name(), land_result.stats);
        }
        if should_promote {
            let parsed_chunks = mem::replace(&mut writer, create_writer()).into_parsed_chunks();
            let mut jobs = PromoteJob::group_by_stream(mem::take(&mut promote_requests), parsed_chunks);
            // The prefetched ledger is valid only for the first promotion.
            if let Some(prefetch) = ledger_prefetch.take()
                && let [job] = &mut jobs[..]
            {
                job.prefetched_ledger = join_task(prefetch).await;
            }
            report.add_run_results(pipeline.promote_jobs(jobs, &ProgressBar::hidden()).await?);
        }
    }
    Ok(())
}
