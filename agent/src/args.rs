//! The command line of `skep-agent`.

use clap::Parser;

use crate::account_command::RunAsArgs;

const SETTINGS_HELP: &str = "\
Settings, from the environment:
  SKEP_DEVICE_ID, SKEP_URL, SKEP_CREDENTIAL   as printed by `skep enroll`
  SKEP_SCANNER        the bumblebee executable, if it is not on PATH
  SKEP_ADD_FOLDERS    extra directories to scan, separated by `:`; ~/NAME applies to each home
  SKEP_LEAVE_OUT      directories to exclude, in the same format
  SKEP_SYSTEM_ROOTS   replaces the system's package directories; empty means none
  SKEP_HOMES          replaces the home directories of the machine's accounts
  SKEP_TIME_LIMIT     the timeout for one profile of one account [default: 30m]
  SKEP_SPOOL_MIB      the maximum size of unsent scans, in MiB [default: 256]
  DESTDIR, SKEP_OS    stage the files for SKEP_OS (Darwin or Linux) under DESTDIR, and start nothing";

/// Runs the bumblebee scanner over every account's entire home directory, and reports to skep
#[derive(Parser)]
#[command(name = "skep-agent", version, after_help = SETTINGS_HELP)]
pub enum AgentCommand {
    /// Save the settings in a file that only root can read, and start scanning on a schedule
    #[command(after_help = SETTINGS_HELP)]
    Install,
    /// Remove the schedule, the settings and the agent itself
    Uninstall,
    /// Show the last scans and what is waiting to be sent; the exit status is 1 if a scan or a change check is overdue, or has not reached skep
    Status,
    /// Scan and report now, with the settings in the environment or else the installed settings
    #[command(after_help = SETTINGS_HELP)]
    Scan,
    /// Run one scheduled cycle: send waiting scans, poll skep for a rescan request, and run the scans that are due
    Run,
    /// Run one scheduled change check: report the packages that have appeared since the last scan or check
    Check,
    /// Build a scan plan; the agent runs this as the account whose directories it lists
    #[command(hide = true)]
    Plan,
    /// Run a program with an account's uid and groups
    #[command(hide = true)]
    RunAs(RunAsArgs),
}
