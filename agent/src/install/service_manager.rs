//! Registers and removes the agent's scheduled jobs with launchd or systemd.
//!
//! Every method takes the installation's `root`. Unless `root` is `/`, only files are changed and no command is run.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use super::job_files::Job;
use crate::file_system::{remove_file_if_exists, write_file_atomically};

/// The jobs that `install-device.sh` of release 0.2.0 installed.
const LEGACY_JOB_NAMES: [&str; 2] = ["baseline", "project"];

#[derive(Clone, Copy)]
pub enum ServiceManager {
    Launchd,
    Systemd,
}

impl ServiceManager {
    pub fn from_os_name(os_name: &str) -> Result<Self> {
        match os_name.to_lowercase().as_str() {
            "darwin" | "macos" => Ok(Self::Launchd),
            "linux" => Ok(Self::Systemd),
            _ => bail!("only macOS and Linux are supported"),
        }
    }

    pub fn install_schedule(self, root: &Path, program: &Path, device_id: &str) -> Result<()> {
        Job::ALL.into_iter().try_for_each(|job| self.install_job(root, job, &program.display().to_string(), device_id))
    }

    fn install_job(self, root: &Path, job: Job, program: &str, device_id: &str) -> Result<()> {
        let name = job.name();
        let paths = self.job_file_paths(root, name);
        let contents = match self {
            Self::Launchd => vec![job.format_launchd_plist(program, device_id)],
            Self::Systemd => vec![job.format_systemd_service(program), job.format_systemd_timer(device_id)],
        };
        let mut has_changed = false;
        for (path, content) in paths.iter().zip(contents) {
            has_changed |= !fs::read(path).is_ok_and(|old_content| old_content == content.as_bytes());
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            write_file_atomically(path, content.as_bytes(), 0o644)?;
        }
        match self {
            Self::Launchd => {
                // Unloading the job kills a running scan, so a job that is loaded and unchanged is not reloaded.
                if !has_changed
                    && self.run_control_command(root, &["print", &format!("system/dev.skep.{name}")]).is_ok()
                {
                    return Ok(());
                }
                self.stop_job(root, name);
                self.run_control_command(root, &["bootstrap", "system", &paths[0].to_string_lossy()])
            }
            Self::Systemd => {
                self.run_control_command(root, &["daemon-reload"])?;
                self.run_control_command(root, &["enable", "--now", &format!("skep-{name}.timer")])?;
                self.run_control_command(root, &["start", "--no-block", &format!("skep-{name}.service")])
            }
        }
    }

    pub fn remove_schedule(self, root: &Path) -> Result<()> {
        for job in Job::ALL {
            self.remove_job(root, job.name())?;
            if let Self::Systemd = self {
                self.run_control_command(root, &["stop", &format!("skep-{}.service", job.name())]).ok();
                self.run_control_command(root, &["daemon-reload"])?;
            }
        }
        Ok(())
    }

    pub fn remove_legacy_jobs(self, root: &Path) -> Result<()> {
        LEGACY_JOB_NAMES.iter().try_for_each(|job_name| self.remove_job(root, job_name))
    }

    fn remove_job(self, root: &Path, job_name: &str) -> Result<()> {
        self.stop_job(root, job_name);
        self.job_file_paths(root, job_name).iter().try_for_each(|path| remove_file_if_exists(path))
    }

    /// Ignores errors, because the job may not exist.
    fn stop_job(self, root: &Path, job_name: &str) {
        let result = match self {
            Self::Launchd => self.run_control_command(root, &["bootout", &format!("system/dev.skep.{job_name}")]),
            Self::Systemd => self.run_control_command(root, &["disable", "--now", &format!("skep-{job_name}.timer")]),
        };
        result.ok();
    }

    fn job_file_paths(self, root: &Path, job_name: &str) -> Vec<PathBuf> {
        match self {
            Self::Launchd => vec![root.join(format!("Library/LaunchDaemons/dev.skep.{job_name}.plist"))],
            Self::Systemd => vec![
                root.join(format!("etc/systemd/system/skep-{job_name}.service")),
                root.join(format!("etc/systemd/system/skep-{job_name}.timer")),
            ],
        }
    }

    /// Runs `launchctl` or `systemctl` with `arguments`. Does nothing if `root` is a staging directory.
    fn run_control_command(self, root: &Path, arguments: &[&str]) -> Result<()> {
        if root != Path::new("/") {
            return Ok(());
        }
        let program = match self {
            Self::Launchd => "launchctl",
            Self::Systemd => "systemctl",
        };
        let output = Command::new(program)
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .args(arguments)
            .output()
            .with_context(|| format!("cannot run {program}"))?;
        ensure!(
            output.status.success(),
            "`{program} {}` failed: {}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }
}
