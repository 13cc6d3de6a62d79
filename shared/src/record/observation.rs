//! [`Observation`]: a `package` or `finding` record without its run header. It is evidence of a location.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::quality::RandomState;

use super::{
    EvidenceKind, FindingRecord, Location, PackageCache, PackageRecord, PackageSource, fields::sum_field_bytes,
};
use crate::{Qualifier, Text, Time};

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Successive runs share an observation, so its hash is computed once, in [`Self::new`]. `location` and `detail` must
/// not be modified afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    hash: u32,
    id_hash: u32,
    pub location: Arc<Location>,
    pub detail: ObservationDetail,
    /// The `record_id` equals the id computed from the fields.
    pub id_matches: bool,
    /// A bytewise smaller line of the same run has the same id. The observation is still evidence, but is excluded from
    /// current state and history.
    pub is_superseded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ObservationDetail {
    Package(Arc<PackageRecord>),
    Finding(Arc<FindingRecord>),
}

impl Hash for Observation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.hash);
    }
}

impl Observation {
    pub fn new(location: Arc<Location>, detail: ObservationDetail, id_matches: bool) -> Self {
        let hash = HASHER.hash_one((&location, &detail)) as u32;
        let observation = Self { hash, id_hash: 0, location, detail, id_matches, is_superseded: false };
        Self { id_hash: HASHER.hash_one(observation.record_id()) as u32, ..observation }
    }

    pub fn into_superseded(self) -> Self {
        Self { is_superseded: true, ..self }
    }

    /// Returns a hash of `record_id`. It is stable only within one process.
    pub(crate) fn id_hash(&self) -> u32 {
        self.id_hash
    }

    pub fn record_type(&self) -> &'static str {
        match self.detail {
            ObservationDetail::Package(_) => "package",
            ObservationDetail::Finding(_) => "finding",
        }
    }

    pub fn record_id(&self) -> &str {
        match &self.detail {
            ObservationDetail::Package(package) => &package.record_id,
            ObservationDetail::Finding(finding) => &finding.record_id,
        }
    }

    /// Returns the total length of the fields.
    pub fn size_bytes(&self) -> usize {
        let Location { ecosystem, normalized_name, version, source_file } = &*self.location;
        sum_field_bytes([ecosystem, normalized_name, version, source_file])
            + match &self.detail {
                ObservationDetail::Package(package) => package.size_bytes(),
                ObservationDetail::Finding(finding) => finding.size_bytes(),
            }
    }

    pub fn project_path(&self) -> &Text {
        match &self.detail {
            ObservationDetail::Package(package) => &package.project_path,
            ObservationDetail::Finding(finding) => &finding.project_path,
        }
    }

    /// Returns an empty string unless the observation is a package that a configuration requests.
    pub fn requested_spec(&self) -> &str {
        self.package().map_or("", |package| &package.requested_spec)
    }

    /// Returns the display name: a browser extension's title, or the configured name of an MCP server.
    pub fn title(&self) -> Option<&str> {
        let title = match &*self.location.ecosystem {
            "browser-extension" => &self.package()?.package_name,
            "mcp" => &self.package()?.server_name,
            _ => return None,
        };
        Some(title.as_str()).filter(|title| !title.is_empty())
    }

    pub fn qualifier(&self) -> Qualifier {
        match &self.detail {
            ObservationDetail::Package(package) => Qualifier::from_package(&self.location, package),
            ObservationDetail::Finding(finding) => Qualifier::new(&self.location, &finding.package_name, None),
        }
    }

    fn source_type(&self) -> &str {
        match &self.detail {
            ObservationDetail::Package(package) => &package.source_type,
            ObservationDetail::Finding(finding) => &finding.source_type,
        }
    }

    pub fn evidence_kind(&self) -> EvidenceKind {
        EvidenceKind::classify(self.source_type(), &self.location.source_file)
    }

    pub fn cache(&self) -> Option<PackageCache> {
        PackageCache::detect(self.source_type(), &self.location.source_file)
    }

    pub fn is_cached(&self) -> bool {
        self.cache().is_some()
    }

    pub fn download_time(&self) -> Option<Time> {
        self.package()?.download_time
    }

    pub fn package_source(&self) -> Option<PackageSource> {
        self.package()?.package_source
    }

    /// Returns `true` if the observation is a package whose source [is local](PackageSource::is_local).
    pub fn has_local_source(&self) -> bool {
        self.package_source().is_some_and(PackageSource::is_local)
    }

    pub fn package(&self) -> Option<&Arc<PackageRecord>> {
        match &self.detail {
            ObservationDetail::Package(package) => Some(package),
            ObservationDetail::Finding(_) => None,
        }
    }

    pub fn finding(&self) -> Option<&Arc<FindingRecord>> {
        match &self.detail {
            ObservationDetail::Package(_) => None,
            ObservationDetail::Finding(finding) => Some(finding),
        }
    }
}
