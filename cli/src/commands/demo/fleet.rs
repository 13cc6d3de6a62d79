//! Generates a synthetic fleet in which two packages had malicious versions for a few days.
//!
//! The scans are determined by the fields of [`DemoFleet`], including its seed.

use std::{collections::BTreeMap, fmt::Write, io};

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::json;
use skep_shared::{
    PackageVersion, Profile, Time,
    decision::{DecisionAction, Device, Resolution, ResolvedPackage},
    record::RecordParser,
};

pub const WATCHLIST_NAME: &str = "example-worm";
pub const WATCHLIST_CSV: &str = "id,ecosystem,name,versions\nEXAMPLE-0001,npm,example-colors,4.1.1\n\
    EXAMPLE-0002,npm,@example/tiny-log,\"2.0.3, 2.0.4\"\nEXAMPLE-0003,pypi,example-llm,>=1.82.7\n";

const USERNAMES: [&str; 12] = ["ana", "bo", "chen", "dara", "eli", "femi", "gus", "hana", "ivo", "jo", "kai", "lena"];
const TEAMS: [&str; 5] = ["Payments", "Platform", "Design", "Data", "Mobile"];
const PACKAGE_NAME_WORDS: [&str; 16] = [
    "array", "buffer", "cache", "date", "event", "form", "glob", "http", "icon", "json", "key", "lint", "mime", "path",
    "queue", "route",
];

/// The hours of each day's scans, and their profiles.
const SCAN_SCHEDULE: [(i64, &str); 5] = [
    (0, Profile::BASELINE),
    (6, Profile::BASELINE),
    (12, Profile::BASELINE),
    (18, Profile::BASELINE),
    (21, Profile::PROJECT),
];

#[derive(Clone, Copy)]
pub struct DemoFleet {
    pub endpoint_count: u32,
    pub day_count: u32,
    pub packages_per_endpoint: u32,
    pub seed: u64,
    pub now: Time,
}

/// What happens to a machine during the incident.
#[derive(Clone, Copy, PartialEq)]
enum DemoScenario {
    Unaffected,
    /// Installs the malicious version, and then the fixed one.
    Upgraded,
    StillExposed,
    /// Has the second malicious package, in a lock file only.
    LockFileOnly,
    /// Only a scan that timed out reports the second malicious package.
    TimedOutScanOnly,
    /// An MCP server is pinned to the malicious version.
    PinnedMcpServer,
    Stale,
    NewRoot,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct DemoLocation {
    ecosystem: &'static str,
    name: String,
    source_type: &'static str,
    file: String,
}

impl DemoLocation {
    fn new(ecosystem: &'static str, name: &str, source_type: &'static str, file: &str) -> Self {
        Self { ecosystem, name: name.into(), source_type, file: file.into() }
    }
}

struct DemoEndpoint {
    device: Device,
    username: &'static str,
    scenario: DemoScenario,
    rng: Rng,
    /// By profile, the version at each location.
    versions_by_profile: BTreeMap<&'static str, BTreeMap<DemoLocation, String>>,
    /// A cache of [`serialize_package`], by profile, location and version.
    serialized_packages: foldhash::HashMap<(&'static str, DemoLocation, String), (String, String)>,
}

impl DemoFleet {
    /// Generates the devices that report, plus two that never have.
    pub fn generate_devices(&self) -> Vec<Device> {
        (0..self.endpoint_count + 2).map(generate_device).collect()
    }

    pub fn build_resolve_action(&self) -> DecisionAction {
        let package = PackageVersion { ecosystem: "npm", name: "example-colors", version: "4.1.1" }.into_owned();
        let packages = [ResolvedPackage { package, requested_spec: None, qualifier: None }].into();
        DecisionAction::Resolve {
            resolutions: [(
                generate_device(0).id,
                Resolution { ingested_through: Time(jiff::Timestamp::now()), packages },
            )]
            .into(),
        }
    }

    /// Calls `write_scan` with the file name and the output of each scan of the machine `endpoint_index`.
    pub fn generate_scans(
        &self,
        endpoint_index: u32,
        mut write_scan: impl FnMut(&str, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut endpoint = DemoEndpoint::new(self, endpoint_index);
        let start = self.now + SignedDuration::from_hours(-24 * i64::from(self.day_count));
        let last_day = if endpoint.scenario == DemoScenario::Stale { self.day_count * 2 / 3 } else { self.day_count };
        for day in 0..last_day {
            let progress = f64::from(day) / f64::from(self.day_count);
            endpoint.simulate_day(progress);
            for (hour, profile) in SCAN_SCHEDULE {
                let hours = i64::from(day) * 24 + hour;
                let time =
                    start + SignedDuration::from_hours(hours) + SignedDuration::from_secs(endpoint.rng.i64(0..7200));
                write_scan(
                    &format!("{}-{hours:05}", endpoint.device.id),
                    &endpoint.generate_scan(profile, time, progress),
                )?;
            }
        }
        Ok(())
    }
}

fn generate_device(endpoint_index: u32) -> Device {
    let account = get_username(endpoint_index);
    let team = TEAMS[endpoint_index as usize % TEAMS.len()];
    Device {
        id: format!("DEMO-{endpoint_index:05}").as_str().into(),
        hostname: format!("{account}-mbp-{:02}", endpoint_index + 1).into(),
        owner: format!("{account}{}@example.com", endpoint_index / 12 + 1).into(),
        team: team.into(),
    }
}

fn get_username(endpoint_index: u32) -> &'static str {
    USERNAMES[endpoint_index as usize % USERNAMES.len()]
}

impl DemoEndpoint {
    fn new(fleet: &DemoFleet, endpoint_index: u32) -> Self {
        let scenario = match endpoint_index % 18 {
            0 | 5 | 13 => DemoScenario::Upgraded,
            1 => DemoScenario::StillExposed,
            7 if endpoint_index % 36 == 7 => DemoScenario::LockFileOnly,
            9 if endpoint_index % 36 == 9 => DemoScenario::TimedOutScanOnly,
            3 if endpoint_index % 36 == 21 => DemoScenario::PinnedMcpServer,
            10 => DemoScenario::Stale,
            2 => DemoScenario::NewRoot,
            _ => DemoScenario::Unaffected,
        };
        let rng = Rng::with_seed(fleet.seed << 32 | u64::from(endpoint_index));
        let mut endpoint = Self {
            device: generate_device(endpoint_index),
            username: get_username(endpoint_index),
            scenario,
            rng,
            versions_by_profile: BTreeMap::new(),
            serialized_packages: Default::default(),
        };
        for _ in 0..fleet.packages_per_endpoint {
            let package_index = endpoint.rng.usize(..fleet.packages_per_endpoint as usize * 2);
            let name = format!(
                "example-{}-{}",
                PACKAGE_NAME_WORDS[package_index % PACKAGE_NAME_WORDS.len()],
                package_index / PACKAGE_NAME_WORDS.len()
            );
            let version = format!("{}.{}.0", package_index % 7 + 1, endpoint.rng.u8(..3));
            match package_index % 5 {
                0 => {
                    let file = format!(".local/lib/site-packages/{name}.dist-info/METADATA");
                    endpoint.insert_package(
                        Profile::BASELINE,
                        DemoLocation::new("pypi", &name, "pypi-dist-info", &file),
                        &version,
                    );
                }
                1 => {
                    let location = DemoLocation::new("go", &format!("example.com/{name}"), "go-sum", "code/api/go.sum");
                    endpoint.insert_package(Profile::PROJECT, location, &format!("v{version}"));
                }
                _ => endpoint.add_lock_file_entry("code/web", &name, &version),
            }
        }
        let receipt_file = ".local/Cellar/example-git/INSTALL_RECEIPT.json";
        let location = DemoLocation::new("homebrew", "example-git", "homebrew-formula-receipt", receipt_file);
        endpoint.insert_package(Profile::BASELINE, location, "2.50.0");
        endpoint
    }

    /// `location.file` is relative to the user's home directory.
    fn insert_package(&mut self, profile: &'static str, mut location: DemoLocation, version: &str) {
        location.file = format!("/Users/{}/{}", self.username, location.file);
        self.versions_by_profile.entry(profile).or_default().insert(location, version.into());
    }

    fn add_lock_file_entry(&mut self, project: &str, name: &str, version: &str) {
        let file = format!("{project}/package-lock.json");
        self.insert_package(Profile::PROJECT, DemoLocation::new("npm", name, "npm-lockfile", &file), version);
    }

    fn install_package(&mut self, name: &str, version: &str) {
        self.add_lock_file_entry("code/web", name, version);
        self.insert_package(
            Profile::PROJECT,
            DemoLocation::new("npm", name, "npm-node_modules", &format!("code/web/node_modules/{name}/package.json")),
            version,
        );
    }

    /// Applies one day's package changes. `progress` runs from 0 to 1 over the simulated period.
    fn simulate_day(&mut self, progress: f64) {
        for version in self
            .versions_by_profile
            .values_mut()
            .flat_map(BTreeMap::values_mut)
            .filter(|version| version.ends_with(".0"))
        {
            if self.rng.u8(..200) == 0 {
                *version = format!("{}{}", version.trim_end_matches('0'), self.rng.u8(1..9));
            }
        }
        // Some users update sooner than others.
        let delay = f64::from(self.username.len() as u8) * 0.04;
        let is_malicious_released = progress >= 0.25 + delay;
        let is_fix_released = progress >= 0.5 + delay;
        let colors_version = match self.scenario {
            DemoScenario::StillExposed if is_malicious_released => "4.1.1",
            DemoScenario::Upgraded if is_malicious_released && !is_fix_released => "4.1.1",
            _ if is_fix_released && self.username.len() != 2 => "4.1.2",
            _ => "4.1.0",
        };
        self.install_package("example-colors", colors_version);
        match self.scenario {
            DemoScenario::LockFileOnly if is_malicious_released => {
                self.add_lock_file_entry("code/docs", "@example/tiny-log", "2.0.4")
            }
            DemoScenario::PinnedMcpServer if is_malicious_released => self.insert_package(
                Profile::BASELINE,
                DemoLocation::new("mcp", "example-colors", "mcp-config", ".local/mcp.json"),
                "",
            ),
            DemoScenario::NewRoot if is_fix_released => self.add_lock_file_entry("src/tool", "example-args", "1.0.1"),
            _ => {}
        }
    }

    fn generate_scan(&mut self, profile: &'static str, time: Time, progress: f64) -> String {
        let has_unpromoted_exposure =
            self.scenario == DemoScenario::TimedOutScanOnly && profile == Profile::PROJECT && progress > 0.85;
        let timed_out = has_unpromoted_exposure || progress < 0.8 && self.rng.u8(..12) == 0;
        let mut packages = self.versions_by_profile.get(profile).cloned().unwrap_or_default();
        if has_unpromoted_exposure {
            let file = format!("/Users/{}/code/spike/package-lock.json", self.username);
            packages.insert(DemoLocation::new("npm", "@example/tiny-log", "npm-lockfile", &file), "2.0.3".into());
        }
        packages.retain(|location, _| !timed_out || location.name.starts_with('@') || self.rng.bool());

        let header = json!({
            "schema_version": "0.2.0", "scanner_name": "bumblebee",
            "scanner_version": if progress > 0.7 && self.username.len() > 2 { "v0.1.3" } else { "v0.1.2" },
            "run_id": format!("{:032x}", self.rng.u128(..)), "scan_time": time + SignedDuration::from_secs(-20),
            "endpoint": {"hostname": self.device.hostname, "os": "darwin", "arch": "arm64", "username": self.username, "uid": "501", "device_id": self.device.id},
            "profile": profile,
        });
        let header = format_json_members(&header);
        let mut text = String::new();
        for (location, version) in &packages {
            let serialize = || serialize_package(&header, location, version);
            let (id, package_fields) =
                self.serialized_packages.entry((profile, location.clone(), version.clone())).or_insert_with(serialize);
            writeln!(text, r#"{{"record_type":"package","record_id":"{id}",{header},{package_fields}}}"#).ok();
            // The scanners have a catalog once the incident is known.
            if location.name == "example-colors" && version == "4.1.1" && progress > 0.45 {
                let advisory = r#""catalog_id":"EXAMPLE-0001","catalog_name":"example-colors 4.1.1 (made up)","severity":"critical""#;
                writeln!(
                    text,
                    r#"{{"record_type":"finding",{header},"finding_type":"package_exposure",{advisory},{package_fields}}}"#
                )
                .ok();
            }
        }
        let mut roots = vec![if profile == Profile::PROJECT { "code" } else { ".local" }];
        if self.versions_by_profile[profile].keys().any(|location| location.file.contains("/src/")) {
            roots.push("src");
        }
        let summary = json!({
            "end_time": time, "status": "complete",
            "roots": roots.iter().map(|root| json!({"path": format!("/Users/{}/{root}", self.username), "kind": "project_root"})).collect::<Vec<_>>(),
            "package_records_emitted": packages.len(), "files_considered": packages.len() * 9, "timed_out": timed_out, "duration_ms": 20_000,
        });
        text + &format!("{{\"record_type\":\"scan_summary\",{header},{}}}\n", format_json_members(&summary))
    }
}

/// Returns a package's `record_id`, and its JSON members other than those of the run's `header`.
fn serialize_package(
    header: &str,
    DemoLocation { ecosystem, name, source_type, file }: &DemoLocation,
    version: &str,
) -> (String, String) {
    let project = file
        .split("/node_modules")
        .next()
        .unwrap_or(file)
        .trim_end_matches("/package-lock.json")
        .trim_end_matches("/go.sum");
    let package_fields = format_json_members(&json!({
        "ecosystem": ecosystem, "package_name": name, "normalized_name": name, "version": version, "project_path": project,
        "source_type": source_type, "source_file": file, "has_lifecycle_scripts": false, "confidence": "high",
        "requested_spec": if version.is_empty() { format!("{name}@4.1.1") } else { String::new() },
    }));
    let parsed =
        RecordParser::default().parse(format!(r#"{{"record_type":"package",{header},{package_fields}}}"#).as_bytes());
    (parsed.map(|record| record.record_id().into()).unwrap_or_default(), package_fields)
}

/// Serializes `object` without its outer braces.
fn format_json_members(object: &serde_json::Value) -> String {
    let text = object.to_string();
    text[1..text.len() - 1].into()
}
