//! Groups a report's rows by the people who had the machines.

use std::collections::BTreeMap;

use skep_query::ExposureRow;

/// Lists each row that is or was open under every person who had the machine while it had the package. The key is empty
/// for the rows that have neither an owner nor an account.
pub(super) fn group_rows_by_owner(rows: &[ExposureRow]) -> BTreeMap<String, Vec<&ExposureRow>> {
    let mut rows_by_owner: BTreeMap<String, Vec<&ExposureRow>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.is_open_or_resolved()) {
        for owner in list_owners(row) {
            rows_by_owner.entry(owner).or_default().push(row);
        }
    }
    rows_by_owner
}

fn list_owners(row: &ExposureRow) -> Vec<String> {
    if !row.ownership.owners.is_empty() {
        row.ownership.owners.iter().map(ToString::to_string).collect()
    } else if !row.evidence.accounts.is_empty() {
        row.evidence.accounts.iter().map(|account| format_qualified_account(account, &row.endpoint_id)).collect()
    } else {
        vec![String::new()]
    }
}

/// Includes `endpoint_id`, because accounts with the same name on two machines, such as `admin`, need not be one person.
pub(super) fn format_qualified_account(account: &str, endpoint_id: &str) -> String {
    if account.is_empty() { String::new() } else { format!("{account}@{endpoint_id}") }
}
