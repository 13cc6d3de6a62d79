//! A stack that is not up to date reports a health issue, and the `upkeep` function reconciles it.

use serde_json::json;
use skep_store::HealthIssue;
use skep_test_support::{
    command::{CommandOutput, TestCli, wait_until},
    emulator::{EmulatedStack, run_aws},
    scan_builder::ScanBuilder,
};

use crate::SKEP;

/// Deploys a stack with one covered machine that has no listed package. The CLI has the analyst policy.
fn deploy_with_clear_machine(name: &str) -> (EmulatedStack, TestCli) {
    let stack = EmulatedStack::deploy(name, &[]);
    stack
        .create_cli(SKEP, "Operator")
        .ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).with_device_id("dev-1").to_ndjson_with_baseline());
    stack.wait_until_queues_empty();
    let analyst = stack.create_cli(SKEP, "Analyst");
    run_exposure(&analyst).assert_exit_code(0);
    (stack, analyst)
}

fn run_exposure(cli: &TestCli) -> CommandOutput {
    cli.run_with_stdin(&["exposure", "-"], "bad@1")
}

fn put_object(cli: &TestCli, s3_url: &str, bytes: impl AsRef<[u8]>) {
    cli.write_file("object", bytes);
    run_aws(&["s3", "cp", "--quiet", cli.path("object").to_str().unwrap(), s3_url]);
}

fn create_exposed_scan() -> String {
    ScanBuilder::hours_ago(1, &["bad@1"]).with_device_id("dev-1").to_ndjson()
}

#[test]
fn exposure_exits_4_while_a_promote_job_is_pending_or_failing() {
    let (stack, cli) = deploy_with_clear_machine("waiting");
    let uploads = stack.output("UploadsBucket");
    let ledger = format!("s3://{}/ledgers/dev-1/project.501", stack.output("DataBucket"));
    // A ledger with the unsupported format 99 makes promotion fail.
    put_object(&cli, &ledger, b"skep-ledger\x63\0\0\0");
    stack.set_trigger_enabled("Promote", false);
    put_object(&cli, &format!("s3://{uploads}/fleet/scan"), create_exposed_scan());
    run_exposure(&cli).assert_exit_code(4).assert_stderr_contains(&HealthIssue::PendingJobs { count: 1 }.to_string());

    stack.set_trigger_enabled("Promote", true);
    let failure_prefix = HealthIssue::FailingJobs { count: 1, cause: String::new() }.to_string();
    wait_until("the failing job is reported", || run_exposure(&cli).stderr.contains(&failure_prefix));
    run_aws(&["s3", "rm", "--quiet", &ledger]);
    wait_until("the store is up to date", || {
        run_exposure(&cli).exit_code == 1 && cli.query_columns(&["status"], "behind") == ["[]"]
    });
}

#[test]
fn upkeep_projects_raw_and_applies_decisions_that_were_copied_in() {
    let (stack, cli) = deploy_with_clear_machine("copied");
    let backup = TestCli::new_local(SKEP);
    let take_alerts = stack.subscribe_to_alerts();
    let bucket = stack.output("DataBucket");
    backup.ingest(&create_exposed_scan());
    backup.run_with_stdin(&["watch", "add", "worm", "-"], "ok@1").assert_exit_code(0);
    let restore_script = format!(
        "rm -r data/decisions/announced
         for prefix in raw decisions; do aws s3 sync --quiet data/$prefix s3://{bucket}/$prefix; done"
    );
    backup.run_shell(&restore_script).assert_exit_code(0);
    run_exposure(&cli)
        .assert_exit_code(4)
        .assert_stderr_contains(&HealthIssue::UnappliedDecisions { count: 1 }.to_string());
    assert!(cli.run(&["verify", "--format", "csv"]).assert_exit_code(1).stdout.contains(",not_derived"));

    assert_eq!(stack.invoke_function("Upkeep", &json!({})), json!({"behind": []}));
    run_exposure(&cli).assert_exit_code(1);
    cli.run(&["verify"]).assert_exit_code(0);
    // Exactly one alert is raised, by the scan or by the list, whichever is compared first.
    let alerts = take_alerts();
    assert!(matches!(&alerts[..], [alert] if alert.contains("ok@1")), "{alerts:?}");
}

#[test]
fn exposure_exits_4_while_reconciliation_is_overdue() {
    let (stack, cli) = deploy_with_clear_machine("checkup");
    let old_report =
        json!({"format": 2, "at": "2026-01-01T00:00:00Z", "troubles": [], "audited_to": "", "recheck": []});
    put_object(&cli, &format!("s3://{}/state/checkup.json", stack.output("DataBucket")), old_report.to_string());
    run_exposure(&cli).assert_exit_code(4).assert_stderr_contains("2026-01-01");
    stack.create_cli(SKEP, "Operator").run(&["redrive"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["status"], "behind"), ["[]"]);
    run_exposure(&cli).assert_exit_code(0);
}
