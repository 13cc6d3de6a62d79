//! The part of a package's identity that its ecosystem, normalized name and version do not determine.
//!
//! npm has both `Orchestrator` and `orchestrator`, and npm and PyPI each have an `mcp-server-fetch`. Matching,
//! exceptions, resolutions, alerts, the inventory and purls all distinguish packages by their [`Qualifier`].

use std::fmt;

use crate::Text;

/// Distinguishes packages with the same normalized name. Nearly every package has the default, empty qualifier.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Qualifier {
    /// The name in its registry's letter case, if that registry is case-sensitive and the name is not the normalized one.
    /// It is empty if the record has no `package_name`, so that the case is unknown.
    pub package_name: Option<Text>,
    /// Set for an MCP server whose record names a known launcher.
    pub launcher: Option<Launcher>,
}

/// The tool that starts an MCP server. It determines which registry the server's name belongs to.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Launcher {
    Npm,
    Pypi,
    Docker,
    /// The server is a URL.
    Remote,
    /// The name may be only the user's label for a command that the scanner does not recognize.
    Unrecognized,
}

impl Qualifier {
    /// Returns the name under which the registry has a package with this qualifier and `normalized_name`.
    pub fn registry_name<'a>(&'a self, normalized_name: &'a str) -> &'a str {
        self.package_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(normalized_name)
    }

    /// Returns `true` if [`Self::registry_name`] is known to have the registry's letter case.
    pub fn has_known_case(&self) -> bool {
        self.package_name.as_ref().is_none_or(|name| !name.is_empty()) && self.launcher != Some(Launcher::Unrecognized)
    }

    /// Returns `true` if an MCP server with this qualifier may be a package of `registry`.
    pub fn may_run_from(&self, registry: &str) -> bool {
        match self.launcher {
            Some(Launcher::Npm) => registry == "npm",
            Some(Launcher::Pypi) => registry == "pypi",
            Some(Launcher::Docker | Launcher::Remote) => false,
            Some(Launcher::Unrecognized) | None => matches!(registry, "npm" | "pypi"),
        }
    }
}

/// Formats the qualifier as a field of a sort key, such as `JSONStream`, `pypi` or `npm:Files`. The default is empty.
impl fmt::Display for Qualifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.package_name.as_deref().map(|name| if name.is_empty() { "?" } else { name });
        let fields: Vec<&str> = self.launcher.map(|launcher| launcher.into_str()).into_iter().chain(name).collect();
        formatter.write_str(&fields.join(":"))
    }
}
