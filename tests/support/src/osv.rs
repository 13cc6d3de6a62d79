//! A synthetic OSV export, and a loopback server that serves it with injectable faults.

use std::{
    collections::BTreeMap,
    io::{Cursor, Write},
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use skep_shared::text::content_hash_hex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::scan_builder::merge_json;

const SECRET_PREFIX: &str = "/SECRETDIR";
const SECRET_QUERY: &str = "?token=SECRETQUERY";
/// The `Authorization` header for `user:SECRETPASSWORD`.
const SECRET_AUTHORIZATION: &str = "Basic dXNlcjpTRUNSRVRQQVNTV09SRA==";

#[derive(Default)]
pub struct MockOsvExport {
    /// Keyed by ecosystem directory and advisory id.
    pub records: BTreeMap<(String, String), Value>,
    /// File contents by path. These take precedence over the generated files.
    pub file_overrides: BTreeMap<String, Vec<u8>>,
    /// Overrides the system clock. A record's `modified` time is up to 12 hours earlier.
    pub now: Option<Timestamp>,
    change_count: i64,
}

/// A fault to inject into a response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HttpFault {
    Status(u16),
    /// An HTML error page with status 200.
    ErrorPage,
    EmptyBody,
    /// The connection closes after half of the declared length.
    ConnectionClosed,
    /// Half of the file, with a matching `content-length`.
    TruncatedBody,
    Hang,
}

pub struct MockOsvServer {
    pub url: String,
    state: Arc<Mutex<MockOsvState>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Default)]
pub struct MockOsvState {
    pub export: MockOsvExport,
    /// A path suffix, and the fault for the requests that match it.
    pub fault: Option<(&'static str, HttpFault)>,
    /// The request log. Each entry is `PATH STATUS`.
    pub requests: Vec<String>,
    /// If set, a request gets 403 unless it has the credentials of [`MockOsvServer::format_secret_url`].
    pub requires_credentials: bool,
}

impl MockOsvExport {
    /// Adds or replaces a record. `spec` is `name` (every version), `name@1.0.0`, or `name@1.0.0+*` (both forms).
    pub fn publish_advisory(&mut self, directory: &str, id: &str, spec: &str) -> &mut Value {
        let (name, version) = spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((spec, "*"));
        let mut affected = json!({"package": {"ecosystem": directory, "name": name}});
        if version != "*" {
            affected["versions"] = json!([version.trim_end_matches("+*")]);
        }
        if version.ends_with('*') {
            affected["ranges"] = json!([{"type": "SEMVER", "events": [{"introduced": "0"}]}]);
        }
        let summary = format!("Malicious code in {name} ({directory})");
        self.put_record(
            directory,
            json!({"id": id, "published": "2026-03-04T05:06:07Z", "summary": summary, "affected": [affected]}),
        )
    }

    /// Withdraws a record. If the directories differ, the record moves and its `affected` list becomes empty.
    pub fn withdraw_advisory(&mut self, old_directory: &str, id: &str, new_directory: &str) {
        let record = self.records.remove(&(old_directory.into(), id.into())).unwrap();
        let affected = if old_directory == new_directory { record["affected"].clone() } else { json!([]) };
        self.put_record(
            new_directory,
            merge_json(record, json!({"withdrawn": "2026-06-01T00:00:00Z", "affected": affected})),
        );
    }

    fn put_record(&mut self, directory: &str, record: Value) -> &mut Value {
        self.change_count += 1;
        let key = (directory.into(), record["id"].as_str().unwrap().into());
        let now = Timestamp::from_second(self.now.unwrap_or_else(Timestamp::now).as_second()).unwrap();
        let modified = now - SignedDuration::from_hours(12) + SignedDuration::from_mins(self.change_count);
        self.records.insert(key.clone(), merge_json(record, json!({"modified": modified})));
        self.records.get_mut(&key).unwrap()
    }

    pub fn render_file(&self, path: &str) -> Option<Vec<u8>> {
        // S3 decodes a literal `+` as a space.
        let path = path.trim_start_matches('/').replace('+', " ");
        let path = percent_encoding::percent_decode_str(&path).decode_utf8_lossy().into_owned();
        if let Some(file) = self.file_overrides.get(&path) {
            return Some(file.clone());
        }
        let Some((directory, name)) = path.split_once('/') else {
            return (path == "ecosystems.txt").then(|| b"Go\nPyPI\n[EMPTY]\nnpm\n".into());
        };
        let mut records: Vec<_> = self
            .records
            .iter()
            .filter(|((record_directory, _), _)| record_directory == directory)
            .map(|((_, id), record)| (id, record))
            .collect();
        records.sort_by_key(|(_, record)| std::cmp::Reverse(record["modified"].as_str()));
        if records.is_empty() && !["Go", "PyPI", "[EMPTY]", "npm"].contains(&directory) {
            return None;
        }
        match name {
            "modified_id.csv" => {
                let format_line =
                    |(id, record): &(&String, &Value)| format!("{},{id}\n", record["modified"].as_str().unwrap());
                Some(records.iter().map(format_line).collect::<String>().into())
            }
            "all.zip" => {
                let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
                for (id, record) in records {
                    zip.start_file(format!("{id}.json"), zip::write::SimpleFileOptions::default()).unwrap();
                    zip.write_all(record.to_string().as_bytes()).unwrap();
                }
                Some(zip.finish().unwrap().into_inner())
            }
            _ => {
                let (_, record) = records.iter().find(|(id, _)| format!("{id}.json") == name)?;
                Some(record.to_string().into())
            }
        }
    }
}

impl HttpFault {
    /// Returns the body that replaces `file` in a response with status 200.
    pub fn corrupt_body(self, file: &[u8]) -> Vec<u8> {
        match self {
            Self::ErrorPage => b"<html><body><h1>Service Unavailable</h1></body></html>\n".into(),
            Self::TruncatedBody => file[..file.len() / 2].into(),
            _ => Vec::new(),
        }
    }
}

impl Default for MockOsvServer {
    fn default() -> Self {
        Self::bind(0)
    }
}

impl MockOsvServer {
    /// Listens on `port` of 127.0.0.1, or on a free port if `port` is 0.
    pub fn bind(port: u16) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let state = Arc::<Mutex<MockOsvState>>::default();
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let handler_state = state.clone();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(handle_connection(connection, handler_state.clone()));
            }
        });
        Self { url, state, _runtime: runtime }
    }

    /// Formats the URL of `path`, with a credential that contains `SECRET` in each of its userinfo, path and query.
    pub fn format_secret_url(&self, path: &str) -> String {
        format!("{}{SECRET_PREFIX}/{path}{SECRET_QUERY}", self.url.replace("://", "://user:SECRETPASSWORD@"))
    }

    pub fn lock_state(&self) -> MutexGuard<'_, MockOsvState> {
        self.state.lock().unwrap()
    }

    /// Returns the request log since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.lock_state().requests)
    }
}

async fn handle_connection(connection: TcpStream, state: Arc<Mutex<MockOsvState>>) -> std::io::Result<()> {
    let mut connection = BufReader::new(connection);
    let mut request_head = String::new();
    while !request_head.ends_with("\r\n\r\n") && connection.read_line(&mut request_head).await? > 0 {}
    let response = state.lock().unwrap().build_response(&request_head);
    match response {
        Some(response) => connection.write_all(&response).await,
        None => std::future::pending().await,
    }
}

impl MockOsvState {
    /// Returns the bytes of the HTTP response, or `None` if the request must hang.
    fn build_response(&mut self, request_head: &str) -> Option<Vec<u8>> {
        let get_header = |name: &str| request_head.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let path = request_head.split([' ', '?']).nth(1).unwrap_or_default();
        let has_credentials = path.starts_with(SECRET_PREFIX)
            && request_head.contains(SECRET_QUERY)
            && get_header("authorization:") == Some(SECRET_AUTHORIZATION);
        let path = path.trim_prefix(SECRET_PREFIX);
        let file = self.export.render_file(path);
        let fault = self.fault.and_then(|(suffix, fault)| path.ends_with(suffix).then_some(fault));
        let range_start =
            get_header("range: bytes=").and_then(|range| range.trim_end_matches('-').parse::<usize>().ok());
        let compute_etag = |bytes: &[u8]| format!("\"{}\"", content_hash_hex(bytes));
        let (status, body) = match (&file, fault, range_start) {
            _ if self.requires_credentials && !has_credentials => (403, Vec::new()),
            (_, Some(HttpFault::Hang), _) => return None,
            (_, Some(HttpFault::Status(status)), _) => (status, Vec::new()),
            (None, ..) => (404, Vec::new()),
            (Some(file), Some(fault), _) if fault != HttpFault::ConnectionClosed => (200, fault.corrupt_body(file)),
            (Some(file), _, Some(range_start)) => (206, file[range_start..].into()),
            (Some(file), None, _) if get_header("if-none-match:") == Some(&compute_etag(file)) => (304, Vec::new()),
            (Some(file), ..) => (200, file.clone()),
        };
        self.requests.push(format!("{path} {status}"));
        let response_head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\netag: {}\r\ncontent-length: {}\r\n\r\n",
            compute_etag(&body),
            body.len()
        );
        let sent_length = if fault == Some(HttpFault::ConnectionClosed) { body.len() / 2 } else { body.len() };
        Some([response_head.as_bytes(), &body[..sent_length]].concat())
    }
}
