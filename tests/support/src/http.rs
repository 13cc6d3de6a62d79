//! Builds and sends the requests that the scanner's HTTP sink sends.

use skep_shared::sink::compute_hmac_sha256;

#[derive(Clone)]
pub struct PostRequest {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl PostRequest {
    pub fn new(url: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { url: url.into(), headers: Vec::new(), body: body.into() }
            .with_header("Content-Type", "application/x-ndjson")
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(existing_name, _)| !existing_name.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn with_bearer_token(self, token: &str) -> Self {
        self.with_header("Authorization", &format!("Bearer {token}"))
    }

    /// Adds an HMAC signature whose timestamp is `clock_skew_minutes` after the system time.
    pub fn with_signature(self, key: &str, clock_skew_minutes: i64) -> Self {
        let timestamp = (jiff::Timestamp::now().as_second() + clock_skew_minutes * 60).to_string();
        let mac = hex::encode(compute_hmac_sha256(key, &[timestamp.as_bytes(), b".", &self.body]));
        self.with_header("X-Inventory-Timestamp", &timestamp)
            .with_header("X-Inventory-Signature", &format!("sha256={mac}"))
    }

    /// Sends the request, and returns the response's status and body.
    pub fn send(self) -> (u16, String) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(self.send_with_client(&create_http_client())).unwrap()
    }

    pub async fn send_with_client(self, client: &reqwest::Client) -> reqwest::Result<(u16, String)> {
        assert!(self.url.contains("://127.0.0.1:"), "tests send only to loopback");
        let mut request = client.post(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = request.body(self.body).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }
}

pub fn create_http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Loads the requests that the real scanner sent in capture 17, with the key `example-secret`.
/// `name` is `bearer` or `hmac-gzip`.
pub fn load_captured_requests(name: &str, base_url: &str) -> Vec<PostRequest> {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let path = crate::get_repository_path(&format!("tests/captures/17-http-batches/{name}.requests.json"));
    let captures: Vec<serde_json::Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let mut requests = Vec::new();
    for capture in captures {
        let body = BASE64_STANDARD.decode(capture["body_base64"].as_str().unwrap()).unwrap();
        let mut request = PostRequest::new(&format!("{base_url}{}", capture["path"].as_str().unwrap()), body);
        for (name, value) in capture["headers"].as_object().unwrap() {
            request = request.with_header(name, value.as_str().unwrap());
        }
        requests.push(request);
    }
    requests
}
