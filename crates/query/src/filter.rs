//! The streams and packages that a query selects.

use std::collections::BTreeSet;

use skep_advisories::PackagePattern;
use skep_shared::{EndpointId, PackageVersion, StreamId, naming, tables::PackageItem};

/// A field that is `None` or has its default value does not narrow the query.
#[derive(Clone, Debug, Default)]
pub struct QueryFilter {
    pub endpoint_ids: Option<BTreeSet<EndpointId>>,
    pub profile: Option<String>,
    pub package: PackagePattern,
    /// If set, a package with no version gets one exposure row for each `requested_spec`.
    pub splits_by_requested_spec: bool,
}

impl QueryFilter {
    pub fn for_endpoint(endpoint_id: EndpointId) -> Self {
        Self { endpoint_ids: Some([endpoint_id].into()), ..Self::default() }
    }

    pub fn matches_stream(&self, stream: &StreamId) -> bool {
        self.matches_endpoint(&stream.endpoint_id) && self.matches_profile(&stream.profile)
    }

    pub(crate) fn matches_endpoint(&self, endpoint_id: &EndpointId) -> bool {
        self.endpoint_ids.as_ref().is_none_or(|selected_ids| selected_ids.contains(endpoint_id))
    }

    pub(crate) fn matches_profile(&self, profile: &str) -> bool {
        self.profile.as_ref().is_none_or(|selected_profile| selected_profile.eq_ignore_ascii_case(profile))
    }

    /// Matches the name that the scanner reported, and the name that an alias or `requested_spec` resolves to.
    pub(crate) fn matches_package(&self, package: PackageVersion<&str>, requested_spec: &str) -> bool {
        naming::list_reported_and_resolved_names(package, requested_spec)
            .any(|(name, version)| self.package.matches_package(package.ecosystem, name, version))
    }

    pub(crate) fn matches_item(&self, item: &PackageItem) -> bool {
        item.spec_variants().any(|variant| self.matches_package(item.package(), variant.requested_spec))
    }
}
