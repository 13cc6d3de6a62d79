//! A plain-text notice for each person who has something to do. No notice mentions another person's machines.

use std::collections::BTreeMap;

use itertools::Itertools;
use skep_query::{EndpointCoverage, ExposureRow, incident::IncidentReport};
use skep_shared::{
    State,
    record::EvidenceKind,
    text::{content_hash_hex, escape_unprintable},
};

use super::{
    cache_commands::list_clean_commands,
    owners::{format_qualified_account, group_rows_by_owner},
    row_text::{format_endpoint, format_package, format_paths},
};
use crate::messages::format_row_details;

const MAX_FILE_STEM_CHARS: usize = 80;

pub struct OwnerNotice {
    /// Empty for the machines whose owner is not known.
    pub owner: String,
    pub text: String,
}

#[derive(Default)]
struct OwnerTasks<'a> {
    open_rows: Vec<&'a ExposureRow>,
    uncovered_endpoints: Vec<&'a EndpointCoverage>,
}

impl<'a> OwnerTasks<'a> {
    fn add_row(&mut self, row: &'a ExposureRow) {
        if !self.open_rows.iter().any(|listed_row| std::ptr::eq(*listed_row, row)) {
            self.open_rows.push(row);
        }
    }
}

/// An open row goes to everyone who had the machine while it had the package and, if the package may still be there, to
/// the machine's current owner.
pub fn build_owner_notices(report: &IncidentReport) -> Vec<OwnerNotice> {
    let mut tasks_by_owner: BTreeMap<String, OwnerTasks> = BTreeMap::new();
    for (owner, rows) in group_rows_by_owner(report.rows()) {
        for row in rows.into_iter().filter(|row| row.is_open()) {
            tasks_by_owner.entry(owner.clone()).or_default().add_row(row);
            let current_owner = &row.ownership.device.owner;
            if !current_owner.is_empty() && row.state < State::Removed {
                tasks_by_owner.entry(current_owner.to_string()).or_default().add_row(row);
            }
        }
    }
    for endpoint in report.result.uncovered_endpoints() {
        let mut owner = endpoint.owner();
        if endpoint.device.owner.is_empty() {
            owner = format_qualified_account(&owner, &endpoint.endpoint_id);
        }
        tasks_by_owner.entry(owner).or_default().uncovered_endpoints.push(endpoint);
    }
    let to_notice =
        |(owner, tasks): (String, OwnerTasks)| OwnerNotice { text: format_notice(report, &owner, tasks), owner };
    tasks_by_owner.into_iter().map(to_notice).collect()
}

fn format_notice(report: &IncidentReport, owner: &str, tasks: OwnerTasks) -> String {
    let OwnerTasks { mut open_rows, uncovered_endpoints } = tasks;
    let recipient = if owner.is_empty() { "whoever has these machines" } else { owner };
    let mut lines = vec![
        format!("To: {recipient}"),
        format!("About: {}, as of {} UTC", report.subject, report.generated_at.format_to_minute()),
    ];

    open_rows.sort_by_key(|row| &row.endpoint_id);
    for rows in open_rows.chunk_by(|left, right| left.endpoint_id == right.endpoint_id) {
        let machine = format_endpoint(&rows[0].ownership.current_hostname, &rows[0].endpoint_id);
        lines.extend([String::new(), format!("{machine} has, or had, a package that is reported as malicious.")]);
        lines.extend(rows.iter().flat_map(|row| format_row(row)));
        lines.extend([String::new(), "What to do:".into()]);
        lines.extend(list_remediation_steps(rows).into_iter().map(|step| format!("- {step}")));
    }

    for endpoint in uncovered_endpoints {
        let machine = format_endpoint(endpoint.hostname(), &endpoint.endpoint_id);
        lines.extend([String::new(), format!("{machine} could not be fully checked:")]);
        lines.extend(endpoint.gaps.iter().map(|gap| format!("- {gap}")));
        let request = if endpoint.streams.is_empty() {
            "It has never reported. Please ask the security team to set up the scans on it."
        } else {
            "Please leave it on and online for an hour, or tell the security team why you cannot."
        };
        lines.push(request.into());
    }
    lines.iter().map(|line| escape_unprintable(line) + "\n").collect()
}

fn format_row(row: &ExposureRow) -> Vec<String> {
    let state = match row.state {
        State::Present => "is there now",
        _ if row.is_only_in_cache() => "is in a package manager's cache",
        State::Sighted | State::Unconfirmed => "may still be there",
        _ => "has been removed",
    };
    let mut heading = format!(
        "  {} {state}. It was seen from {} to {}.",
        format_package(row),
        row.evidence.first_seen_at.format_to_minute(),
        row.evidence.last_seen_at.format_to_minute()
    );
    if row.is_possible_match() {
        heading += " It is only a possible match.";
    }

    // The owner cannot remove a package from a lock file inside another package, and need not.
    let mut row = row.clone();
    row.evidence.paths.retain(|path| !path.is_inert());
    let details = format_row_details(&row).into_iter().chain(format_paths(&row));
    [String::new(), heading].into_iter().chain(details.map(|line| format!("    {line}"))).collect_vec()
}

fn list_remediation_steps(rows: &[&ExposureRow]) -> Vec<String> {
    let mut steps = Vec::new();
    if rows.iter().any(|row| row.state < State::Removed && !row.is_only_in_cache()) {
        steps.push(
            "Remove the package from each path above that is not marked removed, and from that project's lock file. Do not \
             install that project again until you have."
                .into(),
        );
    }
    for command in list_clean_commands(rows.iter().copied()) {
        steps.push(format!("Clean the cache, so that nothing installs the package from it: {command}"));
    }
    // A package manager downloads a package in order to install or run it.
    if rows.iter().any(|row| row.is_installed_or_configured() || row.evidence.kinds.contains(&EvidenceKind::Cached)) {
        steps.push(
            "Its code may have run. Use another machine to change the passwords, tokens and keys that were on this one."
                .into(),
        );
    }
    let last_step = if steps.is_empty() {
        "Tell the security team whether you installed any of these projects, here or on another machine."
    } else {
        "Tell the security team when you have done that, and whether you installed any of these projects elsewhere."
    };
    steps.push(last_step.into());
    steps
}

impl OwnerNotice {
    /// The name is distinct for each owner, even on a file system that ignores letter case.
    pub fn file_name(&self) -> String {
        if self.owner.is_empty() {
            return "_no-owner.txt".into();
        }
        let lowercase_owner = self.owner.to_lowercase();
        let stem: String = lowercase_owner
            .chars()
            .filter(|character| character.is_ascii_alphanumeric() || "@._-".contains(*character))
            .skip_while(|character| !character.is_alphanumeric())
            .take(MAX_FILE_STEM_CHARS)
            .collect();
        if stem == self.owner {
            format!("{stem}.txt")
        } else {
            format!("{stem}+{}.txt", &content_hash_hex(self.owner.as_bytes())[..8])
        }
    }
}
