//! Inventory, export, merge and erasure on a stack, and the exports' compatibility with third-party tools.

use serde_json::{Value, json};
use skep_shared::tables::Table;
use skep_test_support::{
    command::TestCli,
    emulator::{EmulatedStack, run_aws},
    erasure::{
        PERSONAL_IDENTIFIERS, append_decompressed_frames, assert_endpoint_is_erased, populate_erasure_fixture,
        query_retained_endpoint,
    },
    fleet, get_repository_path, transcript,
};
use strum::VariantArray;

use crate::SKEP;

const SBOM_VALIDATION_SCRIPT: &str = "
import sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
sys.exit(JsonStrictValidator(SchemaVersion.V1_6).validate_str(open('sbom.json').read()))";

fn deploy_and_create_operator(name: &str) -> TestCli {
    EmulatedStack::deploy(name, &[]).create_cli(SKEP, "Operator")
}

#[test]
fn packages_are_served_from_the_index_that_upkeep_maintains() {
    let stack = EmulatedStack::deploy("packages", &[]);
    fleet::assert_packages_lists_fleet_inventory(&stack.create_cli(SKEP, "Operator"));
    let analyst = stack.create_cli(SKEP, "Analyst");
    let expected_rows = analyst.query_rows(&["packages"]);
    assert_eq!(stack.invoke_function("Upkeep", &json!({})), json!({"behind": []}));

    // Without ledgers, the rows can only come from the package index.
    run_aws(&["s3", "rm", "--quiet", "--recursive", &format!("s3://{}/ledgers/", stack.output("DataBucket"))]);
    assert_eq!(analyst.query_rows(&["packages"]), expected_rows);
}

#[test]
fn sbom_passes_the_official_schema() {
    let cli = deploy_and_create_operator("sbom");
    let sbom = fleet::assert_sbom_matches_inventory(&cli);
    cli.write_file("validate.py", SBOM_VALIDATION_SCRIPT);
    for (document, expected_exit_code) in [(sbom.replace("\"library\"", "\"libary\""), 1), (sbom, 0)] {
        cli.write_file("sbom.json", document);
        cli.run_shell("python3 validate.py").assert_exit_code(expected_exit_code);
    }
}

#[test]
fn cursor_returns_each_change_once_including_late_runs() {
    fleet::assert_cursor_returns_each_change_once(&deploy_and_create_operator("cursor"));
}

#[test]
fn merge_joins_two_histories_and_can_be_undone() {
    fleet::assert_merge_joins_endpoint_histories(&deploy_and_create_operator("merge"));
}

#[test]
fn recipe_loads_listings_and_raw_into_duckdb() {
    let stack = EmulatedStack::deploy("sql", &[]);
    let local_cli = TestCli::new_local(SKEP);
    for cli in [&stack.create_cli(SKEP, "Operator"), &local_cli] {
        cli.run(&["ingest", get_repository_path("events/uploads").to_str().unwrap()]).assert_exit_code(0);
        cli.run_with_stdin(
            &["devices", "import", "-"],
            "Serial,Email,Team\nDEV-01,a@example.com,Web\nDEV-09,b@example.com,Data",
        )
        .assert_exit_code(0);
        stack.wait_until_queues_empty();
        let bucket = stack.output("DataBucket");
        cli.run_shell(&format!(
            "if [[ -d data ]]; then ln -s data/raw; else aws s3 sync --quiet s3://{bucket}/raw/ raw/; fi"
        ))
        .assert_exit_code(0);
        transcript::assert_section_transcripts_match(cli, "docs/data.md", "SQL");
    }
}

/// Returns the keys and decompressed bytes of every object version, and every table item.
fn dump_stored_data(stack: &EmulatedStack) -> Vec<u8> {
    let cli = TestCli::new_local(SKEP);
    let script = "
import sys, botocore.session
s3 = botocore.session.get_session().create_client('s3')
for bucket in sys.argv[1:]:
    for page in s3.get_paginator('list_object_versions').paginate(Bucket=bucket):
        for version in page.get('DeleteMarkers', []):
            sys.stdout.buffer.write(version['Key'].encode())
        for version in page.get('Versions', []):
            sys.stdout.buffer.write(version['Key'].encode() + s3.get_object(Bucket=bucket, Key=version['Key'], VersionId=version['VersionId'])['Body'].read())";
    cli.write_file("dump.py", script);
    cli.run_shell(&format!("python3 dump.py {} {} > dump", stack.output("DataBucket"), stack.output("UploadsBucket")))
        .assert_exit_code(0);
    let tables = Table::VARIANTS.iter().map(|table| table.into_str()).chain(["inventory_names"]);
    let items: Value = tables
        .map(|table| run_aws(&["dynamodb", "scan", "--table-name", &format!("{}-{table}", stack.name)]))
        .collect();
    [append_decompressed_frames(&std::fs::read(cli.path("dump")).unwrap()), items.to_string().into()].concat()
}

#[test]
fn erase_requires_erase_policy_and_removes_personal_data_from_every_object_version() {
    let stack = EmulatedStack::deploy("erase", &[]);
    let cli = stack.create_cli(SKEP, "Operator");
    let erase_args = ["erase", "GONE", "--why", "HR-1", "--yes"];
    populate_erasure_fixture(&cli);
    stack.wait_until_queues_empty();
    stack.invoke_function("Upkeep", &json!({}));
    let retained_rows = query_retained_endpoint(&cli);

    cli.run(&erase_args).assert_exit_code(3).assert_stderr_contains("ErasePolicy");
    cli.run(&["exposure", "--watch", "worm"]).assert_exit_code(1);
    let report = cli.query_report(&["--watch", "worm"], "");
    assert_eq!(report["machines"]["has_it_now"], 2);
    assert!(report["complete_until"].is_string(), "the store is not up to date");
    let stored_text = String::from_utf8_lossy_owned(dump_stored_data(&stack));
    assert!(PERSONAL_IDENTIFIERS.iter().all(|identifier| stored_text.contains(identifier)));

    stack.create_cli(SKEP, "Operator+Erase").run(&erase_args).assert_exit_code(0);
    stack.wait_until_queues_empty();
    assert_endpoint_is_erased(&cli, &dump_stored_data(&stack));
    assert_eq!(query_retained_endpoint(&cli), retained_rows);
    cli.run(&["rebuild"]).assert_exit_code(0);
    assert_endpoint_is_erased(&cli, &dump_stored_data(&stack));
}
