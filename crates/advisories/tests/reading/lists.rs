//! Parsing of text, tables, JSON and OSV records.

use std::io::{Cursor, Write};

use serde_json::json;
use skep_advisories::ParseWarning;

use crate::{assert_match_levels, parse_list};

#[test]
fn pasted_text_is_parsed() {
    assert_match_levels(&[
        ("# a post\nchalk@5.6.1  # bad\n\n@s/ui:2.0.0\n// end", "chalk@5.6.1 @s/ui@2.0.0 !chalk@5.6.0"),
        (
            "npm:@s/ui@2.0.0\nPyPI:tool==1.0\nnpm:chalk:5.6.1\nnpm:x@*",
            "@s/ui@2.0.0 pypi:tool@1.0.0 !tool@1.0.0 chalk@5.6.1 x@9.0.0",
        ),
        (
            "pkg:npm/%40s/ui@2.0.0\npkg:golang/example.com/Acme/log@v1.2.3?type=module",
            "@s/ui@2.0.0 go:example.com/Acme/log@v1.2.3",
        ),
        (
            "- `chalk@5.6.1`\n* **debug** 4.4.2\n1. ansi (6.2.1, 6.2.2)\n• 02-echo - 0.0.7\n- [ ] x: v1.0.0",
            "chalk@5.6.1 debug@4.4.2 ansi@6.2.2 02-echo@0.0.7 x@1.0.0 !ansi@6.2.0 !debug@4.4.1",
        ),
        ("chalk@5.6.1, 5.6.2, debug@4.4.2 and @s/ui@2.0.0.", "chalk@5.6.2 debug@4.4.2 @s/ui@2.0.0 !chalk@4.4.2"),
        (
            "chalk,5.6.1\nnpm,debug,4.4.2\ntool\t1.0\tPyPI\nx,npm,1.0.0",
            "chalk@5.6.1 ?debug@4.4.2 pypi:tool@1.0 ?x@1.0.0",
        ),
        ("chalk@5.6.1 (npm)\nnpm 10.0.0\nnode@1.0.0", "chalk@5.6.1 npm@10.0.0 node@1.0.0 !npm@5.0.0"),
        ("Packages\nchalk\n@s/*\nx (all versions)\ny, z", "chalk@1.0.0 @s/a@1.0.0 x@1.0.0 y@1.0.0 z@1.0.0"),
        (
            "tool>=1.0,<2.0\nchalk@5.6.1 and later\nx versions 1.0.0 through 1.0.4",
            "pypi:tool@1.5 !pypi:tool@2.0 chalk@6.0.0 !chalk@5.6.0 x@1.0.2 !x@1.0.5",
        ),
        ("We found that `chalk` version 5.6.1 and @s/ui were taken over on PyPI too.", "?chalk@5.6.1 ~@s/ui@3.0.0"),
        (
            "- [chalk@5.6.1](https://example.com/a@1.0.0)\n- debug - see below\nx@latest",
            "chalk@5.6.1 ~debug@1.0.0 ?x@1.0.0",
        ),
        ("# a post\rchalk@5.6.1\rdebug@4.4.2", "chalk@5.6.1 debug@4.4.2"),
        (
            "See a@1.0.0.\n```json\n// more\n[{\"name\": \"b\",\n\"version\": \"2.0.0\"}]\n```\n```\nname,version\nc,3.0.0\n```",
            "?a@1.0.0 b@2.0.0 c@3.0.0",
        ),
        (
            "Write to help@example.com about 192.0.2.1:8080\nhttps://example.com/x\nAffected packages:",
            "~help@1.0.0 ~packages@1.0.0",
        ),
    ]);
}

#[test]
fn adjacent_text_does_not_hide_package_or_version() {
    assert_match_levels(&[
        ("a@1.0.0 (latest), 0.30.4 (legacy)\nb 1.0.0 (Sept 8), 1.0.1 (Sept 9)", "a@1.0.0 ?a@0.30.4 b@1.0.0 ?b@1.0.1"),
        ("left (371.41m downloads per week)", "~left@1.0.0"),
        ("a@1.0.0 b-b c-c\nRemove d@1.0.0 and e-e (all versions)", "a@1.0.0 ?b-b@2.0.0 ?c-c@2.0.0 ?d@1.0.0 ?e-e@2.0.0"),
        ("## a@1.0.0\n#1 b@1.0.0\n# c@1.0.0\n## Packages", "a@1.0.0 b@1.0.0 ?c@1.0.0"),
        ("a@1.0.1, 2\nb@1.0.0*\n_c@1.0.0_", "a@1.0.1 ?a@1.0.2 b@1.0.0 ?c@1.0.0"),
        ("a-1.0.0.tgz", "?a@1.0.0 !a@2.0.0"),
        (
            "- name: a\n  version: 1.0.0\nb:\n  - 1.0.0\n  - 1.0.1\nPackage: c\nVersions: 1.0.0",
            "a@1.0.0 !a@2.0.0 b@1.0.1 c@1.0.0",
        ),
        ("- version: 1.0.0\n  name: a\n- version: 2.0.0\n  name: b", "~a@1.0.0 ~b@2.0.0"),
        ("Also affected: a 2.0.0\n1\tb\t1.0.0", "a@2.0.0 ?b@1.0.0"),
        ("- [a (1.0.0)](https://example.com/#~(v~'2.0.0))", "a@1.0.0"),
        ("a-package, b-utils, c\nd, e", "a-package@1.0.0 b-utils@1.0.0 c@1.0.0 d@1.0.0 e@1.0.0"),
    ]);
}

#[test]
fn tables_are_parsed_by_header() {
    assert_match_levels(&[
        ("package_name,package_version\na,1.0.0\na,1.0.1", "a@1.0.0 a@1.0.1 !a@1.0.2"),
        (
            "\u{feff}Bad ones (draft);\r\n;\r\nPackage Name;Affected Versions\r\na;\"1.0.0, 1.0.1\"\r\n;\r\n;2.0.0",
            "a@1.0.1 a@2.0.0 !a@3.0.0",
        ),
        ("Version\tFixed version\tLibrary\n= 1.0.0 || = 1.0.1\t2.0.0\ta", "a@1.0.0 a@1.0.1 !a@2.0.0"),
        ("Package,Versions\na,1.0.0,1.0.1\nb,\nc,TBD", "a@1.0.1 ?b@1.0.0 ?c@1.0.0"),
        (
            "Ecosystem,Namespace,Name,Version\nnpm,,a,1.0.0\nnpm,@s,ui,1.0.0\nopenvsx,pub,ext,1.0.0",
            "a@1.0.0 !pypi:a@1.0.0 @s/ui@1.0.0 !ui@1.0.0 editor-extension:pub.ext@1.0.0",
        ),
        ("type,indicator,context\ndomain,bad.example,x\nnpm package,a@1.0.0,x\nmalware,b@1.0.0,x", "a@1.0.0 b@1.0.0"),
        (
            "ecosystem,name,version\nbrew,ssl@3,3.3.1\nmaven,org.x:log,2.0\nnpm,npm,1.0.0",
            "homebrew:ssl@3@3.3.1_1 maven:org.x:log@2.0 npm@1.0.0",
        ),
        (
            "Intro.\n\n| # | Package | Versions |\n|--|:--|--|\n| 1 | [`a`](https://x.example) | `1.0.0` \\|\\| 1.0.1 |\n\nAlso b@2.0.0.\n\n| Name | Version |\n|-|-|\n| **c** | 3.0.0<br>3.0.1 |",
            "a@1.0.0 a@1.0.1 ?b@2.0.0 c@3.0.1 !c@3.0.2",
        ),
        ("Compromised packages, updated daily\na@1.0.0, b@2.0.0", "a@1.0.0 ?b@2.0.0"),
        (
            "Package,Version\na,1.0.0\nis-module,all versions\nb@1.0.0, c@2.0.0",
            "a@1.0.0 is-module@3.0.0 b@1.0.0 ?c@2.0.0",
        ),
        (
            "| Package | Version | Package | Version |\n|-|-|-|-|\n| a | 1.0.0 | b | 2.0.0 |\n| c | 3.0.0 | | |",
            "a@1.0.0 ?b@2.0.0 c@3.0.0",
        ),
        ("Package,Max version,Min version\na,1.0.5,1.0.0\nb,1.0.5,", "a@1.0.3 !a@1.0.6 b@1.0.5 ?b@1.0.0"),
        ("Name,Version,Type\na,1.0.0,Go backdoor", "a@1.0.0"),
        ("Package,Weekly downloads\na,12\n@s/b,3", "a@1.0.0 @s/b@1.0.0"),
        (
            "<table><tr><th>Package</th><th>Version</th></tr>\n<tr><td><a href=x>a&#45;b</a></td>\n<td>1.0.0</td></tr></table>",
            "a-b@1.0.0 !a-b@2.0.0",
        ),
    ]);
}

#[test]
fn json_is_parsed_by_key() {
    assert_match_levels(&[
        (
            "{\"name\":\"a\",\"version\":\"1.0.0\"}\n{\"name\": broken\n{\"package\":\"b\",\"versions\":[\"1.0.0\"],\"ecosystem\":\"PyPI\"}",
            "a@1.0.0 pypi:b@1.0.0 !b@1.0.0",
        ),
        (
            r#"{"schema_version":"0.2.0","_notes":{"packages":["x"]},"entries":[{"id":"C","name":"words","ecosystem":"packagist","package":"v/a","versions":["dev-main"]},{"id":"D","ecosystem":"mcp","package":"b","versions":["*"]}]}"#,
            "packagist:v/a@dev-main mcp:b@ !x@1.0.0 !words@1.0.0",
        ),
        (
            r#"{"name":"campaign","tags":["worm"],"packages":[{"name":"a","affectedVersions":["1.0.0","1.0.1"]},"b@2.0.0"]}"#,
            "a@1.0.1 b@2.0.0 !a@2.0.0",
        ),
        (
            r#"{"packages":{"a":{"bad_versions":["1.0.0"],"safe_version":"1.0.1"},"b":["2.0.0"]}}"#,
            "a@1.0.0 !a@1.0.1 b@2.0.0",
        ),
        (
            r#"{"a":"1.0.0","conversion-x":["3.0.0"],"is-module":"2.0.0","x":[],"y":"all"}"#,
            "a@1.0.0 conversion-x@3.0.0 is-module@2.0.0 ~x@1.0.0 ~y@1.0.0",
        ),
        (r#"{"malicious":["a@1.0.0"],"metadata":{"version":"1.0"},"safe":["a@1.0.1"]}"#, "a@1.0.0 ?a@1.0.1"),
        (r#"{"npm":{"a":["1.0.0"]},"pypi":{"b":"2.0"}}"#, "a@1.0.0 pypi:b@2.0 !b@2.0.0"),
        (
            r#"[{"ghsa_id":"G","vulnerabilities":[{"package":{"ecosystem":"pip","name":"a"},"vulnerable_version_range":">= 1.0, < 1.2","first_patched_version":"1.2"}]}]"#,
            "pypi:a@1.1 !pypi:a@1.2",
        ),
    ]);
}

#[test]
fn osv_is_parsed_from_json_lines_api_response_and_zip() {
    let events = json!([{"fixed": "3.0.0"}, {"introduced": "2.0.0"}, {"introduced": "0"}, {"last_affected": "1.0.0"}, {"introduced": "4.0.0"}]);
    let ranges = json!([{"type": "SEMVER", "events": events}, {"type": "GIT", "events": [{"introduced": "0"}]}]);
    let record = json!({"id": "MAL-1", "affected": [{"package": {"ecosystem": "npm", "name": "a"}, "versions": ["3.5.0"], "ranges": ranges}]});
    let withdrawn = json!({"id": "MAL-2", "withdrawn": "2026-01-01T00:00:00Z", "affected": record["affected"]});
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("./notice/MAL-1.json", format!("{record:#}")),
        ("MAL-2.json", withdrawn.to_string()),
        ("README.md", "b@1.0.0".into()),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    for bytes in [
        format!("{record}\n{withdrawn}").into(),
        json!({"vulns": [record, withdrawn]}).to_string().into(),
        zip.finish().unwrap().into_inner(),
    ] {
        let list = parse_list(&bytes).into_list();
        let [entry] = &list.entries[..] else { panic!("{:?}", list.entries) };
        assert_eq!(entry.pattern.to_string(), "npm:a@3.5.0, >=2.0.0 <3.0.0, <=1.0.0, >=4.0.0");
        let (_, withdrawn_id) = &list.withdrawn_advisories[0];
        assert_eq!((entry.id_or_file_name(), withdrawn_id.as_str()), ("MAL-1", "MAL-2"));
    }
}

#[test]
fn incomplete_list_has_warning() {
    let list_warnings =
        |text: &str| parse_list(text).into_list().warnings.into_iter().map(|(_, warning)| warning).collect::<Vec<_>>();
    assert_eq!(list_warnings(r#"{"vulns":[],"next_page_token":"x"}"#), [ParseWarning::HasNextPage]);
    assert_eq!(list_warnings(r#"[{"name":"a","version":"1.0.0"},{"name":"b"#), [ParseWarning::TruncatedJson]);
    assert_eq!(list_warnings("a@1.0.0\nbad-*"), [ParseWarning::UnsupportedWildcard("bad-*".into())]);
    assert_eq!(
        list_warnings(r#"{"data":[],"pageInfo":{"hasNextPage":true},"next":null}"#),
        [ParseWarning::HasNextPage]
    );
    assert_eq!(
        list_warnings("*-kit@1.0.0\na*b"),
        [ParseWarning::UnsupportedWildcard("*-kit".into()), ParseWarning::UnsupportedWildcard("a*b".into())]
    );
    assert_eq!(list_warnings("- [email\u{a0}protected]"), [ParseWarning::EmailObfuscation]);
    assert_eq!(list_warnings("%PDF-1.7"), [ParseWarning::NotText]);
}

#[test]
fn notes_of_one_kind_share_one_line() {
    let lines: String = (0..500).map(|index| format!("{{\"name\":\"p{index}\",\"versions\":[]}}\n")).collect();
    assert_eq!(
        parse_list(lines).list().format_parse_notes(),
        ["Any version is a possible match of 500 packages: p0@?, p1@?, p2@? and 497 more."]
    );
}

#[test]
fn spreadsheet_export_gives_same_entries_for_each_separator_and_encoding() {
    let rows = [["Name", "Versions", "Note"], ["a", "1.0.0, 1.0.1", "é; \"x\""], ["@s/b", "2.0.0\n2.0.1", ""]];
    for separator in [",", ";", "\t"] {
        let format_line =
            |row: &[&str; 3]| row.map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(separator) + "\r\n";
        let text = format!(
            "\u{feff}sep={separator}\r\n{}{separator}{separator}\r\n",
            rows.iter().map(format_line).collect::<String>()
        );
        for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let entries: Vec<_> =
                parse_list(bytes).list().entries.iter().map(|entry| entry.pattern.to_string()).collect();
            assert_eq!(entries, ["a@1.0.0, 1.0.1", "@s/b@2.0.0, 2.0.1"]);
        }
    }
}

#[test]
fn versions_follow_their_ecosystem() {
    let cases = [
        ("npm", "^0.2.3", "0.2.9 !0.3.0"),
        ("npm", "~1.2 || 3.x", "1.2.9 3.1.0 !1.3.0"),
        ("npm", "1.0.0", "1.0.0+build !1.0.0-rc.1 !1.0.10"),
        ("npm", "4.1", "?4.1.7 !4.10.0"),
        ("npm", "[0,]", "0.0.1 9.0.0"),
        ("npm", "[1.0.0,2.0.0)", "1.5.0 !2.0.0"),
        ("npm", "]1.0.0,2.0.0[", "1.5.0 !2.0.0"),
        ("npm", "1.0.0 < 2.0.0", "1.5.0 ?0.5.0 !2.0.0"),
        ("rubygems", "1.0.0-rc1", "1.0.0.pre.rc1"),
        ("go", "v0.0.0-20200101000000", "?v0.0.0-20200101000000-648cd8543c4f"),
        ("npm", "04.01.2001", "?4.1.1"),
        ("pypi", "~=1.4.2", "1.4.9 !1.5.0"),
        ("pypi", "2.0.0-RC.1", "2.0rc1 !2.0"),
        ("pypi", ">=1.0,!=1.1,<2", "1.0.post1 !1.1 !2.0"),
        ("rubygems", "~> 1.2", "1.9.0 !2.0.0"),
        ("rubygems", "1.16.0", "1.16.0-arm64-darwin !1.16.0.pre"),
        ("packagist", "~1.2", "v1.9.0 !2.0.0 ?dev-main"),
        ("go", ">= 0", "v0.0.0-20260805081246-648cd8543c4f"),
        ("go", "2.0.0", "v2.0.0+incompatible"),
        ("homebrew", "3.3.1", "3.3.1_1 !3.3.10"),
    ];
    for (ecosystem, range, versions) in cases {
        let packages = versions.split(' ').map(|marked_version| {
            let (marker, version) = marked_version.split_at(usize::from(marked_version.starts_with(['?', '!'])));
            format!("{marker}{ecosystem}:a@{version}")
        });
        assert_match_levels(&[(
            &format!("ecosystem,name,version\n{ecosystem},a,\"{range}\""),
            &packages.collect::<Vec<_>>().join(" "),
        )]);
    }
}
