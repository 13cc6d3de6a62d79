//! Builds the records of one run from the scanner's output and the collectors' packages.
//!
//! The scanner's output is untrusted: it runs as the home's owner, who can signal it and write to its pipes. Every
//! record is therefore forced into this stream, and has its credentials removed before it is passed on.

mod closing;
mod header;
mod json;
mod merge;
mod package_line;
mod reported;
mod scanner_output;

pub use self::{
    closing::{ClosingRecords, FinishedOutput},
    header::{RunHeader, ScannerIdentity},
    merge::PackageMerger,
    reported::ReportedPackages,
    scanner_output::ScannerOutput,
};
