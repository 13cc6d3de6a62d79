//! The state that all request handlers share, and the queries that more than one screen runs.

use std::collections::BTreeSet;

use skep_advisories::{AdvisoryList, ListEntry, PackagePattern};
use skep_output::messages::format_warnings;
use skep_query::{CoverageRequirements, ExposureQuery, ExposureRow, QueryFilter, QueryResult, QueryService};
use skep_shared::{Text, tables::ProfileTtls};

use super::{
    commands::Commands,
    link::Link,
    list_upload::ListUploadCache,
    page::{PageError, PageResult},
    search,
};

pub struct Console {
    pub query_service: QueryService,
    pub uploads: ListUploadCache,
    pub commands: Commands,
    ttls: ProfileTtls,
}

#[derive(Default)]
pub struct RowSearchResult {
    pub rows: Vec<ExposureRow>,
    /// The reasons why `rows` may be incomplete.
    pub warnings: Vec<String>,
}

impl Console {
    pub fn new(query_service: QueryService, ttls: ProfileTtls, commands: Commands) -> Self {
        Self { query_service, uploads: ListUploadCache::default(), commands, ttls }
    }

    pub fn coverage_requirements(&self) -> CoverageRequirements {
        CoverageRequirements::new(self.ttls)
    }

    /// Builds a filter for the machines of the `team` parameter, or for all machines if it is unset.
    pub async fn build_team_filter(&self, link: &Link) -> QueryResult<QueryFilter> {
        let mut filter = QueryFilter::default();
        if let Some(team) = link.get_non_empty("team") {
            filter.endpoint_ids = Some(self.query_service.find_endpoints_by_team(team).await?);
        }
        Ok(filter)
    }

    /// Finds the rows that match `query_text` or any of `extra_patterns`. An invalid query is a warning, not an error.
    pub async fn search_rows(
        &self,
        query_text: &str,
        ecosystem: Option<&str>,
        extra_patterns: Vec<PackagePattern>,
        filter: QueryFilter,
    ) -> PageResult<RowSearchResult> {
        let (mut list, parse_error) = match parse_query(query_text, ecosystem) {
            Ok(list) => (list, None),
            Err(message) => (AdvisoryList::default(), Some(message)),
        };
        list.entries.extend(extra_patterns.into_iter().map(|pattern| ListEntry::from_pattern("", pattern)));

        let query = ExposureQuery { filter, is_typed_input: true, ..ExposureQuery::rows_only(list) };
        let result = match self.query_service.run_exposure_query(query).await.map_err(PageError::from) {
            Ok(result) => result,
            Err(PageError::InvalidInput(message)) => {
                return Ok(RowSearchResult { rows: Vec::new(), warnings: vec![parse_error.unwrap_or(message)] });
            }
            Err(error) => return Err(error),
        };
        let mut warnings = Vec::new();
        if result.matches.rows.is_empty() || !result.health_issues.is_empty() {
            warnings.extend(parse_error);
            warnings.extend(format_warnings(&result));
        }
        Ok(RowSearchResult { rows: result.matches.rows, warnings })
    }

    /// Loads all paths of `rows` if the `find` or `evidence` filter depends on them. By default a row has only its
    /// first few paths.
    pub async fn populate_paths_for_filters(&self, link: &Link, rows: &mut [ExposureRow]) -> skep_store::Result<()> {
        let search_term = link.get("find");
        let has_evidence_filter = link.has("evidence");
        let needs_all_paths = |row: &ExposureRow| {
            row.evidence.has_more_paths && (has_evidence_filter || !search::matches_row(search_term, row))
        };
        if rows.iter().any(needs_all_paths) {
            self.query_service.populate_all_paths(rows).await?;
        }
        Ok(())
    }

    /// Lists every team that has or had a machine.
    pub async fn list_teams(&self) -> skep_store::Result<BTreeSet<Text>> {
        let decision_state = self.query_service.store().decisions.load_state().await?;
        let current_teams = decision_state.devices.inventory.devices().map(|device| &device.team);
        let past_teams = decision_state.devices.past_owners.values().flatten().map(|past_owner| &past_owner.team);
        Ok(current_teams.chain(past_teams).filter(|team| !team.is_empty()).cloned().collect())
    }
}

fn parse_query(query_text: &str, ecosystem: Option<&str>) -> Result<AdvisoryList, String> {
    let mut list = AdvisoryList::parse_query(query_text).map_err(|error| error.to_string())?;
    if let Some(ecosystem) = ecosystem {
        list.restrict_to_ecosystem(ecosystem).map_err(|error| error.to_string())?;
    }
    Ok(list)
}
