//! The result of a scan, as persisted in the agent's state file. It contains no package names.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skep_shared::{
    record::PathScope,
    text::{format_abbreviated_list, format_count},
};

use crate::profile::ScanProfile;

const MAX_DISPLAYED_PROBLEMS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ScanOutcome {
    #[strum(to_string = "finished")]
    #[serde(rename = "whole")]
    Complete,
    #[strum(to_string = "timed out")]
    TimedOut,
    /// The scanner was interrupted by a signal.
    Stopped,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanRecord {
    #[serde(rename = "at")]
    pub finished_at: Timestamp,
    #[serde(rename = "ended")]
    pub outcome: ScanOutcome,
    #[serde(rename = "packages")]
    pub package_count: u64,
    /// The error, if the scan failed, followed by the skipped paths that may contain a package.
    pub problems: Vec<String>,
    /// The paths that the scan read.
    #[serde(rename = "area")]
    pub path_scope: PathScope,
}

/// The most recent scan, by uid and then by profile.
pub type LastScans = BTreeMap<u32, BTreeMap<ScanProfile, ScanRecord>>;

impl fmt::Display for ScanRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, {}", self.outcome, format_count(self.package_count, "package record"))?;
        if !self.problems.is_empty() {
            write!(formatter, "; {}", format_abbreviated_list(MAX_DISPLAYED_PROBLEMS, &self.problems))?;
        }
        Ok(())
    }
}
