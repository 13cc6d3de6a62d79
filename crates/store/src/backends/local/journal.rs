//! The promote requests that a process has not finished. The next process adopts those of a killed one, and a query
//! reads those of a running one.
//!
//! Each process has its own file under `signals/`, which it keeps locked while it runs. The first line is
//! `skep-signals 2`, and each other line is a `JournalEntry` in JSON. A request is recorded before its cause, which may
//! then never happen.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, Read, Write},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skep_shared::Time;

use super::directory::{StoreDirectory, ignore_not_found};
use crate::{
    error::{Context, Error, Result},
    model::{health::HealthIssue, promote::PromoteRequest},
    random_token::generate_random_token,
    traits::{
        clock::{Clock, SystemClock},
        health_source::HealthSource,
    },
};

const JOURNAL_DIRECTORY: &str = "signals";
const HEADER_PREFIX: &str = "skep-signals ";
const FORMAT_VERSION: u32 = 2;

/// How many obsolete lines a file may have before it is rewritten.
const COMPACTION_THRESHOLD: usize = 4096;

/// A request that has waited for less than this is considered in progress.
const OVERDUE_THRESHOLD: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Journal {
    directory: StoreDirectory,
    state: Mutex<JournalState>,
}

#[derive(Default)]
struct JournalState {
    pending: PendingRequests,
    file: Option<(PathBuf, Arc<File>)>,
    line_count: usize,
}

type PendingRequests = BTreeMap<PromoteRequest, RequestState>;

#[derive(Default)]
struct RequestState {
    enqueued_at: Time,
    last_error: Option<String>,
}

impl RequestState {
    /// The absolute time between `enqueued_at` and `now`.
    fn age(&self, now: Time) -> Duration {
        now.0.duration_since(self.enqueued_at.0).unsigned_abs()
    }
}

#[derive(Serialize, Deserialize)]
enum JournalEntry {
    #[serde(rename = "noted")]
    Enqueued(PromoteRequest, Time),
    #[serde(rename = "failed")]
    Failed(PromoteRequest, String),
    #[serde(rename = "settled")]
    Acknowledged(PromoteRequest),
    /// The only entry of format 1.
    #[serde(untagged)]
    Legacy(PromoteRequest),
}

impl Journal {
    pub(super) fn new(directory: StoreDirectory) -> Self {
        Self { directory, state: Mutex::default() }
    }

    /// Durably records `requests` as pending.
    pub fn record_requests(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        self.append_requests(requests).context("write the journal")
    }

    pub(super) fn append_requests(&self, requests: Vec<PromoteRequest>) -> io::Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        let now = SystemClock.now();
        let mut state = self.lock_state();
        let file = match &state.file {
            Some((_, file)) => file.clone(),
            None => self.rotate_file(&mut state)?,
        };
        state.write_entries(requests.into_iter().map(|request| JournalEntry::Enqueued(request, now)))?;
        drop(state);
        file.sync_data()
    }

    /// Records that `requests` failed with `error`. A write error is ignored, as they will soon be overdue anyway.
    pub fn record_failure(&self, requests: &[PromoteRequest], error: &Error) {
        self.lock_state()
            .write_entries(requests.iter().map(|request| JournalEntry::Failed(request.clone(), error.to_string())))
            .ok();
    }

    /// Removes `requests`, which have been handled.
    pub fn acknowledge_requests(&self, requests: &[PromoteRequest]) -> Result<()> {
        const OPERATION: &str = "update the journal";
        let mut state = self.lock_state();
        // A write error is irrelevant if the file is removed or replaced next.
        let write_result = state.write_entries(requests.iter().cloned().map(JournalEntry::Acknowledged));
        if state.pending.is_empty() {
            if let Some((path, _lock_guard)) = state.file.take() {
                ignore_not_found(fs::remove_file(path)).context(OPERATION)?;
            }
        } else if state.line_count > 2 * state.pending.len() + COMPACTION_THRESHOLD {
            self.rotate_file(&mut state).context(OPERATION)?;
        } else {
            write_result.context(OPERATION)?;
        }
        Ok(())
    }

    /// Moves the requests in the journals of dead processes to this journal, and returns them.
    pub fn adopt_orphan_journals(&self) -> Result<Vec<PromoteRequest>> {
        const OPERATION: &str = "adopt the journal of an earlier command";
        let mut adopted = Vec::new();
        for path in self.list_journal_paths()? {
            let Some(mut file) = ignore_not_found(File::open(&path)).context(OPERATION)? else { continue };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => continue,
                result => result.context(OPERATION)?,
            }
            let requests = read_journal(&mut file)?.into_keys().collect_vec();
            self.append_requests(requests.clone())
                .and_then(|()| ignore_not_found(fs::remove_file(path)))
                .context(OPERATION)?;
            adopted.extend(requests);
        }
        Ok(adopted)
    }

    /// Lists this process's requests that have been pending for at least `OVERDUE_THRESHOLD`.
    pub fn list_overdue_requests(&self) -> Vec<PromoteRequest> {
        let journal_state = self.lock_state();
        let now = SystemClock.now();
        let overdue = journal_state.pending.iter().filter(|(_, state)| state.age(now) >= OVERDUE_THRESHOLD);
        overdue.map(|(request, _)| request.clone()).collect()
    }

    /// Lists the pending requests of all processes, running or dead.
    pub fn list_all_requests(&self) -> Result<Vec<PromoteRequest>> {
        Ok(self.load_all_pending()?.into_keys().collect())
    }

    fn load_all_pending(&self) -> Result<PendingRequests> {
        'restart: loop {
            let mut pending = PendingRequests::new();
            for path in self.list_journal_paths()? {
                // If a file has disappeared, its requests may have moved to a file that was not listed.
                let Some(mut file) = ignore_not_found(File::open(path)).context("read a journal")? else {
                    continue 'restart;
                };
                pending.extend(read_journal(&mut file)?);
            }
            return Ok(pending);
        }
    }

    fn list_journal_paths(&self) -> Result<Vec<PathBuf>> {
        let list = || -> io::Result<Vec<PathBuf>> {
            let entries =
                ignore_not_found(fs::read_dir(self.directory.resolve_path(JOURNAL_DIRECTORY)))?.into_iter().flatten();
            entries
                .filter_ok(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
                .map_ok(|entry| entry.path())
                .collect()
        };
        list().context("list the journals")
    }

    /// Moves the pending requests to a new file, which is locked before it becomes visible.
    fn rotate_file(&self, state: &mut JournalState) -> io::Result<Arc<File>> {
        let entries = state.pending.iter().flat_map(|(request, RequestState { enqueued_at, last_error })| {
            let failed = last_error.clone().map(|cause| JournalEntry::Failed(request.clone(), cause));
            [JournalEntry::Enqueued(request.clone(), *enqueued_at)].into_iter().chain(failed)
        });
        let text = format!("{HEADER_PREFIX}{FORMAT_VERSION}{}", entries.map(|entry| entry.format_line()).join(""));
        let path =
            self.directory.resolve_path(JOURNAL_DIRECTORY).join(generate_random_token().map_err(io::Error::other)?);
        let temp_file = self.directory.write_temp_file(&path, text.as_bytes())?;
        temp_file.as_file().lock()?;
        let file = Arc::new(temp_file.persist(&path)?);
        self.directory.sync_parent_directories(&path)?;
        state.line_count = state.pending.len();
        if let Some((old_path, _lock_guard)) = state.file.replace((path, file.clone())) {
            fs::remove_file(old_path)?;
        }
        Ok(file)
    }

    fn lock_state(&self) -> MutexGuard<'_, JournalState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl HealthSource for Journal {
    async fn list_health_issues(&self, timeout: Duration) -> Result<Vec<HealthIssue>> {
        let started_at = std::time::Instant::now();
        let mut pending = self.load_all_pending()?;
        let is_in_progress = |state: &RequestState| {
            state.last_error.is_none() && state.age(SystemClock.now()) < timeout.max(OVERDUE_THRESHOLD)
        };
        while !pending.is_empty() && pending.values().all(is_in_progress) && started_at.elapsed() < timeout {
            tokio::time::sleep(POLL_INTERVAL).await;
            // New requests are ignored, since their uploads were acknowledged after the query began.
            pending =
                self.load_all_pending()?.into_iter().filter(|(request, _)| pending.contains_key(request)).collect();
        }
        if timeout.is_zero() {
            pending.retain(|_, state| !is_in_progress(state));
        }

        let (failed, waiting): (PendingRequests, PendingRequests) =
            pending.into_iter().partition(|(_, state)| state.last_error.is_some());
        let count_jobs =
            |requests: &PendingRequests| requests.keys().map(PromoteRequest::group_key).unique().count() as u64;
        let mut issues = Vec::new();
        if let Some(cause) = failed.values().find_map(|state| state.last_error.clone()) {
            issues.push(HealthIssue::FailingJobs { count: count_jobs(&failed), cause });
        }
        if !waiting.is_empty() {
            issues.push(HealthIssue::PendingJobs { count: count_jobs(&waiting) });
        }
        Ok(issues)
    }
}

impl JournalState {
    fn write_entries(&mut self, entries: impl Iterator<Item = JournalEntry>) -> io::Result<()> {
        let mut text = String::new();
        for entry in entries {
            text += &entry.format_line();
            entry.apply_to(&mut self.pending);
            self.line_count += 1;
        }
        if let Some((_, file)) = &self.file {
            file.as_ref().write_all(text.as_bytes())?;
        }
        Ok(())
    }
}

impl JournalEntry {
    /// The newline comes first, so that a truncated write cannot corrupt the next line.
    fn format_line(&self) -> String {
        format!("\n{}", serde_json::json!(self))
    }

    fn apply_to(self, pending: &mut PendingRequests) {
        match self {
            Self::Enqueued(request, enqueued_at) => {
                pending.entry(request).or_insert(RequestState { enqueued_at, last_error: None });
            }
            Self::Legacy(request) => {
                pending.entry(request).or_default();
            }
            Self::Failed(request, cause) => {
                pending.entry(request).and_modify(|state| state.last_error = Some(cause));
            }
            Self::Acknowledged(request) => {
                pending.remove(&request);
            }
        }
    }
}

fn read_journal(file: &mut File) -> Result<PendingRequests> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).context("read a journal")?;
    let text = String::from_utf8_lossy(&bytes);
    let mut pending = PendingRequests::new();
    let format = text.lines().next().and_then(|line| line.strip_prefix(HEADER_PREFIX)?.parse().ok());
    Error::check_format_version("a journal", format.unwrap_or(FORMAT_VERSION), FORMAT_VERSION)?;
    for line in text.lines() {
        // The header and any truncated line fail to parse.
        if let Ok(entry) = serde_json::from_str::<JournalEntry>(line) {
            entry.apply_to(&mut pending);
        }
    }
    Ok(pending)
}
