//! `skep rotate-secret`: replaces the device secret. The previous secret stays valid during an overlap.

use anyhow::Result;
use jiff::SignedDuration;
use skep_query::time_parse;
use skep_receive::Keyring;
use skep_shared::Time;

use crate::{output::print_status, session::Session};

/// Replace the secret from which every device's credential is derived
///
/// Then enroll the devices again, and give them their new credentials before the overlap ends.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep rotate-secret\n  skep rotate-secret --overlap 0s")]
pub struct RotateSecretArgs {
    /// How long the old credentials stay valid
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = time_parse::parse_duration)]
    overlap: SignedDuration,
}

impl RotateSecretArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let now = session.store().clock.now();
        let overlap_end = now + self.overlap;
        Keyring::rotate(&*session.open_device_secret()?, now, overlap_end).await?;
        let Time(timestamp) = overlap_end;
        print_status!("Rotated. Old credentials work until {timestamp:.0}; `skep enroll` prints the new ones.");
        Ok(())
    }
}
