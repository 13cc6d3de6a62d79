//! The alert invariant: every open watched row has been named in an alert since it last opened.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use skep_query::{QueryFilter, QueryService};
use skep_shared::{
    EndpointId, State, Time,
    alert::{Alert, AlertKind},
    decision::WatchlistSource,
    tables::{PackageItem, TableRow},
};
use skep_store::model::alerts::MessageFormat;
use skep_test_support::memory_store::InMemoryStore;

/// A package version on a machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId {
    pub endpoint_id: EndpointId,
    package: String,
}

/// The rows that were open at a time when no comparison was pending.
struct OpenRowSample {
    sampled_at: Time,
    open_rows: BTreeSet<RowId>,
}

pub struct AlertChecker {
    memory: InMemoryStore,
    /// The two endpoint ids that a decision may merge. An alert for either counts for both.
    mergeable_ids: Vec<EndpointId>,
    samples: Vec<OpenRowSample>,
}

impl AlertChecker {
    pub fn new(memory: InMemoryStore, mergeable_ids: Vec<EndpointId>) -> Self {
        Self { memory, mergeable_ids, samples: Vec::new() }
    }

    pub fn is_mergeable(&self, endpoint_id: &EndpointId) -> bool {
        self.mergeable_ids.contains(endpoint_id)
    }

    /// Maps both mergeable ids to the first of them.
    pub fn canonicalize_id<'a>(&'a self, endpoint_id: &'a EndpointId) -> &'a EndpointId {
        if self.is_mergeable(endpoint_id) { &self.mergeable_ids[0] } else { endpoint_id }
    }

    pub fn identify_row(&self, endpoint_id: &EndpointId, package: impl ToString) -> RowId {
        RowId { endpoint_id: self.canonicalize_id(endpoint_id).clone(), package: package.to_string() }
    }

    /// Records the open rows, unless a comparison is pending. A row that closes and reopens during a pending comparison
    /// therefore needs no second alert.
    pub async fn sample_open_rows(&mut self, query_service: &QueryService) {
        let store = query_service.store();
        let decision_state = store.decisions.load_state().await.unwrap();
        let progress = store.decisions.load_progress().await.unwrap();
        let feed_state = store.feeds().load_feed_state(&WatchlistSource::Osv {}).await.unwrap();
        let statuses = query_service.list_statuses(&QueryFilter::default()).await.unwrap();
        let is_comparison_pending = progress.applied_position < decision_state.position
            || feed_state.fully_matched_version != feed_state.current_version
            || statuses.values().any(|status| status.writer.is_updating() || status.writer.has_pending_alerts);
        if !is_comparison_pending {
            let open_rows = self.list_open_rows(query_service).await;
            self.samples.push(OpenRowSample { sampled_at: store.clock.now(), open_rows });
        }
    }

    /// Lists the open rows of every watched list, and the unresolved rows that have a scanner finding.
    async fn list_open_rows(&self, query_service: &QueryService) -> BTreeSet<RowId> {
        let filter = QueryFilter::default();
        let mut open_rows = BTreeSet::new();
        for name in query_service.list_watchlists().await.unwrap().keys() {
            let list = query_service.load_advisory_list(name).await.unwrap();
            for row in query_service.find_exposures(&list.into(), &filter).await.unwrap() {
                if row.is_open() {
                    open_rows.insert(self.identify_row(&row.endpoint_id, row.package()));
                }
            }
        }
        let findings: Vec<_> = query_service.list_findings(&filter, None).try_collect().await.unwrap();
        let table_rows = self.memory.lock_state().rows.clone();
        for TableRow { stream, item, .. } in table_rows.into_values().filter_map(TableRow::into_typed::<PackageItem>) {
            let has_finding = findings
                .iter()
                .any(|finding| finding.stream == stream && finding.item.location.package() == item.package());
            if has_finding && item.state != State::Resolved {
                open_rows.insert(self.identify_row(&stream.endpoint_id, item.package()));
            }
        }
        open_rows
    }

    /// Lists the rows that `alert` reports as exposed, which is none for a withdrawal.
    fn list_alerted_rows(&self, alert: &Alert) -> Vec<RowId> {
        if alert.kind == AlertKind::Withdrawn {
            return Vec::new();
        }
        alert
            .events
            .iter()
            .filter_map(|event| Some(self.identify_row(&event.endpoint_id, &event.package_match.as_ref()?.package)))
            .collect()
    }

    /// Checks the invariant on an idle store, and that both message formats were sent for every open row.
    pub async fn check_open_rows_are_alerted(&self, query_service: &QueryService) -> Result<(), String> {
        let mut last_alerted_at: BTreeMap<RowId, Time> = BTreeMap::new();
        for entry in query_service.store().outbox().list_sent_alerts_since(Time::default()).await.unwrap() {
            for row in self.list_alerted_rows(&entry.alert) {
                last_alerted_at.insert(row, entry.queued_at);
            }
        }
        let open_rows = self.list_open_rows(query_service).await;
        for row in &open_rows {
            let last_closed_at =
                self.samples.iter().rfind(|sample| !sample.open_rows.contains(row)).map(|sample| sample.sampled_at);
            if last_alerted_at.get(row).is_none_or(|alerted_at| Some(*alerted_at) < last_closed_at) {
                return Err(format!("no alert names {row:?} since it was last closed, at {last_closed_at:?}"));
            }
        }

        let sent_alerts = self.memory.lock_state().sent_alerts.clone();
        for format in [MessageFormat::Text, MessageFormat::Json] {
            let delivered_rows: BTreeSet<RowId> = sent_alerts
                .iter()
                .filter(|(sent_format, _)| *sent_format == format)
                .flat_map(|(_, alert)| self.list_alerted_rows(alert))
                .collect();
            if let Some(row) = open_rows.difference(&delivered_rows).next() {
                return Err(format!("no {format:?} alert was sent for {row:?}"));
            }
        }
        Ok(())
    }
}
