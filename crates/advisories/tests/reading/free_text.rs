//! The free-text search gives a row for a package that a list names in an unknown format.

use crate::assert_match_levels;

#[test]
fn names_are_found_in_file_names_code_and_escaped_text() {
    assert_match_levels(&[
        ("Get rid of quill_llm-1.82.7-py3-none-any.whl", "?pypi:quill-llm@1.82.7 ~pypi:quill-llm@1.0"),
        (
            "BAD[\"mossy.lint\"]=\"1.8.3 1.8.4\"",
            "?editor-extension:mossy.lint@1.8.4 ~editor-extension:mossy.lint@1.8.5",
        ),
        ("\x1b[1;31mquill-tint\x1b[0m@5.6.1\n[\"\\u001b[31mless\"]", "quill-tint@5.6.1 ~less@1.0.0"),
        ("It hit quill\u{2011}tint on Monday.", "~quill-tint@1.0.0 !quill@1.0.0"),
        ("lib,hit\n7,less,>=4.0.0", "?less@1.0.0"),
        ("other@1.0.0\nIt reads package.json more than once.", "!package-json@1.0.0 !once@1.0.0"),
        ("type,name,version,color\nnpm,other,1.0.0,", "!type@1.0.0 !color@1.0.0"),
        ("All under example.com/moss:\n- `bolt`", "?go:example.com/moss/bolt@v1.0.0 !go:example.com/fern/bolt@v1.0.0"),
        (
            "Remove {11111111-2222-3333-4444-555555555555}",
            "?browser-extension:{11111111-2222-3333-4444-555555555555}@1.0",
        ),
    ]);
}

#[test]
fn range_in_unknown_syntax_matches_every_version() {
    let range_suffixes =
        ["~ 1.82.9", "bis 1.82.9", "至 1.82.9", "- latest", "- present", ", ...", "und höher", "以降", "# and later"];
    for suffix in range_suffixes {
        assert_match_levels(&[(&format!("tool 1.82.7 {suffix}"), "?pypi:tool@1.82.8")]);
    }
    assert_match_levels(&[
        (
            "tool 1.82.7-9\nkit 1.82.[7-8]\npkg:npm/less@1.0.0 and later",
            "?pypi:tool@1.82.8 !pypi:tool@1.83.0 ?pypi:kit@1.82.8 ?less@2.0.0",
        ),
        ("name,version,notes\na,1.0.0,all versions are malicious\nb,1.0.0,steals keys", "?a@2.0.0 !b@2.0.0"),
        ("name,operator,version\na,>=,1.0.0\nb,=,1.0.0", "?a@2.0.0 !b@2.0.0"),
        ("name,version,up to\na,1.0.0,1.0.2\nb,1.0.0,", "?a@1.0.1 !b@1.0.1"),
        (r#"[{"name":"less","versionStartIncluding":"5.6.0","versionEndExcluding":"5.6.2"}]"#, "?less@5.6.1"),
        (r#"{"name":"less","version":"5.6.0","all_versions":true}"#, "?less@5.6.1"),
        (r#"{"less":{"vulnerabilities":[{"atOrAbove":"5.6.0","below":"5.6.2"}]}}"#, "?less@5.6.1"),
        ("a@1.0.0 (299m weekly downloads)\nb-b 1.0.0 - 1.0.2, published on Monday", "!a@2.0.0 b-b@1.0.1 !b-b@1.0.3"),
    ]);
}

#[test]
fn non_version_number_does_not_restrict_versions() {
    for number in
        ["\n203.0.113.5", ",203.0.113.5", "\t2025.09.08", " 9.8", " (9.8)", " 8.1 million weekly downloads", "@beta"]
    {
        assert_match_levels(&[(&format!("evil-pkg{number}"), "?evil-pkg@2.0.0")]);
    }
    assert_match_levels(&[
        ("The package evil-pkg steals tokens; 203.0.113.5", "~evil-pkg@2.0.0"),
        ("name,version\na,37017", "?a@5.6.1"),
    ]);
}

#[test]
fn name_and_version_are_paired_across_lines_tags_and_nesting() {
    assert_match_levels(&[
        (
            "less: 5.6.0,\n5.6.1\n\nIt published kit 0.7.28 and\n0.7.29 on Friday.",
            "?less@5.6.1 ?kit@0.7.29 !less@0.7.29",
        ),
        ("<table><tr><th>Package<th>Version<tr><td>less<td><span>5.6.0</span><span>5.6.1</span></table>", "less@5.6.1"),
        ("<p><a>evil-pkg</a><a>other-pkg</a> <b>ki</b>t-x</p>", "?evil-pkg@1.0.0 ?kit-x@1.0.0"),
        (
            r#"{"z":["1.0.0"],"less":{"5.6.1":"malware"},"kit":[{"version":"2.0.0"}],"ctx":{"why":"x"}}"#,
            "?less@5.6.1 ?kit@2.0.0 ~ctx@1.0.0",
        ),
        (r#"{"name":"feed","less":["5.6.1"],"history":[{"version":"2.0.0"}]}"#, "?less@5.6.1 ?feed@2.0.0"),
        (r#"{"less":"5.6.1","less":"5.6.0"}"#, "?less@5.6.1 less@5.6.0"),
        (r#"{"@s":{"ui":["4.1.2"]}}"#, "?@s/ui@4.1.2"),
        (r#"[{"id":"1","package":"less","version":"5.6.1","withdrawn":"no"}]"#, "less@5.6.1"),
        (r#"{"id":"M","affected":[{"package":{"name":"less"},"versions":[">=5.0.0"]}]}"#, "less@5.6.1"),
        ("package,publisher,version\nless,@ana,5.6.1\npass,moss,1.0.0", "less@5.6.1 ?packagist:moss/pass@1.0.0"),
        ("name,version,malicious dependency\nless,5.6.1,evil-pkg", "less@5.6.1 ?evil-pkg@2.0.0"),
        ("name,non-affected version\nless,5.3.0", "?less@5.3.0"),
        (
            "s/ui 4.1.2\nmoss/bolt\nless-npm-5.6.1-abcdef.zip",
            "?@s/ui@4.1.2 ?go:example.com/moss/bolt@v1.0.0 ?less@5.6.1",
        ),
    ]);
}
