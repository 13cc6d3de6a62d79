//! Installs and uninstalls the agent's executable, settings and schedule.
//!
//! Reinstalling replaces each file atomically, and does not interrupt a running scan.

mod job_files;
mod service_manager;

use std::{
    env, fs,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::{fs::Mode, process::umask};

use self::service_manager::ServiceManager;
use crate::{
    accounts::is_running_as_root,
    changes::WatchStore,
    environment::get_env_var,
    file_system::{remove_directory_tree_if_exists, remove_file_if_exists, write_file_atomically},
    scanner,
    service::AgentService,
    settings::AgentSettings,
    spool::Spool,
    versioned_json::{read_versioned_json, write_versioned_json},
};

/// Not under `/usr/local`, because Homebrew makes a user the owner of that directory.
const PROGRAM_PATH: &str = "opt/skep/skep-agent";
const SETTINGS_PATH: &str = "etc/skep/agent.json";
const STATE_DIRECTORY: &str = "var/lib/skep-agent";

/// The files that `install-device.sh` of release 0.2.0 wrote, other than its scheduled jobs.
const LEGACY_FILES: [&str; 2] = ["etc/skep/device.env", "etc/skep/scan"];

pub struct Installation {
    /// `/`, or a staging directory. When staging, no job is started or stopped.
    root: PathBuf,
}

impl Installation {
    /// Returns the installation under `DESTDIR`, or else the one that contains this executable, or else the one at `/`.
    pub fn locate() -> Self {
        let root = get_env_var("DESTDIR").map(PathBuf::from).or_else(find_root_of_current_executable);
        Self { root: root.unwrap_or("/".into()) }
    }

    pub fn load_settings(&self) -> Result<AgentSettings> {
        read_versioned_json(&self.root.join(SETTINGS_PATH))?
            .context("the agent is not installed; see `skep-agent install --help`")
    }

    pub fn state_directory(&self) -> PathBuf {
        self.root.join(STATE_DIRECTORY)
    }

    pub fn install(&self, settings: &AgentSettings) -> Result<()> {
        let service_manager = self.detect_service_manager()?;
        umask(Mode::from_raw_mode(0o022));
        let program_path = self.root.join(PROGRAM_PATH);
        let settings_path = self.root.join(SETTINGS_PATH);
        create_trusted_directory(program_path.parent().unwrap_or(&program_path), 0o755)?;
        create_trusted_directory(settings_path.parent().unwrap_or(&settings_path), 0o700)?;
        create_trusted_directory(&self.state_directory(), 0o700)?;

        write_file_atomically(&program_path, &fs::read(env::current_exe()?)?, 0o755)?;
        write_versioned_json(&settings_path, settings)?;
        service_manager.remove_legacy_jobs(&self.root)?;
        for legacy_file in LEGACY_FILES {
            remove_file_if_exists(&self.root.join(legacy_file))?;
        }
        service_manager.install_schedule(&self.root, &Path::new("/").join(PROGRAM_PATH), &settings.upload.device_id)
    }

    /// Uploads the spooled runs and removes the agent. If some runs could not be uploaded, leaves the spool in place
    /// and returns its directory.
    pub fn uninstall(&self) -> Result<Option<PathBuf>> {
        self.detect_service_manager()?.remove_schedule(&self.root)?;
        let state_directory = self.state_directory();
        if let Ok(settings) = self.load_settings()
            && let Some(mut service) = AgentService::open(settings, &state_directory)?
        {
            service.upload_spooled_runs()?;
        }
        for relative_path in [SETTINGS_PATH, PROGRAM_PATH] {
            let path = self.root.join(relative_path);
            remove_file_if_exists(&path)?;
            if let Some(directory) = path.parent() {
                // This fails, as intended, if the directory contains other files.
                fs::remove_dir(directory).ok();
            }
        }
        let spool = Spool::new(&state_directory);
        if !spool.list_runs()?.is_empty() {
            WatchStore::new(&state_directory).remove()?;
            return Ok(Some(spool.directory));
        }
        remove_directory_tree_if_exists(&state_directory)?;
        Ok(None)
    }

    /// Fails unless the process runs as root or is only staging files.
    fn detect_service_manager(&self) -> Result<ServiceManager> {
        let is_staging = self.root != Path::new("/");
        ensure!(is_staging || is_running_as_root(), "this must be run as root");
        ServiceManager::from_os_name(&get_env_var("SKEP_OS").unwrap_or(env::consts::OS.into()))
    }
}

/// Returns `ROOT` if this executable is `ROOT/`[`PROGRAM_PATH`].
fn find_root_of_current_executable() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    if !executable.ends_with(PROGRAM_PATH) {
        return None;
    }
    let component_count = Path::new(PROGRAM_PATH).iter().count();
    executable.ancestors().nth(component_count).map(Path::to_owned)
}

/// Creates `directory` with `mode`, and checks that no other user can replace it.
fn create_trusted_directory(directory: &Path, mode: u32) -> Result<()> {
    let format_error = || format!("cannot create {}", directory.display());
    fs::DirBuilder::new().recursive(true).mode(0o755).create(directory).with_context(format_error)?;
    fs::set_permissions(directory, fs::Permissions::from_mode(mode)).with_context(format_error)?;
    scanner::check_path_permissions(&directory.canonicalize()?)
}
