//! `skep demo`: serves a synthetic fleet from a temporary store. It never touches the user's store.

mod fleet;

use std::{
    fs,
    io::{IsTerminal, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use skep_advisories::ListFiles;
use skep_shared::Time;
use skep_store::{backends::local::ConsistencyCheck, run_blocking};

use self::fleet::{DemoFleet, WATCHLIST_CSV, WATCHLIST_NAME};
use super::serve;
use crate::{
    ingest,
    local::get_worker_count,
    output::print_status,
    session::Session,
    target::{StoreTarget, TargetArgs},
};

/// Fill a temporary store with a made-up fleet that has had an incident, and open the console on it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep demo\n  skep demo --machines 100 --packages 5000 --write fleet/")]
pub struct DemoArgs {
    /// How many machines report
    #[arg(long, default_value_t = 36, value_parser = clap::value_parser!(u32).range(1..))]
    machines: u32,

    /// How many days of scans, up to now
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u32).range(1..=3650))]
    days: u32,

    /// About how many packages each machine has
    #[arg(long, default_value_t = 120)]
    packages: u32,

    /// Another seed gives another fleet
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Only write the fleet's scanner output, into this directory
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,

    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

impl DemoArgs {
    pub async fn run(self, target: &TargetArgs) -> Result<()> {
        let fleet = DemoFleet {
            endpoint_count: self.machines,
            day_count: self.days,
            packages_per_endpoint: self.packages,
            seed: self.seed,
            now: Time(jiff::Timestamp::now()),
        };
        if let Some(directory) = self.write {
            return write_scan_files(fleet, &directory).await;
        }
        if target.is_set() {
            print_status!(
                "The demo uses a temporary store. For a persistent store, ingest the output of `skep demo --write DIR`."
            );
        }
        let temp_directory = tempfile::Builder::new().prefix("skep-demo-").tempdir()?;
        let uploads_directory = temp_directory.path().join("uploads");
        let store_directory = temp_directory.path().join("data");
        write_scan_files(fleet, &uploads_directory).await?;
        let session =
            StoreTarget::Directory(store_directory.clone()).open_or_create(ConsistencyCheck::FirstOpen).await?;
        ingest::ingest_directory_silently(&session, uploads_directory).await?;
        record_demo_decisions(&fleet, &session).await?;

        print_status!("Every machine, name and package here is made up. Until this stops, try also:");
        print_status!("  skep --data {} exposure --watch {WATCHLIST_NAME}", store_directory.display());
        serve::run_server(&session, self.listen, Default::default(), |link| {
            if std::io::stderr().is_terminal() {
                // If no browser opens, the user can still follow the printed link.
                open::that_detached(format!("{link}&watch={WATCHLIST_NAME}")).ok();
            }
        })
        .await
    }
}

async fn write_scan_files(fleet: DemoFleet, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory).with_context(|| directory.display().to_string())?;
    let tasks = stream::iter(0..fleet.endpoint_count).map(|endpoint_index| {
        let directory = directory.to_owned();
        run_blocking(move || {
            fleet.generate_scans(endpoint_index, |name, text| {
                let mut file =
                    GzEncoder::new(fs::File::create(directory.join(format!("{name}.ndjson.gz")))?, Compression::fast());
                file.write_all(text.as_bytes())?;
                file.try_finish()
            })
        })
    });
    Ok(tasks.buffer_unordered(get_worker_count()).try_collect().await?)
}

/// Records the decisions of the demo's operators: a device import, a watched list and a resolution.
async fn record_demo_decisions(fleet: &DemoFleet, session: &Session) -> Result<()> {
    let actions = session.create_action_service().await?;
    actions.import_devices(fleet.generate_devices(), false).await?;
    actions.add_watchlist_sources(WATCHLIST_NAME, ListFiles::from_file(WATCHLIST_NAME, WATCHLIST_CSV).into()).await?;
    actions.submit_decision(fleet.build_resolve_action(), "reimaged, and its tokens rotated").await?;
    Ok(())
}
