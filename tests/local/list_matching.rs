//! Tests how search terms and advisory lists are matched, and which list problems prevent a clear answer.

use serde_json::json;
use skep_advisories::{AdvisoryList, ListFiles};
use skep_query::{CoverageRequirements, ExposureQuery, QueryService};
use skep_shared::{Time, projection::WindowPresence, tables::Table};
use skep_test_support::{
    command::TestCli,
    contract::land_and_promote,
    memory_store::InMemoryStore,
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson, timestamp_at_hour},
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{CommandOutputExt, assert_contains_all},
    fixtures::create_cli_with_scans,
    queries::{join_values, run_exposure, select_output_columns},
};

fn create_store() -> TestCli {
    create_cli_with_scans(
        &ScanBuilder::hours_ago(1, &["quill-tint@5.6.1", "quillery@1.0.0", "once@1.4.0"]).to_ndjson_with_baseline(),
    )
}

#[test]
fn search_term_is_parsed_like_a_list() {
    let skep = create_store();
    for search_term in [
        &["quill-tint@5.6.0 quill-tint@5.6.1"][..],
        &["other", "quill-tint"],
        &["\"quill-tint\""],
        &["quill-tint,5.6.1"],
        &["npm install quill-tint@5.6.1"],
        &["Quill-Tint", "5.6.1", "--ecosystem", "npm"],
        &["https://packages.example/package/quill-tint"],
    ] {
        assert_eq!(
            skep.query_columns(&[&["who"], search_term].concat(), "normalized_name"),
            ["quill-tint"],
            "{search_term:?}"
        );
    }
}

#[test]
fn unknown_advisory_id_or_invalid_name_is_rejected() {
    let skep = create_store();
    for id in ["GHSA-aaaa-bbbb-cccc", "CVE-2026-12345"] {
        skep.run(&["who", id]).assert_exit_code(2).assert_stderr_contains(id);
    }
    for invalid_name in ["5.6.1", "what is this?"] {
        skep.run(&["who", invalid_name]).assert_exit_code(2).assert_stderr_contains("package");
    }
}

#[test]
fn misspelled_name_gets_a_suggestion() {
    let skep = create_store();
    for misspelling in ["quil-tint", "quill_tint@5.6.1", "qiull-tint"] {
        skep.run(&["who", misspelling]).assert_exit_code(0).assert_stderr_contains("quill-tint");
    }
}

#[test]
fn unknown_ecosystem_is_rejected() {
    let skep = create_store();
    skep.run(&["who", "quill-tint", "--ecosystem", "nmp"]).assert_exit_code(2).assert_stderr_contains("nmp");
    skep.run_with_stdin(&["exposure", "-", "--ecosystem", "nmp"], "quill-tint")
        .assert_exit_code(2)
        .assert_stderr_contains("nmp");
}

#[test]
fn display_name_server_label_and_host_are_possible_matches() {
    let id = "abcdefgh".repeat(4);
    let packages = vec![
        merge_json(build_package(&format!("browser-extension:{id}@1.0")), json!({"package_name": "Moss Reader"})),
        merge_json(build_package("mcp:@moss/server@"), json!({"server_name": "mossmail"})),
        merge_json(build_package("mcp:notes@"), json!({"requested_spec": "https://mcp.moss.example"})),
    ];
    let skep = create_cli_with_scans(&ScanBuilder { packages, ..ScanBuilder::hours_ago(1, &[]) }.to_ndjson());
    for (search_term, name) in [("moss reader", &*id), ("mossmail", "@moss/server"), ("mcp.moss.example", "notes")] {
        assert_eq!(skep.query_columns(&["who", search_term], "normalized_name match"), [format!("{name} possible")]);
    }
}

#[test]
fn package_name_embedded_in_another_field_matches() {
    let packages = vec![
        build_package("mcp:tool==1.82.7@"),
        merge_json(build_package("alias@1"), json!({"version": "npm:tint@4.1.1"})),
        build_package("@s/grid@2.0.1_abcdef"),
    ];
    let skep = create_cli_with_scans(&ScanBuilder { packages, ..ScanBuilder::hours_ago(1, &[]) }.to_ndjson());
    for (spec, expected) in
        [("pypi:tool@1.82.7", "tool==1.82.7 pinned"), ("tint@4.1.1", "alias exact"), ("@s/grid@2.0.1", "@s/grid exact")]
    {
        assert_eq!(skep.query_columns(&["who", spec], "normalized_name match"), [expected]);
    }
    assert!(skep.query_rows(&["who", "pypi:tool@1.82.6"]).is_empty());
}

#[test]
fn mention_is_not_clear_until_dismissed() {
    let skep = create_store();
    let post = "other@1.0.0\nWe hear that quillery was hit more than once.\n";
    skep.run_with_stdin(&["watch", "add", "worm", "-"], post).assert_exit_code(0);
    let run_worm_exposure = || skep.run(&["exposure", "--watch", "worm"]);
    run_worm_exposure().assert_exit_code(4).assert_stderr_contains("quillery: standard input:2: We hear");

    skep.run(&["dismiss", "once-more", "--watch", "worm", "--why", "x"]).assert_exit_code(2);
    skep.run(&["dismiss", "quillery", "--watch", "worm", "--why", "a company"]).assert_exit_code(0);
    run_worm_exposure().assert_exit_code(0);
    run_exposure(&skep, post).assert_exit_code(4);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], format!("more@1.0.0\n{post}")).assert_exit_code(0);
    run_worm_exposure().assert_exit_code(0);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], format!("{post}Now remove quillery at once."))
        .assert_exit_code(0);
    run_worm_exposure().assert_exit_code(4);
}

#[test]
fn unscanned_ecosystem_is_not_clear_until_dismissed() {
    let skep = create_store();
    let list = "npm:other@1.0.0\nnuget:Moss.Core@1.0.0\n";
    run_exposure(&skep, list).assert_exit_code(4).assert_stderr_contains("nuget");
    skep.run_with_stdin(&["dismiss", "nuget", "-", "--why", "no .NET here"], list).assert_exit_code(0);
    run_exposure(&skep, list).assert_exit_code(0);
    skep.ingest(&ScanBuilder::hours_ago(1, &["nuget:moss.core@1.0.0"]).with_device_id("DEV-2").to_ndjson());
    run_exposure(&skep, list).assert_exit_code(1);
}

#[test]
fn single_page_of_a_paginated_response_is_not_clear() {
    let record =
        json!({"id": "MAL-1", "affected": [{"package": {"ecosystem": "npm", "name": "other"}, "versions": ["1.0.0"]}]});
    run_exposure(&create_store(), &json!({"vulns": [record], "next_page_token": "x"}).to_string())
        .assert_exit_code(4)
        .assert_stderr_contains("page");
}

#[test]
fn list_directory_excludes_its_readme() {
    let skep = create_store();
    skep.write_file("lists/README.md", "Write each as quill-tint@5.6.1");
    skep.write_file("lists/a.txt", "other@1.0.0\nfoo bar baz");

    skep.run(&["exposure", "lists"]).assert_exit_code(0);

    assert_eq!(
        skep.query_columns(&["exposure", "lists", "--entries"], "file line kind name"),
        ["lists/a.txt 1 entry other", "lists/a.txt 2 searched "]
    );
}

#[test]
fn list_file_without_entries_is_rejected_among_valid_lists() {
    let skep = create_store();
    skep.write_file("lists/a.txt", "other@1.0.0\nfoo bar baz");
    skep.write_file("empty.txt", "Nothing to see.");
    skep.run(&["exposure", "lists", "empty.txt"]).assert_exit_code(2).assert_stderr_contains("empty.txt");
}

#[tokio::test]
async fn long_list_queries_only_names_in_the_name_index() {
    let memory = InMemoryStore::default();
    land_and_promote(&memory.to_store(), &ScanBuilder::at_hour(1, &["held@1.0.0", "unlisted@1.0.0"]).to_ndjson())
        .await
        .unwrap();
    let text = (0..300).map(|index| format!("absent-{index}@1.0.0\n")).collect::<String>() + "held@1.0.0";
    let list = AdvisoryList::parse(&ListFiles::from_file("list", text), None, Default::default()).unwrap().into();
    assert_eq!(QueryService::new(memory.to_store()).find_exposures(&list, &Default::default()).await.unwrap().len(), 1);
    assert_eq!(memory.lock_state().queried_names, ["held"]);

    let endpoint_filter = skep_query::QueryFilter { endpoint_ids: Some(["DEV-1".into()].into()), ..Default::default() };
    assert_eq!(QueryService::new(memory.to_store()).find_exposures(&list, &endpoint_filter).await.unwrap().len(), 1);
    assert_eq!(memory.lock_state().queried_names, ["held"], "a query for one machine must not query by name");
}

#[test]
fn many_uncovered_machines_are_abbreviated_in_text_and_listed_as_rows() {
    let skep = create_cli_with_scans(&scans_to_ndjson(
        &(0..25)
            .map(|index| ScanBuilder::hours_ago(200, &["a@1.0.0"]).with_device_id(&format!("M-{index:02}")))
            .collect::<Vec<_>>(),
    ));
    let summary =
        run_exposure(&skep, "b@1.0.0").assert_exit_code(4).assert_stderr_has_number(25).assert_stderr_has_number(22);
    assert_contains_all(&summary.stderr, &["M-00, M-01, M-02"]);
    assert!(!summary.stderr.contains("M-03"), "{}", summary.stderr);
    let output =
        skep.run_with_stdin(&["exposure", "-", "--unvouched", "--format", "ndjson"], "b@1.0.0").assert_exit_code(4);
    assert_eq!(select_output_columns(&output, "standing"), ["stale"; 25]);
}

#[test]
fn later_scan_alerts_on_structured_entries_and_free_text_matches() {
    let skep = create_store();
    let webhook = MockWebhook::start_json(&skep);
    let take_matches = || {
        let mut matches = Vec::new();
        for alert in webhook.take_json_messages() {
            for event in alert["events"].as_array().unwrap() {
                matches.push(join_values(&[
                    &event["machine"]["endpoint_id"],
                    &event["package"]["name"],
                    &event["match"],
                ]));
            }
        }
        matches.sort();
        matches
    };
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "sure@1.0.0\nThen came moss_kit-2.0.0-py3-none-any.whl")
        .assert_exit_code(0);
    skep.ingest(&ScanBuilder::hours_ago(0, &["pypi:moss-kit@2.0.0"]).with_device_id("two").to_ndjson());
    assert_eq!(take_matches(), ["two moss-kit possible"]);
    skep.ingest(&ScanBuilder::hours_ago(0, &["pypi:moss-kit@2.0.0", "sure@1.0.0"]).with_device_id("three").to_ndjson());
    assert_eq!(take_matches(), ["three moss-kit possible", "three sure exact"]);
}

#[tokio::test]
async fn row_without_stream_status_or_ledger_is_maybe_in_any_window() {
    let memory = InMemoryStore::default();
    land_and_promote(&memory.to_store(), &ScanBuilder::at_hour(1, &["needle@1.0.0"]).to_ndjson()).await.unwrap();
    memory.lock_state().objects.retain(|key, _| !key.starts_with("ledgers/"));
    memory.lock_state().rows.retain(|(table, ..), _| *table != Table::Endpoints);

    let list = AdvisoryList::parse(&ListFiles::from_file("list", "needle@1.0.0".to_owned()), None, Default::default())
        .unwrap();
    let requirements = CoverageRequirements {
        window: Some(Time(timestamp_at_hour(0))..=Time(timestamp_at_hour(2))),
        ..CoverageRequirements::default()
    };
    let result =
        QueryService::new(memory.to_store()).run_exposure_query(ExposureQuery::new(list, requirements)).await.unwrap();
    assert_eq!(result.matches.rows[0].window_presence, Some(WindowPresence::Maybe));
}
