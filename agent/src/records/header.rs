//! The fields that every record of a run shares. The scanner may supply all but those that identify the stream.

use std::{env, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skep_shared::EndpointId;

use super::json::{JsonObject, get_string_field, into_json_object};
use crate::{accounts::LocalAccount, profile::ScanProfile};

#[derive(Clone, Debug, Serialize)]
pub struct RunHeader {
    #[serde(flatten)]
    pub scanner: ScannerIdentity,
    pub run_id: String,
    scan_time: String,
    pub endpoint: Endpoint,
    pub profile: ScanProfile,
    /// The fields have been copied from the scanner's first record.
    #[serde(skip)]
    pub is_from_scanner: bool,
}

/// A change report for which the scanner does not run has the identity of the last scan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScannerIdentity {
    schema_version: String,
    scanner_name: String,
    scanner_version: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Endpoint {
    #[serde(flatten)]
    description: JsonObject,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<EndpointId>,
}

impl RunHeader {
    /// Creates the header that is used if the scanner prints no record.
    pub fn new(account: &LocalAccount, profile: ScanProfile, device_id: Option<EndpointId>) -> io::Result<Self> {
        let mut run_id = [0; 16];
        getrandom::fill(&mut run_id).map_err(io::Error::other)?;
        let description = into_json_object(json!({
            "hostname": rustix::system::uname().nodename().to_string_lossy(),
            "os": env::consts::OS.replace("macos", "darwin"),
            "arch": env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
            "username": account.name,
        }));
        Ok(Self {
            scanner: ScannerIdentity::default(),
            run_id: hex::encode(run_id),
            scan_time: Timestamp::now().to_string(),
            endpoint: Endpoint { description, uid: account.uid.to_string(), device_id },
            profile,
            is_from_scanner: false,
        })
    }

    /// Copies the header from the scanner's first `record`, except the device id, uid and profile.
    pub fn adopt_from(&mut self, record: &JsonObject) {
        if self.is_from_scanner {
            return;
        }
        self.is_from_scanner = true;
        for (name, field) in [
            ("schema_version", &mut self.scanner.schema_version),
            ("scanner_name", &mut self.scanner.scanner_name),
            ("scanner_version", &mut self.scanner.scanner_version),
            ("run_id", &mut self.run_id),
            ("scan_time", &mut self.scan_time),
        ] {
            if !get_string_field(record, name).is_empty() {
                *field = get_string_field(record, name).into();
            }
        }
        let Some(Value::Object(endpoint)) = record.get("endpoint") else { return };
        for (name, value) in endpoint {
            if !matches!(name.as_str(), "uid" | "device_id") && value.is_string() {
                self.endpoint.description.insert(name.clone(), value.clone());
            }
        }
    }

    /// Returns `record` with this header in place of its own.
    pub fn apply_to(&self, mut record: JsonObject) -> JsonObject {
        record.extend(into_json_object(json!(self)));
        record
    }
}
