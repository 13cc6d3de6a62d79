//! The invariants that must be true under any faults. Checks read the store directly, without the scheduler.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::Value;
use skep_advisories::{AdvisoryList, ListFiles, Matcher, PackagePattern};
use skep_promote::{PromoteJob, Promoter, VerifyBaseline, VerifyOutcome};
use skep_query::{
    CoverageRequirements, ExposureQuery, ExposureRow, QueryFilter, QueryService,
    coverage::{CargoRequirement, CoverageGapKind},
};
use skep_shared::{EndpointId, PackageVersion};
use skep_store::{
    Clock, HealthIssue, HealthSource, PromoteRequest, Store, backends::queue_health::QueueHealthSource, keys,
};
use skep_test_support::histories::PACKAGE_NAMES;

use crate::{
    alerts::{AlertChecker, RowId},
    environment::Environment,
};

pub struct InvariantChecker {
    environment: Arc<Environment>,
    /// The rows that any exposure query has returned.
    reported_rows: BTreeSet<RowId>,
    /// The rows for which an acknowledged upload had a record.
    acknowledged_rows: BTreeSet<RowId>,
    alert_checker: AlertChecker,
}

/// The real health source with a zero timeout. It omits overdue reconciliation, which has no schedule in a simulation.
struct ZeroTimeoutHealth(QueueHealthSource);

#[async_trait::async_trait]
impl HealthSource for ZeroTimeoutHealth {
    async fn list_health_issues(&self, _timeout: Duration) -> skep_store::Result<Vec<HealthIssue>> {
        let mut issues = self.0.list_health_issues(Duration::ZERO).await?;
        issues.retain(|issue| !matches!(issue, HealthIssue::ReconciliationOverdue { .. }));
        Ok(issues)
    }
}

impl InvariantChecker {
    /// `mergeable_ids` are the endpoint ids that a decision may merge.
    pub fn new(environment: Arc<Environment>, mergeable_ids: Vec<EndpointId>) -> Self {
        let alert_checker = AlertChecker::new(environment.memory.clone(), mergeable_ids);
        Self { environment, reported_rows: BTreeSet::new(), acknowledged_rows: BTreeSet::new(), alert_checker }
    }

    fn identify_rows(&self, rows: &[ExposureRow]) -> BTreeSet<RowId> {
        rows.iter().map(|row| self.alert_checker.identify_row(&row.endpoint_id, row.package())).collect()
    }

    /// Returns `None` if `record` has no endpoint or no package.
    fn identify_record(&self, record: &Value) -> Option<RowId> {
        let get_field = |pointer| record.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let endpoint_id =
            EndpointId::from_device_id_or_hostname(get_field("/endpoint/device_id"), get_field("/endpoint/hostname"))?;
        let name = get_field("/normalized_name");
        if name.is_empty() {
            return None;
        }
        let package = PackageVersion { ecosystem: get_field("/ecosystem"), name, version: get_field("/version") };
        Some(self.alert_checker.identify_row(&endpoint_id, package))
    }

    fn create_query_service(&self) -> QueryService {
        let store = self.environment.memory.to_store();
        let health_source = Arc::new(ZeroTimeoutHealth(QueueHealthSource {
            objects: store.objects.clone(),
            clock: store.clock.clone(),
            queue_monitor: self.environment.clone(),
            created_at: self.environment.memory.now(),
            summary_wait: Duration::ZERO,
        }));
        QueryService::new(Store { health_source, ..store })
    }

    /// Checks that every line of an acknowledged upload is in raw or quarantine. `corrupted_chunk` has the key and the
    /// original bytes of the chunk that the simulation has truncated.
    pub fn check_acknowledged_upload(
        &mut self,
        ndjson: &str,
        corrupted_chunk: Option<&(String, Bytes)>,
    ) -> Result<(), String> {
        let mut objects = self.environment.memory.lock_state().objects.clone();
        objects.extend(corrupted_chunk.cloned());
        for line in ndjson.lines() {
            let record = serde_json::from_str::<Value>(line).unwrap_or_default();
            let is_stored = if let Some(run_id) = record["run_id"].as_str() {
                let run_segment = format!("/{run_id}/");
                objects
                    .iter()
                    .filter(|(key, _)| key.starts_with(keys::RAW_PREFIX) && key.contains(&run_segment))
                    .any(|(_, chunk)| decompress_chunk(chunk).lines().any(|stored_line| stored_line == line))
            } else {
                objects
                    .iter()
                    .filter(|(key, _)| key.starts_with(keys::QUARANTINE_PREFIX))
                    .any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(&format!("\"{line}\"")))
            };
            if !is_stored {
                return Err(format!("an acknowledged line is in neither raw nor quarantine: {line}"));
            }
            self.acknowledged_rows.extend(self.identify_record(&record));
        }
        Ok(())
    }

    /// Checks that an exposure query returns every row that an earlier query returned. It must also return every
    /// acknowledged row, unless it reports a health issue, or that the machine is updating or has corrupt chunks.
    pub async fn check_exposure_query(&mut self) -> Result<(), String> {
        let requirements = CoverageRequirements {
            window: None,
            ttls: Default::default(),
            since: None,
            ecosystems: None,
            pending_work_timeout: Duration::ZERO,
            cargo: CargoRequirement::None,
        };
        let matcher: Matcher = PACKAGE_NAMES
            .into_iter()
            .map(|name| PackagePattern::new(None, Some(name), Default::default()).unwrap())
            .collect();
        let query = ExposureQuery::new(matcher.into_list(), requirements);
        let exposure = self.create_query_service().run_exposure_query(query).await.unwrap();
        self.alert_checker.sample_open_rows(&self.create_query_service()).await;
        let rows = self.identify_rows(&exposure.matches.rows);
        let has_health_issue = !exposure.health_issues.is_empty();

        for row in self.reported_rows.difference(&rows) {
            // While a merge or its undo is partly applied, a run can be in neither stream.
            let may_be_in_transit = has_health_issue && self.alert_checker.is_mergeable(&row.endpoint_id);
            if !may_be_in_transit {
                return Err(format!("the exposure query no longer returns {row:?}"));
            }
        }
        for row in self.acknowledged_rows.difference(&rows) {
            let uncovered_endpoints = &exposure.coverage.as_ref().unwrap().uncovered_endpoints;
            let has_storage_gap = uncovered_endpoints
                .iter()
                .filter(|endpoint| *self.alert_checker.canonicalize_id(&endpoint.endpoint_id) == row.endpoint_id)
                .flat_map(|endpoint| &endpoint.gaps)
                .any(|gap| matches!(gap.kind, CoverageGapKind::Updating | CoverageGapKind::CorruptChunks(_)));
            if !has_health_issue && !has_storage_gap {
                return Err(format!("the exposure query omits {row:?} with no health issue or coverage gap"));
            }
        }
        self.reported_rows.extend(rows);
        Ok(())
    }

    /// Checks that the store is up to date and consistent, and that every required alert was sent.
    pub async fn check_final_state(&self) -> Result<(), String> {
        let query_service = self.create_query_service();
        check_store_is_up_to_date(&query_service).await?;
        self.check_feed_matches_export(&query_service).await?;
        check_streams_verify(&query_service).await?;
        self.alert_checker.check_open_rows_are_alerted(&query_service).await
    }

    /// Checks that the stored OSV feed matches the same rows as the export's records do when parsed as a file.
    async fn check_feed_matches_export(&self, query_service: &QueryService) -> Result<(), String> {
        let records: Vec<String> =
            self.environment.osv_export.lock().unwrap().records.values().map(Value::to_string).collect();
        let files = ListFiles::from_file("osv", records.join("\n"));
        let export_list = AdvisoryList::parse(&files, None, query_service.store().clock.now()).unwrap();
        let filter = QueryFilter::default();
        let expected_rows = query_service.find_exposures(&export_list.into(), &filter).await.unwrap();
        let stored_list = query_service.load_advisory_list("osv").await.unwrap();
        let actual_rows = query_service.find_exposures(&stored_list.into(), &filter).await.unwrap();
        if self.identify_rows(&actual_rows) != self.identify_rows(&expected_rows) {
            return Err("the stored feed and the OSV export match different rows".into());
        }
        Ok(())
    }
}

async fn check_store_is_up_to_date(query_service: &QueryService) -> Result<(), String> {
    if let Some(issue) = query_service.list_health_issues(Duration::ZERO).await.unwrap().first() {
        return Err(format!("a health issue remains after recovery: {issue}"));
    }
    for (stream_id, item) in query_service.list_statuses(&QueryFilter::default()).await.unwrap() {
        if item.writer.is_projection_outdated() || !item.status.corrupt_chunk_keys.is_empty() {
            return Err(format!("stream {stream_id} is outdated or has corrupt chunks after recovery"));
        }
    }
    Ok(())
}

async fn check_streams_verify(query_service: &QueryService) -> Result<(), String> {
    let promoter = Promoter::new(query_service.store().clone());
    let baseline = VerifyBaseline::load(query_service.store()).await.unwrap();
    for stream_id in query_service.list_statuses(&QueryFilter::default()).await.unwrap().into_keys() {
        let request = PromoteRequest::from_stream((*stream_id).clone());
        let mut job = PromoteJob::group_by_stream(vec![request], Default::default()).remove(0);
        let outcome = promoter.verify_stream(&mut job, &baseline).await.unwrap();
        if outcome != VerifyOutcome::Checked(Vec::new()) {
            return Err(format!("the items of {stream_id} differ from raw and the decisions: {outcome:?}"));
        }
    }
    Ok(())
}

fn decompress_chunk(chunk: &[u8]) -> String {
    String::from_utf8(zstd::decode_all(chunk).unwrap()).unwrap()
}
