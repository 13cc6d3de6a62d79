//! Finds the directories to which settings files and environment variables move caches.
//!
//! These files contain tokens, so only directories are returned. A cloned repository can contain such a file, and the
//! agent walks each directory entirely, so the directories are as specific as each cache's layout allows.

mod location;
mod shell;
mod tool_files;
mod variables;

use itertools::Itertools;
use skep_shared::path::{EditorDirectories, contains_path, is_inside_package};

use self::{location::Location, variables::Variables};
use crate::{CollectError, Collection, Collector, FilePath, FileRole, InputSize, text::decode_text};

const MAX_DIRECTORIES_PER_FILE: usize = 64;

const SOURCED_DIRECTORIES: [&str; 4] = ["bashrc.d", "zshrc.d", "/.profile.d", "/.oh-my-zsh/custom"];

const SETTINGS_FILE: Collector = Collector {
    ecosystem: "npm",
    source_type: "cache-settings",
    package_manager: "",
    role: FileRole::Settings,
    input_size: InputSize::Prefix(256 * 1024),
    collect: collect_settings,
};
/// `storeDir` follows lists that grow with the project.
const MODULES_FILE: Collector = Collector { input_size: InputSize::Entire, ..SETTINGS_FILE };

/// A setting's meaning and its value, in which variables have not been expanded.
type Setting = (Location, String);

/// An environment variable's name and its value, in which variables have not been expanded.
type Assignment = (String, String);

enum Format {
    ToolSettings(fn(&str) -> Result<Vec<Setting>, CollectError>),
    Environment(fn(&str) -> Vec<Assignment>),
}

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    detect_format(path).map(|_| if path.name == ".modules.yaml" { &MODULES_FILE } else { &SETTINGS_FILE })
}

/// Returns the cache directories that the environment `variables` name. Each is absolute, or starts with `~/`.
pub fn list_cache_directories(variables: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let directories = variables.into_iter().filter_map(|(name, value)| {
        let location = Location::from_variable(&name)?;
        Some(location.list_directories(&Variables::default().expand(&value)?, None))
    });
    directories.flatten().unique().collect()
}

fn detect_format(path: FilePath) -> Option<Format> {
    use Format::{Environment, ToolSettings};
    // The leading dot is optional: `~/.zshrc` is often a symbolic link to `dotfiles/zshrc`.
    Some(match path.name.trim_prefix('.') {
        "npmrc" => ToolSettings(tool_files::parse_npmrc),
        "rc" if path.directory.ends_with("/pnpm") => ToolSettings(tool_files::parse_npmrc),
        "config.yaml" if path.directory.ends_with("/pnpm") => ToolSettings(tool_files::parse_yaml_settings),
        "pnpm-workspace.yaml" | "yarnrc.yml" => ToolSettings(tool_files::parse_yaml_settings),
        "modules.yaml" if path.directory.ends_with("/node_modules") => ToolSettings(tool_files::parse_modules_yaml),
        "yarnrc" => ToolSettings(tool_files::parse_yarnrc),
        "bunfig.toml" => ToolSettings(tool_files::parse_bunfig),
        "uv.toml" => ToolSettings(tool_files::parse_uv_toml),
        "config.toml" if path.directory.ends_with("/pypoetry") => ToolSettings(tool_files::parse_poetry_config),
        "pip.conf" => ToolSettings(tool_files::parse_pip_config),
        "profile" | "bashrc" | "bash_profile" | "bash_login" | "bash_aliases" | "zshenv" | "zprofile" | "zshrc"
        | "zlogin" | "config.fish" => Environment(shell::parse_script),
        // A start-up file conventionally sources these.
        "bashrc.local" | "zshrc.local" | "zshenv.local" | "bash_exports" => Environment(shell::parse_script),
        "exports" | "extra" if path.name.starts_with('.') => Environment(shell::parse_script),
        _ if SOURCED_DIRECTORIES.iter().any(|suffix| path.directory.ends_with(suffix)) => {
            Environment(shell::parse_script)
        }
        name if name.ends_with(".fish") && path.directory.ends_with("/fish/conf.d") => Environment(shell::parse_script),
        name if name.ends_with(".conf") && path.directory.ends_with("/environment.d") => {
            Environment(shell::parse_environment_file)
        }
        _ => return None,
    })
}

fn collect_settings(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let components: Vec<_> = path.directory.split('/').collect();
    if is_inside_package(&components, EditorDirectories::AnyHidden) {
        return Ok(Collection::default());
    }
    let text = decode_text(bytes);
    let mut variables = Variables::for_file(path);
    let directories: Box<dyn Iterator<Item = Vec<String>>> = match detect_format(path) {
        Some(Format::ToolSettings(parse)) => Box::new(parse(&text)?.into_iter().filter_map(|(location, value)| {
            Some(location.list_directories(&variables.expand(&value)?, Some(path.directory)))
        })),
        // Every assignment counts, since conditions are not evaluated.
        Some(Format::Environment(parse)) => Box::new(parse(&text).into_iter().filter_map(|(name, value)| {
            let value = variables.assign(&name, &value)?;
            Some(Location::from_variable(&name)?.list_directories(value, None))
        })),
        None => return Ok(Collection::default()),
    };
    let cache_directories = directories
        .flatten()
        .filter(|directory| !contains_path(directory, path.directory))
        .unique()
        .take(MAX_DIRECTORIES_PER_FILE)
        .collect();
    Ok(Collection { cache_directories, ..Collection::default() })
}

#[cfg(test)]
mod tests;
