//! Distinguishes the user's own source tree from one that an installer has downloaded and unpacked or cloned.

use skep_shared::path::{EditorDirectories, is_inside_package};

use crate::syntax::python::parse_stem;

/// Returns `false` if `directory` may hold code from a registry, an archive or a repository.
pub fn is_project_directory(directory: &str) -> bool {
    let components: Vec<&str> = directory.split('/').collect();
    // An unpacked source distribution is called `name-version`, and may have the code one level down.
    let is_unpacked_archive = components.iter().rev().take(2).any(|name| parse_stem(name).1.contains('.'));
    // pip clones an editable requirement into the environment's `src`.
    let is_clone = components.windows(3).any(|names| names[0].ends_with("env") && names[1] == "src");
    !(is_unpacked_archive
        || is_clone
        || is_conda_build_directory(&components)
        || components.iter().any(|name| is_installer_directory(name))
        || is_inside_package(&components, EditorDirectories::AnyHidden))
}

/// A conda package records where it was built: in or below `<name>_<timestamp>/work`, or in another `work` directory.
fn is_conda_build_directory(components: &[&str]) -> bool {
    let ends_with_timestamp = |name: &str| name.bytes().rev().take_while(u8::is_ascii_digit).count() >= 10;
    components.last() == Some(&"work")
        || components.windows(2).any(|names| ends_with_timestamp(names[0]) && names[1] == "work")
}

fn is_installer_directory(name: &str) -> bool {
    const PREFIXES: [&str; 8] = [
        "sdists-v",
        "built-wheels-v",
        "archive-v",
        "git-v",
        "pip-install-",
        "pip-build-",
        "pip-req-build-",
        "pip-download-",
    ];
    matches!(name, "site-packages" | "dist-packages" | ".cache" | "Caches" | "virtualenvs" | ".virtualenvs" | ".eggs")
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_tree_is_a_project_directory() {
        assert!(is_project_directory("/home/ana/src/fern-tool/src"));
    }

    #[test]
    fn downloaded_code_is_not_a_project_directory() {
        let directories = [
            "/usr/lib/python3/dist-packages",
            "/data/uv/sdists-v9/pypi/fern/1.2.3/0a1b/src",
            "/home/ana/Downloads/fern-1.2.3/src",
            "/home/ana/app/.venv/src/fern",
            "/tmp/pip-install-0a1b/fern",
        ];
        for directory in directories {
            assert!(!is_project_directory(directory), "{directory}");
        }
    }
}
