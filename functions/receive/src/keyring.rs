//! Derives every device's credential from one secret, and rotates that secret.
//!
//! No type here implements `Debug`, so that a secret cannot be logged.

use std::iter;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, Time, sink::compute_hmac_sha256};
use skep_store::{Context, Error, Result, SecretStore, generate_random_token};

const FORMAT_VERSION: u32 = 1;
const MIN_SECRET_BYTES: usize = 32;
const RESOURCE_NAME: &str = "the device secret";

/// The stored form of the secret. The stack's template writes the first value, so the field names are fixed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    format: u32,
    current: String,
    /// Secrets that were rotated out, each with its expiry time.
    #[serde(default)]
    previous: Vec<(String, Time)>,
}

impl Keyring {
    pub async fn load(secret_store: &dyn SecretStore) -> Result<Option<Self>> {
        secret_store.get_secret().await?.as_deref().map(Self::parse).transpose()
    }

    pub async fn load_or_create(secret_store: &dyn SecretStore) -> Result<Self> {
        loop {
            if let Some(keyring) = Self::load(secret_store).await? {
                return Ok(keyring);
            }
            match Self::generate(Vec::new())?.save(secret_store, None).await {
                // `Retryable` means that another process created the secret first.
                Ok(()) | Err(Error::Retryable(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Generates a new secret. Credentials from every older secret expire at `expires_at`, or earlier if already due.
    pub async fn rotate(secret_store: &dyn SecretStore, now: Time, expires_at: Time) -> Result<()> {
        let stored_json = secret_store.get_secret().await?;
        let mut previous = Vec::new();
        if let Some(json) = &stored_json {
            let keyring = Self::parse(json)?;
            previous = keyring.previous;
            previous.push((keyring.current, expires_at));
        }
        for (_, expiry) in &mut previous {
            *expiry = expires_at.min(*expiry);
        }
        previous.retain(|(_, expiry)| *expiry > now);
        Self::generate(previous)?.save(secret_store, stored_json.as_deref()).await
    }

    /// Derives the credential of `device_id` from the current secret.
    pub fn issue_credential(&self, device_id: &EndpointId, generation: u64) -> String {
        derive_credential(&self.current, device_id, generation)
    }

    /// Derives the credentials of `device_id` from every secret that has not expired at `now`.
    pub(crate) fn compute_valid_credentials(&self, device_id: &EndpointId, generation: u64, now: Time) -> Vec<String> {
        let unexpired_secrets = self.previous.iter().filter(|(_, expiry)| *expiry > now).map(|(secret, _)| secret);
        let secrets = iter::once(&self.current).chain(unexpired_secrets);
        secrets.map(|secret| derive_credential(secret, device_id, generation)).collect()
    }

    fn generate(previous: Vec<(String, Time)>) -> Result<Self> {
        Ok(Self { format: FORMAT_VERSION, current: generate_random_token()? + &generate_random_token()?, previous })
    }

    fn parse(json: &str) -> Result<Self> {
        // The parse error is discarded because its message could quote the secret.
        let keyring = match serde_json::from_str::<Self>(json) {
            Ok(keyring) if keyring.current.len() >= MIN_SECRET_BYTES => keyring,
            _ => return Err(Error::corrupt(RESOURCE_NAME, "it is not in the format that skep writes")),
        };
        Error::check_format_version(RESOURCE_NAME, keyring.format, FORMAT_VERSION)?;
        Ok(keyring)
    }

    async fn save(&self, secret_store: &dyn SecretStore, expected_json: Option<&str>) -> Result<()> {
        let json = serde_json::to_string(self).context("encode the device secret")?;
        secret_store.put_secret(json, expected_json).await
    }
}

fn derive_credential(secret: &str, device_id: &EndpointId, generation: u64) -> String {
    let message = format!("skep device credential\0{generation}\0{device_id}");
    hex::encode(compute_hmac_sha256(secret, &[message.as_bytes()]))
}
