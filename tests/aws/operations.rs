//! The operator commands on a stack.

use serde_json::{Value, json};
use skep_shared::tables::Table;
use skep_store::HealthIssue;
use skep_test_support::{
    command::{TestCli, wait_until},
    emulator::{EmulatedStack, run_aws},
    operations,
    scan_builder::ScanBuilder,
};
use strum::VariantArray;

use crate::SKEP;

fn deploy_with_operator(name: &str) -> (EmulatedStack, TestCli) {
    let stack = EmulatedStack::deploy(name, &[]);
    let cli = stack.create_cli(SKEP, "Operator");
    (stack, cli)
}

#[test]
fn each_new_exposure_publishes_one_alert_to_the_topic() {
    let (stack, cli) = deploy_with_operator("alerts");
    let take_alerts = stack.subscribe_to_alerts();
    operations::assert_each_new_exposure_alerts_once(&cli, || {
        stack.wait_until_queues_empty();
        take_alerts()
    });
}

#[test]
fn device_import_assigns_ids_to_scans_without_one() {
    let (_, cli) = deploy_with_operator("inventory");
    operations::assert_device_import_assigns_identities(&cli);
}

#[test]
fn decisions_change_listings_and_can_be_undone() {
    let (_, cli) = deploy_with_operator("decisions");
    operations::assert_decisions_apply_and_undo(&cli);
    assert!(cli.query_columns(&["decisions"], "by")[0].contains(":user/decisions-Operator"));
}

#[test]
fn changes_and_unfinished_runs_are_listed() {
    let (_, cli) = deploy_with_operator("changes");
    operations::assert_changes_lists_run_differences(&cli);
}

#[test]
fn quarantine_replays_only_what_has_become_readable() {
    let (stack, cli) = deploy_with_operator("quarantine");
    operations::assert_quarantine_replays_valid_lines(&cli, |key, body| {
        cli.write_file("object", body);
        run_aws(&[
            "s3",
            "cp",
            "--quiet",
            cli.path("object").to_str().unwrap(),
            &format!("s3://{}/{key}", stack.output("DataBucket")),
        ]);
    });
}

#[test]
fn rebuild_restores_listings_from_raw_and_decisions_alone() {
    let (stack, cli) = deploy_with_operator("repair");
    let build_delete_request = |table: Table, item: &Value| {
        let key = json!({"endpoint_id": item["endpoint_id"], "sort_key": item["sort_key"]});
        json!({format!("repair-{table}"): [{"DeleteRequest": {"Key": key}}]})
    };
    operations::assert_rebuild_repairs_missing_item(&cli, || {
        stack.wait_until_queues_empty();
        let item = json!({"endpoint_id": {"S": "DEV-1"}, "sort_key": {"S": "project#501#npm#a#1"}});
        run_aws(&[
            "dynamodb",
            "batch-write-item",
            "--request-items",
            &build_delete_request(Table::Packages, &item).to_string(),
        ]);
    });

    let original_listings = operations::query_all_listings(&cli);
    for &table in Table::VARIANTS {
        for item in
            run_aws(&["dynamodb", "scan", "--table-name", &format!("repair-{table}")])["Items"].as_array().unwrap()
        {
            run_aws(&[
                "dynamodb",
                "batch-write-item",
                "--request-items",
                &build_delete_request(table, item).to_string(),
            ]);
        }
    }
    run_aws(&["s3", "rm", "--quiet", "--recursive", &format!("s3://{}/ledgers/", stack.output("DataBucket"))]);
    assert!(cli.query_rows(&["endpoints"]).is_empty());
    cli.run(&["rebuild"]).assert_exit_code(0).assert_stderr_contains("2 streams");
    assert_eq!(operations::query_all_listings(&cli), original_listings);
}

#[test]
fn dead_letters_are_counted_and_redriven() {
    let (stack, cli) = deploy_with_operator("redrive");
    // Upload a scan in a log shipper's format, and move its S3 event to the dead-letter queue.
    stack.set_trigger_enabled("Land", false);
    let ndjson = ScanBuilder::at_hour(1, &["a@1"]).to_ndjson();
    let envelopes: Value = ndjson.lines().map(|line| json!({"message": line})).collect();
    cli.write_file("upload", envelopes.to_string());
    run_aws(&[
        "s3",
        "cp",
        "--quiet",
        cli.path("upload").to_str().unwrap(),
        &format!("s3://{}/fleet/x.log.gz", stack.output("UploadsBucket")),
    ]);
    let messages = run_aws(&[
        "sqs",
        "receive-message",
        "--queue-url",
        stack.output("LandQueue"),
        "--max-number-of-messages",
        "10",
    ])["Messages"]
        .take();
    let event = messages
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["Body"].as_str().unwrap())
        .find(|body| body.contains("fleet/x"))
        .unwrap();
    run_aws(&["sqs", "purge-queue", "--queue-url", stack.output("LandQueue")]);
    run_aws(&["sqs", "send-message", "--queue-url", stack.output("LandDeadLetters"), "--message-body", event]);
    stack.set_trigger_enabled("Land", true);

    assert_eq!(cli.query_columns(&["status"], "land_queue land_dead_letters last_promotion"), ["0 1 null"]);
    cli.run_with_stdin(&["exposure", "-"], "a@1")
        .assert_exit_code(4)
        .assert_stderr_contains(&HealthIssue::DeadLetters { count: 1 }.to_string());
    cli.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["status"], "land_dead_letters"), ["0"]);
    wait_until("the run is promoted", || cli.query_columns(&["runs"], "outcome") == ["promoted"]);
}
