//! Downloads files from an OSV mirror. A file that is truncated or has unexpected content is an error.

use std::{
    io::{BufReader, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::lock::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use skep_advisories::parse::osv_feed::OsvFeedRecord;
use skep_shared::{Time, decision::format_feed_name, naming, text::escape_unprintable};
use skep_store::run_blocking;
use tempfile::SpooledTempFile;
use tokio::time::{Instant, timeout_at};
use zip::{ZipArchive, result::ZipResult};

use super::change_list::{OsvChangeList, parse_change_list};
use crate::{
    error::FeedError,
    web::{DownloadBody, DownloadResponse, HttpClient},
};

pub const OSV_URL: &str = "https://storage.googleapis.com/osv-vulnerabilities";

/// The directory to which OSV moves a withdrawn record that no longer names an ecosystem.
pub const MOVED_RECORDS_DIRECTORY: &str = "[EMPTY]";

const CHANGE_LIST_FILE: &str = "modified_id.csv";

const ZIP_BUFFER_BYTES: usize = 2048;
const MAX_CHANGE_LIST_BYTES: u64 = 256 << 20;
const MAX_RECORD_BYTES: u64 = 16 << 20;
const MAX_FULL_EXPORT_BYTES: u64 = 4 << 30;

/// Everything except RFC 3986's unreserved characters. S3 reads a literal `+` in a path as a space.
const ESCAPED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// After this many consecutive failures the mirror counts as unavailable, since further requests would also time out.
const MAX_CONSECUTIVE_FAILURES: usize = 2;

pub struct OsvClient<'a> {
    http_client: &'a dyn HttpClient,
    base_url: Url,
    /// The redacted form of `base_url`, for messages and the feed's state.
    pub mirror_name: String,
    /// The time with which withdrawals are compared.
    now: Time,
    /// The deadline for all requests.
    deadline: Instant,
    cached_directories: Mutex<Option<Vec<String>>>,
    consecutive_failure_count: AtomicUsize,
}

pub struct FullExport {
    pub records: Vec<OsvFeedRecord>,
    pub etag: Option<String>,
}

pub enum FetchOutcome<T> {
    Found(T),
    NotModified,
    NotFound,
}

impl<T> FetchOutcome<T> {
    pub fn into_found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            Self::NotModified | Self::NotFound => None,
        }
    }
}

impl<'a> OsvClient<'a> {
    pub fn new(http_client: &'a dyn HttpClient, base_url: Url, now: Time, deadline: Instant) -> Self {
        let mirror_name = format_feed_name(base_url.as_str());
        Self {
            http_client,
            base_url,
            mirror_name,
            now,
            deadline,
            cached_directories: Mutex::default(),
            consecutive_failure_count: AtomicUsize::new(0),
        }
    }

    pub fn is_unavailable(&self) -> bool {
        self.consecutive_failure_count.load(Relaxed) >= MAX_CONSECUTIVE_FAILURES
    }

    /// Returns the lines of `ecosystems.txt`, which is downloaded at most once successfully.
    pub async fn list_directories(&self) -> Result<Vec<String>, FeedError> {
        let mut cache = self.cached_directories.lock().await;
        if let Some(directories) = &*cache {
            return Ok(directories.clone());
        }
        let bytes = self.fetch_bytes(&["ecosystems.txt"], MAX_RECORD_BYTES).await?;
        let directories: Vec<String> = String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().into()).collect();
        if !directories.iter().any(|directory| naming::parse_known_ecosystem(directory).is_some()) {
            return Err(self.build_path_error("ecosystems.txt", "names no ecosystem"));
        }
        *cache = Some(directories.clone());
        Ok(directories)
    }

    pub async fn fetch_change_list(
        &self,
        directory: &str,
        known_etag: Option<&str>,
    ) -> Result<FetchOutcome<OsvChangeList>, FeedError> {
        let body = match self.request_file(&[directory, CHANGE_LIST_FILE], known_etag, MAX_CHANGE_LIST_BYTES).await? {
            DownloadResponse::Body(body) => body,
            DownloadResponse::NotModified => return Ok(FetchOutcome::NotModified),
            DownloadResponse::NotFound => return Ok(FetchOutcome::NotFound),
        };
        let etag = body.etag.clone();
        let bytes = body.into_bytes()?;
        let Some(records) = run_blocking(move || parse_change_list(&bytes)).await else {
            return Err(self.build_change_list_error(directory, "is truncated, or is not a list of records"));
        };
        Ok(FetchOutcome::Found(OsvChangeList { records, etag }))
    }

    pub async fn fetch_record(&self, directory: &str, id: &str, ecosystem: &str) -> Result<OsvFeedRecord, FeedError> {
        let segments = [directory, &format!("{id}.json")];
        let json = self.fetch_bytes(&segments, MAX_RECORD_BYTES).await?;
        match OsvFeedRecord::parse(&json, ecosystem, self.now) {
            Some(record) if record.id == id => Ok(record),
            _ => Err(self.build_path_error(&segments.join("/"), "is not that record")),
        }
    }

    /// Returns `None` if the export still has `known_etag`.
    pub async fn fetch_full_export(
        &self,
        directory: &str,
        known_etag: Option<&str>,
        ecosystem: &str,
    ) -> Result<Option<FullExport>, FeedError> {
        let segments = [directory, "all.zip"];
        let Some(DownloadBody { file, etag }) = self.fetch_body(&segments, known_etag, MAX_FULL_EXPORT_BYTES).await?
        else {
            return Ok(None);
        };
        let ecosystem = ecosystem.to_owned();
        let now = self.now;
        match run_blocking(move || parse_full_export(file, &ecosystem, now)).await {
            Ok(records) => Ok(Some(FullExport { records, etag })),
            Err(cause) => Err(self.build_path_error(&segments.join("/"), &format!("cannot be unzipped: {cause}"))),
        }
    }

    /// Builds the error "`mirror_name`/`path` `problem`".
    pub fn build_path_error(&self, path: &str, problem: &str) -> FeedError {
        self.add_path_context(path, FeedError::new(problem))
    }

    pub fn build_change_list_error(&self, directory: &str, problem: &str) -> FeedError {
        self.build_path_error(&format!("{directory}/{CHANGE_LIST_FILE}"), problem)
    }

    fn add_path_context(&self, path: &str, error: FeedError) -> FeedError {
        error.with_subject(&format!("{}/{}", self.mirror_name, escape_unprintable(path)))
    }

    async fn fetch_bytes(&self, segments: &[&str], max_bytes: u64) -> Result<Vec<u8>, FeedError> {
        self.fetch_body(segments, None, max_bytes).await?.map_or(Ok(Vec::new()), DownloadBody::into_bytes)
    }

    /// Returns `None` if the file still has `known_etag`. A missing file is an error.
    async fn fetch_body(
        &self,
        segments: &[&str],
        known_etag: Option<&str>,
        max_bytes: u64,
    ) -> Result<Option<DownloadBody>, FeedError> {
        let response = self.request_file(segments, known_etag, max_bytes).await?;
        response.into_body().map_err(|error| self.add_path_context(&segments.join("/"), error))
    }

    async fn request_file(
        &self,
        segments: &[&str],
        known_etag: Option<&str>,
        max_bytes: u64,
    ) -> Result<DownloadResponse, FeedError> {
        let url = join_url(&self.base_url, segments);
        let path = segments.join("/");
        let result = timeout_at(self.deadline, self.http_client.get(url.as_str(), known_etag, max_bytes))
            .await
            .unwrap_or_else(|_| Err(FeedError::new("was not downloaded before the update's timeout")));
        // The failure of a single record does not indicate that the server is unavailable.
        let is_record = path.ends_with(".json");
        if result.is_ok() {
            self.consecutive_failure_count.store(0, Relaxed);
        } else if !is_record {
            self.consecutive_failure_count.fetch_add(1, Relaxed);
        }
        result.map_err(|error| self.add_path_context(&path, error))
    }
}

/// Appends `segments`, each percent-encoded, to the path of `base_url`. Its query is preserved.
fn join_url(base_url: &Url, segments: &[&str]) -> Url {
    let encoded = segments.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED_IN_SEGMENT)));
    let mut url = base_url.clone();
    url.set_path(&format!("{}{}", base_url.path().trim_end_matches('/'), encoded.collect::<String>()));
    url
}

/// Parses the members of `all.zip`. A member that is not a record is skipped: if the change list names it, it is then
/// fetched individually.
fn parse_full_export(file: SpooledTempFile, ecosystem: &str, now: Time) -> ZipResult<Vec<OsvFeedRecord>> {
    let mut archive = ZipArchive::new(BufReader::with_capacity(ZIP_BUFFER_BYTES, file))?;
    let mut records = Vec::with_capacity(archive.len());
    let mut json = Vec::new();
    for index in 0..archive.len() {
        json.clear();
        archive.by_index(index)?.take(MAX_RECORD_BYTES).read_to_end(&mut json)?;
        records.extend(OsvFeedRecord::parse(&json, ecosystem, now));
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_are_escaped_and_precede_the_query() {
        let url = join_url(&"https://mirror.test/osv/?sig=a%2Bb".parse().unwrap(), &["[EMPTY]", "../c++@1 ?#%.json"]);
        assert_eq!(url.as_str(), "https://mirror.test/osv/%5BEMPTY%5D/..%2Fc%2B%2B%401%20%3F%23%25.json?sig=a%2Bb");
    }
}
