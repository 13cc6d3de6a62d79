//! Golden tests of public and stored names. The expected text is in `tests/golden/`.
//!
//! The files contain no prose, timestamps or local paths, so a difference is a change to an interface or a stored format.
//! `UPDATE_EXPECT=1 cargo test --workspace --test local golden` regenerates them.

mod agent;
mod command_line;
mod documents;
mod enums;
mod scenario;
mod store;
mod template;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

/// The keys whose string values are enum variants or other fixed names, which are pinned with the key path.
const DISCRIMINANT_KEYS: [&str; 11] =
    ["action", "aggregate", "decision", "ended", "kind", "match", "record_type", "state", "style", "type", "verdict"];

/// The expected text of one golden file, as sections of sorted, deduplicated lines.
#[derive(Default)]
struct Snapshot(std::collections::BTreeMap<String, BTreeSet<String>>);

impl Snapshot {
    fn add_lines(&mut self, section: &str, lines: impl IntoIterator<Item = impl ToString>) {
        self.0.entry(section.into()).or_default().extend(lines.into_iter().map(|line| line.to_string()));
    }

    fn add_key_paths(&mut self, section: &str, document: &Value) {
        collect_key_paths("", document, self.0.entry(section.into()).or_default());
    }

    /// Adds every file under `directory` by its masked relative path, with its key paths if it is JSON or NDJSON.
    fn add_directory(&mut self, directory: &Path) {
        for path in list_files(directory) {
            let section = mask_variable_parts(path.strip_prefix(directory).unwrap().to_str().unwrap());
            self.0.entry(section.clone()).or_default();
            for document in read_json_documents(&path) {
                self.add_key_paths(&section, &document);
            }
        }
    }

    #[track_caller]
    fn assert_matches(&self, file_name: &str) {
        let mut text = String::new();
        for (section, lines) in &self.0 {
            text += &format!("{section}\n");
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
        assert_golden(file_name, &text);
    }
}

#[track_caller]
fn assert_golden(file_name: &str, actual: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/golden").join(file_name);
    expect_test::expect_file![path].assert_eq(actual);
}

/// Inserts the path of each leaf of `value` into `key_paths`. `[]` stands for any array index.
fn collect_key_paths(prefix: &str, value: &Value, key_paths: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                let path = format!("{prefix}.{}", mask_variable_parts(key));
                match member.as_str().filter(|_| DISCRIMINANT_KEYS.contains(&key.as_str())) {
                    Some(name) => _ = key_paths.insert(format!("{path} = {name}")),
                    None => collect_key_paths(&path, member, key_paths),
                }
            }
        }
        Value::Array(elements) if !elements.is_empty() => {
            for element in elements {
                collect_key_paths(&format!("{prefix}[]"), element, key_paths);
            }
        }
        Value::Array(_) => _ = key_paths.insert(format!("{prefix}[]")),
        _ => _ = key_paths.insert(prefix.into()),
    }
}

/// Replaces timestamps, hashes and numeric path segments with placeholders.
fn mask_variable_parts(text: &str) -> String {
    static PATTERNS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (r"[0-9]{8}T[0-9]{6}\.[0-9]+|\b[1-9][0-9]{9}\b", "<time>"),
            (r"[0-9a-f]{16,}", "<hash>"),
            (r"(^|/)[0-9]+($|/|\.json)", "$1<number>$2"),
        ]
        .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), placeholder))
    });
    PATTERNS.iter().fold(text.into(), |text, (pattern, placeholder)| pattern.replace_all(&text, *placeholder).into())
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory).into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Returns the JSON objects at the start of the file, after decompression. A binary file has none.
fn read_json_documents(path: &Path) -> Vec<Value> {
    let mut bytes = fs::read(path).unwrap();
    if bytes.starts_with(b"\x1f\x8b") {
        bytes = std::io::read_to_string(flate2::read::MultiGzDecoder::new(&*bytes)).unwrap().into();
    } else if let Ok(decompressed) = zstd::decode_all(&*bytes) {
        bytes = decompressed;
    }
    serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).filter(Value::is_object).collect()
}
