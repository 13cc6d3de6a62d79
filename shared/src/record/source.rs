//! Where a package came from. Only the agent's collectors report it; the scanner does not.

use serde::{Deserialize, Serialize};

/// The `package_source` field of a package record. A record without the field counts as a registry package.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum PackageSource {
    Git,
    /// An archive at a URL or on disk.
    Tarball,
    /// A directory on the machine that is not a member of the project's workspace.
    Path,
    Workspace,
}

impl PackageSource {
    /// Returns `true` if the package is the user's own code, which only shares its name with a registry package.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Path | Self::Workspace)
    }
}
