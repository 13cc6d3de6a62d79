//! Generates the launchd and systemd files of the agent's two jobs.
//!
//! The scans use calendar times, because an interval timer does not advance while the machine sleeps. Each machine has
//! its own offset, so that the fleet's requests are spread out.

use itertools::Itertools;
use skep_shared::text::content_hash;

const SCAN_INTERVAL_MINUTES: usize = 15;

/// They are separate jobs, because a service manager does not start a job that is still running.
#[derive(Clone, Copy)]
pub enum Job {
    /// `skep-agent run`, every 15 minutes, at the lowest priority.
    Scans,
    /// `skep-agent check`, every minute. At the lowest priority, the install that it must report could starve it.
    ChangeChecks,
}

impl Job {
    pub const ALL: [Self; 2] = [Self::Scans, Self::ChangeChecks];

    pub fn name(self) -> &'static str {
        match self {
            Self::Scans => "agent",
            Self::ChangeChecks => "check",
        }
    }

    fn subcommand(self) -> &'static str {
        match self {
            Self::Scans => "run",
            Self::ChangeChecks => "check",
        }
    }

    /// `MaterializeDatalessFiles` stops macOS from downloading a file for the agent or the scanner.
    pub fn format_launchd_plist(self, program: &str, device_id: &str) -> String {
        let (name, subcommand) = (self.name(), self.subcommand());
        let schedule = match self {
            Self::Scans => {
                let calendar_entries = (compute_first_minute(device_id)..60)
                    .step_by(SCAN_INTERVAL_MINUTES)
                    .map(|minute| format!("    <dict><key>Minute</key><integer>{minute}</integer></dict>"))
                    .join("\n");
                format!(
                    "<key>StartCalendarInterval</key>
  <array>
{calendar_entries}
  </array>
  <key>ProcessType</key><string>Background</string>
  <key>LowPriorityIO</key><true/>"
                )
            }
            Self::ChangeChecks => "<key>StartInterval</key><integer>60</integer>".into(),
        };
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>dev.skep.{name}</string>
  <key>ProgramArguments</key><array><string>{program}</string><string>{subcommand}</string></array>
  {schedule}
  <key>RunAtLoad</key><true/>
  <key>MaterializeDatalessFiles</key><false/>
</dict>
</plist>
"#
        )
    }

    pub fn format_systemd_service(self, program: &str) -> String {
        let subcommand = self.subcommand();
        let job_settings = match self {
            Self::Scans => "Nice=19\nIOSchedulingClass=idle",
            // This omits systemd's own two messages a minute from the journal, but not the agent's.
            Self::ChangeChecks => "SyslogLevel=notice\nLogLevelMax=notice",
        };
        format!(
            "[Unit]
Description=Report installed packages to skep ({subcommand})

[Service]
Type=oneshot
ExecStart={program} {subcommand}
{job_settings}
NoNewPrivileges=true
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths=/var/lib/skep-agent /tmp
"
        )
    }

    pub fn format_systemd_timer(self, device_id: &str) -> String {
        let subcommand = self.subcommand();
        let schedule = match self {
            Self::Scans => {
                format!("OnCalendar=*:{}/{SCAN_INTERVAL_MINUTES}\nPersistent=true", compute_first_minute(device_id))
            }
            // By default, systemd may delay a timer by a minute.
            Self::ChangeChecks => "OnCalendar=minutely\nAccuracySec=1s".into(),
        };
        format!(
            "[Unit]
Description=Report installed packages to skep ({subcommand})

[Timer]
{schedule}

[Install]
WantedBy=timers.target
"
        )
    }
}

/// Returns the first minute of each hour at which the scans' job runs on `device_id`.
fn compute_first_minute(device_id: &str) -> usize {
    usize::from(content_hash(device_id.as_bytes())[0]) % SCAN_INTERVAL_MINUTES
}
