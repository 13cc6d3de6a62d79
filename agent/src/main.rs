//! The `skep-agent` command: wiring only.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use skep_agent::{
    args::AgentCommand,
    install::Installation,
    serve_plan_request,
    service::{AgentService, ScanSelection, run_change_checks},
    settings::{AgentSettings, UploadSettings},
    status::AgentStatus,
};
use skep_shared::text::escape_unprintable;

const LOWEST_PRIORITY_NICE_VALUE: i32 = 19;

fn main() -> ExitCode {
    let command = AgentCommand::parse();
    let installation = Installation::locate();
    let result = match command {
        AgentCommand::Install => run_install(&installation),
        AgentCommand::Uninstall => run_uninstall(&installation),
        AgentCommand::Status => print_status(&installation),
        AgentCommand::Scan if UploadSettings::is_in_env() => run_standalone_scan(),
        AgentCommand::Scan => run_installed_service(&installation, ScanSelection::All),
        AgentCommand::Run => run_installed_service(&installation, ScanSelection::Due),
        AgentCommand::Check => run_check(&installation),
        AgentCommand::Plan => serve_plan_request(),
        AgentCommand::RunAs(arguments) => arguments.execute().map(|never| match never {}),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", escape_unprintable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run_install(installation: &Installation) -> Result<()> {
    let settings = AgentSettings::from_env()?;
    installation.install(&settings)?;
    eprintln!(
        "Installed, to report as {}. `skep-agent status` shows its progress.",
        escape_unprintable(&settings.upload.device_id)
    );
    Ok(())
}

fn run_uninstall(installation: &Installation) -> Result<()> {
    if let Some(spool_directory) = installation.uninstall()? {
        eprintln!(
            "Some scans could not be sent, and stay in {}. Pass that directory to `skep ingest`.",
            spool_directory.display()
        );
    }
    eprintln!("Uninstalled. If the machine will not report again, run `skep revoke` and `skep retire` for it.");
    Ok(())
}

fn run_installed_service(installation: &Installation, selection: ScanSelection) -> Result<()> {
    let Some(mut service) = AgentService::open(installation.load_settings()?, &installation.state_directory())? else {
        // A scheduled cycle that overlaps the previous one is not an error.
        ensure!(selection == ScanSelection::Due, "the agent is already running; try again when it has finished");
        return Ok(());
    };
    service.enable_change_checks();
    run_with_low_priority(&mut service, selection)
}

fn run_check(installation: &Installation) -> Result<()> {
    run_change_checks(&installation.load_settings()?, &installation.state_directory())
}

fn run_standalone_scan() -> Result<()> {
    let settings = AgentSettings::from_env()?;
    let state_directory = tempfile::tempdir()?;
    let mut service =
        AgentService::open(settings, state_directory.path())?.context("the temporary directory is in use")?;
    run_with_low_priority(&mut service, ScanSelection::All)
        .context("some scans were not reported, and nothing is kept unless the agent is installed")
}

fn run_with_low_priority(service: &mut AgentService, selection: ScanSelection) -> Result<()> {
    // This fails only if the priority is already lower.
    rustix::process::setpriority_process(None, LOWEST_PRIORITY_NICE_VALUE).ok();
    service.run_cycle(selection)
}

fn print_status(installation: &Installation) -> Result<()> {
    let status = AgentStatus::load(&installation.load_settings()?, &installation.state_directory())?;
    for line in &status.lines {
        println!("{}", escape_unprintable(line));
    }
    ensure!(status.is_healthy, "a scan or a change check is missing, overdue, unfinished or unsent, or was dropped");
    Ok(())
}
