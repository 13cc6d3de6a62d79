//! Loads stream statuses and decisions, and evaluates the coverage of every selected machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{EndpointId, StreamId, projection::StreamProjection, tables::Freshness};
use skep_store::Result;

use super::{
    CoverageEvaluator, CoverageLimitation, CoverageRequirements, CoverageStatus, EndpointCoverage, EndpointRow,
};
use crate::{MAX_CONCURRENT_QUERIES, QueryFilter, QueryService, StatusesByStream, StreamRow};

/// The coverage of the machines that a query selects, except retired ones.
#[derive(Default)]
pub struct FleetCoverage {
    pub endpoint_count: usize,
    pub uncovered_endpoints: Vec<EndpointCoverage>,
    /// The number of covered machines that have each limitation.
    pub limitation_counts: BTreeMap<CoverageLimitation, usize>,
    /// The number of covered machines whose change checks cover the queried ecosystems and window.
    pub with_change_checks_count: usize,
}

impl QueryService {
    pub async fn compute_fleet_coverage(
        &self,
        filter: &QueryFilter,
        requirements: &CoverageRequirements,
    ) -> Result<FleetCoverage> {
        let mut coverage = FleetCoverage::default();
        for endpoint in self.list_endpoint_coverage(filter, requirements).await? {
            match endpoint.coverage_status {
                CoverageStatus::Retired => continue,
                CoverageStatus::Covered => {
                    coverage.with_change_checks_count += usize::from(endpoint.is_covered_by_checks);
                    for limitation in endpoint.limitations {
                        *coverage.limitation_counts.entry(limitation).or_default() += 1;
                    }
                }
                _ => coverage.uncovered_endpoints.push(endpoint),
            }
            coverage.endpoint_count += 1;
        }
        Ok(coverage)
    }

    /// Evaluates each machine that matches `filter` and has reported or is expected to, in id order. `filter.profile` is
    /// ignored. Without `filter.endpoint_ids`, this scans the status of every stream.
    pub async fn list_endpoint_coverage(
        &self,
        filter: &QueryFilter,
        requirements: &CoverageRequirements,
    ) -> Result<Vec<EndpointCoverage>> {
        let all_profiles_filter = QueryFilter { profile: None, ..filter.clone() };
        let (statuses, decision_state) =
            futures::try_join!(self.list_statuses(&all_profiles_filter), self.store.decisions.load_state())?;
        let streams_scanned_in_window = self.list_streams_scanned_in_window(&statuses, requirements).await?;

        let now = self.store.clock.now();
        let mut streams_by_endpoint: BTreeMap<EndpointId, Vec<_>> = BTreeMap::new();
        for (stream, item) in statuses {
            let freshness = requirements.ttls.compute_freshness(&stream.profile, &item, now);
            let row =
                StreamRow { stream, status: item.status, decision_state: decision_state.clone(), item: freshness };
            streams_by_endpoint.entry(row.stream.endpoint_id.clone()).or_default().push(row);
        }

        let mut expected_ids = decision_state.list_expected_endpoints();
        expected_ids.retain(|endpoint_id| filter.matches_endpoint(endpoint_id));
        // An inventory entry whose id differs only in letter case from one that has reported is the same machine.
        for endpoint_id in streams_by_endpoint.keys() {
            if let Some(device) = decision_state.devices.inventory.find_device(endpoint_id)
                && device.id != *endpoint_id
                && !decision_state.devices.enrollments.contains_key(&device.id)
            {
                expected_ids.remove(&device.id);
            }
        }
        for &endpoint_id in &expected_ids {
            streams_by_endpoint.entry(endpoint_id.clone()).or_default();
        }

        let evaluate_endpoint = |(endpoint_id, streams): (EndpointId, Vec<_>)| {
            let evaluator = CoverageEvaluator {
                endpoint_id: &endpoint_id,
                streams: &streams,
                decision_state: &decision_state,
                requirements,
                now,
                streams_scanned_in_window: &streams_scanned_in_window,
            };
            EndpointCoverage::evaluate(&evaluator, expected_ids.contains(&endpoint_id))
        };
        Ok(streams_by_endpoint.into_iter().map(evaluate_endpoint).collect())
    }

    /// Lists one row for each stream that matches `filter`, and one for each expected machine that has never reported.
    pub async fn list_endpoint_rows(
        &self,
        filter: &QueryFilter,
        requirements: &CoverageRequirements,
    ) -> Result<Vec<EndpointRow>> {
        let decision_state = self.store.decisions.load_state().await?;
        let mut rows = Vec::new();
        for endpoint in self.list_endpoint_coverage(filter, requirements).await? {
            let endpoint = Arc::new(endpoint);
            if endpoint.streams.is_empty() {
                rows.push(StreamRow {
                    stream: Arc::new(StreamId { endpoint_id: endpoint.endpoint_id.clone(), ..StreamId::default() }),
                    status: Arc::default(),
                    decision_state: decision_state.clone(),
                    item: (Freshness::NeverSeen, endpoint.clone()),
                });
            }
            for row in endpoint.streams.iter().filter(|row| filter.matches_stream(&row.stream)) {
                rows.push(row.with_item((row.item, endpoint.clone())));
            }
        }
        Ok(rows)
    }

    /// Lists the recurring streams in `statuses` that have a complete run inside `requirements.window`, or change
    /// checks throughout it. It loads a stream's ledger only if its status cannot decide that.
    async fn list_streams_scanned_in_window(
        &self,
        statuses: &StatusesByStream,
        requirements: &CoverageRequirements,
    ) -> Result<BTreeSet<Arc<StreamId>>> {
        let mut scanned_streams = BTreeSet::new();
        let Some(window) = &requirements.window else { return Ok(scanned_streams) };

        let mut undecided_streams = Vec::new();
        for (stream, item) in statuses.iter().filter(|(stream, _)| stream.profile.is_recurring()) {
            let has_complete_run = item.status.has_complete_run_in(window);
            let change_checks = item.status.recent_change_checks.as_ref();
            let is_checked = |checks| requirements.is_covered_by_checks(checks, &stream.profile);
            if has_complete_run == Some(true) || change_checks.is_some_and(is_checked) {
                scanned_streams.insert(stream.clone());
            } else if has_complete_run.is_none() || change_checks.is_some() {
                undecided_streams.push(stream.clone());
            }
        }

        let check_ledger = |stream: Arc<StreamId>| async move {
            let ledger = self.load_ledger_if_valid(&stream, BTreeSet::new()).await?;
            let is_scanned = ledger.is_some_and(|ledger| {
                let projection = StreamProjection::new(&ledger);
                let ecosystems = requirements.list_ecosystems_to_check(&stream.profile);
                projection.complete_runs().any(|run| window.contains(&run.key.time))
                    || projection.list_checked_periods(&ecosystems).any(|period| period.contains(window))
            });
            Result::Ok(is_scanned.then_some(stream))
        };
        let checks = stream::iter(undecided_streams).map(check_ledger).buffer_unordered(MAX_CONCURRENT_QUERIES);
        scanned_streams.extend(checks.try_collect::<Vec<_>>().await?.into_iter().flatten());
        Ok(scanned_streams)
    }
}
