//! Creates exceptions. [`skep_advisories::matching::exceptions`] defines which rows an exception covers.
//!
//! An exception records the packages that machines have had and the advisories that are known when it is created, so
//! it never covers an advisory that is published later.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::{AdvisoryList, MatchConfidence, Matcher, PackagePattern};
use skep_query::{ExposureRow, QueryFilter, StatusesByStream};
use skep_shared::{
    EndpointId, PackageVersion, State, Text, Time,
    decision::{AllowedPackage, DecisionAction, ExceptionRule},
    path,
    text::truncate_field,
};

use super::ActionService;
use crate::error::{ActionError, ReasonPurpose, Result};

pub struct AllowRequest {
    /// A package: `name`, `ecosystem:name`, `name@version`, a version range or `@scope/*`.
    pub spec: String,
    pub expires_at: Option<Time>,
    pub endpoint_id: Option<EndpointId>,
    /// If set, the exception applies only where every copy of the package is under this directory.
    pub path: Option<String>,
    /// Advisory ids, aliases, or the names of list files that have no ids. If empty, every advisory of the watched
    /// lists that matches now.
    pub advisory_ids: Vec<String>,
    pub reason: String,
}

/// The rows of the watched lists that match the request, after the exception has been applied.
pub struct AllowResult {
    pub decision_number: u64,
    pub allowed_rows: Vec<ExposureRow>,
    /// Still open, because an advisory lists their exact version and the request names no version.
    pub open_exact_version_rows: Vec<ExposureRow>,
    /// Still open, because of another path or advisory.
    pub other_open_rows: Vec<ExposureRow>,
}

impl ActionService {
    pub async fn add_exception(&self, request: AllowRequest) -> Result<AllowResult> {
        let AllowRequest { spec, expires_at, endpoint_id, path, advisory_ids, reason } = request;
        ReasonPurpose::Allow.validate_reason(&reason)?;
        let pattern = parse_package_pattern(&spec)?;
        let path = path.as_deref().map(parse_directory).transpose()?;
        if let Some(expires_at) = expires_at
            && expires_at <= self.store().clock.now()
        {
            return Err(ActionError::ExpiryInPast { expires_at });
        }
        if advisory_ids.iter().any(|id| id.trim().is_empty()) {
            return Err(ActionError::EmptyAdvisoryId);
        }

        let filter = QueryFilter { endpoint_ids: endpoint_id.clone().map(|id| [id].into()), ..QueryFilter::default() };
        let mut observed_rows = self.find_rows_under_directory(&pattern, &filter, path.as_deref()).await?;
        let possible_rows =
            observed_rows.extract_if(.., |row| row.matching.confidence == MatchConfidence::Possible).collect_vec();
        if observed_rows.is_empty() {
            let names =
                possible_rows.iter().map(|row| PackageVersion { version: "", ..row.qualified_package() }.to_string());
            return Err(ActionError::PackageNotObserved { spec, similar_packages: names.unique().collect() });
        }

        let watched_matcher = self.query.build_matcher(self.query.load_combined_advisory_list().await?).await?;
        let watched_rows = self.find_watched_rows(&watched_matcher, &filter, &observed_rows).await?;
        let advisory_keys = collect_advisory_keys(&watched_rows, &advisory_ids);
        if advisory_keys.is_empty() {
            return Err(ActionError::NoMatchingAdvisory { spec });
        }
        let allowed_packages = collect_allowed_packages(&pattern, &observed_rows, &watched_rows);
        if allowed_packages.is_empty() {
            return Err(ActionError::OnlyListedVersions);
        }

        let matches_all_versions = pattern.versions.matches_all_versions();
        let versions = if matches_all_versions { Text::default() } else { pattern.versions.to_string().into() };
        let rule = ExceptionRule { spec, versions, allowed_packages, advisory_keys, expires_at, endpoint_id, path };
        let decision_number = self.submit_decision(DecisionAction::Allow { rule }, &reason).await?;

        let mut rows = self.find_watched_rows(&watched_matcher, &filter, &observed_rows).await?;
        let allowed_rows = rows.extract_if(.., |row| row.state == State::Allowed).collect();
        let (open_exact_version_rows, other_open_rows) = rows
            .into_iter()
            .filter(ExposureRow::is_open)
            .partition(|row| row.matching.is_exact_version && matches_all_versions);
        Ok(AllowResult { decision_number, allowed_rows, open_exact_version_rows, other_open_rows })
    }

    /// Finds the rows that match `pattern` and `filter` and, if `directory` is set, may have a path under it.
    async fn find_rows_under_directory(
        &self,
        pattern: &PackagePattern,
        filter: &QueryFilter,
        directory: Option<&str>,
    ) -> Result<Vec<ExposureRow>> {
        let matcher: Matcher = [pattern.clone()].into_iter().collect();
        let mut rows = self.query.find_exposures(&matcher, filter).await?;
        let statuses =
            self.query.list_endpoint_statuses(rows.iter().map(|row| row.endpoint_id.clone()).collect()).await?;
        if let Some(directory) = directory {
            rows.retain(|row| may_be_under_directory(row, directory, &statuses));
        }
        Ok(rows)
    }

    /// Finds the rows of `watched_matcher` that have the key of one of `observed_rows`.
    async fn find_watched_rows(
        &self,
        watched_matcher: &Matcher,
        filter: &QueryFilter,
        observed_rows: &[ExposureRow],
    ) -> Result<Vec<ExposureRow>> {
        let observed_keys: BTreeSet<_> = observed_rows.iter().map(ExposureRow::compute_key).collect();
        let mut rows = self.query.find_exposures(watched_matcher, filter).await?;
        rows.retain(|row| observed_keys.contains(&row.compute_key()));
        Ok(rows)
    }
}

fn parse_package_pattern(spec: &str) -> Result<PackagePattern> {
    match AdvisoryList::parse_query(spec)?.entries.into_iter().exactly_one() {
        Ok(entry) if entry.pattern.versions.is_certain() => Ok(entry.pattern),
        _ => Err(ActionError::NotOnePackage { spec: spec.into() }),
    }
}

fn parse_directory(text: &str) -> Result<Text> {
    let directory = truncate_field(&path::normalize_path(text.trim()));
    let is_relative = path::contains_path(".", &directory);
    if is_relative && !directory.starts_with("~/") {
        return Err(ActionError::RelativeExceptionPath { path: text.into() });
    }
    Ok(directory)
}

/// Returns `true` if a path of `row` is under `directory`, or if `row` does not list all of its paths.
///
/// `statuses` must include those of the row's machine, because they locate its home directories.
fn may_be_under_directory(row: &ExposureRow, directory: &str, statuses: &StatusesByStream) -> bool {
    if row.evidence.has_more_paths {
        return true;
    }
    row.evidence
        .streams
        .iter()
        .filter_map(|stream_id| statuses.get(stream_id))
        .cartesian_product(&row.evidence.paths)
        .any(|(item, row_path)| item.status.is_path_under(directory, &path::normalize_path(&row_path.source_file)))
}

/// Collects the advisories that the exception applies to: `requested_ids` with their canonical ids or, if there are
/// none, every advisory of `rows`. A requested id need not occur in `rows`.
fn collect_advisory_keys(rows: &[ExposureRow], requested_ids: &[String]) -> BTreeSet<Text> {
    if requested_ids.is_empty() {
        return rows.iter().flat_map(|row| &row.matching.advisory_keys).cloned().collect();
    }
    let mut keys = BTreeSet::new();
    for requested_id in requested_ids.iter().map(|id| id.trim()) {
        let advisories =
            rows.iter().flat_map(|row| &row.matching.advisories).filter(|advisory| advisory.matches_id(requested_id));
        keys.extend(advisories.map(|advisory| advisory.id.clone()));
        keys.insert(requested_id.into());
    }
    keys
}

/// Collects the packages of `observed_rows`, except versions that an advisory lists exactly and `pattern` does not.
///
/// The exception covers major versions up to the highest one here, so a known malicious version must not raise that.
fn collect_allowed_packages(
    pattern: &PackagePattern,
    observed_rows: &[ExposureRow],
    watched_rows: &[ExposureRow],
) -> BTreeSet<AllowedPackage> {
    let is_requested = |row: &ExposureRow| pattern.versions.has_exact_version(&row.ecosystem, &row.matched_version());
    let malicious_keys: BTreeSet<_> = watched_rows
        .iter()
        .filter(|row| row.matching.is_exact_version && !is_requested(row))
        .map(ExposureRow::compute_key)
        .collect();
    observed_rows
        .iter()
        .filter(|row| !malicious_keys.contains(&row.compute_key()))
        .flat_map(list_allowed_packages)
        .collect()
}

/// Lists the package of `row` at each version that it is pinned to or, if it is not pinned, at its own version.
fn list_allowed_packages(row: &ExposureRow) -> Vec<AllowedPackage> {
    let versions = if row.matching.pinned_versions.is_empty() {
        vec![&row.version]
    } else {
        row.matching.pinned_versions.iter().collect()
    };
    let to_allowed_package = |version: &Text| AllowedPackage {
        package: PackageVersion { version: version.as_str(), ..row.package() }.into_owned(),
        qualifier: Some(row.qualifier.clone()),
    };
    versions.into_iter().map(to_allowed_package).collect()
}
