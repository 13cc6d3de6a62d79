//! The top-level command line. Each command's options are defined in its module under `commands`.

use clap::{Parser, Subcommand};

use crate::{commands, target::TargetArgs};

/// Which developer machines have a package, or ever had it.
///
/// skep receives the output of the bumblebee scanner and keeps current state, history and findings.
/// It reports the presence of packages and nothing more.
#[derive(Parser)]
#[command(name = "skep", version, max_term_width = 110)]
#[command(after_help = "\
Examples:
  skep scan
  skep who chalk@5.6.1
  skep exposure bad-packages.csv
  skep --stack skep-prod endpoints --state stale

Exit status: 0 done, 1 exposed or a difference found, 2 bad usage or input, 3 the store failed, 4 not known: a \
machine is not covered, or the store is not up to date.")]
pub struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    #[command(flatten)]
    pub(crate) target: TargetArgs,
}

#[derive(Subcommand)]
pub enum Command {
    Scan(commands::scan::ScanArgs),
    Ingest(commands::ingest::IngestArgs),
    Who(commands::who::WhoArgs),
    Exposure(commands::exposure::ExposureArgs),
    Watch(commands::watch::WatchArgs),
    Alerts(commands::alerts::AlertsArgs),
    Allow(commands::allow::AllowArgs),
    Rescan(commands::rescan::RescanArgs),
    Resolve(commands::resolve::ResolveArgs),
    Note(commands::note::NoteArgs),
    Close(commands::close::CloseArgs),
    Report(commands::report::ReportArgs),
    Dismiss(commands::dismiss::DismissArgs),
    Catalog(commands::catalog::CatalogArgs),
    Current(commands::current::CurrentArgs),
    History(commands::history::HistoryArgs),
    Changes(commands::changes::ChangesArgs),
    Runs(commands::runs::RunsArgs),
    Findings(commands::findings::FindingsArgs),
    Endpoints(commands::endpoints::EndpointsArgs),
    Raw(commands::raw::RawArgs),
    Packages(commands::packages::PackagesArgs),
    Sbom(commands::sbom::SbomArgs),
    Merge(commands::merge::MergeArgs),
    Erase(commands::erase::EraseArgs),
    Completions(commands::completions::CompletionsArgs),
    Serve(commands::serve::ServeArgs),
    Demo(commands::demo::DemoArgs),
    Enroll(commands::enroll::EnrollArgs),
    Revoke(commands::revoke::RevokeArgs),
    RotateSecret(commands::rotate_secret::RotateSecretArgs),
    Devices(commands::devices::DevicesArgs),
    Retire(commands::retire::RetireArgs),
    Void(commands::void::VoidArgs),
    AcceptEmpty(commands::accept_empty::AcceptEmptyArgs),
    AcceptPath(commands::accept_path::AcceptPathArgs),
    Decisions(commands::decisions::DecisionsArgs),
    Quarantine(commands::quarantine::QuarantineArgs),
    Status(commands::status::StatusArgs),
    Redrive(commands::redrive::RedriveArgs),
    Verify(commands::verify::VerifyArgs),
    Rebuild(commands::rebuild::RebuildArgs),
}
