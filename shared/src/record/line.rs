//! [`Record`]: one parsed line of any record type, with accessors for the fields that all types share.

use std::sync::Arc;

use super::{Observation, RunHeader, RunMetadataRecord, ScanSummary};
use crate::{EndpointId, Profile, RunId, Text};

/// One parsed line of scanner output.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// A `package` or a `finding`.
    Observation(Arc<RunHeader>, Observation),
    Summary(Arc<RunHeader>, Box<ScanSummary>),
    /// A `diagnostic`, a scope record, or a record of an unknown type, which is kept only in raw storage.
    Other(Box<OtherRecord>),
}

/// The fields by which raw storage lists a record of any other type. A missing field is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct OtherRecord {
    pub record_type: Text,
    pub record_id: Text,
    pub run_id: RunId,
    pub endpoint_id: EndpointId,
    pub profile: Profile,
    pub schema_version: Text,
    pub scanner_version: Text,
    pub metadata: Option<RunMetadataRecord>,
    /// Set if the record has `metadata` and names its stream. The scanner's own diagnostics name only their run.
    pub run_header: Option<Arc<RunHeader>>,
}

impl Record {
    pub fn record_type(&self) -> &str {
        match self {
            Self::Observation(_, observation) => observation.record_type(),
            Self::Summary(..) => "scan_summary",
            Self::Other(other) => &other.record_type,
        }
    }

    pub fn record_id(&self) -> &str {
        match self {
            Self::Observation(_, observation) => observation.record_id(),
            Self::Summary(_, summary) => &summary.record_id,
            Self::Other(other) => &other.record_id,
        }
    }

    /// Returns an empty id if the record names no machine.
    pub fn endpoint_id(&self) -> &EndpointId {
        self.select_field(|header| &header.stream.endpoint_id, |other| &other.endpoint_id)
    }

    pub fn run_id(&self) -> &RunId {
        self.select_field(|header| &header.run_id, |other| &other.run_id)
    }

    pub fn profile(&self) -> &Profile {
        self.select_field(|header| &header.stream.profile, |other| &other.profile)
    }

    pub fn schema_version(&self) -> &str {
        self.select_field(|header| header.scan.schema_version.as_str(), |other| &other.schema_version)
    }

    pub fn scanner_version(&self) -> &str {
        self.select_field(|header| header.scan.scanner_version.as_str(), |other| &other.scanner_version)
    }

    /// Returns `None` unless the record belongs to a run and names its stream.
    pub fn run_header(&self) -> Option<&Arc<RunHeader>> {
        match self {
            Self::Observation(header, _) | Self::Summary(header, _) => Some(header),
            Self::Other(other) => other.run_header.as_ref(),
        }
    }

    fn select_field<T: ?Sized>(&self, from_header: fn(&RunHeader) -> &T, from_other: fn(&OtherRecord) -> &T) -> &T {
        match self {
            Self::Observation(header, _) | Self::Summary(header, _) => from_header(header),
            Self::Other(other) => from_other(other),
        }
    }
}
