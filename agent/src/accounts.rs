//! Discovers the local accounts and their home directories.
//!
//! An account from the previous cycle is still listed when its home directory is missing, so that the scan reports the
//! directory as missing.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uzers::{User, os::unix::UserExt};

pub(crate) const ROOT_UID: u32 = 0;
const ROOT_GID: u32 = 0;

/// Lower uids belong to system accounts.
const MIN_REGULAR_UID: u32 = if cfg!(target_os = "macos") { 500 } else { 1000 };
const NOBODY_UID: u32 = 65_534;

const HOME_PARENT_DIRECTORIES: [&str; 2] = ["/home", "/Users"];

/// Entries of [`HOME_PARENT_DIRECTORIES`] that belong to no account.
const NON_HOME_DIRECTORIES: [&str; 4] = ["Shared", "Deleted Users", "linuxbrew", "lost+found"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocalAccount {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    pub homes: Vec<PathBuf>,
}

impl LocalAccount {
    /// Returns the effective user of this process, with `homes` as its home directories.
    pub fn from_current_user(homes: Vec<PathBuf>) -> Self {
        Self { homes, ..Self::from_ids(uzers::get_effective_uid(), uzers::get_effective_gid()) }
    }

    pub fn is_current_user(&self) -> bool {
        self.uid == uzers::get_effective_uid()
    }

    /// Returns the account of `uid`, with no home directories. `fallback_gid` is used if the user has been deleted.
    fn from_ids(uid: u32, fallback_gid: u32) -> Self {
        let (gid, name) = match uzers::get_user_by_uid(uid) {
            Some(user) => (user.primary_group_id(), user.name().to_string_lossy().into()),
            None => (fallback_gid, uid.to_string()),
        };
        Self { uid, gid, name, homes: Vec::new() }
    }
}

pub(crate) fn is_running_as_root() -> bool {
    uzers::get_effective_uid() == ROOT_UID
}

/// Lists the accounts that root scans, in descending order of uid, so root itself is last.
///
/// If `configured_homes` is set, it replaces the system's home directories. `previous_accounts` is the result of the
/// previous call.
pub fn list_accounts(configured_homes: Option<&[PathBuf]>, previous_accounts: &[LocalAccount]) -> Vec<LocalAccount> {
    let home_directories = match configured_homes {
        Some(homes) => homes.iter().map(|home| resolve_home_owner(home, previous_accounts)).collect(),
        None => list_system_homes(previous_accounts),
    };
    let mut accounts = BTreeMap::from([(ROOT_UID, LocalAccount::from_ids(ROOT_UID, ROOT_GID))]);
    for HomeDirectory { uid, gid, path } in home_directories {
        let homes = &mut accounts.entry(uid).or_insert_with(|| LocalAccount::from_ids(uid, gid)).homes;
        let is_valid = path != Path::new("/") && path.is_absolute();
        if is_valid && !homes.iter().any(|home| is_same_path(home, &path)) {
            homes.push(path);
        }
    }
    accounts.into_values().rev().collect()
}

struct HomeDirectory {
    uid: u32,
    gid: u32,
    path: PathBuf,
}

impl From<User> for HomeDirectory {
    fn from(user: User) -> Self {
        Self { uid: user.uid(), gid: user.primary_group_id(), path: user.home_dir().components().collect() }
    }
}

/// Assigns `home` to its owner. If it is missing or owned by root, it stays with its account in `previous_accounts`, so
/// that it is reported as missing. With no such account, it is assigned to root.
fn resolve_home_owner(home: &Path, previous_accounts: &[LocalAccount]) -> HomeDirectory {
    if let Ok(metadata) = fs::metadata(home)
        && metadata.uid() != ROOT_UID
    {
        return HomeDirectory { uid: metadata.uid(), gid: metadata.gid(), path: home.into() };
    }
    match previous_accounts.iter().find(|account| account.homes.iter().any(|path| path == home)) {
        Some(account) => HomeDirectory { uid: account.uid, gid: account.gid, path: home.into() },
        None => HomeDirectory { uid: ROOT_UID, gid: ROOT_GID, path: home.into() },
    }
}

/// A directory service does not enumerate its users. They are discovered from [`HOME_PARENT_DIRECTORIES`], and from
/// then on through `previous_accounts`.
fn list_system_homes(previous_accounts: &[LocalAccount]) -> Vec<HomeDirectory> {
    let passwd_bytes = fs::read("/etc/passwd").unwrap_or_default();
    let passwd = String::from_utf8_lossy(&passwd_bytes);
    let local_users =
        passwd.lines().filter_map(|line| uzers::get_user_by_name(line.split(':').next()?)).filter(is_regular_user);
    let previous_users =
        previous_accounts.iter().map(|account| account.uid).chain([ROOT_UID]).filter_map(uzers::get_user_by_uid);
    let mut homes: Vec<HomeDirectory> = local_users.chain(previous_users).map(HomeDirectory::from).collect();

    for parent in HOME_PARENT_DIRECTORIES {
        let Ok(entries) = fs::read_dir(parent) else { continue };
        for entry in entries.flatten() {
            let path = entry.path();
            let name = entry.file_name();
            if !path.is_dir() || NON_HOME_DIRECTORIES.iter().any(|non_home| name == *non_home) {
                continue;
            }
            if let Some(home) = uzers::get_user_by_name(&name).map(HomeDirectory::from)
                && is_same_path(&home.path, &path)
            {
                homes.push(home);
            } else if !name.as_encoded_bytes().starts_with(b".") {
                homes.push(resolve_home_owner(&path, &[]));
            }
        }
    }
    homes
}

fn is_regular_user(user: &User) -> bool {
    let can_log_in = !["nologin", "false"].iter().any(|shell| user.shell().ends_with(shell));
    user.uid() >= MIN_REGULAR_UID && user.uid() != NOBODY_UID && can_log_in
}

fn is_same_path(left: &Path, right: &Path) -> bool {
    left == right || left.canonicalize().is_ok_and(|left| right.canonicalize().is_ok_and(|right| left == right))
}
