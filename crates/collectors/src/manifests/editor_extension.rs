//! Extensions of VS Code and its forks, recognized by the layout `<publisher>.<name>-<version>[-<platform>]`.
//!
//! Other directories have such names too, so the manifest must confirm that it is an extension's. The name alone is
//! trusted only in a directory called `extensions`.

use serde::{Deserialize, de::IgnoredAny};
use skep_shared::Text;

use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::json::parse_jsonc,
    text::{decode_text, starts_with_digit},
};

const PLATFORM_PREFIXES: [&str; 6] = ["-darwin-", "-linux-", "-alpine-", "-win32-", "-universal", "-web"];

static COLLECTOR: Collector = Collector {
    ecosystem: "editor-extension",
    source_type: "editor-extension",
    package_manager: "vscode",
    role: FileRole::Package,
    input_size: InputSize::Entire,
    collect: collect_extension,
};

#[derive(Deserialize)]
struct Manifest {
    publisher: Option<Text>,
    name: Text,
    version: Text,
    engines: Option<Engines>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Engines {
    Editor {
        #[serde(rename = "vscode")]
        _version_range: Text,
    },
    Other(IgnoredAny),
}

/// Returns the collector if the `package.json` at `path` may be an extension's.
pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let [parent_name, directory_name] = path.ancestor_names();
    let has_layout = directory_name.trim_prefix('.').contains('.')
        && (parent_name == "extensions" || parse_directory_name(directory_name).is_some());
    has_layout.then_some(&COLLECTOR)
}

fn collect_extension(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let [parent_name, directory_name] = path.ancestor_names();
    let id_and_version = parse_directory_name(directory_name);
    let package = match parse_jsonc::<Manifest>(&decode_text(bytes)) {
        Ok(manifest) => confirm_extension(manifest, id_and_version.map_or(directory_name, |(id, _)| id)),
        Err(_) if parent_name != "extensions" => None,
        Err(error) => match id_and_version {
            Some((id, version)) => Some(CollectedPackage::new(id, version)),
            // JSON without a name or version, in a directory without a version, is a source tree's.
            None if parse_jsonc::<IgnoredAny>(&decode_text(bytes)).is_ok() => None,
            None => return Err(error),
        },
    };
    let project_path = Some(FilePath::new(path.directory).directory.to_owned());
    Ok(Collection { project_path, ..package.into_iter().collect() })
}

/// Returns the extension if `manifest` has the id `directory_id` or requires the editor.
fn confirm_extension(manifest: Manifest, directory_id: &str) -> Option<CollectedPackage> {
    let requires_editor = matches!(manifest.engines, Some(Engines::Editor { .. }));
    let id = match manifest.publisher.filter(|publisher| !publisher.is_empty()) {
        Some(publisher) => format!("{publisher}.{}", manifest.name).into(),
        None if requires_editor => manifest.name,
        None => return None,
    };
    (requires_editor || id.eq_ignore_ascii_case(directory_id)).then(|| CollectedPackage::new(id, manifest.version))
}

/// Returns the extension id and the version in `directory_name`.
fn parse_directory_name(directory_name: &str) -> Option<(&str, &str)> {
    let publisher_end = directory_name.find('.').filter(|&index| index > 0)?;
    // An extension's name has no `.`, so the next one follows the major version.
    let major_end = publisher_end + 1 + directory_name[publisher_end + 1..].find('.')?;
    let id_end = directory_name[..major_end].rfind('-').filter(|&index| index > publisher_end)?;
    let version = &directory_name[id_end + 1..];
    let version_end = PLATFORM_PREFIXES.iter().find_map(|prefix| version.find(prefix)).unwrap_or(version.len());
    starts_with_digit(version).then(|| (&directory_name[..id_end], &version[..version_end]))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn extension_is_named_by_its_manifest() {
        let sample = "extension/.fork/plugins/mossworks.fern-lint-1.2.3-linux-x64/package.json";
        assert_eq!(list_sample_packages(sample), ["MossWorks.fern-lint@1.2.3"]);
    }

    #[test]
    fn manifest_may_have_comments_and_trailing_commas() {
        let manifest = r#"{/* a */ "publisher": "moss", "name": "fern", "version": "1.2.3",}"#;
        assert_eq!(list_packages("/.fork/plugins/moss.fern-1.2.3/package.json", manifest), ["moss.fern@1.2.3"]);
    }

    #[test]
    fn npm_package_with_the_same_layout_is_not_an_extension() {
        for manifest in [r#"{"name": "fern.merge", "version": "1.2.3", "engines": ["node"]}"#, "{"] {
            assert!(list_packages("/downloads/fern.merge-1.2.3/package.json", manifest).is_empty());
        }
    }

    #[test]
    fn malformed_manifest_in_extensions_directory_falls_back_to_directory_name() {
        let path = "/.fork/extensions/moss.fern-2d-1.2.3-rc.1-darwin-arm64/package.json";
        assert_eq!(list_packages(path, "{"), ["moss.fern-2d@1.2.3-rc.1"]);
    }

    #[test]
    fn directory_without_version_needs_a_valid_manifest() {
        let path = "/.fork/extensions/moss.fern/package.json";
        let manifest = r#"{"publisher": "moss", "name": "fern", "version": "1.2.3"}"#;
        assert_eq!(list_packages(path, manifest), ["moss.fern@1.2.3"]);
        assert!(is_malformed(path, "{"));
    }
}
