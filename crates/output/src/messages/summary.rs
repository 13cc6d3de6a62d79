//! The sentences with which an exposure result starts.

use itertools::Itertools;
use skep_query::{
    ExposureResult, ExposureRow,
    exposure::{EvidenceCategory, ExposureCategory, count_endpoints_by},
};
use skep_shared::text::format_count;
use skep_store::HealthIssue;

const LIST_NOT_EVALUATED: &str = "part of the list could not be checked";

/// Formats the result in one sentence: what was found, and what prevents a clear verdict.
pub fn format_summary(result: &ExposureResult) -> String {
    let health_problem = format_health_problem(&result.health_issues);
    let Some(findings) = format_category_counts(&result.matches.rows) else {
        return match health_problem {
            Some(problem) => format!("No match was found, but {problem}, so the answer is not known."),
            None => format_summary_without_rows(result),
        };
    };
    if let Some(problem) = health_problem {
        return format!("{findings}, and {problem}, so there may be more.");
    }

    let mut clauses = vec![findings];
    match result.uncovered_endpoints().len() {
        0 => {}
        1 => clauses.push("1 is not covered".into()),
        uncovered_count => clauses.push(format!("{uncovered_count} are not covered")),
    }
    if !result.is_list_fully_evaluated() {
        clauses.push(format!("and {LIST_NOT_EVALUATED}"));
    }
    clauses.join(", ") + "."
}

/// Formats a second sentence, if any machine with a certain match has the package only in caches or lock files.
pub fn format_evidence_summary(result: &ExposureResult) -> Option<String> {
    let rows = &result.matches.rows;
    let certain_open_rows = rows.iter().filter(|row| ExposureCategory::from_row(row) < ExposureCategory::PossibleMatch);
    let counts = count_endpoints_by(certain_open_rows.map(|row| (&row.endpoint_id, EvidenceCategory::from_row(row))));
    let matches = if rows.iter().any(|row| row.is_open() && row.is_possible_match()) {
        "certain open matches"
    } else if rows.iter().all(ExposureRow::is_open) {
        "matches"
    } else {
        "open matches"
    };
    let describe_category = |category| match category {
        EvidenceCategory::Installed => "installed or configured",
        EvidenceCategory::Cached => "cached but not seen installed",
        _ => "only in lock files",
    };
    if let Ok(&category) = counts.keys().exactly_one() {
        return (category != EvidenceCategory::Installed)
            .then(|| format!("All {matches} are {}.", describe_category(category)));
    }
    let mut clauses = counts.iter().enumerate().map(|(index, (&category, &count))| {
        let machines = if index == 0 { format_count(count, "machine") } else { count.to_string() };
        format!("{} on {machines}", describe_category(category))
    });
    let last_clause = clauses.next_back()?;
    Some(format!("The {matches} are {}, and {last_clause}.", clauses.join(", ")))
}

fn format_health_problem(issues: &[HealthIssue]) -> Option<&'static str> {
    let is_feed_issue = |issue: &HealthIssue| matches!(issue, HealthIssue::UnhealthyFeed { .. });
    if issues.is_empty() {
        None
    } else if issues.iter().all(is_feed_issue) {
        Some("a feed is out of date or incomplete")
    } else {
        Some("the store is not up to date")
    }
}

fn format_summary_without_rows(result: &ExposureResult) -> String {
    let Some(coverage) = &result.coverage else {
        return "No scan has reported it. Only `skep exposure` says whether every machine is covered.".into();
    };
    if coverage.endpoint_count == 0 {
        return "No machine is known, so the answer is not known.".into();
    }

    let machines = format_count(coverage.endpoint_count, "machine");
    let mut problems = Vec::new();
    if !result.is_list_fully_evaluated() {
        problems.push(LIST_NOT_EVALUATED.to_owned());
    }
    match coverage.uncovered_endpoints.len() {
        0 => {}
        1 => problems.push(format!("1 of {machines} is not covered")),
        uncovered_count => problems.push(format!("{uncovered_count} of {machines} are not covered")),
    }
    if !problems.is_empty() {
        format!("No scan has reported it, but {}.", problems.join(" and "))
    } else if coverage.endpoint_count == 1 {
        format!("No scan has reported it, and the {machines} is covered.")
    } else {
        format!("No scan has reported it, and all {machines} are covered.")
    }
}

/// Formats clauses such as "2 machines have it now, 1 had it". Returns `None` if there are no rows.
fn format_category_counts(rows: &[ExposureRow]) -> Option<String> {
    let counts = count_endpoints_by(rows.iter().map(|row| (&row.endpoint_id, ExposureCategory::from_row(row))));
    let mut clauses = counts.iter().enumerate().map(|(index, (&category, &count))| {
        let subject = if index == 0 { format_count(count, "machine") } else { count.to_string() };
        format!("{subject} {}", get_verb_phrase(category, count))
    });
    (!counts.is_empty()).then(|| clauses.join(", "))
}

fn get_verb_phrase(category: ExposureCategory, endpoint_count: usize) -> &'static str {
    let (singular, plural) = match category {
        ExposureCategory::Present => ("has it now", "have it now"),
        ExposureCategory::PossiblyPresent => ("may still have it", "may still have it"),
        ExposureCategory::OnlyInCache => ("has it in a cache", "have it in a cache"),
        ExposureCategory::Removed => ("had it", "had it"),
        ExposureCategory::PossibleMatch => ("is a possible match", "are possible matches"),
        ExposureCategory::Allowed => ("has it under an exception", "have it under an exception"),
        ExposureCategory::Resolved => ("is resolved", "are resolved"),
        ExposureCategory::LocalOnly => {
            ("has only its own package of that name", "have only their own packages of that name")
        }
        ExposureCategory::BundledOnly => ("has it only in a bundled lock file", "have it only in bundled lock files"),
    };
    if endpoint_count == 1 { singular } else { plural }
}
