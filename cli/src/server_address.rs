//! Records in a local store the address on which `skep serve` listens, for `skep enroll`.
//!
//! Each server writes a file under `servers/`, and holds a lock on it for as long as it runs.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skep_store::{Error, schema};
use tempfile::NamedTempFile;

const SERVERS_DIRECTORY: &str = "servers";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct ServerRecord {
    address: SocketAddr,
    started_at: Timestamp,
    /// `false` for `--listen` with port 0, because a restart then gets another port.
    has_fixed_port: bool,
}

struct ServerFile {
    path: PathBuf,
    record: ServerRecord,
    is_running: bool,
}

pub struct ServerAddress {
    pub address: SocketAddr,
    pub is_running: bool,
}

/// Returns the address at which a client on this machine reaches a listener on `bound_address`, which may be a
/// wildcard.
pub fn to_client_address(bound_address: SocketAddr) -> SocketAddr {
    match bound_address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound_address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound_address.port()).into(),
        _ => bound_address,
    }
}

/// Records a server at `address`, and deletes the records of stopped ones. The server counts as running until the
/// returned file is dropped.
pub fn register_server(store_directory: &Path, address: SocketAddr, has_fixed_port: bool) -> Result<File> {
    let directory = store_directory.join(SERVERS_DIRECTORY);
    let register = || -> Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        for stopped in list_server_files(&directory)?.iter().filter(|file| !file.is_running) {
            // Another server that is starting may have deleted it.
            fs::remove_file(&stopped.path).ok();
        }
        let record = ServerRecord { address, started_at: Timestamp::now(), has_fixed_port };
        let mut temp_file = NamedTempFile::new_in(&directory)?;
        temp_file.write_all(&schema::to_json(FORMAT_VERSION, &record)?)?;
        temp_file.as_file().lock()?;
        Ok(temp_file.persist(directory.join(format!("{}.json", skep_store::generate_random_token()?)))?)
    };
    register().with_context(|| format!("cannot record the server's address in {}", directory.display()))
}

/// Finds the running server that started last or, if none is running, the last one that had a fixed port.
pub fn find_server(store_directory: &Path) -> Result<Option<ServerAddress>> {
    let mut files = list_server_files(&store_directory.join(SERVERS_DIRECTORY))?;
    files.retain(|file| file.is_running || file.record.has_fixed_port);
    let latest = files.into_iter().max_by_key(|file| (file.is_running, file.record.started_at));
    Ok(latest.map(|file| ServerAddress { address: file.record.address, is_running: file.is_running }))
}

fn list_server_files(directory: &Path) -> Result<Vec<ServerFile>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        };
        let is_running = matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
        let json = io::read_to_string(&file).unwrap_or_default();
        match schema::from_json(&path.display().to_string(), json.as_bytes(), FORMAT_VERSION) {
            // The file is not synced, so a power failure can truncate it. Its server has then stopped too.
            Err(Error::Corrupt { .. }) => {}
            result => files.push(ServerFile { path, record: result?, is_running }),
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcard_address_becomes_loopback() {
        for (bound, expected) in [("0.0.0.0:9", "127.0.0.1:9"), ("[::]:9", "[::1]:9"), ("192.0.2.1:9", "192.0.2.1:9")] {
            assert_eq!(to_client_address(bound.parse().unwrap()).to_string(), expected);
        }
    }

    #[test]
    fn running_server_is_preferred_to_a_later_one_that_has_stopped() {
        let store = tempfile::tempdir().unwrap();
        let register = |port| register_server(store.path(), (Ipv4Addr::LOCALHOST, port).into(), true).unwrap();
        let find = || find_server(store.path()).unwrap().map(|server| (server.address.port(), server.is_running));
        assert_eq!(find(), None);
        let first = register(9001);
        drop(register(9002));
        assert_eq!(find(), Some((9001, true)));
        drop(first);
        assert_eq!(find(), Some((9002, false)));
    }
}
