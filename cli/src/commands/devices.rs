//! `skep devices`: imports and lists the device inventory.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use skep_actions::{
    ImportResult,
    devices::{DeviceExport, parse_device_export},
};
use skep_query::{CoverageRequirements, QueryFilter, SharedHostname};
use skep_shared::text::{format_abbreviated_list, format_count};
use skep_store::backends::local::ConsistencyCheck;

use crate::{
    input_file::{format_input_name, read_file_or_stdin},
    output::{OutputArgs, print_status},
    session::Session,
    target::StoreTarget,
};

/// Import a device manager's export, or list the device inventory
///
/// The inventory attributes scans that have no device id to their machine, and adds owner and team to results. A listed
/// device that has never reported counts as not covered.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep devices import jamf-computers.csv
  skep devices import intune.csv --id-column 'Serial number'")]
pub struct DevicesArgs {
    #[command(subcommand)]
    command: DevicesCommand,
}

#[derive(clap::Subcommand)]
enum DevicesCommand {
    Import(DevicesImportArgs),
    /// List the inventory
    List {
        #[command(flatten)]
        output: OutputArgs,
    },
}

/// Add or update devices from a Jamf, Intune or Kandji export, or any similar CSV file
#[derive(clap::Args)]
struct DevicesImportArgs {
    /// The export; - is standard input
    file: PathBuf,

    /// The column with the ids that scanners send, if it cannot be inferred from their scans
    #[arg(long, value_name = "HEADER")]
    id_column: Option<String>,

    /// Discard the devices of every earlier import, and their past host names
    #[arg(long)]
    replace: bool,
}

impl DevicesArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        match self.command {
            DevicesCommand::Import(args) => {
                let bytes = read_file_or_stdin(&args.file)?;
                let session = target.open_or_create(ConsistencyCheck::Cached).await?;
                session.run_and_flush_alerts(async |session| args.run(&bytes, session).await).await
            }
            DevicesCommand::List { output } => {
                output.print_rows(target.open_without_reconciliation().await?.query_service.list_devices().await?)
            }
        }
    }
}

impl DevicesImportArgs {
    async fn run(&self, bytes: &[u8], session: &Session) -> Result<()> {
        let query = &session.query_service;
        let endpoints = query.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::default()).await?;
        let known_ids = endpoints.into_iter().map(|endpoint| endpoint.endpoint_id).collect();
        let export = parse_device_export(bytes, self.id_column.as_deref(), &known_ids)
            .with_context(|| format_input_name(&self.file))?;
        print_export_summary(&export);

        match session.create_action_service().await?.import_devices(export.devices, self.replace).await? {
            Some(result) => print_import_result(&result),
            None => print_status!("Nothing has changed."),
        }
        for SharedHostname { host_id, device_ids } in query.list_shared_hostnames().await? {
            print_status!(
                "Scans with no device id stay under {host_id}, since several devices have had that name: {}.",
                device_ids.iter().join(", ")
            );
        }
        Ok(())
    }
}

fn print_export_summary(export: &DeviceExport) {
    let field_names = ["ids", "host names", "owners", "teams"];
    let mut sources = field_names.into_iter().zip(&export.source_headers).map(|(field_name, header)| match header {
        Some(header) => format!("{field_name} from {header:?}"),
        None => format!("no {field_name}"),
    });
    print_status!("Read {}: {}.", format_count(export.devices.len(), "device"), sources.join(", "));
    for line_number in &export.skipped_lines {
        print_status!("  Skipped line {line_number}, which lists no device.");
    }
    let host_ids = export.devices.iter().map(|device| &device.id).filter(|id| id.starts_with("host:")).collect_vec();
    if !host_ids.is_empty() {
        print_status!(
            "  With no id, these are expected to report by host name: {}.",
            format_abbreviated_list(8, host_ids)
        );
    }
}

fn print_import_result(ImportResult { decision_number, device_count, reactivated_endpoint_ids }: &ImportResult) {
    print_status!("Recorded {} as decision {decision_number}.", format_count(*device_count, "device"));
    if !reactivated_endpoint_ids.is_empty() {
        print_status!(
            "These were retired, and are expected to report again: {}.",
            format_abbreviated_list(8, reactivated_endpoint_ids)
        );
    }
}
