//! Locates the scanner executable, checks that it is safe for root to run, and detects what it reads.

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use skep_shared::{Text, naming::SCANNED_ECOSYSTEMS};

use crate::{
    account_command::build_account_command,
    accounts::{LocalAccount, ROOT_UID},
    child_process::ChildProcess,
    environment::get_env_var,
};

const INSTALL_HINT: &str = "get it from https://github.com/perplexityai/bumblebee/releases, or with `go install \
    github.com/perplexityai/bumblebee/cmd/bumblebee@latest`, and put it on PATH or in SKEP_SCANNER";

const EXECUTE_BITS: u32 = 0o111;
const GROUP_AND_OTHER_WRITE_BITS: u32 = 0o022;
const STICKY_BIT: u32 = 0o1000;

/// `detect_file_ecosystem` recognizes every file that these read. Compare the two before adding a release.
const KNOWN_RELEASES: [&str; 3] = ["bumblebee v0.1.2", "bumblebee v0.2.0", "bumblebee v0.2.1"];

const MAX_HELP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HELP_LINES: usize = 1000;

/// Returns the canonical path of `SKEP_SCANNER`, or of `bumblebee`. A name with no slash is looked up on `PATH`.
pub fn find_executable() -> Result<PathBuf> {
    let name = get_env_var("SKEP_SCANNER").unwrap_or("bumblebee".into());
    let candidates = if name.contains('/') {
        vec![PathBuf::from(&name)]
    } else {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|directory| directory.join(&name)).collect()
    };
    let executable = candidates.into_iter().find(|path| is_executable(path)).and_then(|path| path.canonicalize().ok());
    executable.with_context(|| format!("the scanner, {name}, was not found; {INSTALL_HINT}"))
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.mode() & EXECUTE_BITS != 0)
}

/// Fails if any user except root or the current user could replace `path`.
pub fn check_path_permissions(path: &Path) -> Result<()> {
    for ancestor in path.ancestors() {
        let metadata = fs::symlink_metadata(ancestor).with_context(|| format!("cannot find {}", ancestor.display()))?;
        let has_trusted_owner = [ROOT_UID, uzers::get_effective_uid()].contains(&metadata.uid());
        // In a sticky directory, such as /tmp, only an entry's owner can replace the entry.
        let is_sticky_directory = metadata.is_dir() && metadata.mode() & STICKY_BIT != 0;
        let is_writable_by_others = metadata.mode() & GROUP_AND_OTHER_WRITE_BITS != 0 && !is_sticky_directory;
        ensure!(
            has_trusted_owner && !is_writable_by_others && !metadata.is_symlink(),
            "an ordinary user could replace {}, because {} is not controlled by root alone",
            path.display(),
            ancestor.display()
        );
    }
    Ok(())
}

/// Returns the [`SCANNED_ECOSYSTEMS`] that the scanner's help lists, because an older scanner supports fewer. Returns
/// all of them if there is no such list, as with a wrapper script that has no help.
pub(crate) fn detect_ecosystems(scanner_path: &Path, timeout: Duration) -> BTreeSet<Text> {
    let ecosystem_list = find_output_line(scanner_path, &["scan", "--help"], timeout, |line| line.contains("npm,pypi"));
    SCANNED_ECOSYSTEMS
        .into_iter()
        .filter(|ecosystem| ecosystem_list.as_ref().is_none_or(|line| line.contains(ecosystem)))
        .map(Text::from)
        .collect()
}

/// Returns `true` if the agent knows the name of every file that the scanner reads. Any other scanner must walk every
/// directory, because it may read more.
pub(crate) fn is_known_release(scanner_path: &Path, timeout: Duration) -> bool {
    find_output_line(scanner_path, &["version"], timeout, |line| KNOWN_RELEASES.contains(&line.trim())).is_some()
}

/// Runs the scanner with `arguments`, and returns the first line of its output that satisfies `predicate`.
fn find_output_line(
    scanner_path: &Path,
    arguments: &[&str],
    timeout: Duration,
    predicate: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut command = build_account_command(scanner_path, &LocalAccount::from_current_user(Vec::new())).ok()?;
    let deadline = Instant::now() + timeout.min(MAX_HELP_TIMEOUT);
    let lines = ChildProcess::spawn(command.args(arguments), Vec::new(), deadline).ok()?;
    lines.take(MAX_HELP_LINES).map(|line| String::from_utf8_lossy_owned(line.into_bytes())).find(|line| predicate(line))
}
