//! Authenticates a request as a device with its own credential or, if a fleet key is configured, as a holder of it.
//!
//! Secrets are cached, but a batch is always checked against the latest decisions, so a revocation applies at once.

use std::sync::Arc;

use http::HeaderMap;
use jiff::SignedDuration;
use skep_shared::{EndpointId, Time, decision::DecisionState};
use skep_store::{SecretStore, Store};
use tokio::sync::Mutex;

use crate::{credential::RequestCredential, keyring::Keyring, response::RequestError};

/// A rejected credential reloads the secrets, in case they have just changed, unless they are younger than this.
const MIN_SECRET_RELOAD_INTERVAL: SignedDuration = SignedDuration::from_secs(2);

/// Each read of the decisions is billed, and a large fleet polls constantly. Within one `cache_ttl`, only this many
/// rescan polls read the decisions; the others use the latest result.
const MAX_DECISION_READS_PER_TTL: usize = 5;

pub struct Authenticator {
    store: Store,
    device_secret: Arc<dyn SecretStore>,
    fleet_key: Option<Arc<dyn SecretStore>>,
    cache_ttl: SignedDuration,
    cached_secrets: Mutex<Option<Arc<CachedSecrets>>>,
    /// The decision states that rescan polls have loaded, each with its load time, oldest first.
    recent_decision_states: Mutex<Vec<(Time, Arc<DecisionState>)>>,
}

struct CachedSecrets {
    loaded_at: Time,
    keyring: Option<Keyring>,
    fleet_key: Option<String>,
}

impl Authenticator {
    pub fn new(
        store: Store,
        device_secret: Arc<dyn SecretStore>,
        fleet_key: Option<Arc<dyn SecretStore>>,
        cache_ttl: SignedDuration,
    ) -> Self {
        Self {
            store,
            device_secret,
            fleet_key,
            cache_ttl,
            cached_secrets: Mutex::default(),
            recent_decision_states: Mutex::default(),
        }
    }

    /// Checks that the request comes from `device_id` or, if that is `None`, from a holder of the fleet key.
    ///
    /// If `body` is `None`, a well-formed signature is accepted without verification.
    pub(crate) async fn authenticate(
        &self,
        headers: &HeaderMap,
        body: Option<&[u8]>,
        device_id: Option<&EndpointId>,
    ) -> Result<(), RequestError> {
        let credential = RequestCredential::from_request(headers, body.unwrap_or_default(), self.store.clock.now())?;
        if body.is_none() && matches!(credential, RequestCredential::Signature { .. }) {
            return Ok(());
        }
        let decisions = if device_id.is_some() { self.store.decisions.load_state().await? } else { Arc::default() };
        self.verify_credential(&credential, device_id, &decisions).await
    }

    /// Authenticates a rescan poll, and returns the decision number of the machine's latest rescan request.
    ///
    /// The machine is `device_id`. Only a holder of the fleet key can select another, with `queried_endpoint_id`.
    pub(crate) async fn poll_rescan(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        device_id: Option<&EndpointId>,
        queried_endpoint_id: &EndpointId,
    ) -> Result<Option<u64>, RequestError> {
        let credential = RequestCredential::from_request(headers, body, self.store.clock.now())?;
        let decisions = self.load_recent_decision_state().await?;
        if self.verify_credential(&credential, device_id, &decisions).await.is_err() {
            // The device may have been enrolled after `decisions` was loaded.
            self.authenticate(headers, Some(body), device_id).await?;
        }
        let rescan_request = decisions.find_rescan_request(device_id.unwrap_or(queried_endpoint_id));
        Ok(rescan_request.map(|request| request.decision_number))
    }

    async fn load_recent_decision_state(&self) -> skep_store::Result<Arc<DecisionState>> {
        let mut recent_states = self.recent_decision_states.lock().await;
        let now = self.store.clock.now();
        recent_states.retain(|&(loaded_at, _)| is_fresh(loaded_at, self.cache_ttl, now));
        if let Some((_, decisions)) = recent_states.get(MAX_DECISION_READS_PER_TTL - 1) {
            return Ok(decisions.clone());
        }
        let decisions = self.store.decisions.load_state().await?;
        recent_states.push((now, decisions.clone()));
        Ok(decisions)
    }

    async fn verify_credential(
        &self,
        credential: &RequestCredential<'_>,
        device_id: Option<&EndpointId>,
        decisions: &DecisionState,
    ) -> Result<(), RequestError> {
        let now = self.store.clock.now();
        let secrets = self.load_secrets(now, self.cache_ttl).await?;
        let result = secrets.verify_credential(credential, device_id, decisions, now);
        if result.is_err() && self.cache_ttl > MIN_SECRET_RELOAD_INTERVAL {
            let reloaded_secrets = self.load_secrets(now, MIN_SECRET_RELOAD_INTERVAL).await?;
            return reloaded_secrets.verify_credential(credential, device_id, decisions, now);
        }
        result
    }

    /// Returns the cached secrets if they are younger than `max_age`, and otherwise reloads them.
    async fn load_secrets(&self, now: Time, max_age: SignedDuration) -> skep_store::Result<Arc<CachedSecrets>> {
        let mut cache = self.cached_secrets.lock().await;
        if let Some(secrets) = &*cache
            && is_fresh(secrets.loaded_at, max_age, now)
        {
            return Ok(secrets.clone());
        }
        let fleet_key = match &self.fleet_key {
            Some(secret_store) => secret_store.get_secret().await?.filter(|key| !key.is_empty()),
            None => None,
        };
        let keyring = Keyring::load(&*self.device_secret).await?;
        let secrets = Arc::new(CachedSecrets { loaded_at: now, keyring, fleet_key });
        *cache = Some(secrets.clone());
        Ok(secrets)
    }
}

impl CachedSecrets {
    fn verify_credential(
        &self,
        credential: &RequestCredential<'_>,
        device_id: Option<&EndpointId>,
        decisions: &DecisionState,
        now: Time,
    ) -> Result<(), RequestError> {
        let is_valid = match device_id {
            Some(device_id) => {
                let keyring = self.keyring.as_ref().ok_or(RequestError::NoDeviceEnrolled)?;
                let enrollment = decisions.get_enrollment(device_id);
                let candidates = keyring.compute_valid_credentials(device_id, enrollment.generation, now);
                candidates.iter().any(|candidate| credential.matches_credential(candidate)) && !enrollment.is_revoked
            }
            None => credential.matches_credential(self.fleet_key.as_ref().ok_or(RequestError::NoFleetKey)?),
        };
        if is_valid { Ok(()) } else { Err(RequestError::InvalidCredential) }
    }
}

/// Returns `false` for a `loaded_at` after `now` too, so that a clock that was set back does not extend a TTL.
fn is_fresh(loaded_at: Time, max_age: SignedDuration, now: Time) -> bool {
    (loaded_at..loaded_at + max_age).contains(&now)
}

#[cfg(test)]
mod tests;
