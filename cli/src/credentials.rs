//! Enrolls devices and issues their credentials.
//!
//! A credential is derived from the store's device secret and the device's enrollment generation, and is never stored.

use anyhow::Result;
use skep_receive::Keyring;
use skep_shared::EndpointId;

use crate::session::Session;

pub struct Enrollment {
    /// The number of devices that were not enrolled already.
    pub new_device_count: usize,
    pub credentials: Vec<DeviceCredential>,
}

pub struct DeviceCredential {
    pub device_id: EndpointId,
    /// The URL to which the device uploads.
    pub url: String,
    pub credential: String,
    /// A shell command that uploads one scan.
    pub command: String,
}

/// Enrolls `device_ids`, and issues a credential for each. `base_url` is the receiver's URL.
pub async fn enroll_devices(session: &Session, device_ids: Vec<EndpointId>, base_url: &str) -> Result<Enrollment> {
    let keyring = Keyring::load_or_create(&*session.open_device_secret()?).await?;
    let new_device_count = session.create_action_service().await?.enroll_devices(&device_ids).await?;
    let decision_state = session.store().decisions.load_state().await?;
    let mut credentials = Vec::new();
    for device_id in device_ids {
        let credential = keyring.issue_credential(&device_id, decision_state.get_enrollment(&device_id).generation);
        let url = skep_receive::format_device_url(base_url, &device_id);
        let command = format!(
            "SKEP_DEVICE_ID={} SKEP_URL={} SKEP_CREDENTIAL={credential} skep-agent scan",
            shlex::try_quote(&device_id)?,
            shlex::try_quote(&url)?,
        );
        credentials.push(DeviceCredential { device_id, url, credential, command });
    }
    Ok(Enrollment { new_device_count, credentials })
}
