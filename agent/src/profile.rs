//! The scanner profiles that the agent runs. Together they cover a home directory, and they do not overlap.

use serde::{Deserialize, Serialize};

/// The snake-case variant names are the scanner's `--profile` values, and keys in the state file.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ScanProfile {
    /// Tools, editors, browsers and the system's package directories.
    Baseline,
    /// The rest of the home directory.
    Project,
}

impl ScanProfile {
    pub const ALL: [Self; 2] = [Self::Baseline, Self::Project];
}
