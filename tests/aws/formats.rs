//! Compatibility with the objects and tables that other releases wrote to a stack.

use serde_json::{Value, json};
use skep_test_support::{
    command::parse_json_lines,
    emulator::{EmulatedStack, run_aws},
    formats,
    scan_builder::merge_json,
};

use crate::SKEP;

/// The only fixture whose streams need no upgrade.
const CURRENT_FORMAT_FIXTURE: &str = "stack-5.zip";
const STATUS_TABLE: &str = "inventory_endpoints";
const MAX_BATCH_WRITE_ITEMS: usize = 25;

#[test]
fn every_released_table_format_is_upgraded_and_a_newer_one_is_rejected() {
    for name in formats::list_format_fixtures("stack-") {
        let stack = EmulatedStack::deploy(name.trim_end_matches(".zip"), &[]);
        let cli = stack.create_cli(SKEP, "Operator");
        formats::extract_format_fixture(&cli, &name);
        let bucket = format!("s3://{}", stack.output("DataBucket"));
        run_aws(&["s3", "sync", "--quiet", cli.path("data").to_str().unwrap(), &bucket]);

        let load_items = |table: &str| -> Vec<Value> {
            serde_json::from_slice(&std::fs::read(cli.path(format!("tables/{table}"))).unwrap()).unwrap()
        };
        let put_items = |table: &str, items: &[Value]| {
            let puts: Vec<_> = items.iter().map(|item| json!({"PutRequest": {"Item": item}})).collect();
            let request = json!({format!("{}-{table}", stack.name): puts});
            run_aws(&["dynamodb", "batch-write-item", "--request-items", &request.to_string()]);
        };
        for file in std::fs::read_dir(cli.path("tables")).unwrap() {
            let table = file.unwrap().file_name().into_string().unwrap();
            for batch in load_items(&table).chunks(MAX_BATCH_WRITE_ITEMS) {
                put_items(&table, batch);
            }
        }
        let take_alerts = stack.subscribe_to_alerts();
        formats::assert_listings_match_fixture(&cli);
        // The fixture's scans are old. Without a long TTL, the `stale` cause would take precedence over `updating`.
        let args = ["exposure", "-", "--project-ttl", "36500d", "--unvouched", "--format", "ndjson"];
        let uncovered = parse_json_lines(&cli.run_with_stdin(&args, "none@1").assert_exit_code(4).stdout);
        let is_updating = uncovered.iter().any(|row| row["causes"].as_array().unwrap().contains(&json!("updating")));
        assert_eq!(is_updating, name != CURRENT_FORMAT_FIXTURE, "{uncovered:?}");
        if name == CURRENT_FORMAT_FIXTURE {
            formats::assert_checked_period_covers_its_window(&cli);
        }

        // Simulate a writer that crashed during its lease on every second stream. Upkeep must still upgrade them.
        let dirty_statuses = load_items(STATUS_TABLE)
            .into_iter()
            .step_by(2)
            .map(|status| merge_json(status, json!({"dirty": {"BOOL": true}})));
        put_items(STATUS_TABLE, &dirty_statuses.collect::<Vec<_>>());
        assert_eq!(stack.invoke_function("Upkeep", &json!({})), json!({"behind": []}));
        stack.wait_until_queues_empty();
        assert_eq!(cli.query_columns(&["status"], "updating behind"), ["0 []"]);
        formats::assert_listings_match_after_verify_and_rebuild(&cli);
        assert_eq!(take_alerts(), [""; 0]);

        let mut status = load_items(STATUS_TABLE).remove(0);
        status["format"] = json!({"N": "99"});
        put_items(STATUS_TABLE, &[status]);
        cli.run(&["endpoints"]).assert_exit_code(3).assert_stderr_contains("format 99");
    }
}
