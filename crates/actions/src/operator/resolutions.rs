//! Resolves exposure rows. A resolution covers only the evidence ingested so far, so later evidence reopens the row.

use std::collections::BTreeMap;

use skep_advisories::AdvisoryList;
use skep_query::{ExposureQuery, ExposureRow, QueryFilter};
use skep_shared::{
    EndpointId, State,
    decision::{DecisionAction, Resolution},
};

use super::ActionService;
use crate::error::{ReasonPurpose, Result};

pub struct ResolveResult {
    /// `None` if no row could be resolved.
    pub decision_number: Option<u64>,
    pub resolved_rows: Vec<ExposureRow>,
    pub unresolved_rows: Vec<ExposureRow>,
}

impl ActionService {
    /// Resolves the open rows that match `list` and `filter` and whose state is removed.
    ///
    /// If `is_endpoint_named`, the operator has named one machine, and every open row that is not present is resolved.
    pub async fn resolve_exposures(
        &self,
        list: AdvisoryList,
        filter: QueryFilter,
        is_endpoint_named: bool,
        reason: &str,
    ) -> Result<ResolveResult> {
        ReasonPurpose::Resolve.validate_reason(reason)?;
        // States are ordered from the strongest evidence to the weakest.
        let strongest_resolvable_state = if is_endpoint_named { State::Sighted } else { State::Removed };
        let result = self.query.run_exposure_query(ExposureQuery { filter, ..ExposureQuery::rows_only(list) }).await?;
        let open_rows = result.matches.rows.into_iter().filter(ExposureRow::is_open);
        let (unresolved_rows, resolved_rows): (Vec<_>, Vec<_>) =
            open_rows.partition(|row| row.state < strongest_resolvable_state);

        let mut resolutions: BTreeMap<EndpointId, Resolution> = BTreeMap::new();
        for row in &resolved_rows {
            let ingested_at = row.evidence.last_ingested_at.unwrap_or(self.store().clock.now());
            let resolution = resolutions.entry(row.endpoint_id.clone()).or_default();
            resolution.ingested_through = resolution.ingested_through.max(ingested_at);
            resolution.packages.extend(row.resolution_targets.iter().cloned());
        }
        let decision_number = if resolutions.is_empty() {
            None
        } else {
            Some(self.submit_decision(DecisionAction::Resolve { resolutions }, reason).await?)
        };
        Ok(ResolveResult { decision_number, resolved_rows, unresolved_rows })
    }
}
