//! The state that the agent persists between cycles. If the file is missing or corrupt, every scan is due.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    accounts::LocalAccount,
    profile::ScanProfile,
    scan_record::{LastScans, ScanRecord},
    versioned_json::{read_versioned_json, write_versioned_json},
};

const STATE_FILE_NAME: &str = "state.json";

#[derive(Default, Serialize, Deserialize)]
pub struct AgentState {
    /// A hash of the settings with which `last_scans` ran.
    #[serde(rename = "settings")]
    pub settings_hash: String,
    pub accounts: Vec<LocalAccount>,
    #[serde(rename = "scans")]
    pub last_scans: LastScans,
    /// The number of the last rescan request that was completed.
    #[serde(rename = "rescan")]
    pub completed_rescan_number: u64,
    /// When a run was last uploaded.
    pub sent_at: Option<Timestamp>,
    /// The error of the last upload, poll or scan, if it failed.
    #[serde(rename = "failure")]
    pub last_failure: Option<String>,
    /// The total number of scans that were evicted from a full spool.
    #[serde(rename = "dropped")]
    pub dropped_scan_count: u64,
    /// When a scan was last evicted.
    pub dropped_at: Option<Timestamp>,
}

impl AgentState {
    /// Returns the default state if the file cannot be read.
    pub fn load(state_directory: &Path) -> Self {
        read_versioned_json(&state_directory.join(STATE_FILE_NAME)).ok().flatten().unwrap_or_default()
    }

    pub(super) fn save(&self, state_directory: &Path) -> Result<()> {
        write_versioned_json(&state_directory.join(STATE_FILE_NAME), self)
    }

    pub fn find_last_scan(&self, uid: u32, profile: ScanProfile) -> Option<&ScanRecord> {
        self.last_scans.get(&uid)?.get(&profile)
    }
}
