//! Overrides: the decisions that change how a stream's runs are projected.

use std::collections::{BTreeMap, BTreeSet};

use crate::{EndpointId, PackageVersion, Profile, Qualifier, RunId, StreamId, Text, Time, record::Observation};

/// The packages that are resolved on one machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// The resolution covers evidence that was ingested up to this time. It is from the store's clock, because the
    /// operator's may be wrong.
    pub ingested_through: Time,
    pub packages: BTreeSet<ResolvedPackage>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResolvedPackage {
    pub package: PackageVersion,
    /// One requested spec of a package with no version. `None` matches every spec.
    pub requested_spec: Option<Text>,
    /// `None` in a decision of format 3 or older, where a row included every qualifier.
    pub qualifier: Option<Qualifier>,
}

impl ResolvedPackage {
    /// Returns `true` if `other` has the same package and spec, and `self.qualifier` is equal to `other`'s or `None`.
    pub fn includes(&self, other: &Self) -> bool {
        self.package == other.package
            && self.requested_spec == other.requested_spec
            && (self.qualifier.is_none() || self.qualifier == other.qualifier)
    }

    /// Returns `true` if the resolution applies to `observation`, which must be of `self.package`.
    pub(crate) fn covers_observation(&self, observation: &Observation) -> bool {
        // A finding names no launcher, and is resolved with the server that it belongs to.
        let is_server_finding = observation.finding().is_some() && self.package.ecosystem == "mcp";
        self.requested_spec.as_ref().is_none_or(|spec| spec == observation.requested_spec())
            && self
                .qualifier
                .as_ref()
                .is_none_or(|qualifier| is_server_finding || *qualifier == observation.qualifier())
    }
}

/// Selects streams of one machine. A field that is `None` matches every value.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamSelector {
    pub endpoint_id: EndpointId,
    pub profile: Option<Profile>,
    pub uid: Option<Text>,
}

impl StreamSelector {
    pub fn matches_stream(&self, stream: &StreamId) -> bool {
        self.profile.as_ref().is_none_or(|profile| *profile == stream.profile)
            && self.uid.as_ref().is_none_or(|uid| uid == stream.uid)
    }
}

/// The decisions that apply to one stream. The ledger stores them, so that the stream's items depend only on the
/// ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamOverrides {
    /// The endpoint ids, as reported, whose records belong to this stream.
    pub source_endpoint_ids: BTreeSet<EndpointId>,
    pub voided_run_ids: BTreeSet<RunId>,
    pub retired_at: Option<Time>,
    pub accepts_empty: bool,
    /// Maps each resolved package to the ingest time up to which its evidence is resolved.
    pub resolved_packages: BTreeMap<ResolvedPackage, Time>,
}

/// One decision that applies to streams of a machine.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamOverride {
    Void { run_id: RunId },
    AcceptEmpty { selector: StreamSelector },
    Retire { selector: StreamSelector, retired_at: Time },
    Resolve { resolution: Resolution },
}
