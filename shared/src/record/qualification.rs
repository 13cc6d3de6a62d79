//! Computes the [`Qualifier`] of a package from the fields of its record.

use super::{Location, PackageRecord};
use crate::{Launcher, Qualifier};

impl Qualifier {
    pub fn from_package(location: &Location, package: &PackageRecord) -> Self {
        let launcher = if location.ecosystem == "mcp" { Launcher::from_package(location, package) } else { None };
        Self::new(location, &package.package_name, launcher)
    }

    /// `package_name` is the field of a package record or a finding at `location`.
    pub fn new(location: &Location, package_name: &str, launcher: Option<Launcher>) -> Self {
        let is_case_sensitive = match &*location.ecosystem {
            "mcp" => matches!(launcher, None | Some(Launcher::Npm)),
            ecosystem => ecosystem == "npm",
        };
        let package_name = package_name.trim();
        let has_other_case =
            package_name != location.normalized_name && package_name.eq_ignore_ascii_case(&location.normalized_name);
        let is_qualified = is_case_sensitive && (has_other_case || package_name.is_empty());
        Self { package_name: is_qualified.then(|| package_name.into()), launcher }
    }
}

impl Launcher {
    fn from_package(location: &Location, package: &PackageRecord) -> Option<Self> {
        match &*package.package_manager {
            "uv" | "pipx" => Some(Self::Pypi),
            "docker" => Some(Self::Docker),
            "mcp-remote" => Some(Self::Remote),
            "mcp" => Some(Self::infer(&location.normalized_name, package)),
            _ => None,
        }
    }

    /// The scanner sends `mcp` for npx and similar tools, for `python -m`, and for every unrecognized command. For an
    /// unrecognized command, `name` is the server's label.
    fn infer(name: &str, package: &PackageRecord) -> Self {
        let spec = package.requested_spec.as_str();
        let label = package.server_name.as_str();
        let may_be_label = label.is_empty() || label.to_lowercase() == name;
        let is_scoped = name.starts_with('@') && name.contains('/');
        if spec.is_empty() && may_be_label && !is_scoped {
            return Self::Unrecognized;
        }
        // The text after `@` is an npm range, which uses the same operators as a Python requirement.
        let requirement = if spec.is_empty() { name } else { spec.split('@').next().unwrap_or(spec) };
        let has_python_syntax = name.starts_with("python:") || requirement.contains(['[', '=', '<', '>', '~', '!']);
        if has_python_syntax { Self::Pypi } else { Self::Npm }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn qualify(ecosystem: &str, [name, package_manager, requested_spec, server_name]: [&str; 4]) -> Qualifier {
        let location = Location {
            ecosystem: ecosystem.into(),
            normalized_name: name.to_lowercase().into(),
            ..Location::default()
        };
        let package = PackageRecord {
            package_name: name.into(),
            package_manager: package_manager.into(),
            requested_spec: requested_spec.into(),
            server_name: server_name.into(),
            ..PackageRecord::default()
        };
        Qualifier::from_package(&location, &package)
    }

    #[test]
    fn letter_case_qualifies_only_npm_names() {
        assert_eq!(qualify("npm", ["JSONStream", "npm", "", ""]).to_string(), "JSONStream");
        assert_eq!(qualify("npm", ["chalk", "npm", "", ""]), Qualifier::default());
        assert_eq!(qualify("pypi", ["Django", "pip", "", ""]), Qualifier::default());
    }

    #[test]
    fn launcher_is_inferred_from_package_manager_and_spec() {
        for (fields, expected) in [
            (["Fern", "uv", "", "tools"], "pypi"),
            (["fern", "pipx", "", "fern"], "pypi"),
            (["fern", "docker", "", "tools"], "docker"),
            (["Fern Drive", "mcp-remote", "https://drive.example", "Fern Drive"], "remote"),
            (["fern", "mcp", "fern@>=1.0.0", "fern"], "npm"),
            (["Fern", "mcp", "", "tools"], "npm:Fern"),
            (["@a/fern", "mcp", "", "@a/fern"], "npm"),
            (["fern", "mcp", "fern==1.0", "fern"], "pypi"),
            (["python:fern", "mcp", "", "tools"], "pypi"),
            (["Fern", "mcp", "", "Fern"], "unrecognized"),
            (["fern", "", "", "tools"], ""),
            (["fern", "deno", "", "tools"], ""),
        ] {
            assert_eq!(qualify("mcp", fields).to_string(), expected, "{fields:?}");
        }
    }
}
