//! Tests the scanner catalog that `skep catalog` writes: its schema version, entries and names.

use serde_json::{Value, json};
use skep_test_support::command::select_columns;

use crate::harness::fixtures::create_cli;

/// Returns the schema version, each entry's package and versions, and standard error.
fn run_catalog(list: &str) -> (String, Vec<String>, String) {
    let output = create_cli().run_with_stdin(&["catalog", "-"], list).assert_exit_code(0);
    let catalog: Value = serde_json::from_str(&output.stdout).unwrap();
    let entries = select_columns(catalog["entries"].as_array().unwrap(), "package versions");
    (catalog["schema_version"].as_str().unwrap().into(), entries, output.stderr)
}

#[test]
fn default_schema_is_the_oldest_that_omits_no_version() {
    let cases = [
        ("npm:b@2.0.0", "0.1.0", r#"b ["2.0.0"]"#),
        ("npm:b", "0.2.0", r#"b ["*"]"#),
        ("npm:b@>=2.0.0", "0.2.0", r#"b ["*"]"#),
    ];
    for (line, expected_schema, expected_entry) in cases {
        let (schema, entries, stderr) = run_catalog(&format!("npm:a@1.0.0\n{line}"));
        assert_eq!(schema, expected_schema, "{line}");
        assert_eq!(entries, [r#"a ["1.0.0"]"#, expected_entry]);
        assert_eq!(stderr.contains("v0.2.0"), expected_schema == "0.2.0", "{stderr}");
    }
}

#[test]
fn npm_names_keep_their_letter_case_in_every_list_format() {
    let names = ["@Fern/Util", "FernStream", "fernstream"];
    let affected = names.map(|name| json!({"package": {"ecosystem": "npm", "name": name}, "versions": ["1.0.0"]}));
    let entries = names.map(|name| json!({"id": "X-1", "ecosystem": "npm", "package": name, "versions": ["1.0.0"]}));
    let lists = [
        names.map(|name| format!("npm:{name}@1.0.0\n")).concat(),
        names.map(|name| format!("pkg:npm/{name}@1.0.0\n")).concat(),
        format!("ecosystem,package,version\n{}", names.map(|name| format!("npm,{name},1.0.0\n")).concat()),
        json!({"id": "MAL-2026-1", "modified": "2026-01-01T00:00:00Z", "affected": affected}).to_string(),
        json!({"schema_version": "0.1.0", "entries": entries}).to_string(),
    ];
    let expected = names.map(|name| format!(r#"{name} ["1.0.0"]"#));
    for list in lists {
        let (_, entries, _) = run_catalog(&list);
        assert_eq!(entries, expected, "{list}");
    }
}

#[test]
fn catalog_has_expressible_entries_and_warns_about_the_rest() {
    let list = "npm:a@v1.0.0\ngo:example.com/b@1.2.3\npypi:c>=2.0\nnpm:@s/*";
    let write_catalog = |schema: &[&str]| {
        let output = create_cli().run_with_stdin(&[&["catalog", "-"], schema].concat(), list).assert_exit_code(0);
        (serde_json::from_str::<Value>(&output.stdout).unwrap(), output.assert_stderr_contains("npm:@s/*@*"))
    };
    let build_entry = |ecosystem, package, versions: &[&str]| json!({"id": "standard input", "ecosystem": ecosystem, "package": package, "versions": versions});
    let entries = [
        build_entry("go", "example.com/b", &["1.2.3", "v1.2.3"]),
        build_entry("npm", "a", &["1.0.0"]),
        build_entry("pypi", "c", &["*"]),
    ];

    let (json, output) = write_catalog(&["--schema", "0.1.0"]);
    assert_eq!(json, json!({"schema_version": "0.1.0", "entries": entries[..2]}));
    output.assert_stderr_contains("0.1.0").assert_stderr_contains("pypi:c@>=2.0");
    let (json, output) = write_catalog(&["--schema", "0.2.0"]);
    assert_eq!(json, json!({"schema_version": "0.2.0", "entries": entries}));
    output.assert_stderr_contains("pypi:c@>=2.0");
}

#[test]
fn catalog_of_a_watched_list_keeps_its_names_and_severities() {
    let entry = json!({"id": "X-1", "ecosystem": "npm", "package": "a", "versions": ["1.0.0"], "name": "A worm", "severity": "critical"});
    let skep = create_cli();
    let list = json!({"schema_version": "0.1.0", "entries": [entry]});
    skep.run_with_stdin(&["watch", "add", "worm", "-"], list.to_string()).assert_exit_code(0);
    assert_eq!(
        serde_json::from_str::<Value>(&skep.run(&["catalog", "--watch", "worm"]).assert_exit_code(0).stdout).unwrap(),
        list
    );
}
