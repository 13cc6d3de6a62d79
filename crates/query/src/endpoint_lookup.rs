//! Resolves the machine and team names that users type to endpoint ids.

use std::collections::BTreeSet;

use jiff::Timestamp;
use skep_shared::{EndpointId, Time};
use skep_store::Result;

use crate::{CoverageRequirements, EndpointCoverage, QueryError, QueryFilter, QueryResult, QueryService};

impl QueryService {
    /// Finds the machine whose id is exactly `name`. If there is none, finds every machine that has `name` as its id in
    /// another letter case, or has ever had it as its host name; that scans all stream statuses.
    pub async fn find_endpoints_by_name(&self, name: &str) -> Result<BTreeSet<EndpointId>> {
        let requested_id = EndpointId::from(name.trim());
        if !self.store.tables().list_stream_statuses(&requested_id).await?.is_empty() {
            return Ok([requested_id].into());
        }

        let decision_state = self.store.decisions.load_state().await?;
        let inventory = &decision_state.devices.inventory;
        if let Some(old_id) = inventory.merged_ids.keys().find(|old_id| old_id.eq_ignore_ascii_case(&requested_id)) {
            return Ok([inventory.resolve_endpoint_id(old_id).clone()].into());
        }

        let host_id = EndpointId::from_device_id_or_hostname("", &requested_id);
        let inventory_ids: Vec<_> = host_id.iter().flat_map(|host_id| inventory.device_ids_for_host(host_id)).collect();
        let requested_name = normalize_name(&requested_id);
        let has_requested_name = |endpoint: &EndpointCoverage| {
            let intervals = endpoint.streams.iter().flat_map(|row| &row.status.hostname_intervals);
            let past_hostnames = intervals.map(|interval| interval.hostname.as_str());
            let mut names = [&*endpoint.endpoint_id, endpoint.hostname()].into_iter().chain(past_hostnames);
            inventory_ids.contains(&&endpoint.device.id)
                || names.any(|name| !name.is_empty() && normalize_name(name) == requested_name)
        };
        let endpoints = self.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::default()).await?;
        Ok(endpoints.into_iter().filter(has_requested_name).map(|endpoint| endpoint.endpoint_id).collect())
    }

    /// Resolves `name`, an id or a host name, to the only machine that has it. For requests that must not apply to any other machine.
    pub async fn resolve_endpoint_id(&self, name: &str) -> QueryResult<EndpointId> {
        // An operator who retires or erases a merged id does not mean the machine that is in use.
        let decision_state = self.store.decisions.load_state().await?;
        for (old_id, new_id) in &decision_state.devices.inventory.merged_ids {
            if old_id.eq_ignore_ascii_case(name.trim()) {
                return Err(QueryError::MergedEndpoint { old_id: old_id.clone(), new_id: new_id.clone() });
            }
        }
        let mut endpoint_ids = self.find_endpoints_by_name(name).await?;
        if endpoint_ids.len() > 1 {
            return Err(QueryError::AmbiguousEndpoint { name: name.into(), endpoint_ids });
        }
        endpoint_ids.pop_first().ok_or_else(|| QueryError::UnknownEndpoint { name: name.into() })
    }

    /// Resolves each of `names` with [`Self::resolve_endpoint_id`].
    pub async fn resolve_endpoint_ids(&self, names: &[String]) -> QueryResult<BTreeSet<EndpointId>> {
        let mut endpoint_ids = BTreeSet::new();
        for name in names {
            endpoint_ids.insert(self.resolve_endpoint_id(name).await?);
        }
        Ok(endpoint_ids)
    }

    /// Finds the machines that are or were in `team`, which must be a team's full name in any letter case.
    pub async fn find_endpoints_by_team(&self, team: &str) -> QueryResult<BTreeSet<EndpointId>> {
        let decision_state = self.store.decisions.load_state().await?;
        let requested_team = team.trim().to_lowercase();
        let mut endpoint_ids = BTreeSet::new();
        let mut known_teams = BTreeSet::new();
        for endpoint in self.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::default()).await? {
            let owners =
                decision_state.list_owners_between(&endpoint.endpoint_id, Time(Timestamp::MIN), Time(Timestamp::MAX));
            for (_, team) in owners.into_iter().filter(|(_, team)| !team.is_empty()) {
                if team.to_lowercase() == requested_team.as_str() {
                    endpoint_ids.insert(endpoint.endpoint_id.clone());
                }
                known_teams.insert(team);
            }
        }

        if known_teams.is_empty() {
            Err(QueryError::NoTeams)
        } else if endpoint_ids.is_empty() {
            Err(QueryError::UnknownTeam { team: team.into(), known_teams })
        } else {
            Ok(endpoint_ids)
        }
    }
}

fn normalize_name(name: &str) -> String {
    name.to_lowercase().trim_end_matches(".local").to_owned()
}
