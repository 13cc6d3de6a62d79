//! Tests of the real template and Lambda functions, on an AWS emulator that enforces IAM. Run them with `scripts/test`.

mod console;
mod events;
mod feeds;
mod fleet;
mod formats;
mod operations;
mod pipeline;
mod policies;
mod reconciliation;

const SKEP: &str = env!("CARGO_BIN_EXE_skep");
