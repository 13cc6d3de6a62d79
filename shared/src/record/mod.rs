//! The scanner's records, and the parser that turns lines of JSON into them.
//!
//! A line is parsed once, at the boundary. Parsing truncates long fields and redacts credentials.

mod cache;
mod change_checks;
mod error;
mod evidence;
mod fields;
mod id;
mod line;
mod metadata;
mod observation;
mod parser;
mod qualification;
mod redact;
pub mod scope;
mod skipped_paths;
mod source;
mod wire;

pub use self::{
    cache::PackageCache,
    change_checks::{CHANGE_REPORT_STATUS, ChangeChecks, CheckedPeriod},
    error::RecordParseError,
    evidence::EvidenceKind,
    fields::{FindingRecord, Location, PackageRecord, RunHeader, ScanMetadata, ScanRoot, ScanSummary},
    line::{OtherRecord, Record},
    metadata::{Diagnostic, RunMetadataRecord, ScopeRecord},
    observation::{Observation, ObservationDetail},
    parser::RecordParser,
    redact::redact_package_identity,
    scope::{Account, NotCoveredEntry, PathScope, ScanScope},
    skipped_paths::{AffectedEcosystems, SkippedPath, detect_file_ecosystem},
    source::PackageSource,
};
