//! One module for each command: its options, its help text, and a handler that calls a service and prints the result.
//!
//! The doc comments on clap types are the `--help` text, and their field names are the flag names.

pub mod accept_empty;
pub mod accept_path;
pub mod alerts;
pub mod allow;
pub mod catalog;
pub mod changes;
pub mod close;
pub mod completions;
pub mod current;
pub mod decisions;
pub mod demo;
pub mod devices;
pub mod dismiss;
pub mod endpoints;
pub mod enroll;
pub mod erase;
pub mod exposure;
pub mod findings;
pub mod history;
pub mod ingest;
pub mod merge;
pub mod note;
pub mod packages;
pub mod quarantine;
pub mod raw;
pub mod rebuild;
pub mod redrive;
pub mod report;
pub mod rescan;
pub mod resolve;
pub mod retire;
pub mod revoke;
pub mod rotate_secret;
pub mod runs;
pub mod sbom;
pub mod scan;
pub mod serve;
pub mod status;
pub mod verify;
pub mod void;
pub mod watch;
pub mod who;
