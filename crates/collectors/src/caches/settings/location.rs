//! The directories that settings name, and where the caches are below each.

use skep_shared::path::normalize_path;

use crate::caches::pnpm::parse_store_version;

/// The meaning of a directory in a setting.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    NpmCache,
    NpmPrefix,
    PnpmStore,
    PnpmHome,
    YarnClassicCache,
    YarnGlobal,
    BunInstall,
    CargoHome,
    UvCache,
    PoetryCache,
    PipCache,
    PipxHome,
    XdgCacheHome,
    XdgDataHome,
    /// A directory that directly contains cache entries or Python environments.
    Entries,
}

impl Location {
    pub fn from_variable(name: &str) -> Option<Self> {
        // npm, pnpm and Yarn ignore case. For the other tools, a match in the wrong case costs only a directory walk.
        Some(match name.to_ascii_uppercase().as_str() {
            "NPM_CONFIG_CACHE" => Self::NpmCache,
            "NPM_CONFIG_STORE_DIR" | "PNPM_CONFIG_STORE_DIR" => Self::PnpmStore,
            "NPM_CONFIG_PREFIX" => Self::NpmPrefix,
            "PNPM_HOME" => Self::PnpmHome,
            "YARN_CACHE_FOLDER" | "YARN_YARN_OFFLINE_MIRROR" | "BUN_INSTALL_CACHE_DIR" => Self::Entries,
            "YARN_GLOBAL_FOLDER" => Self::YarnGlobal,
            "BUN_INSTALL" => Self::BunInstall,
            "CARGO_HOME" => Self::CargoHome,
            "UV_CACHE_DIR" => Self::UvCache,
            "POETRY_CACHE_DIR" => Self::PoetryCache,
            "PIP_CACHE_DIR" => Self::PipCache,
            "PIPX_HOME" => Self::PipxHome,
            "UV_TOOL_DIR" | "POETRY_VIRTUALENVS_PATH" | "WORKON_HOME" => Self::Entries,
            "XDG_CACHE_HOME" => Self::XdgCacheHome,
            "XDG_DATA_HOME" => Self::XdgDataHome,
            _ => return None,
        })
    }

    /// Returns the cache directories at or below `value`, but never the root or the home directory. A relative `value`
    /// is resolved against `base_directory`, and gives nothing without one.
    pub fn list_directories(self, value: &str, base_directory: Option<&str>) -> Vec<String> {
        let directory = match base_directory {
            _ if value == "~" || value.starts_with("~/") || value.starts_with('/') => value.to_owned(),
            Some(base_directory) if !value.is_empty() => format!("{base_directory}/{value}"),
            _ => return Vec::new(),
        };
        let last_component = directory.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let is_versioned_store = self == Self::PnpmStore && parse_store_version(last_component).is_some();
        let location = if is_versioned_store { Self::Entries } else { self };
        location
            .subdirectories()
            .iter()
            .map(|subdirectory| {
                normalize_path(&format!("{}/{subdirectory}", directory.trim_end_matches('/'))).into_owned()
            })
            .filter(|path| path.starts_with("~/") || path.starts_with('/') && path != "/")
            .collect()
    }

    fn subdirectories(self) -> &'static [&'static str] {
        match self {
            Self::NpmCache => &["_cacache", "_npx"],
            Self::NpmPrefix => &["lib/node_modules"],
            Self::PnpmStore => &["v3", "v10", "v11"],
            Self::PnpmHome => &["store"],
            Self::YarnClassicCache => &["v6"],
            Self::YarnGlobal => &["cache"],
            Self::BunInstall => &["install/cache"],
            Self::CargoHome => &["registry"],
            Self::UvCache => &["archive-v0", "sdists-v11/editable", "sdists-v11/path"],
            Self::PoetryCache => &["artifacts", "virtualenvs"],
            Self::PipCache => &["wheels"],
            Self::PipxHome => &["venvs"],
            Self::XdgCacheHome => &[
                "uv/archive-v0",
                "uv/sdists-v11/editable",
                "uv/sdists-v11/path",
                "yarn/v6",
                ".bun/install/cache",
                "pypoetry/artifacts",
                "pypoetry/virtualenvs",
                "pip/wheels",
            ],
            Self::XdgDataHome => &["pnpm/store", "yarn/berry/cache", "uv/tools", "pipx/venvs"],
            Self::Entries => &[""],
        }
    }
}
