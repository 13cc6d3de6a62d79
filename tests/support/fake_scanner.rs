//! A test double for the scanner. It reproduces the scanner behaviours that the agent has to work around.
//!
//! It reads `package-lock.json`, the `package.json` of an installed package, and `mcp.json`. A lock file is npm's JSON,
//! or has a `name@version` or a directive that [`FakeScan::read_lock_file`] defines on each line.

use std::{
    env,
    ffi::OsString,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::exit,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

/// The path suffixes that the real scanner skips without a diagnostic.
const EXCLUDED_SUFFIXES: [&str; 11] = [
    "Library/Accounts",
    ".cache",
    ".docker",
    ".git",
    ".ssh",
    ".tox",
    "Library/Caches",
    "Library/CloudStorage",
    "Library/Mobile Documents",
    ".npm/_cacache",
    "Application Support/Google/Chrome",
];

const SUPPORTED_ECOSYSTEMS: &str =
    "npm,pypi,go,rubygems,packagist,mcp,editor-extension,browser-extension,homebrew,agent-skill";

#[derive(Default)]
struct FakeScan {
    /// The fields that every record has.
    header: Value,
    excluded_suffixes: Vec<OsString>,
    package_count: u64,
    diagnostic_count: u64,
    is_stopped: bool,
    /// The summary's `status`, if the scan timed out.
    timeout_status: Option<&'static str>,
}

fn main() {
    let Some(profile) = list_option_values("--profile").into_iter().next() else {
        // The agent is probing for the version or the supported ecosystems.
        println!("bumblebee v0.2.1");
        eprintln!("{SUPPORTED_ECOSYSTEMS}");
        return;
    };
    let roots = list_option_values("--root");
    assert!(env::vars().all(|(name, _)| !name.contains("CREDENTIAL")), "the scanner received the credential");
    assert_eq!(list_option_values("--max-file-size"), ["268435456"]);
    for root in &roots {
        assert_ne!(Some(root), env::var_os("HOME").as_ref(), "the real scanner rejects a home directory as a root");
        assert!(!root.as_encoded_bytes().contains(&b','), "the real scanner splits a root at commas");
    }

    let endpoint = json!({
        "hostname": "fake-host",
        "username": env::var("USER").ok(),
        "uid": uzers::get_current_uid().to_string(),
        "device_id": env::var("SKEP_DEVICE_ID").unwrap_or_default(),
    });
    let header = json!({
        "run_id": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string(),
        "scan_time": jiff::Timestamp::now(),
        "endpoint": endpoint,
        "profile": profile.to_str(),
    });
    let mut scan = FakeScan { header, excluded_suffixes: list_option_values("--exclude"), ..FakeScan::default() };
    for root in &roots {
        let normalized_root: PathBuf = Path::new(root).components().collect();
        scan.visit_path(&normalized_root);
    }
    scan.emit_record(json!({
        "record_type": "scan_summary",
        "end_time": jiff::Timestamp::now(),
        "status": scan.timeout_status.unwrap_or("complete"),
        "timed_out": scan.timeout_status.is_some(),
        "roots": Value::from_iter(roots.iter().map(|root| json!({"path": root.to_string_lossy()}))),
        "package_records_emitted": scan.package_count,
        "diagnostics_count": scan.diagnostic_count,
    }));
}

fn list_option_values(option: &str) -> Vec<OsString> {
    let args: Vec<_> = env::args_os().collect();
    args.array_windows().filter(|[name, _]| name == option).map(|[_, value]| value.clone()).collect()
}

impl FakeScan {
    fn visit_path(&mut self, path: &Path) {
        let is_excluded = EXCLUDED_SUFFIXES.iter().any(|suffix| path.ends_with(suffix))
            || self.excluded_suffixes.iter().any(|suffix| path.ends_with(suffix));
        if self.is_stopped || is_excluded {
            return;
        }
        if path.is_dir() && !path.is_symlink() {
            match fs::read_dir(path) {
                Ok(entries) => entries.for_each(|entry| self.visit_path(&entry.unwrap().path())),
                Err(_) => self.emit_diagnostic("debug", path, "permission denied"),
            }
        } else if path.ends_with("package-lock.json") {
            self.read_lock_file(path);
        } else if path.ends_with("package.json") && path.iter().nth_back(2).is_some_and(|name| name == "node_modules") {
            self.read_installed_package(path);
        } else if path.to_string_lossy().ends_with("mcp.json") {
            self.read_mcp_config(path);
        }
    }

    fn read_installed_package(&mut self, path: &Path) {
        let manifest: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap_or_default();
        match (manifest["name"].as_str(), manifest["version"].as_str()) {
            (Some(name), Some(version)) => self.emit_package("npm-node_modules", name, version, path),
            _ => self.emit_diagnostic("error", path, "incomplete package.json"),
        }
    }

    /// Like the real scanner, this rejects comments, and takes the first argument that is not a flag for the package.
    fn read_mcp_config(&mut self, path: &Path) {
        let Ok(config) = serde_json::from_slice::<Value>(&fs::read(path).unwrap()) else {
            return self.emit_diagnostic("warn", path, "parse MCP config: invalid character");
        };
        let Some(servers) = config["mcpServers"].as_object() else {
            return self.emit_diagnostic("info", path, "no MCP servers parsed");
        };
        for (server_name, server) in servers {
            let mut arguments = server["args"].as_array().unwrap().iter().filter_map(Value::as_str);
            let spec = arguments.find(|argument| !argument.starts_with('-')).unwrap();
            let name = spec.split('@').next().unwrap();
            self.package_count += 1;
            self.emit_record(json!({
                "record_type": "package",
                "ecosystem": "mcp",
                "package_name": name,
                "normalized_name": name.to_lowercase(),
                "package_manager": "mcp",
                "source_type": "mcp-config",
                "source_file": path.to_string_lossy(),
                "requested_spec": if spec == name { "" } else { spec },
                "server_name": server_name,
            }));
        }
    }

    fn read_lock_file(&mut self, path: &Path) {
        let contents = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            result => result.unwrap(),
        };
        if let Ok(lock_file) = serde_json::from_str::<Value>(&contents) {
            for (key, entry) in lock_file["packages"].as_object().into_iter().flatten() {
                let name = entry["name"].as_str().or(key.strip_prefix("node_modules/"));
                if let Some((name, version)) = name.zip(entry["version"].as_str()) {
                    self.emit_package("npm-lockfile", name, version, path);
                }
            }
            return;
        }
        for line in contents.lines() {
            match line {
                "hang" => std::thread::sleep(Duration::from_secs(600)),
                "crash" => exit(2),
                "sigterm" => self.is_stopped = true,
                "timeout-warning" => {
                    self.stop_with_timeout("complete");
                    let message = "scan stopped at --max-duration 30m0s before the walk finished";
                    self.emit_diagnostic("warn", Path::new(""), message);
                    // The real scanner does not count this diagnostic in its summary.
                    self.diagnostic_count -= 1;
                }
                "timeout-partial" => self.stop_with_timeout("partial"),
                "broken" => self.emit_diagnostic("error", path, "unexpected end of JSON input"),
                "forge" => {
                    self.header["endpoint"]["uid"] = "31337".into();
                    self.emit_record(json!({"record_type": "skep_scope", "scope_version": 1, "accounts": []}));
                }
                package_spec => {
                    let (name, version) = package_spec.split_once('@').unwrap_or_default();
                    self.emit_package("npm-lockfile", name, version, path);
                }
            }
        }
    }

    fn stop_with_timeout(&mut self, status: &'static str) {
        self.is_stopped = true;
        self.timeout_status = Some(status);
    }

    fn emit_package(&mut self, source_type: &str, name: &str, version: &str, source_file: &Path) {
        self.package_count += 1;
        self.emit_record(json!({
            "record_type": "package",
            "ecosystem": "npm",
            "package_name": name,
            "normalized_name": name,
            "version": version,
            "source_type": source_type,
            "source_file": source_file.to_string_lossy(),
        }));
    }

    fn emit_diagnostic(&mut self, level: &str, path: &Path, message: &str) {
        self.diagnostic_count += 1;
        let diagnostic = json!({
            "record_type": "diagnostic",
            "run_id": self.header["run_id"],
            "level": level,
            "path": path.to_string_lossy(),
            "message": message,
        });
        eprintln!("{diagnostic}");
    }

    fn emit_record(&self, mut record: Value) {
        record.as_object_mut().unwrap().extend(self.header.as_object().unwrap().clone());
        println!("{record}");
    }
}
