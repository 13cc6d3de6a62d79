//! Runs the real `skep` binary against a temporary local store or an emulated stack, and parses its output.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use skep_store::HealthIssue;
use tempfile::TempDir;

/// Only keeps a failing test from hanging.
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The largest count of pending jobs that [`TestCli::run_exposure_when_idle`] recognizes.
const MAX_PENDING_JOBS: u64 = 1000;

/// Prefix of a shell script. Every descendant inherits descriptor 9, so standard output reaches end of file only once
/// the background delivery of alerts has ended too.
const WAIT_FOR_DESCENDANTS: &str = "exec 9>&1";

/// The commands that can leave messages in a stack's queues.
const ENQUEUING_COMMANDS: [&str; 15] = [
    "accept-empty",
    "allow",
    "decisions",
    "devices",
    "erase",
    "ingest",
    "merge",
    "quarantine",
    "rebuild",
    "redrive",
    "resolve",
    "retire",
    "scan",
    "void",
    "watch",
];

pub struct TestCli {
    binary_path: PathBuf,
    target_args: [String; 2],
    temp_directory: TempDir,
    pub env: Vec<(String, String)>,
}

pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A running `skep serve`, which is killed on drop.
pub struct ServerProcess {
    child: Child,
    /// The base URL, with no path.
    pub url: String,
    pub sign_in_url: String,
}

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Formats each row as its cells for the space-separated `columns`, joined by spaces.
pub fn select_columns(rows: &[Value], columns: &str) -> Vec<String> {
    let format_cell = |cell: &Value| cell.as_str().map_or(cell.to_string(), Into::into);
    rows.iter()
        .map(|row| columns.split(' ').map(|name| format_cell(&row[name])).collect::<Vec<_>>().join(" "))
        .collect()
}

/// Runs `command` to completion, with `input` on its standard input.
pub fn run_process(command: &mut Command, input: &[u8]) -> CommandOutput {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The child may exit before it has read all of `input`.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let decode = |bytes| String::from_utf8(bytes).unwrap();
    CommandOutput {
        exit_code: output.status.code().unwrap_or(-1),
        stdout: decode(output.stdout),
        stderr: decode(output.stderr),
    }
}

impl TestCli {
    pub fn new_local(binary: &str) -> Self {
        let temp_directory = TempDir::new().unwrap();
        let target_args = ["--data".into(), temp_directory.path().join("data").display().to_string()];
        Self { binary_path: binary.into(), target_args, temp_directory, env: Vec::new() }
    }

    pub fn new_on_stack(binary: &str, stack: &str) -> Self {
        Self { target_args: ["--stack".into(), stack.into()], ..Self::new_local(binary) }
    }

    /// Resolves `path` against the temporary working directory. A local store is in its subdirectory `data`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.temp_directory.path().join(path)
    }

    pub fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), bytes).unwrap();
    }

    /// Builds a command with neither `--data` nor `--stack`.
    pub fn build_command_without_target(&self) -> Command {
        self.configure_environment(Command::new(&self.binary_path))
    }

    pub fn build_command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.build_command_without_target();
        command.args(&self.target_args).args(args);
        command
    }

    /// Runs a Bash script in which `skep` resolves to the binary under test, and defaults to this store.
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        let path = format!("{}:{}", self.binary_path.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let variable = if self.target_args[0] == "--data" { "SKEP_DATA" } else { "SKEP_STACK" };
        let mut bash = self.configure_environment(Command::new("bash"));
        let script = format!("{WAIT_FOR_DESCENDANTS}; {script}");
        run_process(
            bash.env("PATH", path).env(variable, &self.target_args[1]).args(["-euo", "pipefail", "-c", &script]),
            b"",
        )
    }

    fn configure_environment(&self, mut command: Command) -> Command {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SKEP_") || name == "COLUMNS") {
            command.env_remove(name);
        }
        command.current_dir(self.temp_directory.path()).envs(self.env.clone());
        command
    }

    pub fn run(&self, args: &[&str]) -> CommandOutput {
        self.run_with_stdin(args, "")
    }

    /// Returns once the work that the command started has ended too: delivery of alerts, and a stack's queued messages.
    pub fn run_with_stdin(&self, args: &[&str], input: impl AsRef<[u8]>) -> CommandOutput {
        let mut shell = self.configure_environment(Command::new("/bin/sh"));
        shell.args(["-c", &format!("{WAIT_FOR_DESCENDANTS}; exec \"$0\" \"$@\"")]);
        let output = run_process(shell.arg(&self.binary_path).args(&self.target_args).args(args), input.as_ref());
        let may_have_enqueued = args.first().is_some_and(|name| ENQUEUING_COMMANDS.contains(name));
        // After status 3, the stack may be unreachable or may deny this user access.
        if self.target_args[0] == "--stack" && may_have_enqueued && output.exit_code != 3 {
            wait_until("the queues are empty", || {
                self.query_columns(&["status"], "land_queue promote_queue") == ["0 0"]
            });
        }
        output
    }

    /// Runs `exposure` for `list`, and retries while it times out waiting for pending jobs.
    pub fn run_exposure_when_idle(&self, list: &str) -> CommandOutput {
        let mut output = None;
        wait_until("the store is idle", || {
            let CommandOutput { stderr, .. } = output.insert(self.run_with_stdin(&["exposure", "-"], list));
            !(1..=MAX_PENDING_JOBS).any(|count| stderr.contains(&HealthIssue::PendingJobs { count }.to_string()))
        });
        output.unwrap()
    }

    /// Ingests `ndjson`, and asserts that no line is quarantined.
    pub fn ingest(&self, ndjson: &str) -> CommandOutput {
        self.run_with_stdin(&["ingest", "-"], ndjson).assert_exit_code(0)
    }

    /// Runs a listing command with `--format ndjson`, and asserts exit code 0.
    pub fn query_rows(&self, args: &[&str]) -> Vec<Value> {
        parse_json_lines(&self.run(&[args, &["--format", "ndjson"]].concat()).assert_exit_code(0).stdout)
    }

    /// Runs a listing command, and formats its rows with [`select_columns`].
    pub fn query_columns(&self, args: &[&str], columns: &str) -> Vec<String> {
        select_columns(&self.query_rows(args), columns)
    }

    /// Runs `report` with `args` and `--format json`, and parses the report. `list` is its standard input.
    pub fn query_report(&self, args: &[&str], list: &str) -> Value {
        let output = self.run_with_stdin(&[&["report", "--format", "json"], args].concat(), list);
        serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}; stderr:\n{}", output.stderr))
    }

    /// Asserts that `exposure` for `list` exits 4, and returns the rows of `--unvouched`.
    pub fn query_uncovered_endpoints(&self, list: &str) -> Vec<Value> {
        let output = self.run_with_stdin(&["exposure", "-", "--unvouched", "--format", "ndjson"], list);
        parse_json_lines(&output.assert_exit_code(4).stdout)
    }

    pub fn start_server(&self) -> ServerProcess {
        let mut child =
            self.build_command(&["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        // The sign-in link is the only URL that the server prints with a query string.
        let is_sign_in_url = |word: &&str| word.starts_with("http://") && word.contains('?');
        let sign_in_url = lines.find_map(|line| line.split(' ').find(is_sign_in_url).map(String::from)).unwrap();
        // Keep draining the pipe, so that the server never blocks on it.
        std::thread::spawn(|| lines.count());
        let url = format!("http://{}", sign_in_url.split('/').nth(2).unwrap());
        ServerProcess { child, url, sign_in_url }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, expected: i32) -> Self {
        assert_eq!(self.exit_code, expected, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }
}

impl ServerProcess {
    /// Sends SIGTERM, and waits for the server to exit.
    pub fn terminate(&mut self) -> std::process::ExitStatus {
        run_process(Command::new("kill").arg(self.child.id().to_string()), b"").assert_exit_code(0);
        wait_until("the server stops", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// Polls until `is_satisfied` returns `true`. Panics with `description` on timeout.
#[track_caller]
pub fn wait_until(description: &str, mut is_satisfied: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !is_satisfied() {
        assert!(started_at.elapsed() < WAIT_TIMEOUT, "timed out waiting until {description}");
        std::thread::sleep(POLL_INTERVAL);
    }
}
