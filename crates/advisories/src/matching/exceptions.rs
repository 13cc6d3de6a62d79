//! Decides which matches an exception covers.
//!
//! A private package whose name was squatted in a public registry is indistinguishable from dependency confusion. An
//! exception for a name therefore never covers a version that an advisory lists exactly, or a major version above those
//! recorded when the exception was created. No exception covers a later advisory.

use std::collections::BTreeSet;

use skep_shared::{
    EndpointId, PackageVersion, Qualifier, Text,
    decision::{AllowedPackage, Exception, ExceptionRule},
    path,
    tables::StreamStatus,
};

use crate::{AdvisoryMatch, MatchConfidence, VersionSet, versions::parse_epoch_and_major};

/// The message for a row that an exception for a name leaves open.
pub const EXACT_VERSION_REASON: &str = "an advisory lists this exact version, so an exception for the name does not cover it; if the package is your own, allow NAME@VERSION";

/// The exceptions that apply to one package on one machine.
pub struct PackageExceptions<'a> {
    applicable: Vec<&'a Exception>,
    package: PackageVersion<&'a str>,
    qualifier: &'a Qualifier,
}

impl<'a> PackageExceptions<'a> {
    pub fn for_package(
        all_exceptions: &'a [Exception],
        endpoint_id: &EndpointId,
        package: PackageVersion<&'a str>,
        qualifier: &'a Qualifier,
    ) -> Self {
        let mut exceptions = Self { applicable: Vec::new(), package, qualifier };
        let is_applicable = |Exception { rule, .. }: &&Exception| {
            rule.endpoint_id.as_ref().is_none_or(|id| id == endpoint_id)
                && exceptions.list_recorded_versions(rule).next().is_some()
        };
        exceptions.applicable = all_exceptions.iter().filter(is_applicable).collect();
        exceptions
    }

    /// Lists the versions of the package that machines had when `rule` was created.
    fn list_recorded_versions<'s>(&'s self, rule: &'s ExceptionRule) -> impl Iterator<Item = &'s str> {
        let is_same_package = |AllowedPackage { package, qualifier }: &&AllowedPackage| {
            package.ecosystem == self.package.ecosystem
                && package.name == self.package.name
                && qualifier.as_ref().is_none_or(|qualifier| qualifier == self.qualifier)
        };
        rule.allowed_packages.iter().filter(is_same_package).map(|allowed| allowed.package.version.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.applicable.is_empty()
    }

    pub fn has_path_restriction(&self) -> bool {
        self.applicable.iter().any(|exception| exception.rule.path.is_some())
    }

    /// Returns the exceptions that together cover all `matches` in all `files`, or `None` if any pair is not covered.
    /// `stream_status` belongs to the stream that has `files`.
    pub fn find_covering_exceptions(
        &self,
        matches: &[AdvisoryMatch],
        files: &[Text],
        stream_status: &StreamStatus,
    ) -> Option<Vec<&'a Exception>> {
        // If `files` is empty, only an exception without a path applies.
        let optional_files = files.iter().map(Some).chain(files.is_empty().then_some(None));
        let find_covering_index = |(advisory_match, file): (&AdvisoryMatch, Option<&Text>)| {
            let covers = |exception: &&Exception| {
                is_under_allowed_path(&exception.rule, file, stream_status)
                    && self.covers_match(&exception.rule, advisory_match)
            };
            self.applicable.iter().position(covers)
        };
        let used_indexes: BTreeSet<usize> =
            itertools::iproduct!(matches, optional_files).map(find_covering_index).collect::<Option<_>>()?;
        Some(used_indexes.into_iter().map(|index| self.applicable[index]).collect())
    }

    fn covers_match(&self, rule: &ExceptionRule, advisory_match: &AdvisoryMatch) -> bool {
        let ecosystem = self.package.ecosystem;
        let version = advisory_match.version.as_str();
        let versions = if rule.versions.is_empty() { VersionSet::default() } else { VersionSet::parse(&rule.versions) };
        // A version that this advisory lists exactly was never the team's own package.
        let is_listed = |recorded: &&str| {
            advisory_match.entry.is_some_and(|entry| entry.pattern.versions.has_exact_version(ecosystem, recorded))
        };
        let is_at_least_same_major = |recorded: &str| {
            let majors = parse_epoch_and_major(version).zip(parse_epoch_and_major(recorded));
            recorded == version || majors.is_some_and(|(major, recorded_major)| major <= recorded_major)
        };
        let is_within_recorded_major =
            self.list_recorded_versions(rule).filter(|recorded| !is_listed(recorded)).any(is_at_least_same_major);
        let is_known_advisory = rule.advisory_keys.contains(&advisory_match.format_advisory_key())
            || rule.advisory_keys.contains(advisory_match.advisory_id);
        is_known_advisory
            && versions.match_version(ecosystem, version) == Some(MatchConfidence::Exact)
            && (versions.has_exact_version(ecosystem, version)
                || is_within_recorded_major && !advisory_match.is_exact_version)
    }
}

impl AdvisoryMatch<'_> {
    /// Returns the key by which an exception refers to this match: the advisory id, or else the pattern and its list.
    /// Exceptions store this text, so it must not change.
    pub fn format_advisory_key(&self) -> Text {
        match self.entry {
            Some(entry) if !entry.advisory.id.is_empty() => self.advisory_id.into(),
            Some(entry) => {
                format!("{} in {}, {}", entry.pattern, self.location.file, self.location.dismissal_scope).into()
            }
            None => format!("a line of {}, {}", self.location.file, self.location.dismissal_scope).into(),
        }
    }
}

fn is_under_allowed_path(rule: &ExceptionRule, file: Option<&Text>, stream_status: &StreamStatus) -> bool {
    rule.path.as_ref().is_none_or(|directory| {
        file.is_some_and(|file| stream_status.is_path_under(directory, &path::normalize_path(file)))
    })
}
