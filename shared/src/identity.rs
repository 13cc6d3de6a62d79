//! The identifiers of a record's source: its endpoint, profile, stream and run.
//!
//! Conversion from `&str` truncates an identifier to the maximum length of a table field.

use std::{fmt, ops::Deref};

use serde::{Deserialize, Serialize};

use crate::text::{Text, truncate_field};

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Text);

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(truncate_field(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

identifier! {
    /// A machine: its device id or, if it sent none, `host:` followed by its lower-case hostname.
    EndpointId
}
identifier! {
    /// The kind of scan: `baseline`, `project`, `deep`, or any name that a fork of the scanner uses.
    Profile
}
identifier! {
    /// The id that the scanner gave to all records of one scan.
    RunId
}

/// The `uid` of root, and of Windows' LocalSystem.
pub const SUPERUSER_UIDS: [&str; 2] = ["0", "S-1-5-18"];

/// Values that wrapper scripts send when they have no device id. Used as ids, these would merge unrelated machines.
const PLACEHOLDER_DEVICE_IDS: [&str; 5] = ["", "unknown", "none", "null", "__DEVICE_ID__"];

impl EndpointId {
    /// Returns the endpoint with the trimmed `device_id`, or `None` if `device_id` is a placeholder.
    pub fn from_device_id(device_id: &str) -> Option<Self> {
        let device_id = device_id.trim();
        let is_placeholder =
            PLACEHOLDER_DEVICE_IDS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(device_id));
        (!is_placeholder).then(|| device_id.into())
    }

    /// Identifies an endpoint by `device_id`, falling back to `hostname`. Returns `None` if neither is usable.
    pub fn from_device_id_or_hostname(device_id: &str, hostname: &str) -> Option<Self> {
        if let Some(endpoint_id) = Self::from_device_id(device_id) {
            return Some(endpoint_id);
        }
        if hostname.is_empty() {
            return None;
        }
        Some(format!("host:{}", hostname.to_lowercase()).as_str().into())
    }
}

impl Profile {
    pub const BASELINE: &str = "baseline";
    pub const PROJECT: &str = "project";

    /// The profiles for which [`Self::is_recurring`] is true.
    pub const RECURRING: [&str; 2] = [Self::BASELINE, Self::PROJECT];

    /// Returns `true` if scans of this profile repeat over the same paths, so that the newest run defines current
    /// state.
    pub fn is_recurring(&self) -> bool {
        Self::RECURRING.contains(&&**self)
    }
}

/// Identifies a stream: a series of runs in which each run supersedes the previous one.
///
/// A run never changes the packages of another stream. Its account list can retire one: see
/// [`crate::tables::find_account_removal_time`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamId {
    pub endpoint_id: EndpointId,
    pub profile: Profile,
    /// Separates the accounts of one machine, so that one account's scan cannot remove another's packages.
    pub uid: Text,
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} (uid {})", self.endpoint_id, self.profile, self.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_id_is_trimmed_and_keeps_its_case() {
        assert_eq!(EndpointId::from_device_id_or_hostname(" Dev-1\n", "laptop"), Some("Dev-1".into()));
    }

    #[test]
    fn placeholder_falls_back_to_the_host_name() {
        for placeholder in ["", " ", "UNKNOWN", "None", "null", "__device_id__"] {
            assert_eq!(EndpointId::from_device_id_or_hostname(placeholder, "Laptop"), Some("host:laptop".into()));
            assert_eq!(EndpointId::from_device_id_or_hostname(placeholder, ""), None);
        }
    }
}
