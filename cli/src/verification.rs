//! Compares the tables with what raw and the decision log imply.
//!
//! It writes only its result, which prevents exposure results from being clear while the tables are known to be wrong.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use skep_actions::RepairService;
use skep_promote::{Discrepancy, DiscrepancyKind, PromoteJob, Promoter, VerifyBaseline, VerifyOutcome};
use skep_query::QueryFilter;
use skep_shared::decision::WatchlistSource;
use skep_store::{Error, HealthIssue, Result, join_task};

use crate::{
    local::get_worker_count,
    output::{create_progress_bar, print_status},
    session::{Session, SessionBackend},
};

/// How long a verification waits for work that other processes have in progress.
const PENDING_WORK_TIMEOUT: Duration = Duration::from_secs(60);

// Values of `Discrepancy::location`, which is the `table` column of the output.
const RAW_LOCATION: &str = "raw";
const WATCHLISTS_LOCATION: &str = "watched_lists";

pub struct VerificationResult {
    pub discrepancies: Vec<Discrepancy>,
    pub checked_stream_count: usize,
    /// The number of streams that were not checked because their tables were being written.
    pub updating_stream_count: usize,
    /// Does not include the result of an earlier verification.
    pub health_issues: Vec<HealthIssue>,
}

/// Verifies the store-wide data, and every stream of the machines in `filter`.
pub async fn verify_store(session: &Session, filter: &QueryFilter) -> Result<VerificationResult> {
    let store = session.store();
    let repair = RepairService::new(store.clone());
    let mut health_issues = session.query_service.list_health_issues(PENDING_WORK_TIMEOUT).await?;
    health_issues.retain(|issue| !matches!(issue, HealthIssue::VerifyDiscrepancies { .. }));
    let mut discrepancies = find_store_discrepancies(session, &repair, filter).await?;

    let baseline = Arc::new(VerifyBaseline::load(store).await?);
    let jobs = PromoteJob::group_by_stream(repair.build_promote_requests(filter).await?, Default::default());
    let stream_count = jobs.len();
    let progress = create_progress_bar(Some(stream_count as u64), "streams");
    let tasks = stream::iter(jobs).map(|mut job| {
        let promoter = Promoter::new(store.clone());
        let baseline = baseline.clone();
        join_task(tokio::spawn(async move { promoter.verify_stream(&mut job, &baseline).await }))
    });
    let mut outcomes = tasks.buffered(get_worker_count());
    let mut updating_stream_count = 0;
    while let Some(outcome) = outcomes.try_next().await? {
        progress.inc(1);
        match outcome {
            VerifyOutcome::Checked(stream_discrepancies) => discrepancies.extend(stream_discrepancies),
            VerifyOutcome::StillUpdating => updating_stream_count += 1,
        }
    }
    progress.finish_and_clear();

    // Only a verification of everything may clear an earlier result.
    let has_checked_everything = updating_stream_count == 0 && filter.endpoint_ids.is_none();
    let unreported_count = count_unreported_discrepancies(session, &discrepancies).await;
    if (unreported_count > 0 || has_checked_everything)
        && let Err(error) = repair.record_discrepancy_count(unreported_count).await
    {
        print_status!("Other commands will not know of this result: {error}");
    }
    Ok(VerificationResult {
        discrepancies,
        checked_stream_count: stream_count - updating_stream_count,
        updating_stream_count,
        health_issues,
    })
}

/// Counts the `discrepancies` that exposure queries do not already report by other means.
async fn count_unreported_discrepancies(session: &Session, discrepancies: &[Discrepancy]) -> u64 {
    let statuses = session.query_service.list_statuses(&QueryFilter::default()).await.unwrap_or_default();
    let endpoints_with_corrupt_raw: BTreeSet<&str> = statuses
        .iter()
        .filter(|(_, item)| !item.status.corrupt_chunk_keys.is_empty())
        .map(|(stream_id, _)| &*stream_id.endpoint_id)
        .collect();
    let is_reported = |discrepancy: &Discrepancy| {
        discrepancy.location == WATCHLISTS_LOCATION
            || discrepancy.kind == DiscrepancyKind::NotProjected
            || (discrepancy.location == RAW_LOCATION && endpoints_with_corrupt_raw.contains(&*discrepancy.endpoint_id))
    };
    discrepancies.iter().filter(|discrepancy| !is_reported(discrepancy)).count() as u64
}

/// Checks the integrity of the tables, the decision snapshot and the watched lists. On a stack, it also finds raw
/// chunks within `filter` that have not been projected.
async fn find_store_discrepancies(
    session: &Session,
    repair: &RepairService,
    filter: &QueryFilter,
) -> Result<Vec<Discrepancy>> {
    let store = session.store();
    let mut discrepancies = Vec::new();
    let mut add_discrepancy =
        |location, key, kind| discrepancies.push(Discrepancy { endpoint_id: String::new(), location, key, kind });
    match store.tables.check_integrity().await {
        Err(Error::Corrupt { resource, cause }) => {
            add_discrepancy("tables", format!("{resource}: {cause}"), DiscrepancyKind::Corrupt)
        }
        result => result?,
    }
    if !store.decisions.is_snapshot_consistent().await? {
        add_discrepancy("decisions", "snapshot".into(), DiscrepancyKind::Different);
    }
    for (name, watchlist) in &session.query_service.list_watchlists().await? {
        for source in &watchlist.sources {
            let load_result = match source {
                WatchlistSource::Files { hash, .. } => store.watchlists().load_list_by_hash(name, hash).await,
                feed => store.watchlists().load_watchlist(name, std::slice::from_ref(feed)).await,
            };
            match load_result {
                Ok(_) => {}
                Err(Error::Corrupt { .. }) => {
                    add_discrepancy(WATCHLISTS_LOCATION, name.clone(), DiscrepancyKind::Corrupt)
                }
                Err(error) => return Err(error),
            }
        }
    }
    // Opening a local store has either projected all of its raw chunks or recorded a health issue.
    if let SessionBackend::Stack(stack) = &session.backend {
        let endpoint_prefixes = repair.list_endpoint_prefixes(filter).await?;
        for unprojected in session.create_reconciler(&**stack).find_unprojected_streams(endpoint_prefixes).await? {
            add_discrepancy(RAW_LOCATION, unprojected.example_key.to_string(), DiscrepancyKind::NotProjected);
        }
    }
    Ok(discrepancies)
}
