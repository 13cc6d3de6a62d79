//! The code that runs on a laptop: it runs the unmodified scanner and the collectors over every home directory, and
//! records the scope of each scan.
//!
//! A [`ScanRunner`] scans one account and profile at a time. One walk builds a [`plan`], which has the scanner's roots
//! and the collectors' packages. The runner starts the scanner as that account, and merges the two into the `records`
//! of a run. `skep scan` uses only that much. The `skep-agent` command adds the [`service`], which spools and uploads
//! scans and runs the checks for `changes`, and [`install`].

mod account_command;
pub mod accounts;
pub mod args;
mod changes;
mod child_process;
pub mod environment;
mod file_system;
pub mod install;
pub mod plan;
mod planner;
mod profile;
mod records;
mod runner;
mod scan_record;
pub mod scanner;
mod scanner_run;
mod sentinel;
pub mod service;
pub mod settings;
mod spool;
pub mod status;
mod upload_client;
mod versioned_json;

pub use planner::serve_plan_request;
pub use profile::ScanProfile;
pub use records::ClosingRecords;
pub use runner::{FinishedScan, ScanRunner};
pub use scan_record::{LastScans, ScanOutcome, ScanRecord};
pub use spool::Spool;
