//! `skep revoke`: revokes the credentials of devices.

use anyhow::Result;
use skep_shared::text::format_count;

use crate::{options::DeviceIdArgs, output::print_status, session::Session};

/// Permanently revoke devices' credentials
///
/// The data that they have sent is kept. Enrolling a device again gives it a new credential.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep revoke C02XK1ABJG5H")]
pub struct RevokeArgs {
    #[command(flatten)]
    device_ids: DeviceIdArgs,
}

impl RevokeArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let device_ids = self.device_ids.read_device_ids()?;
        let device_count = device_ids.len();
        session.create_action_service().await?.revoke_devices(device_ids).await?;
        print_status!("Revoked {}.", format_count(device_count, "device"));
        Ok(())
    }
}
