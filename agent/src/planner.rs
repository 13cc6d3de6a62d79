//! Obtains the [`ScanPlan`] of one account and profile: builds the request from the settings, and runs it.
//!
//! The plan is always built with the account's own uid, so root never walks a user's home directory.

use std::{
    env,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Instant,
};

use crate::{
    account_command::{build_account_command, find_own_executable},
    accounts::LocalAccount,
    child_process::{ChildProcess, OutputLine, format_error_line},
    plan::{PlanRequest, ScanPlan, build_plan},
    profile::ScanProfile,
    settings::ScanSettings,
};

/// Requests and plans are in postcard, whose layout follows their types. On macOS, an upgrade during a scan makes the
/// planner another version of the executable.
const PROTOCOL_VERSION: &str = env!("CARGO_PKG_VERSION");

/// A plan has the collectors' packages. A run may have at most 750,000 records, which take about 40 MiB.
const MAX_PLAN_BYTES: usize = 128 << 20;

/// Selects the directories in `settings` that the scan of `account` and `profile` covers.
///
/// Directories outside every home belong to the current user: system roots to `baseline`, and extra ones to `project`.
pub fn build_plan_request(
    settings: &ScanSettings,
    all_accounts: &[LocalAccount],
    account: &LocalAccount,
    profile: ScanProfile,
) -> PlanRequest {
    let all_homes: Vec<&PathBuf> = all_accounts.iter().flat_map(|account| &account.homes).collect();
    let extra_directories = normalize_extra_directories(&settings.extra_directories, &all_homes, account);

    let mut optional_directories = Vec::new();
    let mut required_directories = Vec::new();
    let mut other_run_directories: Vec<PathBuf> =
        all_homes.into_iter().filter(|home| !account.homes.contains(home)).cloned().collect();
    if account.is_current_user() && profile == ScanProfile::Baseline {
        optional_directories.extend_from_slice(&settings.system_roots);
    } else {
        other_run_directories.extend_from_slice(&settings.system_roots);
    }
    if account.is_current_user() && profile == ScanProfile::Project {
        required_directories.extend(select_absolute_paths(&extra_directories));
    } else {
        other_run_directories.extend(select_absolute_paths(&extra_directories));
    }
    for relative_path in select_home_relative_paths(&extra_directories) {
        if PlanRequest::is_home_path_in_profile(profile, relative_path) {
            optional_directories.extend(join_to_each_home(account, relative_path));
        }
    }

    let mut excluded_directories: Vec<PathBuf> = select_absolute_paths(&settings.excluded_directories).collect();
    for relative_path in select_home_relative_paths(&settings.excluded_directories) {
        excluded_directories.extend(join_to_each_home(account, relative_path));
    }

    // Only `skep scan` has the user's environment. The installed agent finds the variables in shell start-up files.
    let mut cache_directories = Vec::new();
    if account.is_current_user() && profile == ScanProfile::Baseline {
        let variables =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        cache_directories = skep_collectors::list_cache_directories(variables);
    }

    PlanRequest {
        profile,
        homes: account.homes.clone(),
        optional_directories,
        required_directories,
        excluded_directories,
        other_run_directories,
        cache_directories,
        timeout: settings.timeout / 2,
        watched_paths: None,
    }
}

/// A directory inside a home is scanned by the home's owner, even if it is configured as an absolute path. This
/// rewrites those in the homes of `account` as `~/...`, and drops those in other homes, as well as `~` itself.
fn normalize_extra_directories(
    directories: &[PathBuf],
    all_homes: &[&PathBuf],
    account: &LocalAccount,
) -> Vec<PathBuf> {
    let (inside_homes, mut normalized): (Vec<PathBuf>, Vec<PathBuf>) =
        directories.iter().cloned().partition(|directory| all_homes.iter().any(|home| directory.starts_with(home)));
    for directory in inside_homes {
        if let Some(relative_path) = account.homes.iter().find_map(|home| directory.strip_prefix(home).ok()) {
            normalized.push(Path::new("~").join(relative_path));
        }
    }
    normalized.retain(|directory| directory != Path::new("~"));
    normalized
}

fn select_absolute_paths(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter(|path| path.is_absolute()).cloned()
}

/// Returns the `paths` that start with `~`, without that prefix.
fn select_home_relative_paths(paths: &[PathBuf]) -> impl Iterator<Item = &Path> {
    paths.iter().filter_map(|path| path.strip_prefix("~").ok())
}

fn join_to_each_home(account: &LocalAccount, relative_path: &Path) -> impl Iterator<Item = PathBuf> {
    // Collecting the components removes the trailing slash that an empty `relative_path` leaves.
    account.homes.iter().map(move |home| home.join(relative_path).components().collect())
}

/// Builds the plan as `account`: in a thread for the current user, and otherwise in a `skep-agent plan` process.
pub fn run_planner(request: PlanRequest, account: &LocalAccount, deadline: Instant) -> io::Result<ScanPlan> {
    if account.is_current_user() {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(build_plan(&request)).is_ok())?;
        return receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
    }
    let mut command = build_account_command(&find_own_executable()?, account)?;
    let request_bytes = postcard::to_vec(&(PROTOCOL_VERSION, request)).map_err(io::Error::other)?;
    let mut planner = ChildProcess::spawn(command.arg("plan"), request_bytes, deadline)?;
    let mut plan_bytes = Vec::new();
    let mut error_message = String::from("the planner did not finish");
    for line in planner.by_ref() {
        match line {
            OutputLine::Stdout(_) if plan_bytes.len() >= MAX_PLAN_BYTES => {
                return Err(io::Error::other("the collectors found too many packages"));
            }
            OutputLine::Stdout(bytes) => plan_bytes.extend(bytes),
            OutputLine::Stderr(bytes) => error_message = format_error_line(&bytes),
        }
    }
    if !planner.wait_for_exit()?.is_some_and(|status| status.success()) {
        return Err(io::Error::other(error_message));
    }
    postcard::from_bytes(&plan_bytes).map_err(io::Error::other)
}

/// The other end of [`run_planner`]: reads a request from stdin, and writes its plan to stdout.
pub fn serve_plan_request() -> anyhow::Result<()> {
    let mut request_bytes = Vec::new();
    io::stdin().read_to_end(&mut request_bytes)?;
    let (version, request_bytes) = postcard::take_from_bytes::<&str>(&request_bytes)?;
    anyhow::ensure!(version == PROTOCOL_VERSION, "the agent was upgraded during the scan");
    let plan = build_plan(&postcard::from_bytes(request_bytes)?)?;
    io::stdout().write_all(&postcard::to_vec(&plan)?)?;
    Ok(())
}
