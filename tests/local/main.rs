//! End-to-end tests that need nothing but this machine.

mod adapters;
mod alerts;
mod behind;
mod catalog;
mod connections;
mod console;
mod coverage_gaps;
mod credentials;
mod cursor;
mod damage;
mod decisions;
mod delivery;
mod docs;
mod enroll;
mod erase;
mod exceptions;
mod exposure;
mod feed_replies;
mod feed_urls;
mod feeds;
mod fleet;
mod forgery;
mod formats;
mod fuzz;
mod golden;
mod identity;
mod ingest;
mod limits;
mod listings;
mod mentions;
mod open_rows;
mod operations;
mod package_identity;
mod processes;
mod promotion;
mod properties;
mod questions;
mod report;
mod scanner_versions;
mod serve;
mod vouching;
mod watching;
mod who;

use skep_test_support::{
    command::{CommandOutput, TestCli},
    list_capture_files, read_and_concatenate,
};

fn skep() -> TestCli {
    TestCli::new_local(env!("CARGO_BIN_EXE_skep"))
}

/// `exposure` for a list of one line.
fn ask(skep: &TestCli, spec: &str) -> CommandOutput {
    skep.run_with_stdin(&["exposure", "-"], spec)
}

fn skep_with(text: &str) -> TestCli {
    let skep = skep();
    skep.ingest(text);
    skep
}

/// The command, on a store that has the captures whose names start with `prefix`.
fn skep_with_captures(prefix: &str) -> TestCli {
    skep_with(&read_and_concatenate(&list_capture_files(prefix)))
}
