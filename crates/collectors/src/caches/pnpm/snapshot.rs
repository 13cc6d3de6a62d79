//! Reads a SQLite database that another process may be writing, without locking it or writing to its directory.
//!
//! An ordinary read-only connection creates `-wal` and `-shm` files and takes locks. This one uses the VFS that has no
//! locks, and builds the WAL index in its own memory. A writer can then invalidate what is being read, but only by a
//! checkpoint or by restarting the WAL. Both are detected afterwards, and the read is repeated.

use std::{
    fs::{
        File, Metadata, {self},
    },
    io::{
        Read, {self},
    },
    time::{Duration, Instant, SystemTime},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::{Connection, OpenFlags, config::DbConfig, limits::Limit};

use crate::CollectError;

pub const MALFORMED: CollectError = CollectError::Malformed { format: "SQLite" };

/// For all attempts together.
const TIMEOUT: Duration = Duration::from_secs(10);
const INSTRUCTIONS_PER_TIMEOUT_CHECK: i32 = 100;
const MAX_ATTEMPTS: usize = 5;
const MIN_PAGE_SIZE: u64 = 512;
const MAX_VALUE_LENGTH: i32 = 16 * 1024 * 1024;

/// Changes whenever a writer overwrites pages, but not when it appends to the WAL.
#[derive(PartialEq)]
struct Generation {
    database_len: u64,
    modification_time: Option<SystemTime>,
    /// Contains salts that change when the WAL restarts. `None` if there is no WAL, or it is empty.
    wal_header: Option<[u8; 32]>,
}

/// Returns the result of `query` on a consistent state of the database at `path`, or the default if the file is empty.
pub fn query_snapshot<T: Default>(
    path: &str,
    query: impl Fn(&Connection) -> Result<T, CollectError>,
) -> Result<T, CollectError> {
    let deadline = Instant::now() + TIMEOUT;
    for _ in 0..MAX_ATTEMPTS {
        let generation = read_generation(path)?;
        // SQLite deletes the WAL of a database that has no pages, even on a read-only connection.
        let result = match generation.database_len {
            0 => Ok(T::default()),
            1..MIN_PAGE_SIZE => Err(MALFORMED),
            _ => open_without_locks(path, generation.wal_header.is_some(), deadline)
                .map_err(|_| CollectError::UnreadableDatabase)
                .and_then(|connection| query(&connection)),
        };
        if Instant::now() > deadline {
            return Err(CollectError::LimitExceeded);
        }
        if read_generation(path)? == generation {
            return result;
        }
    }
    Err(CollectError::ConcurrentModification)
}

fn read_generation(path: &str) -> Result<Generation, CollectError> {
    let database = stat_regular_file(path)?.ok_or(CollectError::UnreadableDatabase)?;
    for suffix in ["-shm", "-journal"] {
        stat_regular_file(&format!("{path}{suffix}"))?;
    }
    Ok(Generation {
        database_len: database.len(),
        modification_time: database.modified().ok(),
        wal_header: read_wal_header(&format!("{path}-wal"))?,
    })
}

fn read_wal_header(wal_path: &str) -> Result<Option<[u8; 32]>, CollectError> {
    if stat_regular_file(wal_path)?.is_none() {
        return Ok(None);
    }
    let mut header = [0; 32];
    match File::open(wal_path).and_then(|mut wal| wal.read_exact(&mut header)) {
        Ok(()) => Ok(Some(header)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => Ok(None),
        Err(_) => Err(CollectError::UnreadableDatabase),
    }
}

/// Returns `None` if `path` does not exist. Any other file type is an error: opening a FIFO would block.
fn stat_regular_file(path: &str) -> Result<Option<Metadata>, CollectError> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_file() => Ok(Some(metadata)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        _ => Err(CollectError::UnreadableDatabase),
    }
}

fn open_without_locks(path: &str, has_wal: bool, deadline: Instant) -> rusqlite::Result<Connection> {
    // `immutable` ignores the WAL, and so does not create one.
    let parameters = if has_wal { "vfs=unix-none" } else { "immutable=1" };
    let uri = format!("file:{}?{parameters}", utf8_percent_encode(path, NON_ALPHANUMERIC));
    let mut connection =
        Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    // Without locks, the connection always appears to be the last one, which checkpoints and deletes the WAL.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_LENGTH)?;
    connection.progress_handler(INSTRUCTIONS_PER_TIMEOUT_CHECK, Some(move || Instant::now() > deadline))?;
    // In this mode the WAL index is on the heap instead of in the `-shm` file.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
}
