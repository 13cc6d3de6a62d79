//! `skep enroll`: enrolls devices and prints their credentials, on standard output only.

use std::{io::Write, path::Path};

use anyhow::{Result, ensure};
use skep_output::{
    columns,
    columns::{Column, Tabular},
};
use skep_shared::text::format_count;
use skep_store::backends::local::ConsistencyCheck;

use super::serve::DEFAULT_ADDRESS;
use crate::{
    credentials::{DeviceCredential, Enrollment, enroll_devices},
    options::DeviceIdArgs,
    output::{OutputArgs, create_buffered_stdout, print_status},
    server_address::{ServerAddress, find_server},
    target::StoreTarget,
};

/// Issue credentials to devices, and expect them to report
///
/// A credential lets one device send its own records and nothing else. Enrolling a device again prints the same
/// credential, unless it has been revoked or the secret has been rotated.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep enroll C02XK1ABJG5H
  skep --stack skep-prod enroll --from laptops.csv --format csv > credentials.csv")]
pub struct EnrollArgs {
    #[command(flatten)]
    device_ids: DeviceIdArgs,

    /// The receiver's URL for devices [default: the stack's URL, or where `skep serve` listens for this store]
    #[arg(long)]
    url: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

impl EnrollArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        let device_ids = self.device_ids.read_device_ids()?;
        let session = target.open_or_create(ConsistencyCheck::FirstOpen).await?;
        let base_url = match (self.url, target) {
            (Some(url), _) => url,
            (None, StoreTarget::Stack(stack)) => stack.get_output("IngestUrl")?.into(),
            (None, StoreTarget::Directory(directory)) => find_local_url(directory)?,
        };
        ensure!(
            base_url.starts_with("https://") || base_url.starts_with("http://"),
            "--url must start with https:// or http://"
        );
        let Enrollment { new_device_count, credentials } = enroll_devices(&session, device_ids, &base_url).await?;

        print_status!(
            "Enrolled {}, of which {new_device_count} new. Keep what follows secret.",
            format_count(credentials.len(), "device")
        );
        print_status!(
            "The command reports once. Run as root with `install` in place of `scan`, it reports on a schedule."
        );
        print_credentials(&credentials, &self.output)
    }
}

/// Prints `credentials` as rows or, for the table format, as shell commands.
fn print_credentials(credentials: &[DeviceCredential], output: &OutputArgs) -> Result<()> {
    if let Some(mut exporter) = output.create_exporter()? {
        for credential in credentials {
            exporter.write_row(credential)?;
        }
        return Ok(exporter.finish()?);
    }
    let mut stdout = create_buffered_stdout();
    for DeviceCredential { device_id, command, .. } in credentials {
        writeln!(stdout, "# {device_id}\n{command}")?;
    }
    Ok(stdout.flush()?)
}

/// Finds the base URL of the `skep serve` for `store_directory`, and prints a notice if none is running.
fn find_local_url(store_directory: &Path) -> Result<String> {
    let address = match find_server(store_directory)? {
        Some(ServerAddress { address, is_running: true }) => return Ok(format!("http://{address}")),
        Some(stopped_server) => stopped_server.address.to_string(),
        None => DEFAULT_ADDRESS.into(),
    };
    print_status!("No server is running on this store. The URLs are for `skep serve --listen {address}`.");
    Ok(format!("http://{address}"))
}

impl Tabular for DeviceCredential {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "device_id": &*row.device_id,
            "url": &*row.url,
            "credential": &*row.credential,
            "command": &*row.command,
        )
    }
}
