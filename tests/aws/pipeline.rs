//! Every ingest route of a stack produces the same listings as a local store and the reference model.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use skep_store::{DeployedStack, backends::aws};
use skep_test_support::{
    command::{TestCli, parse_json_lines, run_process, select_columns},
    contract,
    emulator::{EmulatedStack, run_aws_with_env},
    get_repository_path,
    http::PostRequest,
    list_capture_files, model, read_and_concatenate, receiver,
    scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json},
    transcript,
};

use crate::SKEP;

#[tokio::test]
async fn s3_and_dynamodb_satisfy_the_store_contract() {
    let stack = EmulatedStack::deploy("contract", &[]);
    let store = aws::CloudFormationStack::find_by_name(aws::load_config().await, &stack.name)
        .await
        .unwrap()
        .open_store()
        .unwrap();
    contract::assert_store_contract(&store).await;
    contract::assert_lost_lease_cannot_commit(&store).await;
}

#[test]
fn captures_uploaded_to_the_bucket_match_the_model_and_a_local_store() {
    let stack = EmulatedStack::deploy("bucket", &[]);
    let source = get_repository_path("tests/captures");
    let destination = format!("s3://{}/fleet/", stack.output("UploadsBucket"));
    let copy_args =
        ["s3", "cp", "--recursive", "--exclude", "*", "--include", "*.ndjson", source.to_str().unwrap(), &destination];
    run_aws_with_env(&stack.create_iam_user("Shipper"), &copy_args).assert_exit_code(0);
    stack.wait_until_queues_empty();

    let analyst = stack.create_cli(SKEP, "Analyst");
    let local = TestCli::new_local(SKEP);
    model::compute_expected_listings(&read_and_concatenate(&list_capture_files("")), Timestamp::now())
        .assert_matches_cli(&analyst);
    run_process(local.build_command(&["ingest"]).args(list_capture_files("")), b"").assert_exit_code(0);
    for listing in [&["current"][..], &["history"], &["runs"], &["findings"], &["endpoints"], &["who", "@example/*"]] {
        assert_eq!(analyst.query_rows(listing), local.query_rows(listing), "{listing:?}");
    }
    assert_eq!(analyst.query_columns(&["raw"], "payload"), local.query_columns(&["raw"], "payload"));
    let remaining_versions =
        run_aws_with_env(&[], &["s3api", "list-object-versions", "--bucket", stack.output("UploadsBucket")])
            .assert_exit_code(0)
            .stdout;
    assert!(!remaining_versions.contains("fleet/"), "an upload was not deleted after it landed: {remaining_versions}");
}

#[test]
fn captures_sent_by_https_match_the_model() {
    let stack = EmulatedStack::deploy("https", &[("FleetKey", "example-secret")]);
    let ndjson = read_and_concatenate(&list_capture_files(""));
    for batch in ndjson.split_inclusive('\n').collect::<Vec<_>>().chunks(7) {
        let request = PostRequest::new(&format!("{}/v1/ingest", stack.function_url()), batch.concat());
        let (status, body) = request.with_signature("example-secret", 0).send();
        assert_eq!(status, 202, "{body}");
    }
    stack.wait_until_queues_empty();
    let analyst = stack.create_cli(SKEP, "Analyst");
    model::compute_expected_listings(&ndjson, Timestamp::now()).assert_matches_cli(&analyst);
    receiver::assert_captured_batches_are_promoted(&analyst, &stack.function_url());
}

#[test]
fn device_credentials_are_isolated_revocable_and_rotatable() {
    let stack = EmulatedStack::deploy("devices", &[]);
    receiver::assert_device_credentials_are_enforced(&stack.create_cli(SKEP, "Operator"), &stack.function_url());
}

#[test]
fn ingest_waits_for_promotion_and_reports_as_a_local_store_does() {
    let operator = EmulatedStack::deploy("ingest", &[("StampLastSeen", "true")]).create_cli(SKEP, "Operator");
    let ndjson = read_and_concatenate(&list_capture_files("16")) + &read_and_concatenate(&list_capture_files("02"));
    let output =
        operator.run_with_stdin(&["ingest", "-", "--wait", "3m"], format!("{ndjson}oops\n")).assert_exit_code(2);
    let local_output = TestCli::new_local(SKEP).ingest(&ndjson);
    let quarantined_rows = operator.query_rows(&["quarantine", "list"]);
    assert_eq!(select_columns(&quarantined_rows, "text"), ["oops"]);
    output
        .assert_stderr_contains(&local_output.stderr)
        .assert_stderr_contains("s3://")
        .assert_stderr_contains(quarantined_rows[0]["reason"].as_str().unwrap());
    model::compute_expected_listings(&ndjson, Timestamp::now()).assert_matches_cli(&operator);
}

#[test]
fn stack_that_does_not_exist_is_an_error() {
    TestCli::new_on_stack(SKEP, "absent")
        .run(&["who", "a"])
        .assert_exit_code(2)
        .assert_stderr_contains("absent")
        .assert_stderr_contains("us-east-1");
}

#[test]
fn documented_recipes_print_their_documented_output() {
    // Run as the account root, because the emulator does not map PartiQL to `dynamodb:PartiQLSelect`.
    let cli = TestCli::new_on_stack(SKEP, &EmulatedStack::deploy("skep", &[]).name);
    cli.run(&["ingest", get_repository_path("events/uploads").to_str().unwrap()]).assert_exit_code(0);
    transcript::assert_section_transcripts_match(&cli, "docs/data.md", "DynamoDB queries");
}

#[test]
fn agent_reports_to_the_stack_and_receives_a_rescan_request() {
    let stack = EmulatedStack::deploy("agent", &[]);
    skep_test_support::agent_fixture::assert_incident_clears_after_rescan(
        &stack.create_cli(SKEP, "Operator"),
        &stack.function_url(),
    );
}

#[test]
fn diagnostics_that_land_after_their_run_are_joined_to_it() {
    let cli = EmulatedStack::deploy("loose", &[]).create_cli(SKEP, "Operator");
    let ndjson = ScanBuilder::hours_ago(1, &["a@1"]).with_skipped_path("/code/unreadable").to_ndjson_with_baseline();
    for is_diagnostic in [false, true] {
        cli.ingest(
            &ndjson
                .split_inclusive('\n')
                .filter(|line| line.contains("\"diagnostic\"") == is_diagnostic)
                .collect::<String>(),
        );
    }
    assert_eq!(cli.query_columns(&["endpoints", "--endpoint", "DEV-1"], "causes"), [r#"["unread"]"#; 2]);
}

#[test]
fn cache_entry_and_change_report_raise_alerts_and_are_exposures() {
    let stack = EmulatedStack::deploy("evidence", &[]);
    let operator = stack.create_cli(SKEP, "Operator");
    let take_alerts = stack.subscribe_to_alerts();
    let assert_ingest_alerts = |ndjson: String, package: &str| {
        operator.ingest(&ndjson);
        stack.wait_until_queues_empty();
        let alerts = take_alerts();
        assert!(matches!(&alerts[..], [alert] if alert.contains(package)), "{package}: {alerts:?}");
    };
    let list = "npm:fern-pad@1.2.3\nnpm:fern-cli@2.0.0";
    operator.run_with_stdin(&["watch", "add", "worm", "-"], list).assert_exit_code(0);

    let download_time = Timestamp::now() - SignedDuration::from_hours(500);
    let scan = ScanBuilder::hours_ago(2, &[])
        .with_collector_scope(json!({"change_checks": {"ecosystems": ["npm"], "periods": []}}))
        .with_package(build_cache_entry("fern-pad@1.2.3", Some(download_time)))
        .with_package(merge_json(build_package("moss-ui@0.1.0"), json!({"package_source": "workspace"})));
    assert_ingest_alerts(scan.to_ndjson_with_baseline(), "npm:fern-pad@1.2.3");
    let report = ScanBuilder::hours_ago(1, &["fern-cli@2.0.0"]).into_change_report();
    assert_ingest_alerts(report.to_ndjson(), "npm:fern-cli@2.0.0");

    let analyst = stack.create_cli(SKEP, "Analyst");
    let output = analyst.run(&["exposure", "--watch", "worm", "--format", "ndjson"]).assert_exit_code(1);
    let mut rows = select_columns(&parse_json_lines(&output.stdout), "normalized_name state evidence last_download_at");
    rows.sort();
    let cached_row = format!(r#"fern-pad sighted ["cached"] {download_time:.9}"#);
    assert_eq!(rows, [r#"fern-cli sighted ["locked"] null"#, &cached_row]);
    assert_eq!(analyst.query_columns(&["who", "moss-ui"], "package_sources"), [r#"["workspace"]"#]);
    assert_eq!(analyst.query_columns(&["endpoints"], "change_checks"), ["true"; 2]);
    analyst.run_with_stdin(&["exposure", "-"], "npm:absent@1.0.0").assert_exit_code(0);
    // `verify` compares every attribute in DynamoDB with the projection of raw.
    operator.run(&["verify"]).assert_exit_code(0);
}
