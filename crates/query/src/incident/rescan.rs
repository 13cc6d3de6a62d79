//! Selects the machines that a rescan request applies to, and lists those that have not answered one.

use std::collections::BTreeSet;

use skep_shared::EndpointId;

use crate::{
    CoverageRequirements, EndpointCoverage, ExposureQuery, ExposureRow, QueryFilter, QueryResult, QueryService,
};

pub struct RescanSelection {
    pub scope: RescanScope,
    /// If set, only the machines of `scope` that are or were in this team.
    pub team: Option<String>,
    pub requirements: CoverageRequirements,
}

pub enum RescanScope {
    All,
    Named(BTreeSet<EndpointId>),
    /// The machines that have an open row of the watched list with this name, or a coverage gap.
    AffectedByWatchlist(String),
}

impl QueryService {
    /// Lists the machines of `selection`, including retired ones.
    pub async fn list_rescan_candidates(&self, selection: &RescanSelection) -> QueryResult<Vec<EndpointCoverage>> {
        let mut endpoint_ids = match &selection.scope {
            RescanScope::All => None,
            RescanScope::Named(endpoint_ids) => Some(endpoint_ids.clone()),
            RescanScope::AffectedByWatchlist(name) => {
                Some(self.list_affected_endpoints(name, &selection.requirements).await?)
            }
        };
        if let Some(team) = &selection.team {
            let team_ids = self.find_endpoints_by_team(team).await?;
            endpoint_ids = Some(match endpoint_ids {
                Some(selected_ids) => &selected_ids & &team_ids,
                None => team_ids,
            });
        }
        let filter = QueryFilter { endpoint_ids, ..QueryFilter::default() };
        Ok(self.list_endpoint_coverage(&filter, &selection.requirements).await?)
    }

    /// Lists the machines of `selection` that were asked to scan again and have not yet done so.
    pub async fn list_pending_rescans(&self, selection: &RescanSelection) -> QueryResult<Vec<EndpointCoverage>> {
        let mut endpoints = self.list_rescan_candidates(selection).await?;
        endpoints.retain(|endpoint| endpoint.rescan_requested_at.is_some());
        Ok(endpoints)
    }

    async fn list_affected_endpoints(
        &self,
        watchlist_name: &str,
        requirements: &CoverageRequirements,
    ) -> QueryResult<BTreeSet<EndpointId>> {
        let list = self.load_advisory_list(watchlist_name).await?;
        let result = self.run_exposure_query(ExposureQuery::new(list, requirements.clone())).await?;
        let open_rows = result.matches.rows.into_iter().filter(ExposureRow::is_open);
        let mut endpoint_ids: BTreeSet<_> = open_rows.map(|row| row.endpoint_id).collect();
        if let Some(coverage) = result.coverage {
            endpoint_ids.extend(coverage.uncovered_endpoints.into_iter().map(|endpoint| endpoint.endpoint_id));
        }
        Ok(endpoint_ids)
    }
}
