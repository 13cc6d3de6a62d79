//! The sentences that follow an exposure result's rows: problems with the list, limits of coverage, and store health.

use itertools::Itertools;
use skep_query::{ExposureResult, FleetCoverage, Verdict, coverage::CoverageGapKind};
use skep_shared::{
    PackageVersion, Text,
    text::{format_abbreviated_list, format_count},
};

use super::{MAX_NAMES_PER_MESSAGE, format_health_issue, format_with_location};

/// Formats everything that qualifies `result`, one line each.
pub fn format_warnings(result: &ExposureResult) -> Vec<String> {
    let mut lines = format_list_warnings(result);
    if result.is_typed_input && result.matches.rows.is_empty() {
        lines.extend(format_typo_hints(&result.list_unmatched_versions(), &result.suggestions));
    }
    lines.extend(result.coverage.iter().flat_map(format_coverage_limitations));
    lines.extend(format_feed_warnings(result));
    lines.extend(result.health_issues.iter().map(format_health_issue));
    lines.extend(format_basis(result));
    if result.verdict() == Verdict::Clear
        && result.compute_basis().is_some_and(|basis| basis.with_change_checks_count > 0)
    {
        lines.push(
            "Even with change checks, a project that was created between two scans is seen only through caches. \
             Bundler, Composer and most pip installs leave no cache evidence."
                .into(),
        );
    }
    lines
}

fn format_list_warnings(result: &ExposureResult) -> Vec<String> {
    let list = result.matcher.list();
    let mut lines = Vec::new();
    for (location, warning) in list.warnings.iter().take(MAX_NAMES_PER_MESSAGE) {
        lines.push(format!("Not fully parsed: {}", format_with_location(location, warning)));
    }

    let mentions = &result.matches.mentions;
    if !mentions.is_empty() {
        lines.push(format!("The list mentions {} that machines have:", format_count(mentions.len(), "package")));
        for (name, mention) in mentions {
            lines.push(format!("  {name}: {}", format_with_location(&mention.location, &mention.excerpt)));
        }
        if !result.is_typed_input {
            lines.push(
                "If none of these lines means the package, review them all with `skep dismiss --mentions`.".into(),
            );
        }
    }

    if !result.unscanned_ecosystems.is_empty() {
        let ecosystems = format_abbreviated_list(MAX_NAMES_PER_MESSAGE, &result.unscanned_ecosystems);
        lines.push(format!("No scan has ever reported or looked for a package of {ecosystems}."));
        if !result.is_typed_input {
            lines.push("If an ecosystem does not matter here, dismiss it with `skep dismiss`.".into());
        }
    }

    if result.is_typed_input && !list.unresolved_advisory_ids.is_empty() {
        let patterns = format_abbreviated_list(MAX_NAMES_PER_MESSAGE, list.entries.iter().map(|entry| &entry.pattern));
        lines.push(format!("That advisory lists {patterns}."));
    }
    lines
}

/// Formats the hints that keep a typo in a name, version or ecosystem from passing for a clear result.
pub(super) fn format_typo_hints(unmatched_packages: &[PackageVersion], suggestions: &[Text]) -> Vec<String> {
    let mut lines = Vec::new();
    if !unmatched_packages.is_empty() {
        let packages = format_abbreviated_list(MAX_NAMES_PER_MESSAGE, unmatched_packages);
        lines.push(format!("Seen under that name: {packages}."));
    }
    let is_unlisted = |name: &&Text| unmatched_packages.iter().all(|package| package.name != **name);
    let other_names = suggestions.iter().filter(is_unlisted).join(" or ");
    if !other_names.is_empty() {
        lines.push(format!("Did you mean {other_names}?"));
    }
    lines
}

fn format_coverage_limitations(coverage: &FleetCoverage) -> Vec<String> {
    let mut lines = Vec::new();
    for (limitation, &endpoint_count) in &coverage.limitation_counts {
        let verb = if endpoint_count == 1 { "has" } else { "have" };
        lines.push(format!("{} {verb} {limitation}.", format_count(endpoint_count, "machine")));
    }
    let mut gaps = coverage.uncovered_endpoints.iter().flat_map(|endpoint| &endpoint.gaps);
    if gaps.any(|gap| matches!(gap.kind, CoverageGapKind::SkippedPaths(_))) {
        lines.push("If a path will never be readable, accept it with `skep accept-path`.".into());
    }
    lines
}

/// Formats the feed problems that do not change the verdict.
fn format_feed_warnings(result: &ExposureResult) -> Vec<String> {
    let feeds = &result.matcher.list().feed_statuses;
    let mut lines = Vec::new();
    for feed in feeds.iter().filter(|feed| !feed.missing_ecosystems.is_empty()) {
        let ecosystems = format_abbreviated_list(MAX_NAMES_PER_MESSAGE, &feed.missing_ecosystems);
        lines.push(format!("The feed {} has no advisories at all for {ecosystems}.", feed.feed_name));
    }
    if result.health_issues.is_empty() {
        for feed in feeds {
            if let (Some(error), Some(last_success_at)) = (&feed.last_error, feed.last_success_at) {
                let time = last_success_at.format_to_minute();
                lines.push(format!(
                    "The feed {} is as of {time}, because a later update failed: {error}.",
                    feed.feed_name
                ));
            }
        }
    }
    lines
}

/// Formats the time up to which the result is complete and, if it is clear, the evidence on which that rests.
fn format_basis(result: &ExposureResult) -> Option<String> {
    let completeness = format!("Complete for scans received by {}", result.complete_until?.0.strftime("%F %T UTC"));
    Some(match result.compute_basis() {
        Some(basis) if result.verdict() == Verdict::Clear => format!(
            "{completeness}: {} with snapshots only, and {} with caches and change checks too.",
            format_count(basis.snapshots_only_count, "machine"),
            basis.with_change_checks_count
        ),
        _ => format!("{completeness}."),
    })
}
