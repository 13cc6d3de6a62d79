//! Tests that a credential in a package URL is stored in raw and appears nowhere else.

use serde_json::json;
use skep_test_support::{
    scan_builder::{ScanBuilder, build_package, merge_json},
    webhook::MockWebhook,
};

use crate::harness::fixtures::create_cli;

#[test]
fn credential_appears_only_in_raw() {
    // The last four are pnpm keys, which the scanner splits at a `/`.
    let names_and_versions = [
        ("kit", "git+https://ci:EXAMPLETOKEN@git.example/a/b.git#abc"),
        ("kit", "https://files.example/kit-1.0.0.tgz?token=EXAMPLETOKEN"),
        ("kit@git+https://ci:EXAMPLETOKEN@git.example/a", "b.git#abc"),
        ("kit@https://files.example/0000EXAMPLETOKENa/kit/-", "kit-1.0.0.tgz"),
        ("kit@https://files.example", "kit-1.0.0.tgz?token=EXAMPLETOKEN"),
        ("@a/kit@https:", "/ci:EXAMPLETOKEN@files.example/kit-1.0.0.tgz"),
    ];
    let packages = names_and_versions.map(|(name, version)| {
        merge_json(
            build_package("x@1"),
            json!({"package_name": name, "normalized_name": name.to_lowercase(), "version": version}),
        )
    });
    let evidence =
        json!({"catalog_id": "C-1", "evidence": format!("version {}", packages[0]["version"].as_str().unwrap())});
    let scan = ScanBuilder {
        findings: vec![merge_json(packages[0].clone(), evidence)],
        packages: packages.into(),
        ..ScanBuilder::hours_ago(1, &[])
    };

    let skep = create_cli();
    skep.ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson());
    let webhook = MockWebhook::start_json(&skep);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "kit\n@a/kit").assert_exit_code(0);
    let truncated_line = scan.to_ndjson().lines().next().unwrap().trim_end_matches('}').to_owned();
    skep.run_with_stdin(&["ingest", "-"], scan.to_ndjson() + &truncated_line).assert_exit_code(2);

    let mut outputs = webhook.take_messages();
    let listings =
        ["current", "history", "changes", "findings", "packages", "alerts", "quarantine list", "exposure --watch worm"];
    for listing in listings {
        for format in ["ndjson", "table"] {
            outputs.push(skep.run(&listing.split(' ').chain(["--format", format]).collect::<Vec<_>>()).stdout);
        }
    }
    outputs.push(skep.run(&["sbom", "DEV-1"]).stdout);
    outputs.push(String::from_utf8_lossy(&std::fs::read(skep.path("data/tables.sqlite")).unwrap()).into());
    for output in outputs {
        assert!(!output.is_empty(), "{output}");
        assert!(!output.to_lowercase().contains("exampletoken"), "{output}");
    }
    assert_eq!(skep.query_rows(&["who", "kit"]).len(), 5);
    assert!(skep.run(&["raw", "--format", "ndjson"]).stdout.contains("EXAMPLETOKEN"));
}
