//! Finds the endpoints whose raw may have changed since it was last compared with the tables, without listing raw.
//!
//! Raw can appear with no journal entry, as when a backup is copied in. But a new entry changes its directory's ctime,
//! which no copying tool can reset. So it is enough to cache the ctime of `raw/`, of each endpoint and stream, and of
//! each run that is missing records or has changed within a day.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io, thread,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use skep_shared::tables::PROJECTION_VERSION;
use walkdir::WalkDir;

use super::{
    directory::{DirectoryCtime, StoreDirectory, get_stable_ctime, ignore_not_found},
    sqlite::SqliteTableStore,
};
use crate::{
    error::{Context, Result},
    keys::{NO_STREAM_SEGMENT, RAW_PREFIX},
    runtime::run_blocking,
};

/// The names of two metadata entries. They are stored with the tables, and so are lost with them.
const CACHE_HEADER_KEY: &str = "survey summary";
const CACHE_CTIMES_KEY: &str = "survey folders";

/// Checking this many directories takes a few milliseconds.
const SMALL_STORE_DIRECTORY_THRESHOLD: usize = 2000;
const MIN_ENDPOINTS_PER_THREAD: usize = 200;
const SCAN_CACHE_TTL: Duration = Duration::from_secs(300);

/// For this long after its last change, a run that appears complete may still be being copied in.
const COPY_GRACE_PERIOD: Duration = Duration::from_secs(24 * 3600);

/// How strictly a command must verify that the tables reflect all raw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConsistencyCheck {
    /// Ignores the cache, and lists all of raw.
    Full,
    /// Always scans, because the command's verdict depends on the result.
    Required,
    /// For a reader. A large store that was found consistent within five minutes is not scanned again.
    Cached,
    /// For a command that only adds data. Raw is scanned only if it never was, as when the tables are new.
    FirstOpen,
}

pub struct RawChangeScan {
    tables: SqliteTableStore,
    raw_ctime: DirectoryCtime,
    /// By endpoint prefix. An endpoint that has not been reconciled is absent.
    reconciled_endpoints: BTreeMap<String, CtimesByPath>,
    /// The endpoints to reconcile, with their ctimes from before the reconciliation.
    changed_endpoints: BTreeMap<String, CtimesByPath>,
    is_cache_current: bool,
}

/// By path relative to an endpoint's directory.
type CtimesByPath = BTreeMap<String, DirectoryCtime>;

#[derive(Serialize, Deserialize)]
struct ScanCacheHeader {
    #[serde(rename = "rules")]
    projection_version: u32,
    #[serde(rename = "at")]
    scanned_at: SystemTime,
    #[serde(rename = "raw")]
    raw_ctime: DirectoryCtime,
    #[serde(rename = "folders")]
    directory_count: usize,
    #[serde(rename = "was_in_order")]
    was_consistent: bool,
}

impl RawChangeScan {
    /// Returns `None` if `check` does not require a scan.
    pub(super) async fn run_if_needed(
        directory: StoreDirectory,
        tables: SqliteTableStore,
        check: ConsistencyCheck,
    ) -> Result<Option<Self>> {
        let header = tables.load_metadata::<ScanCacheHeader>(CACHE_HEADER_KEY).await?;
        let raw_ctime = get_stable_ctime(&fs::metadata(directory.resolve_path(RAW_PREFIX)).context("scan raw")?);
        let mut scan = Self {
            tables,
            raw_ctime,
            reconciled_endpoints: BTreeMap::new(),
            changed_endpoints: BTreeMap::new(),
            is_cache_current: false,
        };
        if let Some(header) = header
            && header.projection_version == PROJECTION_VERSION
            && check != ConsistencyCheck::Full
        {
            let is_unchanged = raw_ctime.is_some() && header.raw_ctime == raw_ctime;
            let is_small = header.directory_count <= SMALL_STORE_DIRECTORY_THRESHOLD;
            let was_recently_consistent =
                header.was_consistent && header.scanned_at.elapsed().is_ok_and(|age| age < SCAN_CACHE_TTL);
            let can_trust_cache = is_unchanged && !is_small && was_recently_consistent;
            if check == ConsistencyCheck::FirstOpen || (check == ConsistencyCheck::Cached && can_trust_cache) {
                return Ok(None);
            }
            scan.is_cache_current = is_unchanged && (is_small || was_recently_consistent);
            scan.reconciled_endpoints = scan.tables.load_metadata(CACHE_CTIMES_KEY).await?.unwrap_or_default();
        }
        run_blocking(move || {
            scan.detect_changes(&directory).context("scan raw")?;
            Ok(Some(scan))
        })
        .await
    }

    /// Lists the prefixes of the endpoints to compare with the tables.
    pub fn list_changed_prefixes(&self) -> Vec<String> {
        self.changed_endpoints.keys().cloned().collect()
    }

    /// Records that the tables reflect all raw under `endpoint_prefix`. `complete_run_prefixes` are the runs that
    /// are missing no records.
    pub fn mark_reconciled(&mut self, endpoint_prefix: &str, complete_run_prefixes: &BTreeSet<String>) {
        if let Some(mut ctimes) = self.changed_endpoints.remove(endpoint_prefix) {
            let grace_start =
                (SystemTime::now() - COPY_GRACE_PERIOD).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let is_old = |ctime: &DirectoryCtime| ctime.is_some_and(|nanoseconds| nanoseconds < grace_start.as_nanos());
            ctimes.retain(|path, ctime| {
                !is_old(ctime) || !complete_run_prefixes.contains(&format!("{endpoint_prefix}{path}"))
            });
            self.reconciled_endpoints.insert(endpoint_prefix.into(), ctimes);
            self.is_cache_current = false;
        }
    }

    /// Saves the ctimes. `was_consistent` is `true` if the reconciliation had nothing to promote.
    pub async fn save_cache(self, was_consistent: bool) -> Result<()> {
        if self.is_cache_current && was_consistent {
            return Ok(());
        }
        self.tables.save_metadata(CACHE_CTIMES_KEY, &self.reconciled_endpoints).await?;
        let header = ScanCacheHeader {
            projection_version: PROJECTION_VERSION,
            scanned_at: SystemTime::now(),
            raw_ctime: self.raw_ctime,
            directory_count: self.reconciled_endpoints.values().map(CtimesByPath::len).sum(),
            was_consistent,
        };
        self.tables.save_metadata(CACHE_HEADER_KEY, &header).await
    }

    fn detect_changes(&mut self, directory: &StoreDirectory) -> io::Result<()> {
        let mut cached_ctimes = std::mem::take(&mut self.reconciled_endpoints);
        let mut endpoints = Vec::new();
        for entry in fs::read_dir(directory.resolve_path(RAW_PREFIX))? {
            let endpoint_prefix = format!("{RAW_PREFIX}{}/", entry?.file_name().to_string_lossy());
            endpoints.push((cached_ctimes.remove(&endpoint_prefix), endpoint_prefix));
        }
        let discard_if_changed = |(ctimes, endpoint_prefix): &mut (Option<CtimesByPath>, String)| {
            let endpoint_path = directory.resolve_path(endpoint_prefix);
            let is_unchanged = |(path, cached_ctime): (&String, &DirectoryCtime)| {
                cached_ctime.is_some()
                    && fs::metadata(endpoint_path.join(path))
                        .is_ok_and(|metadata| get_stable_ctime(&metadata) == *cached_ctime)
            };
            ctimes.take_if(|ctimes| !ctimes.iter().all(is_unchanged));
        };
        let endpoints_per_thread = endpoints
            .len()
            .div_ceil(thread::available_parallelism().map_or(1, usize::from))
            .max(MIN_ENDPOINTS_PER_THREAD);
        thread::scope(|scope| {
            for endpoints in endpoints.chunks_mut(endpoints_per_thread) {
                scope.spawn(|| endpoints.iter_mut().for_each(discard_if_changed));
            }
        });
        for (unchanged_ctimes, endpoint_prefix) in endpoints {
            let endpoint_path = directory.resolve_path(&endpoint_prefix);
            match unchanged_ctimes {
                Some(ctimes) => {
                    self.reconciled_endpoints.insert(endpoint_prefix, ctimes);
                }
                None if endpoint_path.is_dir() => {
                    self.changed_endpoints.insert(endpoint_prefix, collect_ctimes(&endpoint_path)?);
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// Collects the ctimes of an endpoint's directory, its streams and their runs. Each is read before its entries are.
fn collect_ctimes(endpoint_path: &std::path::Path) -> io::Result<CtimesByPath> {
    let mut ctimes = CtimesByPath::new();
    let walker = WalkDir::new(endpoint_path).follow_links(true).max_depth(2).into_iter();
    for entry in walker.filter_entry(|entry| {
        entry.file_type().is_dir() && (entry.depth() != 1 || entry.file_name() != NO_STREAM_SEGMENT)
    }) {
        let result =
            entry.map_err(io::Error::from).and_then(|entry| Ok((fs::metadata(entry.path())?, entry.into_path())));
        if let Some((metadata, path)) = ignore_not_found(result)? {
            let path = path.trim_prefix(endpoint_path).to_string_lossy();
            ctimes
                .insert(if path.is_empty() { String::new() } else { format!("{path}/") }, get_stable_ctime(&metadata));
        }
    }
    Ok(ctimes)
}
