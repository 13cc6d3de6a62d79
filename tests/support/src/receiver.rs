//! Test bodies for both HTTP receivers: `skep serve` and the `receive` function.

use skep_receive::RequestError;

use crate::{
    command::{TestCli, wait_until},
    http,
    http::PostRequest,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

/// The clock skew limit in minutes, which the response to a rejected timestamp must state.
const MAX_CLOCK_SKEW_MINUTES: i64 = 15;

fn send_for_status(request: PostRequest) -> u16 {
    let (status, _) = request.send();
    status
}

/// Asserts that `request` gets `expected_status`, and a body that contains `expected_text`.
#[track_caller]
fn assert_rejected(request: PostRequest, expected_status: u16, expected_text: impl ToString) {
    let (status, body) = request.send();
    assert_eq!(status, expected_status, "{body}");
    assert!(body.contains(&expected_text.to_string()), "{body}");
}

/// The receiver at `url` must have `example-secret` as its fleet key.
pub fn assert_captured_batches_are_promoted(cli: &TestCli, url: &str) {
    let signed_requests = http::load_captured_requests("hmac-gzip", url);
    // The captured signature's timestamp has expired.
    assert_rejected(signed_requests[0].clone(), 401, MAX_CLOCK_SKEW_MINUTES);

    let resigned_requests = signed_requests.into_iter().map(|request| request.with_signature("example-secret", 0));
    for request in http::load_captured_requests("bearer", url).into_iter().chain(resigned_requests) {
        assert_eq!(send_for_status(request), 202);
    }
    wait_until("both runs are promoted", || {
        cli.query_columns(&["runs", "--endpoint", "DEV-17"], "outcome") == ["promoted"; 2]
    });
}

/// The receiver at `url` must have no fleet key.
pub fn assert_device_credentials_are_enforced(cli: &TestCli, url: &str) {
    let credential = enroll_device(cli, "DEV/1");
    assert_invalid_requests_store_nothing(cli, url, &credential);

    assert_eq!(send_for_status(create_valid_request(url).with_bearer_token(&credential)), 202);
    assert_eq!(send_for_status(create_valid_request(url).with_signature(&credential, MAX_CLOCK_SKEW_MINUTES - 1)), 202);
    wait_until("the run is promoted", || cli.query_columns(&["runs"], "endpoint_id outcome") == ["DEV/1 promoted"]);

    cli.run(&["revoke", "DEV/1"]).assert_exit_code(0);
    let revoked_request = create_valid_request(url).with_bearer_token(&credential);
    assert_rejected(revoked_request.clone(), 401, RequestError::InvalidCredential);
    let new_credential = enroll_device(cli, "DEV/1");
    assert_rejected(revoked_request, 401, RequestError::InvalidCredential);

    assert_rotation_honours_overlap(cli, url, &new_credential);
}

fn enroll_device(cli: &TestCli, device_id: &str) -> String {
    cli.query_columns(&["enroll", device_id], "credential").remove(0)
}

/// Creates an unauthenticated request to the ingest URL of `DEV/1`.
fn create_request(url: &str, scans: &[ScanBuilder]) -> PostRequest {
    PostRequest::new(&format!("{url}/v1/ingest/DEV%2F1"), scans_to_ndjson(scans))
}

fn create_valid_request(url: &str) -> PostRequest {
    create_request(url, &[ScanBuilder::at_hour(1, &["a@1"]).with_device_id("DEV/1")])
}

fn assert_invalid_requests_store_nothing(cli: &TestCli, url: &str, credential: &str) {
    let other_credential = enroll_device(cli, "DEV-2");
    let request = || create_valid_request(url);

    assert_rejected(request(), 401, RequestError::MissingCredential);
    assert_rejected(request().with_bearer_token(&other_credential), 401, RequestError::InvalidCredential);
    assert_rejected(request().with_signature(&other_credential, 0), 401, RequestError::InvalidCredential);
    let altered_request = PostRequest { body: b"{}".into(), ..request().with_signature(credential, 0) };
    assert_rejected(altered_request, 401, RequestError::InvalidCredential);
    for skew_minutes in [MAX_CLOCK_SKEW_MINUTES + 1, -MAX_CLOCK_SKEW_MINUTES - 1] {
        assert_rejected(request().with_signature(credential, skew_minutes), 401, MAX_CLOCK_SKEW_MINUTES);
    }
    let fleet_request = PostRequest { url: format!("{url}/v1/ingest"), ..request().with_bearer_token(credential) };
    assert_rejected(fleet_request, 401, RequestError::NoFleetKey);
    for other_device_id in ["DEV-2", "unknown"] {
        let scans = [
            ScanBuilder::at_hour(2, &["a@2"]).with_device_id("DEV/1"),
            ScanBuilder::at_hour(2, &[]).with_device_id(other_device_id),
        ];
        assert_rejected(create_request(url, &scans).with_bearer_token(credential), 403, "--device-id-env");
    }
    assert!(cli.query_rows(&["raw"]).is_empty());
}

fn assert_rotation_honours_overlap(cli: &TestCli, url: &str, first_credential: &str) {
    let send_with = |credential: &str| send_for_status(create_valid_request(url).with_bearer_token(credential));
    assert_eq!(send_with(first_credential), 202);

    cli.run(&["rotate-secret"]).assert_exit_code(0);
    let second_credential = enroll_device(cli, "DEV/1");
    assert_ne!(second_credential, first_credential);
    wait_until("the second credential is accepted", || send_with(&second_credential) == 202);
    assert_eq!(send_with(first_credential), 202);

    cli.run(&["rotate-secret", "--overlap", "0s"]).assert_exit_code(0);
    let third_credential = enroll_device(cli, "DEV/1");
    wait_until("the third credential is accepted", || send_with(&third_credential) == 202);
    wait_until("both earlier credentials are rejected", || {
        send_with(first_credential) == 401 && send_with(&second_credential) == 401
    });
}
