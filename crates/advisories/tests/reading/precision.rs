//! A list matches every package that it names, and gives no row for any other.

use serde_json::json;

use crate::assert_match_levels;

const TABLE: &str = "\n| Package | Versions |\n|---|---|\n| fern-pad | 1.2.3 |\n";
const EXTENSION_ID: &str = "abcdefghijklmnopabcdefghijklmnop";

/// Prefixes `body` with enough prose that the document is an article.
fn format_article(body: &str) -> String {
    "We looked at this campaign for a long time, and here is what we saw.\n\n".repeat(12) + body
}

#[test]
fn unparsed_version_makes_every_version_possible() {
    assert_match_levels(&[
        (
            "| package | versions |\n|---|---|\n| fern-pad | [1.2.3],[1.2.4] |\n",
            "fern-pad@1.2.3 fern-pad@1.2.4 !fern-pad@1.0.0",
        ),
        ("package,versions\nfern-pad,1.2.3 then 1.2.9\n", "fern-pad@1.2.3 ?fern-pad@1.2.9 ?fern-pad@1.0.0"),
        ("package,versions\nfern-pad,\"(1.2.3,)\"\n", "?fern-pad@1.2.3 fern-pad@2.0.0 !fern-pad@1.0.0"),
    ]);
}

#[test]
fn declared_name_may_have_any_characters() {
    assert_match_levels(&[
        (
            r#"{"ash-pad":{"versions":["2.0.0"]},"@moss/fern-":{"versions":[]},"0-8":["1.0.0"]}"#,
            "?@moss/fern-@1.0.0 0-8@1.0.0",
        ),
        (
            "ecosystem,name,version\npypi,7-4,0.0.1\npypi,7391,1.0\nnpm,fern_,1.0.0\nnpm,_fern,2.0.0\n",
            "pypi:7-4@0.0.1 pypi:7391@1.0 fern_@1.0.0 _fern@2.0.0",
        ),
        (r#"[{"name":"4123","version":"1.0.0"},{"package":"fern-"}]"#, "4123@1.0.0 fern-@2.0.0"),
        ("4123@1.0.0\nfern-@1.0.0\n0-8\n", "4123@1.0.0 fern-@1.0.0 0-8@3.0.0"),
        ("lib,hit\n4123,1.0.0\n", "?4123@1.0.0"),
    ]);
}

#[test]
fn code_and_terms_are_at_most_mentions() {
    let code = "# A worm\n\nIt began in `fern-pad`, and writes to `/dev/null` and `os.tmpdir()`.\n\n```js\nArray.from(b).map(() => Math.random());\n```\n";
    assert_match_levels(&[
        (
            &format!("{code}{TABLE}"),
            "fern-pad@1.2.3 ~fern-pad@1.0.0 !dev-null@1.0.0 !os-tmpdir@1.0.0 !array-from@1.0.0",
        ),
        (&format!("The loader is `async`, and uses Diffie-Hellman.\n{TABLE}"), "~async@1.0.0 ~diffie-hellman@1.0.0"),
        (
            "- [fern-pad (1.2.3)](https://vendor.example/find#~(name~(~'fern-pad)~version~(~'1.2.3)))\n",
            "fern-pad@1.2.3 !fern-pad@1.0.0",
        ),
        ("fern-pad@1.2.3\n- IP: 203.0.113.7\n- MD5: 00ff\n", "~ip@2.0.0 ~md5@2.0.0"),
        (&format_article("```json\n{\"dependencies\": {\"moss-kit\": \"^1.0.0\"}}\n```\n"), "~moss-kit@1.2.0"),
        (
            &format_article("```yaml\narchiver: ^7.0.1\n```\nIt has a test suite with 3.3 million users."),
            "~archiver@7.0.1 ~test@3.3.0",
        ),
        ("| Package | Earlier wave |\n|-|-|\n| fern-pad | 1.2.3 |", "?fern-pad@1.2.3 ?fern-pad@1.0.0"),
        (&format_article("It steals:\n- history\n- `moss-kit`\n"), "~history@1.0.0 ?moss-kit@1.0.0"),
        (&format_article("Affected packages:\n- history\n- `moss-kit`\n"), "history@1.0.0 moss-kit@1.0.0"),
        (
            "description: |\n  The worm reached\n  fern-pad, ash-pad,\n  and a few others.\nquery: |\n  SELECT\n      name FROM npm_packages\n      WHERE (name = 'fern-pad' AND version = '1.2.3')\n",
            "?fern-pad@1.2.3 ~fern-pad@1.0.0 ?ash-pad@1.0.0 ~select@1.0.0",
        ),
    ]);
}

#[test]
fn safe_version_is_at_most_possible() {
    let vex = json!({"statements": [{"products": [{"@id": "pkg:npm/fern-pad@1.2.4"}, {"identifiers": {"purl": "pkg:npm/ash-pad@2.0.0"}}], "status": "fixed"}]});
    assert_match_levels(&[
        ("fern-pad@1.2.3\nPin to fern-pad@1.2.2.", "fern-pad@1.2.3 ?fern-pad@1.2.2"),
        ("## Safe versions\n- fern-pad@1.2.2\n## Affected\n- fern-pad@1.2.3", "?fern-pad@1.2.2 fern-pad@1.2.3"),
        ("fern-pad@1.2.2 (safe)\nfern-pad@1.2.3 (not safe)", "?fern-pad@1.2.2 fern-pad@1.2.3"),
        ("```sh\nnpm install fern-pad@1.2.2\n```", "?fern-pad@1.2.2"),
        (r#"{"overrides":{"fern-pad":"1.2.2"}}"#, "?fern-pad@1.2.2"),
        ("fern-pad@1.2.3 -> 1.2.4", "?fern-pad@1.2.3 ?fern-pad@1.2.4"),
        (r#"{"malicious":["fern-pad@1.2.3"],"allowlist":["fern-pad@1.2.2"]}"#, "fern-pad@1.2.3 ?fern-pad@1.2.2"),
        ("## Safe versions\n### npm\n- fern-pad@1.2.2", "?fern-pad@1.2.2"),
        (&vex.to_string(), "?fern-pad@1.2.4 ?ash-pad@2.0.0"),
    ]);
}

#[test]
fn list_of_extensions_gives_no_row_for_npm() {
    let extension = format!("browser-extension:{EXTENSION_ID}@1.0.0");
    let misp = json!({"Event": {"Attribute": [{"type": "url", "value": "https://bad.example/x"}, {"type": "text", "value": EXTENSION_ID}]}});
    assert_match_levels(&[
        (
            &format!("EXTID,EXTID-NAME,NOTES\n{EXTENSION_ID},Fern Notes,EXT-NAME is a guess\n"),
            &format!("{extension} ~ext-name@1.0.0"),
        ),
        (&misp.to_string(), &format!("?{extension} !url@1.0.0")),
        ("Extension,Version\neslint,3.0.0\nmossy.lint,2.0.0", "~eslint@3.0.0 editor-extension:mossy.lint@2.0.0"),
        (&format!("{EXTENSION_ID}_2_0_1_0.crx"), &format!("?{extension}")),
        ("https://store.example/extension/mossy/lint", "?editor-extension:mossy.lint@2.0.0"),
        ("It also came as mossy.lint last week.", "?editor-extension:mossy.lint@2.0.0"),
    ]);
}

#[test]
fn distant_or_excluded_version_is_not_clear() {
    assert_match_levels(&[
        ("Then fern-pad 1.2.3 was backdoored.\n\nUpdate: 1.2.4 is also malicious.", "?fern-pad@1.2.3 ~fern-pad@1.2.4"),
        ("It hit fern-pad 1.0.0 (CJS), >=1.2.0 (ESM).", "~fern-pad@1.2.3"),
        ("We saw pkg:npm/through and once@* in it.", "~through@2.3.8 ~once@1.4.0"),
        ("name,version\nfern-pad,[1.2.0;1.2.5)", "?fern-pad@1.2.3"),
        ("No fixed version:\nthrough", "through@2.3.8"),
        ("fern-pad 1.2.3 was backdoored.\n\nUpdate: 1.2.4 is also malicious.", "~fern-pad@1.2.4"),
        ("fern>=1.0.0,!=1.2.3\nmoss!=2.0.0", "?pypi:fern@1.2.3 ?pypi:moss@2.0.0"),
    ]);
}

#[test]
fn bracketed_versions_in_csv_cell_are_exact() {
    let csv = "package,versions\nash-pad,[2.0.0]\nfern-pad,\"[1.2.3], [1.2.4]\"\n";
    assert_match_levels(&[(csv, "ash-pad@2.0.0 fern-pad@1.2.3 fern-pad@1.2.4 !fern-pad@1.0.0")]);
}

#[test]
fn method_call_and_keyword_in_article_give_no_row() {
    assert_match_levels(&[
        (&format!("# A worm\n\n```js\nArray.from(b).map(() => Math.random());\n```\n{TABLE}"), "!math-random@1.0.0"),
        (&format!("The loader is `async`, sets `private`, and uses Diffie-Hellman.\n{TABLE}"), "~private@1.0.0"),
    ]);
}
