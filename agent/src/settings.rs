//! The operator's settings, parsed from environment variables.
//!
//! The serialized field names are those of the settings file, and are an input of the state file's settings hash.

use std::{
    env,
    net::IpAddr,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, text::content_hash_hex};

use crate::{environment::get_env_var, scanner};

/// The scanner's default system roots, plus npm's global directories, Fedora's `lib64`, and macOS's shared directory.
const DEFAULT_SYSTEM_ROOTS: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/opt/homebrew/Cellar",
        "/opt/homebrew/Caskroom",
        "/opt/homebrew/lib",
        "/usr/local/Cellar",
        "/usr/local/Caskroom",
        "/usr/local/lib",
        "/Library/Python",
        "/Users/Shared",
    ]
} else {
    &[
        "/usr/local/lib",
        "/usr/local/lib64",
        "/usr/lib/python*",
        "/usr/lib64/python*",
        "/usr/lib/node_modules",
        "/home/linuxbrew/.linuxbrew/Cellar",
        "/home/linuxbrew/.linuxbrew/Caskroom",
        "/home/linuxbrew/.linuxbrew/lib",
    ]
};

const DEFAULT_SCAN_TIMEOUT: Duration = Duration::from_mins(30);
const MAX_SCAN_TIMEOUT_HOURS: i64 = 24;
const DEFAULT_SPOOL_MIB: u64 = 256;

/// Substrings which show that a list of directories uses a separator other than `:`.
const WRONG_SEPARATOR_PATTERNS: [&str; 10] = [",/", ", /", ",~", ", ~", ";/", "; /", ";~", "; ~", " /", " ~/"];

/// The content of the settings file.
#[derive(Serialize, Deserialize)]
pub struct AgentSettings {
    #[serde(rename = "scanner")]
    pub scanner_path: PathBuf,
    #[serde(rename = "looking")]
    pub scan: ScanSettings,
    #[serde(rename = "reporting")]
    pub upload: UploadSettings,
}

/// The directories to scan, and the timeout. A directory that starts with `~` is relative to each home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanSettings {
    /// If set, replaces the home directories of the machine's accounts.
    pub homes: Option<Vec<PathBuf>>,
    pub system_roots: Vec<PathBuf>,
    #[serde(rename = "add")]
    pub extra_directories: Vec<PathBuf>,
    #[serde(rename = "leave_out")]
    pub excluded_directories: Vec<PathBuf>,
    /// The timeout for one profile of one account.
    #[serde(rename = "time_limit")]
    pub timeout: Duration,
}

/// The upload destination. This type does not implement `Debug`, so that `credential` cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadSettings {
    pub device_id: EndpointId,
    pub url: String,
    pub credential: String,
    /// The maximum total size of unsent scans.
    #[serde(rename = "spool_bytes")]
    pub max_spool_bytes: u64,
}

impl AgentSettings {
    pub fn from_env() -> Result<Self> {
        let settings = Self {
            upload: UploadSettings::from_env()?,
            scan: ScanSettings::from_env()?,
            scanner_path: scanner::find_executable()?,
        };
        settings.check_scanner_permissions()?;
        Ok(settings)
    }

    pub(crate) fn check_scanner_permissions(&self) -> Result<()> {
        scanner::check_path_permissions(&self.scanner_path).context(
            "the scanner is not safe to run as root. Check it, copy it with `sudo install -d /opt/skep && sudo install \
             bumblebee /opt/skep/`, and set SKEP_SCANNER=/opt/skep/bumblebee",
        )
    }

    /// Hashes the settings whose change makes every scan due.
    pub(crate) fn compute_hash(&self) -> Result<String> {
        let json = serde_json::to_vec(&(&self.scanner_path, &self.scan, &self.upload.device_id, &self.upload.url))?;
        Ok(content_hash_hex(&json))
    }
}

impl ScanSettings {
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            homes: parse_env_directories("SKEP_HOMES", &["/"])?,
            system_roots: parse_env_directories("SKEP_SYSTEM_ROOTS", &["/"])?
                .unwrap_or(DEFAULT_SYSTEM_ROOTS.iter().map(Into::into).collect()),
            extra_directories: parse_env_directories("SKEP_ADD_FOLDERS", &["/", "~"])?.unwrap_or_default(),
            excluded_directories: parse_env_directories("SKEP_LEAVE_OUT", &["/", "~"])?.unwrap_or_default(),
            timeout: parse_env_timeout()?,
        })
    }
}

impl UploadSettings {
    pub fn is_in_env() -> bool {
        get_env_var("SKEP_CREDENTIAL").is_some()
    }

    pub fn from_env() -> Result<Self> {
        let require_env_var =
            |name| get_env_var(name).with_context(|| format!("set {name} to what `skep enroll` printed"));
        let device_id = EndpointId::from_device_id(&require_env_var("SKEP_DEVICE_ID")?)
            .context("SKEP_DEVICE_ID is a placeholder")?;
        let url = Url::parse(&require_env_var("SKEP_URL")?).context("SKEP_URL is not a URL")?;
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)),
            "SKEP_URL must start with https://, unless it is on this machine"
        );
        let spool_mib: u64 = match get_env_var("SKEP_SPOOL_MIB") {
            Some(value) => value.parse().context("SKEP_SPOOL_MIB is not a non-negative integer")?,
            None => DEFAULT_SPOOL_MIB,
        };
        let credential = require_env_var("SKEP_CREDENTIAL")?;
        Ok(Self { device_id, url: url.into(), credential, max_spool_bytes: spool_mib.saturating_mul(1 << 20) })
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn parse_env_timeout() -> Result<Duration> {
    let Some(value) = get_env_var("SKEP_TIME_LIMIT") else { return Ok(DEFAULT_SCAN_TIMEOUT) };
    let timeout = value
        .parse::<SignedDuration>()
        .ok()
        .filter(|timeout| timeout.is_positive() && timeout.as_hours() <= MAX_SCAN_TIMEOUT_HOURS)
        .context("write SKEP_TIME_LIMIT as 45m or 2h, up to 24h")?;
    Ok(timeout.unsigned_abs())
}

/// Parses the variable `name` as directories separated by `:` or newlines. Each must start with one of
/// `allowed_prefixes`. Returns `None` if the variable is unset.
fn parse_env_directories(name: &str, allowed_prefixes: &[&str]) -> Result<Option<Vec<PathBuf>>> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let value = value.to_str().with_context(|| format!("{name} is not UTF-8"))?;
    let mut directories = Vec::new();
    for entry in value.split([':', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
        let path = Path::new(entry);
        ensure!(
            allowed_prefixes.iter().any(|prefix| path.starts_with(prefix))
                && !path.components().any(|component| component == Component::ParentDir),
            "{name} has {entry:?}, but a directory must start with {} and have no `..`",
            allowed_prefixes.join(" or ")
        );
        // Such an entry would parse as one nonexistent directory, so every directory in it would be silently ignored.
        ensure!(
            !WRONG_SEPARATOR_PATTERNS.iter().any(|pattern| entry.contains(pattern)),
            "{name} has {entry:?}; put `:` between directories"
        );
        directories.push(path.components().collect());
    }
    Ok(Some(directories))
}
