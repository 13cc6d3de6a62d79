//! Withdrawal and letter case in OSV's and GitHub's records.

use serde_json::{Value, json};

use crate::parse_list;

fn create_osv_record(package: Value) -> Value {
    json!({"id": "MAL-1", "affected": [{"package": package, "versions": ["1.0.0"]}]})
}

fn create_github_record() -> Value {
    let vulnerability = json!({"package": {"ecosystem": "npm", "name": "Fern"}, "vulnerable_version_range": "= 1.0.0"});
    json!({"ghsa_id": "GHSA-1", "vulnerabilities": [vulnerability]})
}

#[test]
fn only_a_valid_past_time_withdraws_a_record() {
    // `parse_list` sets the time to 2027-01-01.
    for (time, is_withdrawn, scheduled_count) in [
        (json!("2026-12-31T23:59:59Z"), true, 0),
        (json!("2027-01-01T00:00:01Z"), false, 1),
        (json!("0001-01-01T00:00:00Z"), false, 0),
        (json!("1970-01-01T00:00:00Z"), false, 0),
        (json!("1970-01-01T00:00:00-08:00"), false, 0),
        (json!("2026-13-45T00:00:00Z"), false, 0),
        (json!("0"), false, 0),
        (json!(""), false, 0),
        (json!(0), false, 0),
        (json!(false), false, 0),
        (json!(null), false, 0),
    ] {
        let mut osv = create_osv_record(json!({"ecosystem": "npm", "name": "Fern"}));
        let mut github = create_github_record();
        osv["withdrawn"] = time.clone();
        github["withdrawn_at"] = time.clone();
        let yaml = format!("id: MAL-1\nwithdrawn: {time}\naffected: {}\n", osv["affected"]);
        for text in [osv.to_string(), github.to_string(), yaml] {
            let list = parse_list(&text).into_list();
            let patterns: Vec<_> = list.entries.iter().map(|entry| entry.pattern.to_string()).collect();
            assert_eq!(patterns, Vec::from_iter((!is_withdrawn).then_some("npm:Fern@1.0.0")), "{text}");
            assert_eq!(list.scheduled_withdrawals.len(), scheduled_count, "{text}");
        }
    }
}

#[test]
fn only_entries_of_osv_records_have_registry_case() {
    let osv = create_osv_record(json!({"ecosystem": "npm", "name": "Fern"}));
    let entry = json!({"id": "A", "ecosystem": "npm", "package": "Fern", "versions": ["1.0.0"]});
    for (text, expected) in [
        (osv.to_string(), true),
        (json!({"vulns": [osv]}).to_string(), true),
        (format!("id: MAL-1\naffected: {}\n", osv["affected"]), true),
        (create_osv_record(json!({"purl": "pkg:npm/Fern"})).to_string(), true),
        (create_github_record().to_string(), false),
        (json!({"schema_version": "0.1.0", "entries": [entry]}).to_string(), false),
        ("Fern@1.0.0".into(), false),
    ] {
        let list = parse_list(&text).into_list();
        let entries = list.entries.iter().map(|entry| (entry.pattern.name.as_deref(), entry.has_registry_case));
        assert_eq!(Vec::from_iter(entries), [(Some("Fern"), expected)], "{text}");
    }
}
