//! Feed updates on a stack, run by the feed function under its own IAM role.

use serde_json::json;
use skep_test_support::{
    command::TestCli,
    emulator::{EmulatedStack, run_aws},
    feed_urls::{
        FIXTURE_ARCHIVE, assert_fixture_decisions_apply, assert_no_credential_in_output, list_files_with_credentials,
        start_fixture_server,
    },
    feeds::OsvFeedFixture,
    formats,
    osv::MockOsvServer,
};

use crate::SKEP;

/// Runs `test_body` on a stack that follows a mock OSV mirror, and asserts that the mirror's credential is not exposed.
fn run_with_osv_feed(name: &str, test_body: fn(&OsvFeedFixture)) {
    let osv = MockOsvServer::default();
    osv.lock_state().requires_credentials = true;
    let stack = EmulatedStack::deploy(name, &[("FollowOsv", "true"), ("OsvUrl", &osv.format_secret_url(""))]);
    // `test_body` asserts on the effect of each update, so no scheduled update may run between its steps.
    run_aws(&["events", "disable-rule", "--name", &stack.get_physical_resource_id("FeedRounds")]);
    let update_feeds = || {
        let response = stack.invoke_function("Feed", &json!({}));
        response["failures"].as_array().unwrap_or_else(|| panic!("{response}")).is_empty()
    };
    let cli = stack.create_cli(SKEP, "Operator");
    test_body(&OsvFeedFixture {
        cli: &cli,
        osv_server: &osv,
        update_feeds: &update_feeds,
        wait_for_promotion: &|| stack.wait_until_queues_empty(),
    });
    let description = run_aws(&["cloudformation", "describe-stacks", "--stack-name", name]);
    let function =
        run_aws(&["lambda", "get-function-configuration", "--function-name", &stack.get_physical_resource_id("Feed")]);
    assert!(!format!("{description} {function}").contains("SECRETDIR"));
    cli.run(&["watch", "remove", "osv"]).assert_exit_code(2).assert_stderr_contains("FollowOsv=false");
    assert!(
        stack
            .create_cli(SKEP, "Analyst")
            .query_columns(&["alerts"], "state sent_to")
            .contains(&r#"sent ["siem","topic"]"#.into())
    );
}

#[test]
fn advisory_matches_past_and_later_scans_until_it_is_withdrawn() {
    run_with_osv_feed("feed", |fixture| fixture.assert_advisory_lifecycle_raises_alerts());
}

#[test]
fn failed_feed_updates_retain_entries() {
    run_with_osv_feed("failing-feed", |fixture| fixture.assert_failed_updates_retain_entries());
}

/// Downloads every object version that could have a feed's URL into `directory`, and lists those with a credential.
fn list_versions_with_credentials(stack: &EmulatedStack, cli: &TestCli, directory: &str) -> Vec<String> {
    let script = r#"
import boto3, os, sys
s3, (bucket, directory) = boto3.client("s3"), sys.argv[1:]
os.mkdir(directory)
for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket):
    for version in page.get("Versions", []):
        body = s3.get_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])["Body"].read()
        name = f"{version['IsLatest']} {version['Key']} {version['VersionId']}".replace("/", " ")
        open(f"{directory}/{name}", "wb").write(body)
"#;
    cli.write_file("download_versions.py", script);
    TestCli::new_local(SKEP)
        .run_shell(&format!(
            "cd {}; python3 download_versions.py {} {directory}",
            cli.path("").display(),
            stack.output("DataBucket")
        ))
        .assert_exit_code(0);
    list_files_with_credentials(&cli.path(directory))
}

#[test]
fn format_3_feeds_work_before_and_after_the_migration_and_no_version_keeps_a_credential() {
    let server = start_fixture_server();
    let stack = EmulatedStack::deploy("feed-urls", &[("OsvUrl", &format!("{}/SECRETMIRROR", server.url))]);
    let operator = stack.create_cli(SKEP, "Operator");
    let analyst = stack.create_cli(SKEP, "Analyst");
    formats::extract_format_fixture(&operator, FIXTURE_ARCHIVE);
    let data_directory = operator.path("data");
    let bucket = format!("s3://{}", stack.output("DataBucket"));
    run_aws(&[
        "s3",
        "sync",
        "--quiet",
        "--exclude",
        "locks/*",
        "--exclude",
        "tables.*",
        data_directory.to_str().unwrap(),
        &bucket,
    ]);
    operator.run(&["rebuild"]).assert_exit_code(0);
    let take_alerts = stack.subscribe_to_alerts();

    // No function may migrate the log, so the feed function reads the URLs from there.
    assert_fixture_decisions_apply(&analyst);
    assert_eq!(stack.invoke_function("Feed", &json!({}))["failures"], json!([]));
    assert_fixture_decisions_apply(&analyst);
    assert!(
        list_versions_with_credentials(&stack, &operator, "before")
            .iter()
            .any(|name| name.starts_with("True decisions"))
    );

    operator.run(&["watch", "update"]).assert_exit_code(0).assert_stderr_contains("ErasePolicy");
    let versions = list_versions_with_credentials(&stack, &operator, "migrated");
    assert!(!versions.is_empty() && versions.iter().all(|name| name.starts_with("False")), "{versions:?}");
    stack.create_cli(SKEP, "Operator+Erase").run(&["watch", "update"]).assert_exit_code(0);

    server.lock_state().export.file_overrides.insert("new.txt".into(), "other@1.0.0\n".into());
    operator.run(&["watch", "add", "new", &server.format_secret_url("new.txt")]).assert_exit_code(0);
    assert_eq!(stack.invoke_function("Feed", &json!({}))["failures"], json!([]));
    assert_eq!(list_versions_with_credentials(&stack, &operator, "purged"), [""; 0]);
    assert_fixture_decisions_apply(&analyst);
    assert_no_credential_in_output(&analyst, "worm");
    assert_eq!(take_alerts(), [""; 0]);
}
