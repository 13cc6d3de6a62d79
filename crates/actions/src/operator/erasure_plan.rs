//! Finds everything that is stored about a machine, before any of it is erased. Writes nothing.
//!
//! A host name or person name is selected for redaction only if no other machine has it.

use std::collections::BTreeSet;

use futures::{TryStreamExt, future::ready};
use itertools::Itertools;
use jiff::Timestamp;
use skep_query::{CoverageRequirements, EndpointCoverage, ExposureQuery, ExposureRow, QueryFilter};
use skep_shared::{
    EndpointId, Text, Time,
    decision::{Decision, DecisionAction, DecisionState, Device},
    erasure::{ErasureIdentifiers, PendingErasure},
    ledger::Ledger,
    naming, path,
    projection::StreamProjection,
    tables::TableIndex,
};
use skep_store::keys;

use super::ActionService;
use crate::error::{ActionError, ReasonPurpose, Result};

/// A shorter name, such as `al`, is too likely to occur as an unrelated word.
const MIN_IDENTIFIER_BYTES: usize = 3;

/// Accounts that identify no person.
const SYSTEM_ACCOUNTS: [&str; 2] = ["root", "shared"];

/// An erasure, and a preview of what it removes.
pub struct ErasurePlan {
    pub endpoint_id: EndpointId,
    pub erasure: PendingErasure,
    /// `None` if the machine is in no listing.
    pub endpoint: Option<EndpointCoverage>,
    /// The other machines that have shared a host name, owner or account with this one.
    pub related_endpoint_ids: Vec<EndpointId>,
    /// The machine's owners or, if it has had none, its accounts.
    pub users: BTreeSet<Text>,
    pub chunk_count: usize,
    pub quarantined_line_count: usize,
    pub alert_count: usize,
    pub decision_count: usize,
    /// The open rows of the watched lists and of the scanner's findings.
    pub open_rows: Vec<ExposureRow>,
}

/// The names that identify some machines and their users, in lower case.
struct PersonalNames {
    hostnames: BTreeSet<Text>,
    /// Owners and accounts.
    person_names: BTreeSet<Text>,
}

impl ActionService {
    /// Plans the erasure of `endpoint_id` and of every id that was merged into it.
    pub async fn plan_erasure(&self, endpoint_id: &EndpointId, reason: &str) -> Result<ErasurePlan> {
        ReasonPurpose::Erase.validate_reason(reason)?;
        if endpoint_id.is_empty() {
            return Err(ActionError::EmptyEndpointName);
        }
        let store = self.store();
        let decision_state = store.decisions.load_state().await?;
        let mut other_endpoints =
            self.query.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::default()).await?;
        let endpoint = other_endpoints.extract_if(.., |other| other.endpoint_id == *endpoint_id).last();
        let decisions: Vec<_> = store.decisions.scan_entries(1..=decision_state.position).try_collect().await?;

        // Collect the machine's ids. A device export may spell one in another letter case.
        let mut endpoint_ids = decision_state.devices.inventory.list_source_endpoint_ids(endpoint_id);
        let is_own_device = |device: &&Device| {
            endpoint_ids.iter().any(|id| id.eq_ignore_ascii_case(&device.id))
                && other_endpoints.iter().all(|other| other.endpoint_id != device.id)
        };
        let (own_devices, other_devices): (Vec<_>, Vec<_>) =
            decisions.iter().flat_map(get_imported_devices).partition(is_own_device);
        endpoint_ids.extend(own_devices.iter().map(|device| device.id.clone()));
        endpoint_ids.insert(endpoint_id.clone());
        for other in &other_endpoints {
            if decision_state
                .devices
                .inventory
                .device_ids_for_host(&other.endpoint_id)
                .any(|id| endpoint_ids.contains(id))
            {
                return Err(ActionError::AmbiguousHostScans { host_id: other.endpoint_id.clone() });
            }
        }
        let mut identifiers = ErasureIdentifiers { endpoint_ids, ..ErasureIdentifiers::default() };

        // Collect its names and runs.
        let mut own_names = PersonalNames::collect(&Vec::from_iter(&endpoint), &own_devices, &decision_state);
        own_names
            .hostnames
            .extend(identifiers.endpoint_ids.iter().filter_map(|id| id.strip_prefix("host:")).map(Text::from));
        let mut name_index_entries = BTreeSet::new();
        for stream_row in endpoint.iter().flat_map(|endpoint| &endpoint.streams) {
            let ledger = store.ledgers().load_valid_ledger(&stream_row.stream).await?;
            identifiers.run_ids.extend(ledger.runs().map(|run| run.key.run_id.clone()));
            own_names.hostnames.extend(ledger.runs().map(|run| run.scan.hostname.to_lowercase()));
            own_names.person_names.extend(list_account_names(&ledger));
            for package in StreamProjection::new(&ledger).project_packages() {
                package.collect_name_index_entries(&mut name_index_entries);
            }
        }
        let mut chunk_count = 0;
        for id in &identifiers.endpoint_ids {
            chunk_count += store.raw().list_chunk_keys(&keys::format_endpoint_prefix(id)).await?.len();
        }
        let related_endpoint_ids = find_related_endpoints(&own_names, &other_endpoints, &decision_state);
        let users = list_users(&own_devices, &own_names);
        let other_names = collect_other_names(&other_endpoints, &other_devices, &decision_state);
        select_names_to_redact(&mut identifiers, &own_names, other_names);
        identifiers.packages = self.list_exclusive_packages(&decisions, &identifiers.endpoint_ids).await?;

        // Count what the identifiers select.
        let quarantined_line_count = self.count_quarantined_lines(&identifiers).await?;
        let alert_count = self.count_redacted_alerts(&identifiers).await?;
        let decision_count =
            decisions.iter().filter(|&decision| identifiers.redact_decision(decision.clone()) != *decision).count();
        if chunk_count + quarantined_line_count + alert_count + decision_count == 0 && endpoint.is_none() {
            return Err(ActionError::NothingToErase { endpoint_id: endpoint_id.clone() });
        }

        let open_rows = self.list_open_rows(endpoint_id).await?;
        let erasure = PendingErasure {
            identifiers,
            name_index_entries,
            previous_decision_number: decision_state.position,
            requested_at: store.clock.now(),
            actor: self.actor.to_string(),
            reason: reason.into(),
            open_row_count: open_rows.len(),
        };
        Ok(ErasurePlan {
            endpoint_id: endpoint_id.clone(),
            erasure,
            endpoint,
            related_endpoint_ids,
            users,
            chunk_count,
            quarantined_line_count,
            alert_count,
            decision_count,
            open_rows,
        })
    }

    async fn count_quarantined_lines(&self, identifiers: &ErasureIdentifiers) -> Result<usize> {
        let entries = self
            .store()
            .quarantine()
            .scan_quarantine_entries()
            .try_filter(|entry| ready(entry.matches_identifiers(identifiers)));
        Ok(entries.try_fold(0, async |count, _| Ok(count + 1)).await?)
    }

    /// Counts the sent and unsent alerts that `identifiers` would change or delete.
    async fn count_redacted_alerts(&self, identifiers: &ErasureIdentifiers) -> Result<usize> {
        let mut entries = self.store().outbox().list_unsent_alerts().await?;
        entries.extend(self.store().outbox().list_sent_alerts_since(Time::default()).await?);
        Ok(entries
            .iter()
            .filter(|entry| identifiers.redact_alert(entry.alert.clone()).as_ref() != Some(&entry.alert))
            .count())
    }

    /// Lists the ecosystem and name of each package that an exception in `decisions` allows, and that only
    /// `endpoint_ids` have had.
    async fn list_exclusive_packages(
        &self,
        decisions: &[Decision],
        endpoint_ids: &BTreeSet<EndpointId>,
    ) -> Result<BTreeSet<(Text, Text)>> {
        let mut allowed_packages = BTreeSet::new();
        for decision in decisions {
            if let DecisionAction::Allow { rule } = &decision.action {
                for allowed in &rule.allowed_packages {
                    allowed_packages.insert((allowed.package.ecosystem.clone(), allowed.package.name.clone()));
                }
            }
        }
        let mut exclusive_packages = BTreeSet::new();
        for (ecosystem, name) in allowed_packages {
            let rows = self.query.query_index(TableIndex::Name, naming::to_index_name(&ecosystem, &name));
            let ids_with_package: BTreeSet<EndpointId> =
                rows.map_ok(|row| row.stream.endpoint_id.clone()).try_collect().await?;
            if !ids_with_package.is_empty() && ids_with_package.is_subset(endpoint_ids) {
                exclusive_packages.insert((ecosystem, name));
            }
        }
        Ok(exclusive_packages)
    }

    async fn list_open_rows(&self, endpoint_id: &EndpointId) -> Result<Vec<ExposureRow>> {
        let filter = QueryFilter { endpoint_ids: Some([endpoint_id.clone()].into()), ..QueryFilter::default() };
        let list = self.query.load_all_watchlists_and_findings(&filter).await?;
        match self.query.run_exposure_query(ExposureQuery { filter, ..ExposureQuery::rows_only(list) }).await {
            Ok(result) => Ok(result.matches.rows.into_iter().filter(ExposureRow::is_open).collect()),
            Err(skep_query::QueryError::Store(error)) => Err(error.into()),
            // The query is rejected if nothing is watched and the machine has no findings.
            Err(_) => Ok(Vec::new()),
        }
    }
}

impl PersonalNames {
    /// Collects every host name, owner and account that `endpoints` and `devices` have had.
    fn collect(endpoints: &[&EndpointCoverage], devices: &[&Device], decision_state: &DecisionState) -> Self {
        let mut hostnames = BTreeSet::new();
        let mut person_names = BTreeSet::new();
        for endpoint in endpoints {
            for stream_row in &endpoint.streams {
                hostnames.extend(
                    stream_row.status.hostname_intervals.iter().map(|interval| interval.hostname.to_lowercase()),
                );
                person_names.insert(stream_row.status.scan.username.to_lowercase());
            }
            if let Some(hostname) = endpoint.endpoint_id.strip_prefix("host:") {
                hostnames.insert(Text::from(hostname).to_lowercase());
            }
            for (owner, ..) in
                decision_state.list_owners_between(&endpoint.endpoint_id, Time(Timestamp::MIN), Time(Timestamp::MAX))
            {
                person_names.insert(owner.to_lowercase());
            }
        }
        for device in devices {
            hostnames.insert(device.hostname.to_lowercase());
            person_names.insert(device.owner.to_lowercase());
        }
        Self { hostnames, person_names }
    }

    fn to_union(&self) -> BTreeSet<Text> {
        &self.hostnames | &self.person_names
    }
}

fn get_imported_devices(decision: &Decision) -> &[Device] {
    match &decision.action {
        DecisionAction::Import { devices, .. } => devices,
        _ => &[],
    }
}

/// Finds the `other_endpoints` that have had one of `own_names`.
fn find_related_endpoints(
    own_names: &PersonalNames,
    other_endpoints: &[EndpointCoverage],
    decision_state: &DecisionState,
) -> Vec<EndpointId> {
    let own_names = own_names.to_union();
    let is_related = |other: &&EndpointCoverage| {
        let other_names = PersonalNames::collect(&[other], &[], decision_state).to_union();
        other_names.iter().any(|name| is_personal_identifier(name) && own_names.contains(name))
    };
    other_endpoints.iter().filter(is_related).map(|other| other.endpoint_id.clone()).collect()
}

/// Lists the owners of `own_devices` or, if they have none, the person names of `own_names`.
fn list_users(own_devices: &[&Device], own_names: &PersonalNames) -> BTreeSet<Text> {
    let owners: BTreeSet<Text> =
        own_devices.iter().map(|device| device.owner.clone()).filter(|owner| !owner.is_empty()).collect();
    if !owners.is_empty() {
        return owners;
    }
    own_names.person_names.iter().filter(|name| is_personal_identifier(name)).cloned().collect()
}

/// Collects the ids, names and short forms of the machines that are not erased, in lower case.
fn collect_other_names(
    endpoints: &[EndpointCoverage],
    devices: &[&Device],
    decision_state: &DecisionState,
) -> BTreeSet<Text> {
    let personal_names = PersonalNames::collect(&endpoints.iter().collect_vec(), devices, decision_state);
    let mut names = expand_short_forms(&personal_names.to_union());
    names.extend(endpoints.iter().map(|endpoint| Text::from(endpoint.endpoint_id.to_lowercase())));
    names
}

/// Sets the names of `identifiers` to the `own_names` that are not among `other_names`, and protects the `other_names`
/// that contain a redacted name or id as a substring.
fn select_names_to_redact(
    identifiers: &mut ErasureIdentifiers,
    own_names: &PersonalNames,
    mut other_names: BTreeSet<Text>,
) {
    let select_exclusive = |names: &BTreeSet<Text>| {
        let mut names = expand_short_forms(names);
        names.retain(|name| is_personal_identifier(name) && !other_names.contains(name));
        names
    };
    identifiers.hostnames = select_exclusive(&own_names.hostnames);
    identifiers.person_names = select_exclusive(&own_names.person_names);

    let mut redacted_names = &identifiers.hostnames | &identifiers.person_names;
    redacted_names.extend(identifiers.endpoint_ids.iter().map(|id| Text::from(id.to_lowercase())));
    other_names.retain(|other_name| redacted_names.iter().any(|redacted| other_name.contains(&**redacted)));
    identifiers.protected_names = other_names;
}

/// Lists, in lower case, the accounts that ran the scans of `ledger` and those whose home directories were scanned.
fn list_account_names(ledger: &Ledger) -> impl Iterator<Item = Text> {
    let scanning_accounts = ledger.runs().map(|run| &*run.scan.username);
    let scanned_accounts = ledger
        .all_observations()
        .iter()
        .filter_map(|observation| path::find_home_username(&observation.location.source_file));
    scanning_accounts.chain(scanned_accounts).dedup().map(|account| account.to_lowercase().into())
}

fn is_personal_identifier(name: &str) -> bool {
    name.len() >= MIN_IDENTIFIER_BYTES && !SYSTEM_ACCOUNTS.contains(&name)
}

/// Returns `names` with their short forms: `laptop-7` for `laptop-7.local`, and both `ana.lima` and `ana lima` for
/// `ana.lima@example.com`.
fn expand_short_forms(names: &BTreeSet<Text>) -> BTreeSet<Text> {
    let mut expanded = names.clone();
    for name in names {
        if let Some((local_part, _)) = name.split_once('@') {
            expanded.insert(local_part.into());
            expanded.insert(local_part.replace(['.', '_'], " ").into());
        } else if let Some((first_label, _)) = name.split_once('.') {
            expanded.insert(first_label.into());
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_forms_include_host_label_and_email_local_part() {
        let names = ["laptop-7.local", "ana.lima@example.com"].map(Text::from).into();
        let expected = ["ana lima", "ana.lima", "ana.lima@example.com", "laptop-7", "laptop-7.local"];
        assert_eq!(expand_short_forms(&names), expected.map(Text::from).into());
    }
}
