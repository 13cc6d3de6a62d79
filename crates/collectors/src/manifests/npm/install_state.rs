//! The files in which npm and Yarn record what they have installed in `node_modules`.
//!
//! They show which packages are copies of a `file:` directory. The project's lock file is no evidence of that, because
//! it may have changed since the install. As for npm, a file is outdated for each directory that is newer than it.

use std::{collections::BTreeMap, fs};

use serde::Deserialize;
use skep_shared::{
    Text,
    path::{EditorDirectories, is_inside_package},
    record::PackageSource,
};

use super::{
    outline::{list_lines, unquote},
    package_lock,
    yarn_lock::{classify_range, parse_locator},
};
use crate::{
    Collection, Collector, FilePath, SourceHint,
    manifests::lock_file::define_collector,
    syntax::{
        json::{Members, parse_json},
        npm::split_specifier,
    },
    text::decode_text,
};

/// `.package-lock.json`, which is also a lock file.
pub static NPM: Collector = Collector {
    collect: |path, bytes| {
        let collection = (package_lock::COLLECTOR.collect)(path, bytes)?;
        if !collection.packages.iter().any(|package| package.is_local()) {
            return Ok(collection);
        }
        let source_hints = list_hints(path, package_lock::list_copied_directories(&decode_text(bytes)));
        Ok(Collection { source_hints, ..collection })
    },
    ..package_lock::COLLECTOR
};

/// `.yarn-integrity`. Like the next file, it gives no packages, so a malformed one is no coverage gap.
pub static YARN_CLASSIC: Collector = define_collector("npm", "yarn-state", "yarn", |path, bytes| {
    Ok(Collection::from_iter(list_hints(path, parse_integrity_file(&decode_text(bytes)))))
});

/// `.yarn-state.yml`, since Yarn 2.
pub static YARN: Collector = define_collector("npm", "yarn-state", "yarn", |path, bytes| {
    Ok(Collection::from_iter(list_hints(path, parse_state_file(&decode_text(bytes)))))
});

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct IntegrityFile {
    /// The URL that each `name@range` has resolved to. It is empty for a directory.
    lockfile_entries: Members<String>,
}

/// The file has no locations, so `node_modules/NAME` is a copy only if every package called `NAME` is one.
fn parse_integrity_file(text: &str) -> Vec<Text> {
    let Members(entries) = parse_json::<IntegrityFile>(text).unwrap_or_default().lockfile_entries;
    let mut is_local_by_name = BTreeMap::new();
    for (descriptor, url) in &entries {
        let (name, range) = split_specifier(descriptor).unwrap_or((descriptor, ""));
        *is_local_by_name.entry(name).or_insert(true) &=
            url.is_empty() && classify_range(name, range) == Some(PackageSource::Path);
    }
    let local_names = is_local_by_name.into_iter().filter_map(|(name, is_local)| is_local.then_some(name));
    local_names.map(|name| format!("node_modules/{name}").into()).collect()
}

/// Returns the `locations` of each locator whose source is a directory.
fn parse_state_file(text: &str) -> Vec<Text> {
    let mut directories = Vec::new();
    let (mut is_local, mut is_in_locations) = (false, false);
    for line in list_lines(text) {
        if line.indentation == 0 {
            let package = line.parse_header().and_then(|locator| parse_locator(unquote(locator), "").ok());
            is_local = package.is_some_and(|package| package.source == Some(PackageSource::Path));
        }
        match line.content.strip_prefix("- ") {
            Some(directory) if is_local && is_in_locations => directories.push(unquote(directory).into()),
            Some(_) => {}
            None => is_in_locations = line.content == "locations:",
        }
    }
    directories
}

/// Returns a hint for each of the `copied_directories`, which are relative to the project of `state_file`.
fn list_hints(state_file: FilePath, copied_directories: Vec<Text>) -> Vec<SourceHint> {
    let Some(project) = state_file.directory.strip_suffix("/node_modules") else { return Vec::new() };
    // A package can contain a state file that marks its own dependencies.
    if is_inside_package(&Vec::from_iter(project.split('/')), EditorDirectories::AnyHidden) {
        return Vec::new();
    }
    let read_modification_time = |path: &str| fs::symlink_metadata(path).and_then(|metadata| metadata.modified()).ok();
    let install_time = read_modification_time(&format!("{}/{}", state_file.directory, state_file.name));
    copied_directories
        .iter()
        .filter(|directory| !directory.split('/').any(|name| name == ".."))
        .map(|directory| format!("{project}/{directory}"))
        .filter(|directory| read_modification_time(directory).is_some_and(|time| Some(time) <= install_time))
        .map(|directory| SourceHint { source_file: directory + "/package.json", source: PackageSource::Path })
        .collect()
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::SystemTime};

    use crate::testing::TestDirectory;

    const NPM_STATE: &str = r#"{"packages": {
        "node_modules/fern": {"version": "1.0.0", "resolved": "file:../fern"},
        "node_modules/ash": {"version": "1.0.0", "resolved": "file:../ash.tgz"}}}"#;
    const FERN_HINT: &str = "app/node_modules/fern/package.json path";

    /// Installs `fern` and `ash` in `project`, and then writes the state file.
    fn install_packages(project: &str, state_file_name: &str) -> (TestDirectory, String) {
        let directory = TestDirectory::create();
        let state_file = format!("{project}/node_modules/{state_file_name}");
        for name in ["fern", "ash"] {
            directory.write_file(&format!("{project}/node_modules/{name}/package.json"), "{}");
        }
        directory.write_file(&state_file, "");
        (directory, state_file)
    }

    fn list_hints(project: &str, state_file_name: &str, content: &str) -> Vec<String> {
        let (directory, state_file) = install_packages(project, state_file_name);
        directory.list_hints(&state_file, content)
    }

    #[test]
    fn directory_copied_by_npm_is_local() {
        assert_eq!(list_hints("app", ".package-lock.json", NPM_STATE), [FERN_HINT]);
    }

    #[test]
    fn name_is_local_for_yarn_1_only_if_it_has_no_other_source() {
        let state = r#"{"lockfileEntries": {
            "ash@^1.0.0": "https://registry.example/ash/-/ash-1.0.0.tgz",
            "ash@file:../ash": "", "fern@file:../fern": ""}}"#;
        assert_eq!(list_hints("app", ".yarn-integrity", state), [FERN_HINT]);
    }

    #[test]
    fn directory_is_local_for_yarn_4_only_if_the_project_declares_it() {
        let state = r#"
"fern@file:../fern#../fern::hash=0a&locator=app%40workspace%3A.":
  locations:
    - "node_modules/fern"
"ash@file:./ash#./ash::hash=0a&locator=elm%40npm%3A1.0.0":
  locations:
    - "node_modules/ash"
"#;
        assert_eq!(list_hints("app", ".yarn-state.yml", state), [FERN_HINT]);
    }

    #[test]
    fn state_file_inside_a_package_is_ignored() {
        assert!(list_hints("app/node_modules/elm", ".package-lock.json", NPM_STATE).is_empty());
    }

    #[test]
    fn directory_outside_the_project_is_ignored() {
        let state = NPM_STATE.replace("node_modules/fern", "../app/node_modules/fern");
        assert!(list_hints("app", ".package-lock.json", &state).is_empty());
    }

    #[test]
    fn directory_replaced_after_the_install_is_not_local() {
        let (directory, state_file) = install_packages("app", ".package-lock.json");
        File::open(directory.format_path(&state_file)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(directory.list_hints(&state_file, NPM_STATE).is_empty());
    }
}
