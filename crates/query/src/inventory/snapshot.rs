//! One machine's current state, now or at an earlier time. An SBOM is a rendering of it.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use skep_shared::{
    EndpointId, Outcome, Profile, StreamId, Text, Time,
    projection::StreamProjection,
    record::Observation,
    run::RunKey,
    tables::{StreamStatus, StreamStatusItem},
};
use skep_store::HealthIssue;

use crate::{
    CoverageRequirements, EndpointCoverage, QueryError, QueryFilter, QueryResult, QueryService, StreamRow,
    coverage::{CoverageEvaluator, CoverageGap},
};

pub struct EndpointSnapshot {
    pub endpoint_id: EndpointId,
    pub hostname: Text,
    pub owner: Text,
    pub team: Text,
    pub as_of: Time,
    pub generated_at: Time,
    /// The newest promoted run of each active recurring stream.
    pub runs: Vec<(Arc<StreamId>, RunKey)>,
    /// The package records of `runs`, except cache entries.
    pub packages: Vec<Observation>,
    /// The machine's coverage gaps at `as_of`.
    pub gaps: Vec<CoverageGap>,
    /// The profile of each stream that has an incomplete run after its entry in `runs`.
    pub profiles_with_later_run: Vec<Profile>,
    pub health_issues: Vec<HealthIssue>,
}

/// One stream at the snapshot's time.
struct StreamSnapshot {
    status: StreamStatus,
    /// The package records of its newest promoted run.
    packages: Vec<Observation>,
}

impl QueryService {
    /// Loads the state of `endpoint_id` at `as_of` or, for `None`, now.
    pub async fn load_endpoint_snapshot(
        &self,
        endpoint_id: &EndpointId,
        as_of: Option<Time>,
        requirements: &CoverageRequirements,
    ) -> QueryResult<EndpointSnapshot> {
        let generated_at = self.store.clock.now();
        // A machine's clock may be ahead, so "now" must include runs that are dated in the future.
        let cutoff = as_of.unwrap_or(Time(Timestamp::MAX));
        let statuses = self.list_statuses(&QueryFilter::for_endpoint(endpoint_id.clone())).await?;
        let streams = self
            .scan_projections(statuses.clone(), |projection| {
                Vec::from_iter(compute_stream_snapshot(projection, cutoff))
            })
            .await?;

        let sources = streams
            .iter()
            .filter(|row| row.stream.profile.is_recurring() && row.item.status.retired_at.is_none())
            .filter_map(|row| Some((row, row.item.status.last_promoted_run()?)))
            .collect_vec();
        let Some(&(newest_row, _)) = sources.iter().max_by_key(|(_, run_key)| *run_key) else {
            return Err(QueryError::NoCompleteScan { endpoint_id: endpoint_id.clone(), as_of });
        };

        let as_of = as_of.unwrap_or(generated_at);
        let add_freshness = |row: &StreamRow<StreamSnapshot>| {
            let writer = statuses[&row.stream].writer.clone();
            let item = StreamStatusItem { status: Arc::new(row.item.status.clone()), writer };
            let freshness = requirements.ttls.compute_freshness(&row.stream.profile, &item, as_of);
            StreamRow { status: item.status, ..row.with_item(freshness) }
        };
        let evaluator = CoverageEvaluator {
            endpoint_id,
            streams: &streams.iter().map(add_freshness).collect_vec(),
            decision_state: &newest_row.decision_state,
            requirements,
            now: as_of,
            streams_scanned_in_window: &BTreeSet::new(),
        };
        let gaps = EndpointCoverage::evaluate(&evaluator, true).gaps;

        let mut profiles_with_later_run = Vec::new();
        for &(row, promoted_run) in &sources {
            if row.item.status.last_scan().is_some_and(|(outcome, run)| outcome != Outcome::Void && run > promoted_run)
            {
                profiles_with_later_run.push(row.stream.profile.clone());
            }
        }
        let (owner, team) = newest_row.find_owner_at(cutoff);
        Ok(EndpointSnapshot {
            endpoint_id: endpoint_id.clone(),
            hostname: newest_row.item.status.scan.hostname.clone(),
            owner,
            team,
            as_of,
            generated_at,
            runs: sources.iter().map(|&(row, run_key)| (row.stream.clone(), run_key.clone())).collect(),
            packages: sources.iter().flat_map(|(row, _)| &row.item.packages).cloned().collect(),
            gaps,
            profiles_with_later_run,
            health_issues: self.list_health_issues(requirements.pending_work_timeout).await?,
        })
    }
}

/// Projects the stream without its runs after `cutoff`. Returns `None` if no run remains.
fn compute_stream_snapshot(projection: &StreamProjection, cutoff: Time) -> Option<StreamSnapshot> {
    let mut ledger = projection.ledger().clone();
    let later_runs = projection.ledger().runs().filter(|run| run.key.time > cutoff);
    for run in later_runs.sorted_by_key(|run| Reverse(&run.key)) {
        ledger.remove_run(&run.key.run_id);
    }
    ledger.runs().next()?;

    let mut status = StreamProjection::new(&ledger).compute_status();
    status.retired_at.take_if(|retired_at| *retired_at > cutoff);
    let newest_run = status.last_promoted_run().and_then(|run_key| ledger.find_run(&run_key.run_id));
    let mut packages = newest_run.map(|run| ledger.list_run_observations(run)).unwrap_or_default();
    packages.retain(|observation| {
        observation.package().is_some() && !observation.is_superseded && !observation.is_cached()
    });
    Some(StreamSnapshot { status, packages })
}
