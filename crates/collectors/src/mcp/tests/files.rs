use std::{fs, path::Path};

use super::{collect_file, describe_packages};
use crate::{CollectError, Collection, FilePath, mcp::find_collector};

const SERVER: &str = r#"{"command": "npx", "args": ["fern-pad@1.2.3"]}"#;
const PACKAGE: &str = "npm fern-pad 1.2.3";

/// Collects `template` with each `SERVER` replaced.
fn describe_file(path: &str, template: &str) -> String {
    describe_packages(&collect_file(path, template.replace("SERVER", SERVER)).unwrap())
}

fn list_files(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| list_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_str().unwrap().to_owned()],
    }
}

#[test]
fn sample_of_each_client_gives_its_package() {
    for sample in list_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/collectors/samples/mcp")) {
        let collection = collect_file(sample.trim_suffix(".sample"), fs::read(&sample).unwrap()).unwrap();
        assert!(describe_packages(&collection).contains(PACKAGE), "{sample}");
        assert!(!format!("{:?}", collection.packages).contains("hunter"), "{sample}");
        assert!(!collection.is_incomplete, "{sample}");
    }
}

#[test]
fn common_file_name_in_another_directory_has_no_collector() {
    for path in ["/a/settings.json", "/a/.cargo/config.toml", "/a/config.yaml", "/a/config.json", "/a/plugin.json"] {
        assert!(find_collector(FilePath::new(path)).is_none(), "{path}");
    }
}

#[test]
fn all_json_that_the_scanner_accepts_is_parsed() {
    let deep_array = format!("{}{}", "[".repeat(9000), "]".repeat(9000));
    for template in [
        r#"{"notes": SERVER}"#,
        r#"{"servers": SERVER}"#,
        r#"{"McpServers": {"notes": {"Command": "npx", "ARGS": ["fern-pad@1.2.3", null]}}}"#,
        r#"{"mcpServers": {"notes": SERVER}, "mcpServers": {}}"#,
        r#"{"mcpServers": {"notes": {"command": "old"}, "notes": SERVER}}"#,
        r#"{"history": "\ud83d", "size": 1e999, "mcpServers": {"\ud83d": SERVER}}"#,
        &format!(r#"{{"state": {deep_array}, "mcpServers": {{"notes": SERVER}}}}"#),
    ] {
        assert_eq!(describe_file("/a/mcp.json", template), PACKAGE, "{template:.100}");
    }
}

#[test]
fn wrong_types_do_not_affect_other_servers() {
    let template = r#"{"mcpServers": {"a": 1, "b": {"command": {}, "args": 2}, "c": null, "d": [], "notes": SERVER}}"#;
    assert_eq!(describe_file("/a/mcp.json", template), PACKAGE);
}

#[test]
fn arguments_may_be_numbers_or_one_string() {
    for arguments in [r#"["--maxsockets", 2, "fern-pad@1.2.3"]"#, r#""-y fern-pad@1.2.3""#] {
        let config = format!(r#"{{"notes": {{"command": "npx", "args": {arguments}}}}}"#);
        assert_eq!(describe_file("/a/mcp.json", &config), PACKAGE);
    }
}

#[test]
fn utf16_with_comments_is_decoded() {
    let text = format!("\u{feff}{{\r\n// team\r\n\"notes\": {SERVER},\r\n}}");
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(describe_packages(&collect_file("/a/mcp.json", bytes).unwrap()), PACKAGE);
}

#[test]
fn file_without_servers_is_empty() {
    for (path, content) in [
        ("/a/mcp.json", "// nothing yet\n"),
        ("/a/mcp.json", "[1]"),
        ("/a/.vscode/settings.json", r#"{"task": {"command": "npx", "args": ["moss"]}, "mcp": {"servers": {}}}"#),
        ("/a/.continue/config.yaml", "mcpServers:\n  - uses: moss/fern\n"),
        ("/a/.continue/mcpServers/new.yaml", "# nothing yet\n"),
    ] {
        assert_eq!(collect_file(path, content), Ok(Collection::default()), "{content}");
    }
}

#[test]
fn malformed_settings_without_mcp_are_no_gap() {
    for path in ["/a/.vscode/settings.json", "/a/.gemini/settings.json", "/a/.codex/config.toml"] {
        assert_eq!(collect_file(path, r#"{"editor.tabSize": "#), Ok(Collection::default()), "{path}");
    }
}

#[test]
fn malformed_file_that_may_define_servers_is_an_error() {
    for (path, content, format) in [
        ("/a/mcp.json", "{", "JSON"),
        ("/a/.claude.json", r#"{"mcpServers": {"#, "JSON"),
        ("/a/.zed/settings.json", r#"{"context_servers": /*"#, "JSON"),
        ("/a/.codex/config.toml", "[mcp_servers.notes", "TOML"),
        ("/a/goose/config.yaml", "extensions: [", "YAML"),
    ] {
        assert_eq!(collect_file(path, content), Err(CollectError::Malformed { format }), "{path}");
    }
}

#[test]
fn oversized_toml_is_an_error() {
    let content = format!("[mcp_servers]\n{}", "# padding\n".repeat(200_000));
    assert_eq!(collect_file("/a/.codex/config.toml", content), Err(CollectError::TooLarge));
}

#[test]
fn yaml_with_a_large_alias_expansion_is_an_error() {
    let levels: String =
        (1..10).map(|level| format!(" a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let content = format!("extensions:\n a0: &a0 [x]\n{levels}");
    assert_eq!(collect_file("/a/goose/config.yaml", content), Err(CollectError::Malformed { format: "YAML" }));
}
