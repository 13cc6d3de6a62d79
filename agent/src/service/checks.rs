//! The job that runs every minute: check each stream for changes, and upload the change reports.
//!
//! It is a separate job from the scans, so that a long scan does not delay it. With nothing new it makes no request.

use std::{fs::TryLockError, path::Path};

use anyhow::{Result, bail};
use skep_shared::text::{escape_unprintable, format_count};

use super::state::AgentState;
use crate::{
    changes::{ChangeChecker, CheckHistory, CheckResult, CheckTime, StreamKey, WatchStore},
    profile::ScanProfile,
    settings::AgentSettings,
    spool::Spool,
    upload_client::UploadClient,
};

/// Fails if a check failed or a change report is left unsent. Does nothing if another check is running.
pub fn run_change_checks(settings: &AgentSettings, state_directory: &Path) -> Result<()> {
    let store = WatchStore::new(state_directory);
    let lock_file = store.open_lock_file()?;
    match lock_file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        result => result?,
    }
    let spool = Spool::new(state_directory);
    let accounts = AgentState::load(state_directory).accounts;
    let checker = ChangeChecker { settings, accounts: &accounts, store: &store, spool: &spool };

    let mut history = store.load_history();
    history.last_check = Some(CheckTime::now());
    history.last_failure = None;
    check_all_streams(&checker, &mut history);
    store.save_history(&history)?;

    if history.has_unsent_report {
        let client = UploadClient::new(&settings.upload)?;
        let upload_failure = spool.lock()?.upload_runs(|batch| client.post_batch(batch))?;
        // A batch that skep has rejected is not retried each minute, but with the scans.
        history.has_unsent_report = upload_failure.as_ref().is_some_and(|failure| failure.is_transient());
        store.save_history(&history)?;
        if let Some(failure) = upload_failure {
            bail!("{failure}; {} waiting to be sent", format_count(spool.list_runs()?.len(), "run"));
        }
    }
    match history.last_failure {
        Some(failure) => bail!("{failure}"),
        None => Ok(()),
    }
}

fn check_all_streams(checker: &ChangeChecker, history: &mut CheckHistory) {
    for account in checker.accounts {
        for profile in ScanProfile::ALL {
            let stream = StreamKey { uid: account.uid, profile };
            let started_at = CheckTime::now();
            let CheckResult { record_count, has_skipped_paths, failure } = match checker.check_stream(account, profile)
            {
                Ok(Some(result)) => result,
                Ok(None) => continue,
                Err(error) => CheckResult { failure: Some(format!("{error:#}")), ..CheckResult::default() },
            };
            let label = format!("{profile} check of {}", account.name);
            if record_count > 0 {
                history.has_unsent_report = true;
                eprintln!("{}: {}", escape_unprintable(&label), format_count(record_count, "new package record"));
            }
            if has_skipped_paths || failure.is_some() {
                history.record_failure(stream);
            } else {
                history.record_success(stream, started_at);
            }
            if let Some(failure) = failure {
                history.last_failure = Some(format!("{label}: {failure}"));
            }
        }
    }
}
