//! Runs a child process with a deadline.
//!
//! No call blocks past the deadline, whatever the child is doing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    process::{self, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use skep_shared::text::{redact_credentials, truncate_with_hash};

/// A longer line is split into several [`OutputLine`]s.
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_ERROR_LINE_BYTES: usize = 500;
const INITIAL_LINE_CAPACITY: usize = 1024;
const MAX_QUEUED_LINES: usize = 64;
const PIPE_BUFFER_BYTES: usize = 64 << 10;
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub enum OutputLine {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

impl OutputLine {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Stdout(bytes) | Self::Stderr(bytes) => bytes,
        }
    }
}

/// An iterator over a child's output, which ends when both pipes close or the deadline passes.
///
/// Dropping it kills the child's process group.
pub struct ChildProcess {
    process: process::Child,
    lines: Receiver<OutputLine>,
    deadline: Instant,
    exit_status: Option<ExitStatus>,
}

impl ChildProcess {
    /// Spawns `command` in a new process group, and writes `input` to its stdin.
    pub fn spawn(command: &mut Command, input: Vec<u8>, deadline: Instant) -> io::Result<Self> {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn()?;
        let (sender, lines) = mpsc::sync_channel(MAX_QUEUED_LINES);
        // The threads are never joined, because a process that is stuck in the kernel may never close its pipes.
        if let Some(mut stdin) = process.stdin.take() {
            thread::spawn(move || stdin.write_all(&input));
        }
        spawn_line_forwarder(process.stdout.take(), OutputLine::Stdout, sender.clone());
        spawn_line_forwarder(process.stderr.take(), OutputLine::Stderr, sender);
        Ok(Self { process, lines, deadline, exit_status: None })
    }

    /// Call this after the last line. Returns `None`, and kills the process, if it has not exited by the deadline.
    pub fn wait_for_exit(mut self) -> io::Result<Option<ExitStatus>> {
        while Instant::now() < self.deadline {
            self.exit_status = self.process.try_wait()?;
            if self.exit_status.is_some() {
                break;
            }
            thread::sleep(EXIT_POLL_INTERVAL);
        }
        Ok(self.exit_status)
    }
}

impl Iterator for ChildProcess {
    type Item = OutputLine;

    fn next(&mut self) -> Option<OutputLine> {
        let timeout = self.deadline.checked_duration_since(Instant::now())?;
        self.lines.recv_timeout(timeout).ok()
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        // Once the child has been reaped, another process may reuse its pid.
        if self.exit_status.is_none() {
            kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
        }
    }
}

/// Formats a `line` of a child's output as an error message that can be uploaded.
pub fn format_error_line(line: &[u8]) -> String {
    truncate_with_hash(&redact_credentials(String::from_utf8_lossy(line).trim()), MAX_ERROR_LINE_BYTES).into()
}

/// Spawns a thread that sends each line of `pipe` to `sender`, until either is closed or a read fails.
fn spawn_line_forwarder(
    pipe: Option<impl Read + Send + 'static>,
    wrap_line: fn(Vec<u8>) -> OutputLine,
    sender: SyncSender<OutputLine>,
) {
    let Some(pipe) = pipe else { return };
    let mut reader = BufReader::with_capacity(PIPE_BUFFER_BYTES, pipe);
    thread::spawn(move || {
        loop {
            let mut line = Vec::with_capacity(INITIAL_LINE_CAPACITY);
            let Ok(byte_count) = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) else { break };
            if byte_count == 0 || sender.send(wrap_line(line)).is_err() {
                break;
            }
        }
    });
}
