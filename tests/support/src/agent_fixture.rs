//! A fixture for the real agent: a temporary home directory, an installation root, and the fake scanner.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::command::{CommandOutput, TestCli, run_process, wait_until};

/// Owns the home directory if the tests run as root.
const UNPRIVILEGED_UID: u32 = 4242;

/// The installed agent's state file, relative to the fixture.
pub const STATE_FILE: &str = "root/var/lib/skep-agent/state.json";

pub struct AgentFixture {
    temp_directory: TempDir,
    /// The owner of the home directory. It differs from the current user only if that is root.
    pub uid: u32,
    pub env: Vec<(&'static str, String)>,
}

/// Returns the path of a workspace binary. `cargo test --workspace` builds them all into the directory of the
/// `CARGO_BIN_EXE_*` paths.
pub fn find_workspace_binary(name: &str) -> PathBuf {
    let (_, sibling_path) = std::env::vars_os()
        .find(|(variable, _)| variable.to_string_lossy().starts_with("CARGO_BIN_EXE_"))
        .expect("the tests must be run by cargo");
    let binary_path = Path::new(&sibling_path).with_file_name(name);
    assert!(binary_path.exists(), "{name} has not been built; pass --workspace to cargo");
    binary_path
}

impl Default for AgentFixture {
    fn default() -> Self {
        let temp_directory = tempfile::tempdir_in("/tmp").unwrap();
        fs::set_permissions(temp_directory.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let uid = match uzers::get_effective_uid() {
            0 => UNPRIVILEGED_UID,
            uid => uid,
        };
        let mut fixture = Self { temp_directory, uid, env: Vec::new() };
        // Copy in a subprocess: executing a file fails with ETXTBSY while any thread has it open for writing.
        fixture.run_shell(&format!(
            "mkdir home; install -m 755 '{}' scanner",
            find_workspace_binary("fake-scanner").display()
        ));
        let paths = [("SKEP_SCANNER", "scanner"), ("SKEP_HOMES", "home"), ("HOME", "home"), ("DESTDIR", "root")];
        fixture.env = paths.map(|(name, path)| (name, fixture.path(path).display().to_string())).into();
        fixture.env.push(("SKEP_SYSTEM_ROOTS", String::new()));
        fixture
    }
}

impl AgentFixture {
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.temp_directory.path().join(path)
    }

    /// Runs `script` in the fixture's directory, and then makes `uid` the owner of everything in `home`.
    pub fn run_shell(&self, script: &str) {
        let script = format!("umask 022; {script}; [ ! -e home ] || chown -hR {} home", self.uid);
        run_process(Command::new("bash").current_dir(self.temp_directory.path()).args(["-euc", &script]), b"")
            .assert_exit_code(0);
    }

    /// Writes `lines` to `package-lock.json` in `directory`, which is relative to the home directory.
    pub fn write_lock_file(&self, directory: &str, lines: &str) {
        self.run_shell(&format!("mkdir -p 'home/{directory}'; echo '{lines}' >'home/{directory}/package-lock.json'"));
    }

    /// Writes `content` to `path`, which is relative to the home directory.
    pub fn write_file(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path("home").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.run_shell("true");
    }

    pub fn set_env(&mut self, name: &'static str, value: &str) {
        self.env.push((name, value.into()));
    }

    /// Enrolls the machine as `DEV-1`, and installs the agent.
    pub fn enroll_and_install(&mut self, cli: &TestCli, url: &str) {
        let row = cli.query_rows(&["enroll", "DEV-1", "--url", url]).remove(0);
        for (name, column) in [("SKEP_DEVICE_ID", "device_id"), ("SKEP_URL", "url"), ("SKEP_CREDENTIAL", "credential")]
        {
            self.set_env(name, row[column].as_str().unwrap());
        }
        self.run_agent("install").assert_exit_code(0);
    }

    /// Runs the agent binary with the settings in `env`.
    pub fn run_agent(&self, command: &str) -> CommandOutput {
        run_process(
            Command::new(find_workspace_binary("skep-agent"))
                .env_clear()
                .envs(std::env::vars().filter(|(name, _)| name == "SSL_CERT_FILE"))
                .envs(self.env.clone())
                .arg(command),
            b"",
        )
    }

    /// Runs the installed agent with an empty environment, as the schedule does.
    pub fn run_installed_agent(&self, command: &str) -> CommandOutput {
        let mut agent = Command::new(self.path("root/opt/skep/skep-agent"));
        run_process(
            agent.env_clear().envs(std::env::vars().filter(|(name, _)| name == "SSL_CERT_FILE")).arg(command),
            b"",
        )
    }

    /// Loads the `content` object of the installed agent's state file.
    pub fn load_agent_state(&self) -> Value {
        let mut state: Value = serde_json::from_slice(&fs::read(self.path(STATE_FILE)).unwrap()).unwrap();
        state["content"].take()
    }

    /// Counts the combinations of account and profile that the installed agent has scanned.
    pub fn count_scanned_streams(&self) -> usize {
        let state = self.load_agent_state();
        state["scans"].as_object().unwrap().values().map(|profiles| profiles.as_object().unwrap().len()).sum()
    }

    /// Runs the installed agent's `run` command, and asserts that it scans nothing and prints nothing.
    #[track_caller]
    pub fn assert_no_scan_is_due(&self) {
        let previous_scans = self.load_agent_state()["scans"].take();
        assert_eq!(self.run_installed_agent("run").assert_exit_code(0).stderr, "");
        assert_eq!(self.load_agent_state()["scans"], previous_scans);
    }

    /// Runs `skep scan` as the current user.
    pub fn run_cli_scan(&self, cli: &TestCli) -> CommandOutput {
        let mut command = cli.build_command(&["scan"]);
        // The environment of the tests may name real caches, such as `CARGO_HOME`.
        run_process(command.env_clear().envs(self.env.clone()), b"")
    }
}

/// Runs an incident end to end: first report, cleanup, rescan request, resolution, and exit code 0 from `exposure`.
pub fn assert_incident_clears_after_rescan(cli: &TestCli, url: &str) {
    let mut fixture = AgentFixture::default();
    fixture.write_lock_file("dev/app", "bad@1.0.0");
    fixture.enroll_and_install(cli, url);
    cli.run_with_stdin(&["watch", "add", "worm", "-"], "npm:bad@1.0.0").assert_exit_code(0);
    fixture.run_installed_agent("run").assert_exit_code(0);
    assert!(fixture.load_agent_state()["scans"][fixture.uid.to_string()]["project"].is_object());
    let scan_count = fixture.count_scanned_streams();
    wait_until("every scan has arrived", || {
        cli.query_columns(&["endpoints"], "standing") == vec!["vouched"; scan_count]
    });
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["present"]);

    fixture.run_shell("rm -r home/dev");
    fixture.assert_no_scan_is_due();
    cli.run(&["rescan", "--watch", "worm"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["rescan", "--waiting"], "endpoint_id"), ["DEV-1"]);
    fixture.run_installed_agent("run").assert_exit_code(0);
    wait_until("the rescan is complete", || cli.query_rows(&["rescan", "--waiting"]).is_empty());
    wait_until("the package is removed", || cli.query_columns(&["who", "bad"], "state") == ["removed"]);
    fixture.assert_no_scan_is_due();

    cli.run(&["resolve", "--watch", "worm", "--why", "cleaned"]).assert_exit_code(0);
    wait_until("exposure exits 0", || cli.run(&["exposure", "--watch", "worm"]).exit_code == 0);
    fixture.run_installed_agent("status").assert_exit_code(0);
}
