//! Decides which directories are scanned, and by which profile.
//!
//! The scanner skips a fixed list of directories: private data, but also caches into which tools install packages. It
//! does walk a root that is below such a directory. Every entry of that list is here, with the agent's rule for it.

use foldhash::HashMap;

/// The top-level home entries that `baseline` covers: tools, editors and browsers. `project` covers the others.
pub const BASELINE_HOME_ENTRIES: [&str; 5] = [".*", "Library", "go", "snap", "homebrew"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DirectoryRule {
    /// The directory is not opened, and the scope record excludes it.
    Private,
    /// `Private` if the suffix starts directly under a home. In a project, a directory with this name contains code.
    PrivateAtHomeRoot,
    /// `Private`, except for [`ALLOWLISTED_ENTRIES`].
    PrivateExceptAllowlist,
    /// No package is ever installed in the directory.
    NoPackages,
    /// The directory is covered like any other.
    Covered,
}

/// The extensions and MCP configurations that are scanned in a [`DirectoryRule::PrivateExceptAllowlist`] directory.
pub const ALLOWLISTED_ENTRIES: [&str; 6] =
    ["Extensions", "extensions.json", "settings.json", "mcp.json", "mcp_settings.json", "cline_mcp_settings.json"];

/// The number of directory levels that are searched for [`ALLOWLISTED_ENTRIES`].
pub const MAX_ALLOWLIST_DEPTH: usize = 5;

/// Rows of `(rule, prefix, comma-separated names)`. The rule applies to a path that ends with the prefix and one of the
/// names. A trailing `*` in a name matches the rest of the last path component.
type DirectoryRuleTable = &'static [(DirectoryRule, &'static str, &'static str)];

/// The directories that the scanner skips.
const SCANNER_SKIP_RULES: DirectoryRuleTable = &[
    (DirectoryRule::NoPackages, "/", ".git,.hg,.svn,__pycache__,.pytest_cache,.mypy_cache,.ruff_cache"),
    (DirectoryRule::Private, "/", ".ssh,.gnupg,.config/gcloud"),
    (DirectoryRule::PrivateAtHomeRoot, "/Pictures/", "Photos Library.photoslibrary,Photo Booth Library"),
    (DirectoryRule::PrivateAtHomeRoot, "/", ".aws,.azure,.kube,.docker,Movies/TV,Music/Music"),
    (
        DirectoryRule::PrivateAtHomeRoot,
        "/Library/",
        "Safari,Containers,ContainerManager,Daemon Containers,Group Containers,Mail,Messages,Suggestions,Trial,Weather,\
         Metadata,Biome,PersonalizationPortrait,CoreFollowUp,HomeKit,IdentityServices,\
         Keychains,Cookies,HTTPStorages,WebKit,Autosave Information,Saved Application State,DoNotDisturb,\
         DuetExpertCenter,IntelligencePlatform,Photos,Sharing,Shortcuts,StatusKit,Accounts,Assistant,CallServices,\
         FaceTime,Family,FrontBoard,Reminders,Springboard,Sync Services,Voice Trigger,com.apple.aiml.instrumentation,\
         com.apple.icloud.searchpartyd",
    ),
    (
        DirectoryRule::PrivateExceptAllowlist,
        "/Library/Application Support/",
        "Google/Chrome,Chromium,Firefox,BraveSoftware,Microsoft Edge,Vivaldi,Arc",
    ),
    (
        DirectoryRule::PrivateExceptAllowlist,
        "/.",
        "vscode-server/data,vscode-server-insiders/data,cursor-server/data,windsurf-server/data",
    ),
    (
        DirectoryRule::Private,
        "/.",
        "vscode-server/logs,vscode-server-insiders/logs,cursor-server/logs,windsurf-server/logs",
    ),
    (
        DirectoryRule::Covered,
        "/.",
        "vscode-server/bin,vscode-server-insiders/bin,cursor-server/bin,windsurf-server/bin",
    ),
    (
        DirectoryRule::Covered,
        "/.",
        "vscode-server/cli,vscode-server-insiders/cli,cursor-server/cli,windsurf-server/cli",
    ),
    (
        DirectoryRule::Covered,
        "/",
        ".cache,Library/Caches,.pnpm-store,.yarn/cache,.gradle,.m2,.ivy2,.sbt,.tox,.nox,.venv-cache,.terraform",
    ),
    (DirectoryRule::Covered, "/", ".npm/_cacache,Library/Mobile Documents,Library/CloudStorage"),
    (DirectoryRule::Covered, "/", "bazel-cache,bazel-out,bazel-bin,bazel-testlogs,.bazel-cache,.cache/bazel"),
];

/// The directories that covering the caches and all of `Library` would otherwise open.
const EXTRA_RULES: DirectoryRuleTable = &[
    (DirectoryRule::NoPackages, "/_cacache/", "content-v2,tmp"),
    (
        DirectoryRule::Private,
        "/.cache/",
        "google-chrome*,chromium,BraveSoftware,microsoft-edge*,vivaldi,mozilla,thunderbird,evolution,thumbnails",
    ),
    (
        DirectoryRule::Private,
        "/Library/Caches/",
        "com.apple.*,CloudKit,FamilyCircle,familycircled,PassKit,Google,Chromium,Firefox,Mozilla,BraveSoftware,Microsoft Edge,Vivaldi,Arc",
    ),
    (
        DirectoryRule::Private,
        "/Library/Application Support/",
        "com.apple.*,AddressBook,CallHistoryDB,CallHistoryTransactions,CloudDocs,FileProvider,Knowledge,MobileSync",
    ),
    (DirectoryRule::PrivateAtHomeRoot, "/Library/", "com.apple.*,Calendars,VoiceTrigger"),
    (
        DirectoryRule::PrivateAtHomeRoot,
        "/",
        ".password-store,.thunderbird,.local/share/keyrings,.local/share/evolution",
    ),
    (
        DirectoryRule::PrivateExceptAllowlist,
        "/.config/",
        "google-chrome*,chromium,BraveSoftware,microsoft-edge*,vivaldi",
    ),
    (DirectoryRule::PrivateExceptAllowlist, "/", ".mozilla"),
];

/// Directory names from which the scanner infers the type of their contents.
const SIGNIFICANT_NAMES: &[&str] = &[
    "node_modules",
    "extensions",
    "Extensions",
    "vendor",
    "specifications",
    "Cellar",
    "Caskroom",
    ".gemini",
    ".mozilla",
    ".librewolf",
];
const SIGNIFICANT_NAME_PREFIXES: &[&str] = &[".vscode", ".cursor", ".windsurf", ".vscodium"];

/// Directory trees that belong to the system, except for the [`USER_TREES`] in them.
const SYSTEM_TREES: &[&str] = &[
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/etc",
    "/boot",
    "/usr",
    "/lib",
    "/lib64",
    "/bin",
    "/sbin",
    "/snap",
    "/nix",
    "/var/lib",
    "/var/log",
    "/var/cache",
    "/System",
    "/Applications",
    "/Library",
    "/private/etc",
];
const USER_TREES: &[&str] = &["/run/media", "/usr/local/src", "/System/Volumes/Data"];

/// System directories whose subdirectories may belong to a user.
const SHARED_SYSTEM_DIRECTORIES: &[&str] = &["/tmp", "/var", "/private/tmp", "/private/var"];

pub struct DirectoryPolicy {
    /// The rules without a wildcard, by the last component of their suffix. The first that matches a path applies.
    rules_by_name: HashMap<String, Vec<SuffixRule>>,
    /// Each rule with a wildcard, after the text that precedes the wildcard in its last component.
    wildcard_rules: Vec<(String, SuffixRule)>,
}

struct SuffixRule {
    suffix: String,
    rule: DirectoryRule,
    is_skipped_by_scanner: bool,
}

impl DirectoryPolicy {
    pub fn new() -> Self {
        let mut policy = Self { rules_by_name: HashMap::default(), wildcard_rules: Vec::new() };
        for (table, is_skipped_by_scanner) in [(SCANNER_SKIP_RULES, true), (EXTRA_RULES, false)] {
            for &(rule, prefix, names) in table {
                for name in names.split(',') {
                    let rule = SuffixRule { suffix: format!("{prefix}{name}"), rule, is_skipped_by_scanner };
                    let last_component = get_last_component(&rule.suffix).to_owned();
                    match last_component.strip_suffix('*') {
                        Some(name_prefix) => policy.wildcard_rules.push((name_prefix.into(), rule)),
                        None => policy.rules_by_name.entry(last_component).or_default().push(rule),
                    }
                }
            }
        }
        policy
    }

    /// Returns the rule for `directory`, and the path pattern by which a scope record excludes it.
    ///
    /// `depth` is 1 directly under a home. It resolves `PrivateAtHomeRoot` to `Private` or `Covered`.
    pub fn find_rule(&self, directory: &str, depth: Option<usize>) -> Option<(DirectoryRule, String)> {
        self.list_candidate_rules(directory).find_map(|SuffixRule { suffix, rule, .. }| {
            let pattern = match_suffix(directory, suffix)?;
            if *rule != DirectoryRule::PrivateAtHomeRoot {
                return Some((*rule, pattern));
            }
            let is_at_home_root = depth == Some(suffix.matches('/').count());
            Some((if is_at_home_root { DirectoryRule::Private } else { DirectoryRule::Covered }, pattern))
        })
    }

    pub fn is_skipped_by_scanner(&self, directory: &str) -> bool {
        self.list_candidate_rules(directory).any(|rule| rule.is_skipped_by_scanner && directory.ends_with(&rule.suffix))
    }

    /// Lists the rules that match the last component of `directory`.
    fn list_candidate_rules(&self, directory: &str) -> impl Iterator<Item = &SuffixRule> {
        let name = get_last_component(directory);
        let wildcard_rules = self.wildcard_rules.iter().filter(move |(name_prefix, _)| name.starts_with(name_prefix));
        self.rules_by_name.get(name).into_iter().flatten().chain(wildcard_rules.map(|(_, rule)| rule))
    }
}

pub fn get_last_component(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// If `directory` ends with `suffix`, returns `directory`, with `*` in place of the text that a wildcard matched.
fn match_suffix(directory: &str, suffix: &str) -> Option<String> {
    let Some(literal) = suffix.strip_suffix('*') else {
        return directory.ends_with(suffix).then(|| directory.to_owned());
    };
    let (matched, remainder) = directory.split_at(directory.rfind(literal)? + literal.len());
    if remainder.contains('/') { None } else { Some(format!("{matched}*")) }
}

/// Returns `true` if `baseline` covers the top-level home entry `name`.
pub fn is_in_baseline(name: &str) -> bool {
    name.starts_with('.') || BASELINE_HOME_ENTRIES.contains(&name)
}

/// Returns `true` if the scanner infers the type of a directory's contents from its `name`.
pub fn is_name_significant_to_scanner(name: &str) -> bool {
    SIGNIFICANT_NAMES.contains(&name) || SIGNIFICANT_NAME_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns `true` if the scanner rejects `directory` as a root, because it looks like a home or a parent of one.
pub fn is_too_broad_for_root(directory: &str) -> bool {
    matches!(directory, "/" | "/root" | "/home" | "/Users")
        || matches!(directory.rsplit_once('/'), Some(("/home" | "/Users", _)))
}

/// Returns `true` if `directory`, the target of a symlink, contains system files and not the user's own.
pub fn is_system_directory(directory: &str) -> bool {
    let is_under_any = |trees: &[&str]| trees.iter().any(|tree| skep_shared::path::contains_path(tree, directory));
    (is_under_any(SYSTEM_TREES) && !is_under_any(USER_TREES)) || SHARED_SYSTEM_DIRECTORIES.contains(&directory)
}

/// Returns `true` if `directory` is the top of a system tree, and so cannot be a package cache.
pub fn is_system_root(directory: &str) -> bool {
    directory == "/" || SYSTEM_TREES.contains(&directory) || SHARED_SYSTEM_DIRECTORIES.contains(&directory)
}
