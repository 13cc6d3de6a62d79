//! The functions' responses to the sample events in `events/`.

use std::{fs, process::Command};

use serde_json::{Value, json};
use skep_test_support::{
    command::{TestCli, run_process},
    emulator::EmulatedStack,
    get_repository_path,
};

use crate::SKEP;

/// Deploys a stack and runs `events/seed`, which disables its triggers and stores the objects that the events name.
fn deploy_seeded_stack(name: &str) -> EmulatedStack {
    let stack = EmulatedStack::deploy(name, &[("FleetKey", "example-secret")]);
    run_process(Command::new(get_repository_path("events/seed")).arg(name), b"").assert_exit_code(0);
    stack
}

fn load_sample_event(name: &str) -> Value {
    serde_json::from_slice(&fs::read(get_repository_path(&format!("events/{name}.json"))).unwrap()).unwrap()
}

#[test]
fn every_sample_event_is_processed() {
    let stack = deploy_seeded_stack("events");
    let success = json!({"batchItemFailures": []});
    let cli = TestCli::new_on_stack(SKEP, "events");
    let count_summaries = || cli.query_columns(&["raw", "--type", "scan_summary"], "endpoint_id").len();
    let mut sent_files = Vec::new();
    let mut send_event = |function, name: &'static str| {
        sent_files.push(format!("{name}.json"));
        stack.invoke_function(function, &load_sample_event(name))
    };

    assert_eq!(count_summaries(), 1);
    assert_eq!(send_event("Land", "land-s3"), success);
    assert_eq!(count_summaries(), 3);
    assert_eq!(send_event("Land", "land-sqs"), success);
    assert_eq!(count_summaries(), 13);
    assert_eq!(send_event("Promote", "promote-s3"), success);
    assert_eq!(cli.query_columns(&["runs"], "endpoint_id outcome"), ["DEV-03 promoted"]);
    assert_eq!(send_event("Promote", "promote-sqs"), success);
    for (name, record_count) in [("receive-plain", "1"), ("receive-gzip", "4")] {
        let response = send_event("Receive", name);
        assert_eq!(response["statusCode"], 202);
        // The body states the numbers of records and of quarantined lines.
        let counts: Vec<_> = response["body"].as_str().unwrap().matches(char::is_numeric).collect();
        assert_eq!(counts, [record_count, "0"], "{response}");
    }
    assert_eq!(send_event("Upkeep", "upkeep"), json!({"behind": []}));
    assert_eq!(send_event("Feed", "feed"), json!({"changes": 0, "failures": []}));

    let files = fs::read_dir(get_repository_path("events"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    assert!(files.filter(|name| name.ends_with(".json")).all(|name| sent_files.contains(&name)));
    assert_eq!(
        stack.invoke_function("Land", &load_sample_event("land-s3")),
        success,
        "a duplicate event succeeds although its upload was deleted"
    );
}

#[test]
fn invalid_message_does_not_fail_the_rest_of_its_batch() {
    let stack = deploy_seeded_stack("failures");
    for (function, name) in [("Land", "land-sqs"), ("Promote", "promote-sqs")] {
        let mut event = load_sample_event(name);
        event["Records"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"messageId": "bad", "receiptHandle": "h", "body": "{"}));
        assert_eq!(stack.invoke_function(function, &event), json!({"batchItemFailures": [{"itemIdentifier": "bad"}]}));
        let response = stack.invoke_function(function, &json!({"not": "an event"}));
        assert!(response["errorMessage"].as_str().unwrap().contains("Records"), "{response}");
    }
    let cli = TestCli::new_on_stack(SKEP, "failures");
    assert_eq!(cli.query_rows(&["raw", "--type", "scan_summary"]).len(), 11);
    assert_eq!(cli.query_rows(&["runs"]).len(), 1);
}
