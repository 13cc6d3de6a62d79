//! Tests of request authentication, with an in-memory store and clock.

use std::assert_matches;

use skep_shared::{
    decision::{Decision, DecisionAction},
    sink::{SIGNATURE_HEADER, compute_hmac_sha256},
};
use skep_test_support::{memory_store::InMemoryStore, scan_builder::timestamp_at_hour};

use super::*;
use crate::credential::TIMESTAMP_HEADER;

const BODY: &[u8] = b"batch";
const FLEET_KEY: &str = "fleet-key";
const CACHE_TTL: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
struct InMemorySecret(Mutex<Option<String>>);

#[async_trait::async_trait]
impl SecretStore for InMemorySecret {
    async fn get_secret(&self) -> skep_store::Result<Option<String>> {
        Ok(self.0.lock().await.clone())
    }

    async fn put_secret(&self, value: String, _expected: Option<&str>) -> skep_store::Result<()> {
        *self.0.lock().await = Some(value);
        Ok(())
    }
}

struct Fixture {
    memory: InMemoryStore,
    authenticator: Authenticator,
}

impl Fixture {
    fn new(fleet_key: Option<&str>) -> Self {
        let memory = InMemoryStore::from_time(timestamp_at_hour(0));
        let fleet_key = fleet_key.map(|key| Arc::new(key.to_owned()) as Arc<dyn SecretStore>);
        let device_secret = Arc::new(InMemorySecret::default());
        Self { authenticator: Authenticator::new(memory.to_store(), device_secret, fleet_key, CACHE_TTL), memory }
    }

    fn now(&self) -> Time {
        self.memory.lock_state().now
    }

    fn advance_clock(&self, duration: SignedDuration) {
        let now = self.now();
        self.memory.lock_state().now = now + duration;
    }

    async fn append_decision(&self, action: DecisionAction) -> u64 {
        let decision = Decision { decided_at: self.now(), actor: "test".into(), reason: String::new(), action };
        self.authenticator.store.decisions.append_decision(&decision).await.unwrap()
    }

    /// Enrolls `device_id`, and returns its credential.
    async fn enroll_device(&self, device_id: &str) -> String {
        let device_id = EndpointId::from(device_id);
        self.append_decision(DecisionAction::Enroll { device_ids: vec![device_id.clone()] }).await;
        let decisions = self.authenticator.store.decisions.load_state().await.unwrap();
        let keyring = Keyring::load_or_create(&*self.authenticator.device_secret).await.unwrap();
        keyring.issue_credential(&device_id, decisions.get_enrollment(&device_id).generation)
    }

    async fn revoke_device(&self, device_id: &str) {
        self.append_decision(DecisionAction::Revoke { device_ids: vec![device_id.into()] }).await;
    }

    async fn request_rescan(&self, device_id: &str) -> u64 {
        self.append_decision(DecisionAction::Rescan { endpoint_ids: Some([device_id.into()].into()) }).await
    }

    async fn rotate_secret(&self, grace_period: SignedDuration) {
        Keyring::rotate(&*self.authenticator.device_secret, self.now(), self.now() + grace_period).await.unwrap();
    }

    async fn authenticate(&self, headers: &HeaderMap, device_id: Option<&str>) -> Result<(), RequestError> {
        self.authenticator.authenticate(headers, Some(BODY), device_id.map(EndpointId::from).as_ref()).await
    }

    async fn poll_rescan(
        &self,
        token: &str,
        device_id: Option<&str>,
        queried_id: &str,
    ) -> Result<Option<u64>, RequestError> {
        let device_id = device_id.map(EndpointId::from);
        self.authenticator.poll_rescan(&build_bearer_headers(token), b"", device_id.as_ref(), &queried_id.into()).await
    }
}

fn build_bearer_headers(token: &str) -> HeaderMap {
    HeaderMap::from_iter([(http::header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap())])
}

fn build_signature_headers(credential: &str, body: &[u8], signed_at: Option<Time>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let mut prefix = String::new();
    if let Some(Time(timestamp)) = signed_at {
        headers.insert(TIMESTAMP_HEADER, timestamp.as_second().into());
        prefix = format!("{}.", timestamp.as_second());
    }
    let mac = hex::encode(compute_hmac_sha256(credential, &[prefix.as_bytes(), body]));
    headers.insert(SIGNATURE_HEADER, format!("sha256={mac}").parse().unwrap());
    headers
}

#[tokio::test]
async fn bearer_token_is_valid_only_for_its_device() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    let headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    fixture.enroll_device("dev-2").await;
    assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Ok(()));
    assert_matches!(fixture.authenticate(&headers, Some("dev-2")).await, Err(RequestError::InvalidCredential));
    assert_matches!(fixture.authenticate(&headers, None).await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn request_without_credential_is_rejected() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    assert_matches!(fixture.authenticate(&HeaderMap::new(), None).await, Err(RequestError::MissingCredential));
}

#[tokio::test]
async fn fleet_key_is_not_a_device_credential() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    fixture.enroll_device("dev-1").await;
    let headers = build_bearer_headers(FLEET_KEY);
    assert_matches!(fixture.authenticate(&headers, None).await, Ok(()));
    assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn missing_or_empty_secrets_reject_every_request() {
    let headers = build_bearer_headers("");
    for fixture in [Fixture::new(None), Fixture::new(Some(""))] {
        assert_matches!(fixture.authenticate(&headers, None).await, Err(RequestError::NoFleetKey));
        assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Err(RequestError::NoDeviceEnrolled));
    }
}

#[tokio::test]
async fn signature_covers_the_body() {
    let fixture = Fixture::new(None);
    let credential = fixture.enroll_device("dev-1").await;
    for signed_at in [None, Some(fixture.now())] {
        let headers = build_signature_headers(&credential, BODY, signed_at);
        assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Ok(()));
        let headers = build_signature_headers(&credential, b"other", signed_at);
        assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
    }
}

#[tokio::test]
async fn signature_covers_the_timestamp() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    let mut headers = build_signature_headers(FLEET_KEY, BODY, Some(fixture.now()));
    headers.remove(TIMESTAMP_HEADER);
    assert_matches!(fixture.authenticate(&headers, None).await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn timestamp_must_be_within_15_minutes() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    let sign = |skew| build_signature_headers(FLEET_KEY, BODY, Some(fixture.now() + SignedDuration::from_secs(skew)));
    for skew in [-900, 900] {
        assert_matches!(fixture.authenticate(&sign(skew), None).await, Ok(()));
    }
    for skew in [-901, 901] {
        assert_matches!(fixture.authenticate(&sign(skew), None).await, Err(RequestError::ClockSkew { minutes: 15 }));
    }
}

#[tokio::test]
async fn header_check_validates_only_the_format_of_a_signature() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    let mut headers = build_signature_headers("wrong", BODY, None);
    assert_matches!(fixture.authenticator.authenticate(&headers, None, None).await, Ok(()));
    headers.insert(SIGNATURE_HEADER, "sha256=00".parse().unwrap());
    assert_matches!(
        fixture.authenticator.authenticate(&headers, None, None).await,
        Err(RequestError::MalformedSignature)
    );
}

#[tokio::test]
async fn revoked_credential_stays_invalid_after_reenrollment() {
    let fixture = Fixture::new(None);
    let old_headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    assert_matches!(fixture.authenticate(&old_headers, Some("dev-1")).await, Ok(()));
    fixture.revoke_device("dev-1").await;
    assert_matches!(fixture.authenticate(&old_headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
    let new_headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    assert_matches!(fixture.authenticate(&new_headers, Some("dev-1")).await, Ok(()));
    assert_matches!(fixture.authenticate(&old_headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn rotated_credential_expires_after_the_grace_period() {
    let fixture = Fixture::new(None);
    let headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    fixture.rotate_secret(SignedDuration::from_secs(30)).await;
    assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Ok(()));
    fixture.advance_clock(SignedDuration::from_secs(30));
    assert_matches!(fixture.authenticate(&headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn rejected_credential_reloads_secrets_after_the_minimum_interval() {
    let fixture = Fixture::new(None);
    let old_headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    assert_matches!(fixture.authenticate(&old_headers, Some("dev-1")).await, Ok(()));
    fixture.rotate_secret(SignedDuration::ZERO).await;
    let new_headers = build_bearer_headers(&fixture.enroll_device("dev-1").await);
    assert_matches!(fixture.authenticate(&new_headers, Some("dev-1")).await, Err(RequestError::InvalidCredential));
    fixture.advance_clock(MIN_SECRET_RELOAD_INTERVAL);
    assert_matches!(fixture.authenticate(&new_headers, Some("dev-1")).await, Ok(()));
}

#[tokio::test]
async fn only_the_fleet_key_can_poll_for_another_machine() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    let credential = fixture.enroll_device("dev-1").await;
    let number = fixture.request_rescan("dev-2").await;
    assert_eq!(fixture.poll_rescan(&credential, Some("dev-1"), "dev-2").await.unwrap(), None);
    assert_eq!(fixture.poll_rescan(FLEET_KEY, None, "dev-2").await.unwrap(), Some(number));
    assert_matches!(fixture.poll_rescan("wrong", None, "dev-2").await, Err(RequestError::InvalidCredential));
}

#[tokio::test]
async fn polls_over_the_read_limit_use_cached_decisions_until_the_ttl() {
    let fixture = Fixture::new(Some(FLEET_KEY));
    for _ in 0..MAX_DECISION_READS_PER_TTL {
        fixture.poll_rescan(FLEET_KEY, None, "dev-1").await.unwrap();
    }
    let number = fixture.request_rescan("dev-1").await;
    assert_eq!(fixture.poll_rescan(FLEET_KEY, None, "dev-1").await.unwrap(), None);
    fixture.advance_clock(CACHE_TTL);
    assert_eq!(fixture.poll_rescan(FLEET_KEY, None, "dev-1").await.unwrap(), Some(number));
}
