//! Extracts the settings that move a cache from each package manager's own configuration files.

use serde::Deserialize;

use super::{Setting, location::Location};
use crate::{
    CollectError,
    syntax::tree::{parse_toml, parse_yaml},
};

/// The keys of pnpm and of Yarn 2 and later. Neither tool uses a key of the other.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct YamlSettings {
    store_dir: Option<String>,
    cache_folder: Option<String>,
    global_folder: Option<String>,
}

/// Returns the key and the unquoted value of each `KEY=VALUE` line. A comment has a key that starts with `#` or `;`.
pub fn list_ini_entries(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        let value = value.trim();
        let value = match value.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split_once(&value[..1])?.0,
            None => value.split([';', '#']).next()?.trim_end(),
        };
        Some((key.trim(), value))
    })
}

pub fn parse_npmrc(text: &str) -> Result<Vec<Setting>, CollectError> {
    let settings = list_ini_entries(text).filter_map(|(key, value)| match key {
        "cache" => Some((Location::NpmCache, value.to_owned())),
        "prefix" => Some((Location::NpmPrefix, value.to_owned())),
        "store-dir" => Some((Location::PnpmStore, value.to_owned())),
        _ => None,
    });
    Ok(settings.collect())
}

pub fn parse_yarnrc(text: &str) -> Result<Vec<Setting>, CollectError> {
    let settings = text.lines().filter_map(|line| {
        let [key, value] = shlex::split(line)?.try_into().ok()?;
        // A key may also be a default flag, optionally for one command: `--install.cache-folder`.
        match key.trim_prefix("--").trim_suffix(':').rsplit('.').next()? {
            "cache-folder" => Some((Location::YarnClassicCache, value)),
            "yarn-offline-mirror" if value != "false" => Some((Location::Entries, value)),
            _ => None,
        }
    });
    Ok(settings.collect())
}

pub fn parse_yaml_settings(text: &str) -> Result<Vec<Setting>, CollectError> {
    let settings: Option<YamlSettings> = parse_yaml(text)?;
    let Some(YamlSettings { store_dir, cache_folder, global_folder }) = settings else { return Ok(Vec::new()) };
    let values =
        [(Location::PnpmStore, store_dir), (Location::Entries, cache_folder), (Location::YarnGlobal, global_folder)];
    Ok(values.into_iter().filter_map(|(location, value)| Some((location, value?))).collect())
}

/// Parses only the `storeDir` line, because the file is large. pnpm writes it as YAML or as indented JSON.
pub fn parse_modules_yaml(text: &str) -> Result<Vec<Setting>, CollectError> {
    let mut lines = text.lines().map(str::trim);
    let store_line = lines.find(|line| line.starts_with("storeDir:") || line.starts_with("\"storeDir\":"));
    parse_yaml_settings(store_line.map_or(text, |line| line.trim_suffix(',')))
}

pub fn parse_bunfig(text: &str) -> Result<Vec<Setting>, CollectError> {
    #[derive(Deserialize)]
    struct Bunfig {
        install: Option<Install>,
    }
    #[derive(Deserialize)]
    struct Install {
        /// A directory, a table that contains one, or a boolean.
        cache: Option<toml::Value>,
    }
    let cache = parse_toml::<Bunfig>(text)?.install.and_then(|install| install.cache);
    let directory = cache.as_ref().and_then(|cache| cache.get("dir").unwrap_or(cache).as_str());
    Ok(Vec::from_iter(directory.map(|directory| (Location::Entries, directory.to_owned()))))
}

pub fn parse_uv_toml(text: &str) -> Result<Vec<Setting>, CollectError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct UvSettings {
        cache_dir: Option<String>,
    }
    Ok(Vec::from_iter(parse_toml::<UvSettings>(text)?.cache_dir.map(|directory| (Location::UvCache, directory))))
}

pub fn parse_poetry_config(text: &str) -> Result<Vec<Setting>, CollectError> {
    let settings: toml::Table = parse_toml(text)?;
    let values = [
        (Location::PoetryCache, settings.get("cache-dir")),
        (Location::Entries, settings.get("virtualenvs").and_then(|virtualenvs| virtualenvs.get("path"))),
    ];
    Ok(values.into_iter().filter_map(|(location, value)| Some((location, value?.as_str()?.to_owned()))).collect())
}

pub fn parse_pip_config(text: &str) -> Result<Vec<Setting>, CollectError> {
    let directories = list_ini_entries(text).filter(|(key, _)| matches!(*key, "cache-dir" | "cache_dir"));
    Ok(directories.map(|(_, directory)| (Location::PipCache, directory.to_owned())).collect())
}
