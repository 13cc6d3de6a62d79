//! Parses one argument as a package spec or an image reference.
//!
//! Only text that fits the registry's grammar reaches a record. A path or a URL contributes its kind and nothing else.

mod image;
mod location;
mod npm;
mod python;

use skep_shared::{PackageVersion, Text, naming::resolve_published_name, record::PackageSource};

pub use self::{location::is_script_file, python::split_requirements};
use crate::text::consists_of;

/// The scanner's prefix for the name of a module that is run with `python -m`.
pub const PYTHON_MODULE_PREFIX: &str = "python:";

/// Package names such as `k8s-mcp` and `auth0` have few digits, and generated secrets have many.
const MAX_DIGITS_IN_ORDINARY_NAME: usize = 2;
const MAX_ORDINARY_WORD_LENGTH: usize = 20;

/// The `package_manager` of a record, from which skep infers the registry.
#[derive(Clone, Copy, PartialEq)]
pub enum PackageManager {
    /// An npm launcher, `python -m` or an unrecognized command.
    Mcp,
    Uv,
    Pipx,
    Docker,
    Remote,
}

impl PackageManager {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mcp => "mcp",
            Self::Uv => "uv",
            Self::Pipx => "pipx",
            Self::Docker => "docker",
            Self::Remote => "mcp-remote",
        }
    }

    /// Returns `None` if `argument` is not a spec in the syntax of this package manager.
    pub fn parse_spec(self, argument: &str) -> Option<Spec> {
        match self {
            Self::Mcp => npm::parse_spec(argument),
            Self::Uv | Self::Pipx => python::parse_requirement(self, argument),
            Self::Docker => image::parse_reference(argument),
            Self::Remote => None,
        }
    }

    pub fn rate_argument(self, argument: &str) -> Likelihood {
        self.parse_spec(argument).map_or(Likelihood::Unlikely, |spec| spec.likelihood)
    }
}

/// How strongly the form of an argument suggests a package, for when its position does not decide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likelihood {
    Unlikely,
    /// Lower-case words or a path, which an option's value could equally be.
    Plausible,
    /// Lower-case words with a scope, a registry or a version.
    Evident,
}

impl Likelihood {
    /// `is_qualified` says whether `name` comes with a scope, a registry or a version.
    fn from_name(name: &str, is_qualified: bool) -> Self {
        let is_ordinary = name.starts_with(|character: char| character.is_ascii_lowercase() || character == '@')
            && !name.contains(char::is_uppercase)
            && name.matches(char::is_numeric).count() <= MAX_DIGITS_IN_ORDINARY_NAME
            && name.split(['-', '_', '.', '/', '@']).all(|word| word.len() <= MAX_ORDINARY_WORD_LENGTH);
        match (is_ordinary, is_qualified) {
            (false, _) => Self::Unlikely,
            (true, false) => Self::Plausible,
            (true, true) => Self::Evident,
        }
    }
}

/// The fields of a record that come from one argument.
pub struct Spec {
    pub package_manager: PackageManager,
    /// If this is `None`, the record has the server's name.
    pub name: Option<Text>,
    /// An image's tag, or a pinned version that skep cannot derive from the other fields.
    pub version: Text,
    pub requested_spec: Text,
    pub source: Option<PackageSource>,
    /// The argument, if the scanner derives the same fields from it.
    pub verbatim_argument: Option<Text>,
    pub likelihood: Likelihood,
}

impl Spec {
    pub fn unnamed(package_manager: PackageManager, source: Option<PackageSource>) -> Self {
        Self {
            package_manager,
            name: None,
            version: Text::default(),
            requested_spec: Text::default(),
            source,
            verbatim_argument: None,
            likelihood: Likelihood::Plausible,
        }
    }

    fn named(package_manager: PackageManager, name: &str, likelihood: Likelihood) -> Self {
        Self { name: Some(name.into()), likelihood, ..Self::unnamed(package_manager, None) }
    }

    /// Parses the argument of `python -m`.
    pub fn from_python_module(module: &str) -> Option<Self> {
        let name = format!("{PYTHON_MODULE_PREFIX}{module}");
        let spec = Self::named(PackageManager::Mcp, &name, Likelihood::from_name(module, false));
        is_identifier(module).then(|| spec.with_verbatim_argument(module))
    }

    fn with_verbatim_argument(self, argument: &str) -> Self {
        Self { verbatim_argument: Some(argument.into()), ..self }
    }

    /// Returns `true` if skep resolves the record of this spec to `package_name`, in any letter case.
    pub fn is_published_as(&self, package_name: &str) -> bool {
        self.name.as_deref().is_some_and(|name| {
            let package = PackageVersion { ecosystem: "mcp", name, version: self.version.as_str() };
            let (published_name, _) = resolve_published_name(package, None, &self.requested_spec);
            published_name.eq_ignore_ascii_case(package_name)
        })
    }

    /// Sets `requested_spec` if the name is an unscoped npm name that equals `server_name`. Without it, skep takes the
    /// name for a label, and any match is only `possible`.
    pub fn distinguish_from_label(&mut self, server_name: &str) {
        if let Some(name) = &self.name
            && self.package_manager == PackageManager::Mcp
            && self.requested_spec.is_empty()
            && name.eq_ignore_ascii_case(server_name)
            && !name.starts_with('@')
        {
            self.requested_spec = name.clone();
            self.verbatim_argument = None;
        }
    }
}

fn is_identifier(text: &str) -> bool {
    consists_of(text, "-_.") && !text.starts_with(['-', '.'])
}

/// Returns `true` for `latest`, and for a dotted version with an optional operator.
fn resembles_version(selector: &str) -> bool {
    let version = selector.trim_start_matches(['^', '~', '=', '<', '>', 'v', ' ']);
    let has_numeric_major = version.split_once('.').is_some_and(|(major, _)| major.parse::<u16>().is_ok());
    selector == "latest" || has_numeric_major
}
