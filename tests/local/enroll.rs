//! Tests `skep enroll` and `skep revoke`.

use std::{fs, os::unix::fs::PermissionsExt};

use skep_test_support::{http::PostRequest, scan_builder::ScanBuilder};

use crate::harness::{fixtures::create_cli, uploads::send_request};

#[test]
fn printed_command_quotes_the_id_and_passes_the_credential_by_environment() {
    let skep = create_cli();
    let device_id = "it's $(touch x) a/b";
    skep.write_file("bin/skep-agent", "#!/bin/sh\necho \"$SKEP_DEVICE_ID|$SKEP_URL|$SKEP_CREDENTIAL|$*\"");
    fs::set_permissions(skep.path("bin/skep-agent"), fs::Permissions::from_mode(0o755)).unwrap();
    let printed_command = skep.run(&["enroll", device_id, "--url", "https://skep.example/"]).assert_exit_code(0).stdout;
    let output = skep.run_shell(&format!("PATH=$PWD/bin:$PATH\n{printed_command}")).assert_exit_code(0);
    let credential = &skep.query_columns(&["enroll", device_id], "credential")[0];
    let url = "https://skep.example/v1/ingest/it%27s%20%24%28touch%20x%29%20a%2Fb";
    assert_eq!(output.stdout, format!("{device_id}|{url}|{credential}|scan\n"));
}

#[test]
fn enrolled_device_is_never_seen_until_it_reports() {
    let skep = create_cli();
    skep.write_file("devices.csv", "Laptops\n\nName;Serial Number\nana;DEV-1\nbo;DEV-2\ncy;DEV-3\n");
    let csv = skep.run(&["enroll", "--from", "devices.csv", "--format", "csv"]).assert_exit_code(0).stdout;
    assert!(csv.starts_with("device_id,url,credential,command\nDEV-1,http://127.0.0.1:8471/v1/ingest/DEV-1,"));
    skep.ingest(&ScanBuilder::hours_ago(1, &["a@1"]).to_ndjson());
    skep.run(&["revoke", "DEV-3"]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["endpoints"], "endpoint_id state"), ["DEV-1 fresh", "DEV-2 never_seen"]);
}

#[test]
fn placeholder_id_cannot_be_enrolled() {
    let skep = create_cli();
    skep.run(&["enroll", "DEV-1", "unknown"]).assert_exit_code(2).assert_stderr_contains("unknown");
}

#[test]
fn device_that_was_never_enrolled_cannot_be_revoked() {
    let skep = create_cli();
    skep.run(&["enroll", "DEV-1"]).assert_exit_code(0);
    skep.run(&["revoke", "dev-1"]).assert_exit_code(2).assert_stderr_contains("dev-1");
}

#[test]
fn printed_url_is_that_of_the_running_server() {
    let skep = create_cli();
    let server = skep.start_server();
    let row = skep.query_rows(&["enroll", "DEV-1"]).remove(0);
    assert_eq!(row["url"], format!("{}/v1/ingest/DEV-1", server.url));
    let post = PostRequest::new(row["url"].as_str().unwrap(), ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    assert_eq!(send_request(post.with_bearer_token(row["credential"].as_str().unwrap())), 202);

    // The port was ephemeral, so `enroll` falls back to the default URL and warns about it.
    drop(server);
    let output = skep.run(&["enroll", "DEV-1"]).assert_exit_code(0).assert_stderr_contains("127.0.0.1:8471");
    assert!(output.stdout.contains("http://127.0.0.1:8471/v1/ingest/DEV-1"), "{}", output.stdout);
}

#[test]
fn markdown_around_a_device_list_is_neither_enrolled_nor_imported() {
    let skep = create_cli();
    skep.run_with_stdin(&["enroll", "--from", "-"], "```\nDEV-1\n```\nThanks\n")
        .assert_exit_code(0)
        .assert_stderr_contains("line 4");
    let export = "```csv\nComputer Name,Serial Number\nlaptop-1,DEV-1\nlaptop-2,DEV-2\n```\nThanks\n";
    skep.run_with_stdin(&["devices", "import", "-"], export).assert_exit_code(0).assert_stderr_contains("line 6");
    assert_eq!(skep.query_columns(&["endpoints"], "endpoint_id"), ["DEV-1", "DEV-2"]);
}
