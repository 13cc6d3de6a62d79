//! The `skep` command, and local mode, which runs the Lambda functions' handlers in one process.
//!
//! A handler in `commands` parses its arguments, calls a service of `skep-query` or `skep-actions`, and prints the
//! result. A use case that needs a function crate cannot be in `skep-actions`, on which those crates depend, so it has
//! a module here: `credentials`, `feed_updates`, `ingest`, `quarantine_replay`, `rebuild` and `verification`.

mod args;
mod author;
mod commands;
mod credentials;
mod delivery;
mod dispatch;
mod exit_status;
mod feed_updates;
mod help;
mod hints;
mod ingest;
mod input_file;
pub mod local;
mod options;
mod output;
mod quarantine_replay;
mod rebuild;
mod server_address;
mod session;
mod target;
mod verification;

pub use args::Cli;
use clap::{FromArgMatches, Parser};
pub use exit_status::CommandStatus;

/// Runs the command in the process's arguments, and prints its error if it fails.
pub fn run() -> CommandStatus {
    let cli = parse_arguments();
    init_logging(&cli);
    run_on_new_runtime(cli).unwrap_or_else(|error| CommandStatus::report_error(&error))
}

/// Exits the process after printing help or a usage error.
fn parse_arguments() -> Cli {
    if let Ok(cli) = Cli::try_parse() {
        return cli;
    }
    // The grouped help is rendered only when it may be shown.
    let matches = help::build_command_with_grouped_help().get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// A server logs its activity. Any other command prints its own status lines, and logs only warnings.
fn init_logging(cli: &Cli) {
    let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).with_ansi(false);
    match cli.command {
        args::Command::Serve(_) => subscriber.init(),
        _ => subscriber.without_time().with_level(false).with_max_level(tracing::Level::WARN).init(),
    }
}

fn run_on_new_runtime(cli: Cli) -> anyhow::Result<CommandStatus> {
    // A query computes on the async threads, so one extra thread keeps other tasks running.
    let thread_count = local::get_worker_count() + 1;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(thread_count).enable_all().build()?;
    let result = runtime.block_on(dispatch::run_command(cli));
    // A read of standard input may still be blocked.
    runtime.shutdown_background();
    result
}
