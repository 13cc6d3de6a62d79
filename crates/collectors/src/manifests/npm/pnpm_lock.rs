//! pnpm's lock files, formats 5 to 9, 12 and 13.
//!
//! A file may have two YAML documents, the first for pnpm itself and its plugins. Format 13 is written as JSON with
//! trailing commas, and the others in YAML's block style.

use serde::Deserialize;
use skep_shared::Text;

use super::{
    outline::{Line, list_lines, unquote},
    pnpm_key::{Entry, parse_entry, spell_like_scanner},
};
use crate::{
    CollectError, CollectedPackage, Collector,
    manifests::lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    syntax::json::{Members, parse_jsonc},
};

const MALFORMED: CollectError = CollectError::Malformed { format: "pnpm lock file syntax" };

pub static COLLECTOR: Collector = define_collector("npm", "pnpm-lockfile", "pnpm", |path, bytes| {
    collect_packages(bytes, |text| parse_lock_file(text, path.name == "pnpm-lock.yaml"))
});

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    lockfile_version: Option<Text>,
    #[serde(default)]
    packages: Members<Entry>,
}

fn parse_lock_file(text: &str, is_read_by_scanner: bool) -> ParseResult {
    let mut packages = Vec::new();
    for document_text in text.trim_prefix("---").split("\n---") {
        let Some(first_line) = list_lines(document_text).next() else { continue };
        let is_json = first_line.content.starts_with('{');
        let document = if is_json { parse_jsonc(document_text) } else { parse_block_document(document_text) }?;
        let format_version = document.lockfile_version.ok_or(MALFORMED)?;
        check_format_version(&format_version, 5..=9).or_else(|_| check_format_version(&format_version, 12..=13))?;
        for (key, entry) in document.packages {
            let Some(package) = parse_entry(&key, &entry)? else { continue };
            if is_read_by_scanner
                && !is_json
                && package.is_local()
                && let Some((name, version)) = spell_like_scanner(&key, &entry)
            {
                packages.push(CollectedPackage::with_source(name, version, package.source));
            }
            packages.push(package);
        }
    }
    Ok(packages)
}

fn parse_block_document(text: &str) -> Result<Document, CollectError> {
    let mut document = Document::default();
    let mut lines = list_lines(text).peekable();
    while let Some(line) = lines.next() {
        let nested_lines = std::iter::from_fn(|| lines.next_if(|nested| nested.indentation > 0));
        match line.parse_field() {
            ("packages", "" | "{}") => document.packages.0.append(&mut parse_block_entries(nested_lines)?),
            ("packages", _) => return Err(MALFORMED),
            ("lockfileVersion", version) => document.lockfile_version = Some(version.into()),
            _ if line.indentation == 0 && (line.content.contains(':') || line.content == "...") => {
                nested_lines.for_each(drop);
            }
            _ => return Err(MALFORMED),
        }
    }
    Ok(document)
}

/// Parses the `lines` of the `packages` section into keys and entries.
fn parse_block_entries<'a>(lines: impl Iterator<Item = Line<'a>>) -> Result<Vec<(Text, Entry)>, CollectError> {
    let mut entries: Vec<(Text, Entry)> = Vec::new();
    let (mut key_indentation, mut field_indentation) = (None, None);
    for line in lines.filter(|line| !line.content.starts_with(": ")) {
        if line.indentation <= *key_indentation.get_or_insert(line.indentation) {
            let key = line.parse_header().or_else(|| parse_inline_entry(line)).ok_or(MALFORMED)?;
            entries.push((unquote(key).into(), Entry::default()));
            field_indentation = None;
        } else if line.indentation == *field_indentation.get_or_insert(line.indentation)
            && let Some((_, entry)) = entries.last_mut()
        {
            match line.parse_field() {
                ("name", name) => entry.name = Some(name.into()),
                ("version", version) => entry.version = Some(version.into()),
                // A key that is indented too far would otherwise be lost.
                (key, _) if key.contains(['@', '/']) => return Err(MALFORMED),
                _ => {}
            }
        }
    }
    Ok(entries)
}

/// Returns the key of an entry in flow style on one `line`, unless the entry has a field of [`Entry`].
fn parse_inline_entry(line: Line<'_>) -> Option<&str> {
    let (key, fields) = line.content.strip_suffix('}')?.split_once(": {")?;
    (!fields.contains("name:") && !fields.contains("version:")).then_some(key)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn format_5_separates_version_with_slash() {
        let expected = ["@moss/fern_ui@2.0.0", "fern-dir@0.3.0 path", "fern-git@0.2.0 git", "fern-pad@1.2.3"];
        assert_eq!(list_sample_packages("pnpm-5/code/app/pnpm-lock.yaml"), expected);
    }

    #[test]
    fn format_6_has_peer_groups() {
        let text = "lockfileVersion: '6.0'\npackages:\n  /@moss/ui@2.0.0(fern@1.0.0(ash@1.0.0)):\n    dev: false\n";
        assert_eq!(list_packages("/pnpm-lock.yaml", text), ["@moss/ui@2.0.0"]);
    }

    #[test]
    fn format_9_has_locations_in_keys() {
        let expected = ["@moss/private@2.0.0", "fern-git@0.2.0 git", "fern-pad@1.2.3", "fern-tar@0.4.0 tarball"];
        assert_eq!(list_sample_packages("pnpm-9/code/app/node_modules/.pnpm/lock.yaml"), expected);
    }

    #[test]
    fn format_13_is_the_second_document() {
        let expected = ["fern-pad@1.2.3", "fern-plugin@3.0.0", "fern-tar@0.4.0 tarball"];
        assert_eq!(list_sample_packages("pnpm-13/code/app/pnpm-lock.yaml"), expected);
    }

    #[test]
    fn local_directory_is_spelled_as_by_the_scanner() {
        let text = "lockfileVersion: '9.0'\npackages:\n  '@moss/ui@file:libs/a/ui': {}\n  fern@file:libs/a/fern: {}\n";
        let expected = ["@moss/ui@file:libs@a/ui path", "fern@file:libs/a@fern path"];
        assert_eq!(list_packages("/pnpm-lock.yaml", text), expected);
    }

    #[test]
    fn conflict_gives_both_sides_and_later_entries() {
        let text = "lockfileVersion: '9.0'\npackages:\n<<<<<<< HEAD\n  ash@1.0.0:\n||||||| base\n  ash@0.9.0:\n\
                    =======\n  ash@1.1.0:\n>>>>>>> topic\n    hasBin: true\n  fern@1.2.3: {}\n";
        assert_eq!(list_packages("/pnpm-lock.yaml", text), ["ash@1.0.0", "ash@1.1.0", "fern@1.2.3"]);
    }

    #[test]
    fn reformatted_file_is_parsed() {
        let text = "lockfileVersion: \"9.0\" # x\r\npackages:\r\n    \"fern@1.2.3\": # x\r\n        \
                    resolution:\r\n            {\r\n                integrity: sha512-AA,\r\n            }\r\n";
        assert_eq!(list_packages("/pnpm-lock.yaml", text), ["fern@1.2.3"]);
    }

    #[test]
    fn entry_may_be_on_one_line() {
        let text = "lockfileVersion: '9.0'\npackages:\n  fern@1.2.3: {resolution: {integrity: sha512-AA}}\n";
        assert_eq!(list_packages("/pnpm-lock.yaml", text), ["fern@1.2.3"]);
    }

    #[test]
    fn unknown_format_is_rejected() {
        assert!(has_unknown_version("/pnpm-lock.yaml", "lockfileVersion: '14.0'\n"));
        assert!(has_unknown_version("/pnpm-lock.yaml", r#"{"lockfileVersion": "10.0"}"#));
    }

    #[test]
    fn unsupported_syntax_is_malformed() {
        for body in
            ["packages: *alias", "packages:\n  fern@1.", "packages:\n  fern:", "packages:\n  a@1: {}\n   b@1: {}"]
        {
            assert!(is_malformed("/pnpm-lock.yaml", &format!("lockfileVersion: '9.0'\n{body}")), "{body}");
        }
    }
}
