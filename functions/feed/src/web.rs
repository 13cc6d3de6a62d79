//! The HTTP client for feeds. It sends only GET requests, with no data about the fleet, and only over HTTPS or loopback.

use std::{
    io::{Read, Seek, Write},
    net::IpAddr,
    time::Duration,
};

use async_trait::async_trait;
use itertools::Itertools;
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{CACHE_CONTROL, ETAG, HeaderName, IF_NONE_MATCH, IF_RANGE, RANGE, RETRY_AFTER},
    redirect::{Action, Attempt, Policy},
};
use skep_shared::decision::format_feed_name;
use skep_store::Context;
use tempfile::SpooledTempFile;

use crate::error::FeedError;

/// The timeout for connecting, and for each read.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;

/// The number of times that an interrupted download is resumed.
const MAX_RESUMES: usize = 5;

const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A larger body is written to a temporary file.
const MAX_IN_MEMORY_BYTES: usize = 32 << 20;

#[async_trait]
pub trait HttpClient: Send + Sync {
    /// Requests `url`, conditionally if `etag` is set. A body larger than `max_bytes` is an error.
    ///
    /// An error never quotes `url`. Its cause is a predicate, such as "was not found", to which the caller adds a subject.
    async fn get(&self, url: &str, etag: Option<&str>, max_bytes: u64) -> Result<DownloadResponse, FeedError>;
}

pub enum DownloadResponse {
    Body(DownloadBody),
    NotModified,
    NotFound,
}

pub struct DownloadBody {
    pub file: SpooledTempFile,
    pub etag: Option<String>,
}

pub struct ReqwestClient {
    /// Bypasses any configured proxy.
    loopback_client: Client,
    remote_client: Client,
}

impl DownloadBody {
    pub fn new(bytes: &[u8], etag: Option<String>) -> std::io::Result<Self> {
        let mut file = SpooledTempFile::new(MAX_IN_MEMORY_BYTES);
        file.write_all(bytes)?;
        Ok(Self { file, etag })
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>, FeedError> {
        let mut bytes = Vec::new();
        self.file.rewind().and_then(|()| self.file.read_to_end(&mut bytes)).context("read a download")?;
        Ok(bytes)
    }
}

impl DownloadResponse {
    /// Returns `None` if the body has not changed, and an error if it was not found.
    pub fn into_body(self) -> Result<Option<DownloadBody>, FeedError> {
        match self {
            Self::Body(body) => Ok(Some(body)),
            Self::NotModified => Ok(None),
            Self::NotFound => Err(FeedError::new("was not found")),
        }
    }
}

/// Parses `url`, and rejects it if its response could be modified in transit.
pub fn parse_secure_url(url: &str) -> Result<Url, FeedError> {
    match Url::parse(url.trim()) {
        Ok(url) if is_secure_url(&url) => Ok(url),
        Ok(_) => Err(FeedError::new("a URL must start with https://, unless it is on this machine")),
        Err(error) => Err(FeedError::new(format!("invalid URL: {error}"))),
    }
}

/// Returns the feed name for `url`. No part of an invalid URL is returned, since its host cannot be identified.
pub fn format_url_name(url: &str) -> String {
    parse_secure_url(url).map_or_else(|_| "an invalid URL".into(), |url| format_feed_name(url.as_str()))
}

fn is_secure_url(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn apply_redirect_policy(attempt: Attempt) -> Action {
    // A remote server must not redirect a request to this machine.
    let is_remote_to_loopback = is_loopback(attempt.url()) && !attempt.previous().iter().all(is_loopback);
    if is_secure_url(attempt.url()) && !is_remote_to_loopback && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.error("it redirects too often, or to a URL that is not safe")
    }
}

impl ReqwestClient {
    pub fn new() -> skep_store::Result<Self> {
        let create_builder = || {
            // A `Referer` header would send the URL to the target of a redirect.
            Client::builder()
                .referer(false)
                .connect_timeout(IDLE_TIMEOUT)
                .read_timeout(IDLE_TIMEOUT)
                .redirect(Policy::custom(apply_redirect_policy))
                .user_agent("skep")
        };
        Ok(Self {
            loopback_client: create_builder().no_proxy().build().context("set up HTTPS")?,
            remote_client: create_builder().build().context("set up HTTPS")?,
        })
    }

    async fn send_request(&self, url: &Url, headers: &[(HeaderName, &str)]) -> Result<Response, FeedError> {
        let client = if is_loopback(url) { &self.loopback_client } else { &self.remote_client };
        let mut request = client.get(url.clone()).header(CACHE_CONTROL, "no-cache");
        for (name, value) in headers {
            request = request.header(name, *value);
        }
        request.send().await.map_err(describe_download_error)
    }

    /// Reads the body of `response`. If the transfer is interrupted and there is an ETag, resumes it with a range request.
    async fn read_body(&self, url: &Url, mut response: Response, max_bytes: u64) -> Result<DownloadBody, FeedError> {
        let etag = get_header(&response, ETAG).map(String::from);
        let mut body = DownloadBody::new(&[], etag).map_err(describe_write_error)?;
        let mut received_bytes = 0;
        let mut resume_count = 0;
        loop {
            if received_bytes + response.content_length().unwrap_or_default() > max_bytes {
                return Err(FeedError::new(format!("exceeds the limit of {} MiB", max_bytes >> 20)));
            }
            match (response.chunk().await, &body.etag) {
                (Ok(None), _) => return Ok(body),
                (Ok(Some(chunk)), _) => {
                    received_bytes += chunk.len() as u64;
                    body.file.write_all(&chunk).map_err(describe_write_error)?;
                }
                (Err(error), Some(etag)) if received_bytes > 0 && resume_count < MAX_RESUMES => {
                    resume_count += 1;
                    let range = format!("bytes={received_bytes}-");
                    response = self.send_request(url, &[(RANGE, &range), (IF_RANGE, etag)]).await?;
                    if response.status() != StatusCode::PARTIAL_CONTENT {
                        return Err(describe_download_error(error));
                    }
                }
                (Err(error), _) => return Err(describe_download_error(error)),
            }
        }
    }
}

#[async_trait]
impl HttpClient for ReqwestClient {
    async fn get(&self, url: &str, etag: Option<&str>, max_bytes: u64) -> Result<DownloadResponse, FeedError> {
        let url = parse_secure_url(url)?;
        let conditional_header = etag.map(|etag| (IF_NONE_MATCH, etag));
        let response = self.send_request(&url, conditional_header.as_slice()).await?;
        match response.status() {
            StatusCode::OK => Ok(DownloadResponse::Body(self.read_body(&url, response, max_bytes).await?)),
            StatusCode::NOT_MODIFIED if etag.is_some() => Ok(DownloadResponse::NotModified),
            StatusCode::NOT_FOUND => Ok(DownloadResponse::NotFound),
            status => {
                Err(FeedError { cause: format!("returned HTTP {status}"), retry_after: parse_retry_after(&response) })
            }
        }
    }
}

fn get_header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn parse_retry_after(response: &Response) -> Option<Duration> {
    match get_header(response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok()) {
        Some(seconds) => Some(Duration::from_secs(seconds).min(MAX_RETRY_AFTER)),
        None if response.status() == StatusCode::TOO_MANY_REQUESTS => Some(DEFAULT_RETRY_AFTER),
        None => None,
    }
}

/// Formats the source chain of `error` without the URL.
fn describe_download_error(error: reqwest::Error) -> FeedError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    FeedError::new(format!("could not be downloaded: {}", causes.map(ToString::to_string).dedup().join(": ")))
}

fn describe_write_error(error: std::io::Error) -> FeedError {
    FeedError::new(format!("could not be written to a temporary file: {error}"))
}
