//! The options that name devices, for `enroll` and `revoke`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use skep_actions::{devices::parse_device_ids, validate_device_ids};
use skep_shared::EndpointId;

use crate::{
    input_file::{format_input_name, read_file_or_stdin},
    output::print_status,
};

#[derive(clap::Args)]
pub struct DeviceIdArgs {
    /// Device ids, exactly as the scanner will send them
    #[arg(value_name = "DEVICE", required_unless_present = "from")]
    devices: Vec<String>,

    /// Read ids from a list with one on each line, or from a CSV export; - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// The column of --from that contains the ids, if its header does not identify it
    #[arg(long, value_name = "HEADER", requires = "from")]
    id_column: Option<String>,
}

impl DeviceIdArgs {
    /// Returns the validated ids from the arguments and from `--from`, without duplicates.
    pub fn read_device_ids(self) -> Result<Vec<EndpointId>> {
        let mut ids = self.devices;
        if let Some(path) = &self.from {
            let list = parse_device_ids(&read_file_or_stdin(path)?, self.id_column.as_deref())
                .with_context(|| format_input_name(path))?;
            for line_number in list.skipped_lines {
                print_status!("Skipped line {line_number}, which lists no device.");
            }
            ids.extend(list.ids);
        }
        Ok(validate_device_ids(&ids)?)
    }
}
