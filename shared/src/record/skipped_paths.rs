//! The paths that a scan skipped, and the ecosystems that each may affect.
//!
//! The scanner skips a directory that it cannot open and a file that is oversized or malformed, and still reports
//! `complete`. Only its diagnostics reveal the omission.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Text, cache_layout, naming, path,
    text::{redact_credentials, truncate_field, truncate_with_hash},
};

/// Limits on a run's skipped paths that affect any ecosystem. Beyond these, paths are collapsed into their parents.
const MAX_PATHS: usize = 100;
const MAX_TOTAL_BYTES: usize = 16 << 10;

/// The maximum number of a run's skipped paths that affect no ecosystem.
const MAX_HARMLESS_PATHS: usize = 20;

const MAX_REASON_BYTES: usize = 200;
const MAX_ECOSYSTEM_BYTES: usize = 64;

/// Real paths are shallower than this. The cap stops a forged path from costing one round for each of its components.
const MAX_COLLAPSE_DEPTH: usize = 32;

/// Diagnostics about a file that the scanner has read as far as necessary, or that does not exist.
const HARMLESS_MESSAGE_PREFIXES: [&str; 4] =
    ["no MCP servers parsed", "no skills parsed", "skipping receipt fields", "skipping direct-dependency resolution"];

/// A directory or a file that a scan did not read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SkippedPath {
    /// Normalized with [`path::normalize_path`].
    pub path: Text,
    pub affected_ecosystems: AffectedEcosystems,
    pub reason: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AffectedEcosystems {
    All {},
    One {
        ecosystem: Text,
    },
    /// The file is a test fixture, or was shipped inside a package and is not used to install anything.
    None {},
}

impl SkippedPath {
    pub fn from_directory(path: &str, reason: &str) -> Self {
        let path = redact_credentials(path);
        let reason = redact_credentials(reason);
        Self {
            path: truncate_field(&path::normalize_path(&path)),
            affected_ecosystems: AffectedEcosystems::All {},
            reason: truncate_with_hash(&reason, MAX_REASON_BYTES).into(),
        }
    }

    /// A file whose name the scanner does not recognize is treated as a directory.
    pub fn from_file(path: &str, reason: &str) -> Self {
        let skipped = Self::from_directory(path, reason);
        match detect_file_ecosystem(&skipped.path) {
            Some(ecosystem) => Self::from_manifest(path, ecosystem, reason),
            None => skipped,
        }
    }

    /// The file at `path` lists or describes packages of `ecosystem`.
    pub fn from_manifest(path: &str, ecosystem: &str, reason: &str) -> Self {
        let skipped = Self::from_directory(path, reason);
        let affected_ecosystems = if is_fixture(&skipped.path) {
            AffectedEcosystems::None {}
        } else {
            AffectedEcosystems::One { ecosystem: truncate_with_hash(ecosystem, MAX_ECOSYSTEM_BYTES).into() }
        };
        Self { affected_ecosystems, ..skipped }
    }

    /// Returns `None` if the diagnostic implies no missing data. An unrecognized `message` counts as a skipped path.
    pub fn from_diagnostic(level: &str, path: &str, message: &str) -> Option<Self> {
        let is_harmless = HARMLESS_MESSAGE_PREFIXES.iter().any(|prefix| message.starts_with(prefix))
            || ["read", "parse"].iter().any(|verb| message.starts_with(&format!("{verb} package.json for direct-")))
            || message.ends_with(": no such file or directory");
        if path.is_empty() || is_harmless {
            return None;
        }
        let reason = message.replace(&format!(" at {path}"), "").replace(&format!(" {path}"), "");
        Some(if level == "debug" { Self::from_directory(path, &reason) } else { Self::from_file(path, &reason) })
    }

    /// Returns `true` if the path may contain a package of `ecosystems`, where `None` means every ecosystem.
    pub fn affects_ecosystems(&self, ecosystems: Option<&BTreeSet<Text>>) -> bool {
        match &self.affected_ecosystems {
            AffectedEcosystems::All {} => true,
            AffectedEcosystems::One { ecosystem } => naming::matches_any_ecosystem(ecosystems, ecosystem),
            AffectedEcosystems::None {} => false,
        }
    }

    /// Deduplicates `paths` and reduces them to the limits. The result contains every path that affects an ecosystem,
    /// or one of its ancestors.
    pub fn collapse_to_limits(paths: BTreeSet<Self>) -> Vec<Self> {
        let (mut relevant, harmless): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|skipped| skipped.affects_ecosystems(None));
        relevant.dedup_by(|later, earlier| later.path == earlier.path);
        while relevant.len() > MAX_PATHS || relevant.iter().map(Self::size_bytes).sum::<usize>() > MAX_TOTAL_BYTES {
            relevant = collapse_deepest_paths(relevant);
        }
        relevant.extend(harmless.into_iter().take(MAX_HARMLESS_PATHS));
        relevant
    }

    pub fn size_bytes(&self) -> usize {
        self.path.len() + self.reason.len()
    }
}

impl std::fmt::Display for SkippedPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.path, self.reason)
    }
}

/// Replaces each of the deepest `paths` with its parent directory. Top-level paths become `/` or `.`.
fn collapse_deepest_paths(paths: Vec<SkippedPath>) -> Vec<SkippedPath> {
    let get_depth = |skipped: &SkippedPath| skipped.path.trim_end_matches('/').matches('/').count();
    let max_depth = paths.iter().map(get_depth).max().unwrap_or_default().min(MAX_COLLAPSE_DEPTH);
    let mut collapsed = BTreeMap::new();
    for mut skipped in paths {
        if get_depth(&skipped) >= max_depth {
            let parent = match skipped.path.match_indices('/').nth(max_depth.saturating_sub(1)) {
                None => ".",
                Some((0, _)) => "/",
                Some((end, _)) => &skipped.path[..end],
            };
            skipped = SkippedPath::from_directory(parent, "too much in it could not be read to list");
        }
        collapsed.insert(skipped.path.clone(), skipped);
    }
    collapsed.into_values().collect()
}

/// Returns the ecosystem of the file at `path`, or `None` if the scanner does not read files of that name.
pub fn detect_file_ecosystem(path: &str) -> Option<&'static str> {
    let mut components_from_end = path.rsplit('/');
    Some(match components_from_end.next()? {
        "package.json" if components_from_end.nth(1) == Some("extensions") => "editor-extension",
        "package.json" | "package-lock.json" | ".package-lock.json" | "npm-shrinkwrap.json" => "npm",
        "pnpm-lock.yaml" | "yarn.lock" | "bun.lock" | "bun.lockb" => "npm",
        "METADATA" | "PKG-INFO" => "pypi",
        "go.sum" | "go.mod" => "go",
        "Gemfile.lock" => "rubygems",
        name if name.ends_with(".gemspec") => "rubygems",
        "composer.lock" | "installed.json" => "packagist",
        "mcp.json" | ".mcp.json" | "mcp_config.json" | "mcp_settings.json" | "cline_mcp_settings.json" => "mcp",
        "claude_desktop_config.json" | ".claude.json" => "mcp",
        "settings.json" if components_from_end.next() == Some(".gemini") => "mcp",
        ".skill-lock.json" | "skills-lock.json" => "agent-skill",
        "manifest.json" if components_from_end.nth(2) == Some("Extensions") => "browser-extension",
        "extensions.json" if components_from_end.next() != Some(".vscode") => "browser-extension",
        "INSTALL_RECEIPT.json" => "homebrew",
        _ if components_from_end.nth(3) == Some(".metadata") => "homebrew",
        _ => return None,
    })
}

/// Returns `true` if `file` is test data or part of a package's own contents, and so does not describe an installation.
fn is_fixture(file: &str) -> bool {
    let components: Vec<&str> = file.split('/').collect();
    let mut directory = &components[..components.len() - 1];
    // For a package's own manifest, classify the directory in which the package was installed.
    match components[..] {
        [.., "extensions", _, "package.json"] | [.., "vendor", "composer", "installed.json"] => {
            directory = &directory[..directory.len() - 2];
        }
        [ref entry @ .., _, "METADATA" | "PKG-INFO"] if cache_layout::is_uv_entry(entry) => {
            directory = &directory[..directory.len() - 2];
        }
        [.., _, "METADATA" | "PKG-INFO"] => directory = &directory[..directory.len() - 1],
        [.., "package.json"] if let Some(cache) = cache_layout::strip_bun_entry(directory) => directory = cache,
        [.., "package.json"] => loop {
            directory = match directory {
                [rest @ .., "node_modules", scope, _] if scope.starts_with('@') => rest,
                [rest @ .., "node_modules", ".pnpm", _] | [rest @ .., "node_modules", _] => rest,
                _ => break,
            }
        },
        [.., "node_modules", ".pnpm", _] => directory = &directory[..directory.len() - 2],
        _ => {}
    }
    let is_in_a_package = path::is_inside_package(directory, path::EditorDirectories::AnyHidden);
    let mut below_test_directory =
        directory.iter().skip_while(|name| !matches!(**name, "test" | "tests" | "__tests__" | "spec"));
    is_in_a_package
        || below_test_directory.any(|name| *name == "fixtures")
        || directory.iter().any(|name| matches!(*name, "__fixtures__" | "testdata"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_file_is_relevant_unless_it_is_a_fixture() {
        let relevant = [
            "/h/test/app/package-lock.json",
            "/h/dev/fixtures/package-lock.json",
            "/h/app/node_modules/.package-lock.json",
            "/h/app/node_modules/a/package.json",
            "/h/app/node_modules/@s/a/node_modules/b/package.json",
            "/h/app/node_modules/.pnpm/a@1/node_modules/a/package.json",
            "/h/.venv/lib/python3.12/site-packages/a-1.dist-info/METADATA",
            "/h/.vscode/extensions/p.a-1/package.json",
            "/h/.gem/ruby/3.3.0/specifications/a-1.gemspec",
            "/h/app/vendor/composer/installed.json",
            "/h/app/node_modules/a/secret",
            "/h/.bun/install/cache/@T@0a1b/package.json",
            "/h/.bun/install/cache/@s/a@1.2.3/package.json",
            "/h/bun/a@1.2.3@@@1/package.json",
            "/h/.cache/uv/archive-v0/a1/a-1.dist-info/METADATA",
        ];
        let fixtures = [
            "/h/app/node_modules/a/test/node_modules/b/package.json",
            "/h/app/node_modules/a/bun.lockb",
            "/h/bun/a@1.2.3@@@1/example/package.json",
            "/h/bun/a@1.2.3@@@1/node_modules/b/package.json",
            "/h/.venv/lib/python3.12/site-packages/a/tests/b.egg-info/PKG-INFO",
            "/h/go/pkg/mod/example.com/a@v1.0.0/web/package-lock.json",
            "/h/.gem/ruby/3.3.0/gems/a-1/a.gemspec",
            "/h/app/test/fixtures/package-lock.json",
        ];
        relevant.iter().for_each(|path| assert!(SkippedPath::from_file(path, "").affects_ecosystems(None), "{path}"));
        fixtures.iter().for_each(|path| assert!(!SkippedPath::from_file(path, "").affects_ecosystems(None), "{path}"));
    }

    #[test]
    fn lock_file_affects_its_ecosystem_and_directory_affects_all() {
        let affects = |level, path, ecosystem: &str| {
            SkippedPath::from_diagnostic(level, path, "no")
                .unwrap()
                .affects_ecosystems(Some(&[ecosystem.into()].into()))
        };
        assert!(affects("warn", "/a/yarn.lock", "npm") && !affects("warn", "/a/yarn.lock", "pypi"));
        assert!(affects("warn", "/a/.mcp.json", "pypi") && affects("debug", "/a/yarn.lock", "pypi"));
        assert_eq!(SkippedPath::from_diagnostic("info", "/a/mcp.json", "no MCP servers parsed"), None);
    }

    #[test]
    fn collapsed_paths_contain_all_original_paths() {
        for template in ["/h/code/p{}/lock", "/{}", "{}", "C:/{}/a", &"/{}".repeat(900)] {
            let paths: BTreeSet<_> = (0..500)
                .map(|index| SkippedPath::from_directory(&template.replace("{}", &index.to_string()), ""))
                .collect();
            let collapsed = SkippedPath::collapse_to_limits(paths.clone());
            assert!(collapsed.len() <= MAX_PATHS);
            assert!(
                paths
                    .iter()
                    .all(|skipped| collapsed.iter().any(|ancestor| path::contains_path(&ancestor.path, &skipped.path)))
            );
        }
    }
}
