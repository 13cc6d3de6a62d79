//! The `skep` binary: configures the allocator and calls [`skep::run`].

use std::process::ExitCode;

/// Ingest frees memory on a different thread than the one that allocated it, which is slow with the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is kept for reuse. With the default of one second, the memory of consecutive streams adds up.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 50;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    skep::run().into()
}
