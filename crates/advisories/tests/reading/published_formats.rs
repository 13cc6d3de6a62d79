//! Formats in which people publish lists and type queries. Every package name is made up.

use skep_advisories::{AdvisoryList, Matcher};

use crate::{MatchLevel, assert_match_levels, match_package, parse_list};

const EXTENSION_ID: &str = "abcdefghabcdefghabcdefghabcdefgh";

/// Asserts that the list `text` gives a row for each of the space-separated `packages`.
#[track_caller]
fn assert_has_rows(text: &str, packages: &str) {
    let matcher = parse_list(text);
    for package in packages.split(' ') {
        assert!(match_package(&matcher, package) <= MatchLevel::Possible, "{package} has no row");
    }
}

/// Asserts that the list `text` gives no exact match for any of the space-separated `packages`.
#[track_caller]
fn assert_not_exact(text: &str, packages: &str) {
    let matcher = parse_list(text);
    for package in packages.split(' ') {
        assert_ne!(match_package(&matcher, package), MatchLevel::Exact, "{package}");
    }
}

#[test]
fn row_is_found_for_name_that_is_an_english_word() {
    let text = "quill-tint 5.6.1\nless 4.1.1\n";
    assert_has_rows(text, "quill-tint@5.6.1 less@4.1.1");
}

#[test]
fn row_is_found_for_markdown_headings() {
    let text = "- other@1.0.0\n### quill-tint 5.6.1\n### less (4.1.1)\n";
    assert_has_rows(text, "quill-tint@5.6.1 less@4.1.1");
}

#[test]
fn row_is_found_for_numbered_items_without_space() {
    let text = "1.other@1.0.0\n2.quill-tint@5.6.1\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_second_version_in_parentheses() {
    let text = "quill-tint 5.6.0 (and also 5.6.1)\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_word_processor_bullets() {
    let text = "other@1.0.0\n● quill-tint 5.6.1\no\tless 4.1.1\n";
    assert_has_rows(text, "quill-tint@5.6.1 less@4.1.1");
}

#[test]
fn row_is_found_for_non_breaking_hyphen() {
    let text = "other@1.0.0\nquill\u{2011}tint@5.6.1\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_python_extras() {
    let text = "other@1.0.0\nquill-llm[proxy]==1.82.7\n";
    assert_has_rows(text, "pypi:quill-llm@1.82.7");
}

#[test]
fn row_is_found_for_registry_and_store_urls() {
    let text = &format!(
        "other@1.0.0\n\
https://packages.example/package/quill-tint/v/5.6.1\n\
https://store.example/detail/moss-reader/{EXTENSION_ID}\n\
https://market.example/items?itemName=mossy.lint\n"
    );
    assert_has_rows(
        text,
        &format!("quill-tint@5.6.1 browser-extension:{EXTENSION_ID}@24.10.4 editor-extension:mossy.lint@2.63.0"),
    );
}

#[test]
fn row_is_found_for_html_list() {
    let text = "<html><body><ul>\n<li>other@1.0.0</li>\n<li>quill-tint@5.6.1</li>\n</ul></body></html>\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_archive_file_names() {
    let text = "| Date | Package |\n\
|---|---|\n\
| 2026-01-05 | `quill_llm-1.82.7-py3-none-any.whl` |\n\
| 2026-01-06 | `quill-tint-5.6.1.tgz` |\n";
    assert_has_rows(text, "pypi:quill-llm@1.82.7 quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_unclosed_csv_quote() {
    let text = "name,version,note\nother,1.0.0,\"open\nquill-tint,5.6.1,x\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_category_column() {
    let text = "name,version,category\nother,1.0.0,backdoor\nquill-tint,5.6.1,wallet drainer\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_type_column_with_removal_reason() {
    let text = "| Extension Identifier | Type |\n\
|---|---|\n\
| mossy.theme | Malware |\n\
| mossy.lint | Lapsed domain |\n";
    assert_has_rows(text, "editor-extension:mossy.lint@2.63.0");
}

#[test]
fn row_is_found_for_abbreviated_extension_id_column() {
    let text = &format!(
        "EXTID,EXTID-NAME,DATE-DIS,THREAT-TYPE\n\
{EXTENSION_ID},Notely,2026-01-05,adware\n\
hgfedcbahgfedcbahgfedcbahgfedcba,Moss Reader,2026-01-06,spyware\n"
    );
    assert_has_rows(text, &format!("browser-extension:{EXTENSION_ID}@24.10.4"));
}

#[test]
fn row_is_found_for_abbreviated_extension_id_key() {
    let text = &format!(r#"{{"extensions": [{{"ext_id": "{EXTENSION_ID}", "name": "Notely", "browser": "chrome"}}]}}"#);
    assert_has_rows(text, &format!("browser-extension:{EXTENSION_ID}@24.10.4"));
}

#[test]
fn row_is_found_for_extension_ids_beside_packages() {
    let text = &format!(
        r#"{{"extensions": [{{"id": "mossy.lint"}}, {{"id": "{EXTENSION_ID}"}}], "npm_packages": [{{"name": "quill-tint", "malicious_versions": "5.6.1"}}]}}"#
    );
    assert_has_rows(
        text,
        &format!("editor-extension:mossy.lint@2.63.0 browser-extension:{EXTENSION_ID}@24.10.4 quill-tint@5.6.1"),
    );
}

#[test]
fn row_is_found_for_names_under_unknown_key() {
    let text = r#"{"malicious": ["mossy.lint", "mossy.theme"], "search": [{"query": "tool"}]}"#;
    assert_has_rows(text, "editor-extension:mossy.lint@2.63.0");
}

#[test]
fn row_is_found_for_key_that_contains_safe() {
    let text = r#"{"malicious": ["other@1.0.0"], "unsafe": ["quill-tint@5.6.1"]}"#;
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_extension_with_publisher_and_slash() {
    let text = "package_type,package_name,package_version\nvscode-extension,mossy/lint,2.63.0\n";
    assert_has_rows(text, "editor-extension:mossy.lint@2.63.0");
}

#[test]
fn row_is_found_for_extension_title_and_id() {
    let text = &format!("Notely ({EXTENSION_ID})\n");
    assert_has_rows(text, &format!("browser-extension:{EXTENSION_ID}@24.10.4"));
}

#[test]
fn row_is_found_for_extension_directory_name() {
    let text = &format!("{EXTENSION_ID}@24.10.4_0\n");
    assert_has_rows(text, &format!("browser-extension:{EXTENSION_ID}@24.10.4"));
}

#[test]
fn row_is_found_for_firefox_extension_ids() {
    let text = "other@1.0.0\nwallet@mossy.example\n{11111111-2222-3333-4444-555555555555}\n";
    assert_has_rows(
        text,
        "browser-extension:wallet@mossy.example@1.0 browser-extension:{11111111-2222-3333-4444-555555555555}@1.0",
    );
}

#[test]
fn row_is_found_for_homebrew_tap_and_versioned_formula() {
    let text = "homebrew:mossy/tap/mosstool@0.69.4\nmoss@3\n";
    assert_has_rows(text, "homebrew:mosstool@0.69.4 homebrew:moss@3@3.3.1");
}

#[test]
fn row_is_found_for_go_module_without_major_suffix() {
    let text = "go:example.com/evil/bolt@v2.0.1\n";
    assert_has_rows(text, "go:example.com/evil/bolt/v2@v2.0.1");
}

#[test]
fn row_is_found_for_go_module_by_last_segment() {
    let text = "## Go modules, all under example.com/mosscorp\n- `net-helper`\n";
    assert_has_rows(text, "go:example.com/mosscorp/net-helper@v0.1.0");
}

#[test]
fn row_is_found_for_range_from_zero() {
    let text = "ecosystem,name,version\ngo,example.com/evil/bolt,>= 0\n";
    assert_has_rows(text, "go:example.com/evil/bolt@v0.0.0-20260805081246-648cd8543c4f");
}

#[test]
fn row_is_found_for_open_interval() {
    let text = "name,version\nquill-tint,\"[0,]\"\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_closed_interval() {
    let text = "name,version\nquill-tint,\"[5.0.0,6.0.0]\"\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_version_and_range_in_words() {
    let text = "name,version\nquill-tint,\"5.6.1 and all versions before 2.0.0\"\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_all_versions_including_one() {
    let text = "name,version\nquill-tint,\"all versions including 5.6.0\"\n";
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_wildcard_among_versions() {
    let text = r#"{"name": "quill-tint", "versions": ["*", "5.6.0"]}"#;
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_range_under_unknown_key() {
    let text = r#"[{"name": "other", "version": "1.0.0"}, {"lib": "quill-tint", "hit": ">=5.0.0"}]"#;
    assert_has_rows(text, "quill-tint@5.6.1");
}

#[test]
fn row_is_found_for_unorderable_installed_version() {
    let text = "packagist:moss/edge@1.0.0\n";
    assert_has_rows(text, "packagist:moss/edge@dev-main");
}

#[test]
fn row_is_found_for_yaml_with_only_safe_versions() {
    let text = "gem: moss-client\nunaffected_versions:\n  - \"<= 1.6.9\"\npatched_versions:\n  - \">= 1.6.14\"\n";
    assert_has_rows(text, "rubygems:moss-client@1.6.13");
    assert_not_exact(text, "rubygems:moss-client@1.6.9 rubygems:moss-client@2.1.0");
}

#[test]
fn row_is_found_for_osv_yaml() {
    let text =
        "id: X-1\naffected:\n- package:\n    name: quill-llm\n    ecosystem: PyPI\n  versions:\n    - '1.82.7'\n";
    assert_has_rows(text, "pypi:quill-llm@1.82.7");
    assert_not_exact(text, "pypi:quill-llm@1.0.0");
}

#[test]
fn row_is_found_for_prose_beside_table() {
    let text = "It steals keys for:\n\
1. AWS (any region)\n\
2. Azure\n\
\n\
| package | versions |\n\
|---|---|\n\
| quill-tint | [5.6.1] |\n";
    assert_has_rows(text, "quill-tint@5.6.1");
    assert_not_exact(text, "aws@1.0.0 pypi:azure@4.0.0");
}

#[test]
fn pasted_query_finds_package() {
    for query in [
        "quill-tint@5.6.0 quill-tint@5.6.1",
        "other quill-tint",
        "quill-tint\t5.6.1",
        "quill-tint,5.6.1",
        "`quill-tint@5.6.1`",
        r#""quill-tint": "5.6.1""#,
        "• quill-tint 5.6.1",
        "quill-tint.",
        "quill-tint\u{200b}",
        "npm install quill-tint@5.6.1",
    ] {
        let matcher = Matcher::from(AdvisoryList::parse_query(query).unwrap());
        assert!(match_package(&matcher, "quill-tint@5.6.1") <= MatchLevel::Possible, "{query:?}");
    }
}

#[test]
fn name_in_sentence_is_a_mention() {
    assert_match_levels(&[("other@1.0.0\nWe hear that quillery was hit too.\n", "~quillery@1.0.0")]);
}

#[test]
fn unlisted_or_fixed_version_does_not_match() {
    assert_match_levels(&[
        ("quill-tint@5.6.2\n", "!quill-tint@5.6.1"),
        ("Package,Affected version,Fixed version\nquill-tint,5.6.0,5.6.1\n", "!quill-tint@5.6.1"),
    ]);
}

#[test]
fn stop_words_in_heading_do_not_match() {
    assert_match_levels(&[("Packages with malware, seen more than once:\n- other@1.0.0\n", "!with@7.0.2 !once@1.4.0")]);
}
