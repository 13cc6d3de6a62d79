//! The cycle that runs every 15 minutes: upload the spooled runs, poll for a rescan request, and run the due scans.
//!
//! A scan is recorded in the state only after it is in the spool, so an interrupted scan is repeated.

mod checks;
mod scan_interval;
mod state;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use jiff::Timestamp;
use skep_shared::{
    record::ChangeChecks,
    text::{escape_unprintable, format_count},
};

pub use self::{checks::run_change_checks, state::AgentState};
use crate::{
    accounts::{self, LocalAccount, is_running_as_root},
    changes::{CheckTime, StreamKey, WatchStore},
    environment::get_env_var,
    file_system::open_lock_file,
    profile::ScanProfile,
    records::ClosingRecords,
    runner::{FinishedScan, ScanRunner},
    settings::AgentSettings,
    spool::{Draft, Spool, SpoolRunWriter},
    upload_client::UploadClient,
};

/// Which scans a cycle runs.
#[derive(Clone, Copy, PartialEq)]
pub enum ScanSelection {
    Due,
    All,
}

pub struct AgentService {
    settings: AgentSettings,
    state_directory: PathBuf,
    pub state: AgentState,
    pub spool: Spool,
    client: UploadClient,
    /// `None` if the agent is not installed, so that no change checks follow a scan.
    watch_store: Option<WatchStore>,
    /// Locks `state_directory` until the service is dropped.
    _lock_file: File,
}

impl AgentService {
    /// Opens the state and the spool in `state_directory`. Returns `None` if another process has locked it.
    pub fn open(settings: AgentSettings, state_directory: &Path) -> Result<Option<Self>> {
        let lock_file = open_lock_file(&state_directory.join("lock"))?;
        match lock_file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            result => result?,
        }
        Ok(Some(Self {
            state_directory: state_directory.into(),
            state: AgentState::load(state_directory),
            spool: Spool::new(state_directory),
            client: UploadClient::new(&settings.upload)?,
            watch_store: None,
            settings,
            _lock_file: lock_file,
        }))
    }

    /// Makes each scan prepare the change checks that follow it, and report those that preceded it.
    pub fn enable_change_checks(&mut self) {
        self.watch_store = Some(WatchStore::new(&self.state_directory));
    }

    /// Runs one cycle. Fails if any run is left unsent.
    pub fn run_cycle(&mut self, selection: ScanSelection) -> Result<()> {
        self.upload_spooled_runs()?;
        let requested_rescan_number = match self.client.poll_rescan(self.state.completed_rescan_number) {
            Ok(rescan_number) => rescan_number,
            Err(error) => {
                self.state.last_failure.get_or_insert(format!("{error:#}"));
                None
            }
        };
        if let Err(error) = self.run_requested_scans(selection, requested_rescan_number) {
            self.state.last_failure = Some(format!("{error:#}"));
        }
        self.state.save(&self.state_directory)?;
        if let Some(failure) = &self.state.last_failure {
            bail!("{failure}; {} waiting to be sent", format_count(self.spool.list_runs()?.len(), "scan"));
        }
        Ok(())
    }

    /// Runs the scans in `selection`, or every scan twice if `requested_rescan_number` is set.
    fn run_requested_scans(&mut self, selection: ScanSelection, requested_rescan_number: Option<u64>) -> Result<()> {
        let settings_hash = self.settings.compute_hash()?;
        if self.state.settings_hash != settings_hash {
            self.state.settings_hash = settings_hash;
            self.state.last_scans.clear();
        }
        self.refresh_accounts();

        let selection = if requested_rescan_number.is_some() { ScanSelection::All } else { selection };
        if self.list_selected_scans(selection).is_empty() {
            return Ok(());
        }
        self.settings.check_scanner_permissions()?;
        let mut runner = ScanRunner::new(
            self.settings.scanner_path.clone(),
            self.settings.scan.clone(),
            self.state.accounts.clone(),
            Some(self.settings.upload.device_id.clone()),
        );
        runner.has_all_accounts = is_running_as_root();
        runner.rescan_number = self.state.completed_rescan_number;
        self.run_scans(&runner, selection)?;
        if let Some(rescan_number) = requested_rescan_number {
            // Proving that a package is absent takes two scans, so only the second has the requested number.
            runner.rescan_number = rescan_number;
            self.run_scans(&runner, selection)?;
            self.state.completed_rescan_number = rescan_number;
        }
        Ok(())
    }

    fn refresh_accounts(&mut self) {
        let configured_homes = &self.settings.scan.homes;
        self.state.accounts = if is_running_as_root() {
            accounts::list_accounts(configured_homes.as_deref(), &self.state.accounts)
        } else {
            let default_homes = || get_env_var("HOME").into_iter().map(PathBuf::from).collect();
            vec![LocalAccount::from_current_user(configured_homes.clone().unwrap_or_else(default_homes))]
        };
        // After an account is removed, every scan is due, so that every scope record has the new list of accounts.
        let AgentState { accounts, last_scans, .. } = &mut self.state;
        if last_scans.keys().any(|uid| accounts.iter().all(|account| account.uid != *uid)) {
            last_scans.clear();
        }
    }

    fn list_selected_scans(&self, selection: ScanSelection) -> Vec<(LocalAccount, ScanProfile)> {
        let mut selected_scans = Vec::new();
        for account in &self.state.accounts {
            for profile in ScanProfile::ALL {
                let last_scan = self.state.find_last_scan(account.uid, profile);
                let stream = StreamKey { uid: account.uid, profile };
                let is_watch_list_missing =
                    || self.watch_store.as_ref().is_some_and(|store| store.load_watch_list(stream).is_none());
                if selection == ScanSelection::All
                    || last_scan.is_none_or(|scan| scan.is_due(profile))
                    || is_watch_list_missing()
                {
                    selected_scans.push((account.clone(), profile));
                }
            }
        }
        selected_scans
    }

    fn run_scans(&mut self, runner: &ScanRunner, selection: ScanSelection) -> Result<()> {
        for (account, profile) in self.list_selected_scans(selection) {
            let mut writer = self.spool.begin_run(Draft::Scan)?;
            let mut scan =
                runner.run_scan(&account, profile, &self.state.last_scans, &mut |lines| writer.write_lines(lines))?;
            let stream = StreamKey { uid: account.uid, profile };
            self.add_checked_periods(runner, stream, &mut scan.closing_records)?;
            self.commit_run(writer, &scan.closing_records)?;
            self.save_watch_list(stream, &scan)?;
            let record = scan.record;
            eprintln!("{}", escape_unprintable(&format!("{profile} scan of {}: {record}", account.name)));
            self.state.last_scans.entry(account.uid).or_default().insert(profile, record);
            self.state.save(&self.state_directory)?;
            self.upload_spooled_runs()?;
        }
        Ok(())
    }

    fn add_checked_periods(
        &self,
        runner: &ScanRunner,
        stream: StreamKey,
        closing_records: &mut ClosingRecords,
    ) -> Result<()> {
        let Some(store) = &self.watch_store else { return Ok(()) };
        let lock_file = store.open_lock_file()?;
        lock_file.lock()?;
        let now = CheckTime::now();
        let mut history = store.load_history();
        history.mark_enabled(now);
        if let Some(periods) = history.list_periods(stream, now) {
            closing_records.set_change_checks(&ChangeChecks { ecosystems: runner.ecosystems.clone(), periods });
        }
        store.save_history(&history)
    }

    /// The scan must be in the spool, because later checks do not report what it contains.
    fn save_watch_list(&self, stream: StreamKey, scan: &FinishedScan) -> Result<()> {
        let Some(store) = &self.watch_store else { return Ok(()) };
        let lock_file = store.open_lock_file()?;
        lock_file.lock()?;
        store.save_scan(stream, &scan.watch_list, &scan.reported_packages)
    }

    /// Adds a run to the spool, and evicts the oldest runs that no longer fit. The run's `scans_lost` includes them.
    ///
    /// The count is durable before any run is deleted, so a crash can leave it too high but never too low.
    fn commit_run(&mut self, mut writer: SpoolRunWriter, closing_records: &ClosingRecords) -> Result<()> {
        // This is an upper bound: it counts the closing records uncompressed, and with the longest possible count.
        let run_bytes = writer.measure_bytes()? + closing_records.to_ndjson(u64::MAX).len() as u64;
        let spool = self.spool.lock()?;
        let evicted_runs = spool.select_evictions(self.settings.upload.max_spool_bytes.saturating_sub(run_bytes))?;
        let dropped_scan_count = self.state.dropped_scan_count + evicted_runs.len() as u64;
        writer.write_lines(&closing_records.to_ndjson(dropped_scan_count))?;
        if !evicted_runs.is_empty() {
            self.state.dropped_scan_count = dropped_scan_count;
            self.state.dropped_at = Some(Timestamp::now());
            self.state.save(&self.state_directory)?;
        }
        spool.commit_run(writer, &evicted_runs)?;
        Ok(())
    }

    /// Uploads as many spooled runs as possible. An upload error is not returned, but stored in `state.last_failure`.
    pub fn upload_spooled_runs(&mut self) -> Result<()> {
        let initial_run_count = self.spool.list_runs()?.len();
        let failure = self.spool.lock()?.upload_runs(|batch| self.client.post_batch(batch))?;
        self.state.last_failure = failure.map(|error| error.to_string());
        if self.spool.list_runs()?.len() < initial_run_count {
            self.state.sent_at = Some(Timestamp::now());
        }
        Ok(())
    }
}
