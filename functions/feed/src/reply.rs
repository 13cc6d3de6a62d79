//! Downloads and parses one reply from a list's URL, and compares it with an earlier reply. Nothing here uses the store.

use foldhash::HashSet;
use skep_advisories::{
    AdvisoryList, ListFiles, ListParseError, PackagePattern, ParseWarning, SourceLocation,
    parse::response::{ResponseDefect, ResponseInspection, inspect_response},
};
use skep_shared::{
    Text, Time,
    text::{content_hash_hex, format_count},
};
use skep_store::run_blocking;

use crate::{
    error::FeedError,
    web::{DownloadBody, DownloadResponse, HttpClient, format_url_name, parse_secure_url},
};

/// The same limit as for a list in a file.
const MAX_BODY_BYTES: u64 = 1 << 30;

/// What to do with a last line that appears to be truncated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IncompleteLine {
    Keep,
    Discard,
}

pub(crate) struct ParsedReply {
    pub files: ListFiles,
    pub list: AdvisoryList,
    pub inspection: ResponseInspection,
}

/// Downloads and parses the list at `url` once. A reply that may be incomplete gets a warning, so no answer is clear.
pub async fn download_list(http_client: &dyn HttpClient, url: &str, now: Time) -> Result<AdvisoryList, FeedError> {
    let name = format_url_name(parse_secure_url(url)?.as_str());
    let bytes = match fetch_body(http_client, url, None, &name).await? {
        Some(body) => body.into_bytes()?,
        None => Vec::new(),
    };
    let ParsedReply { files, mut list, inspection } =
        ParsedReply::parse(ListFiles::from_file(&name, bytes), now, IncompleteLine::Discard).await?;
    let dismissal_scope = content_hash_hex(files.first_file_bytes()).into();
    let location = SourceLocation { file: name.as_str().into(), line: 0, dismissal_scope };
    match inspection.defect {
        None => {}
        Some(defect @ ResponseDefect::ErrorPage) => {
            return Err(FeedError::new(format!("the reply of {name} {defect}")));
        }
        // The query looks up advisory ids in the watched lists.
        Some(ResponseDefect::NoPackages) if inspection.is_advisory_id_list => {}
        Some(defect) => list.warnings.push((location.clone(), ParseWarning::InvalidResponse(defect))),
    }
    list.last_tokens.extend(inspection.last_token.map(|token| (location, token)));
    Ok(list)
}

/// Returns `None` if the body still has `etag`. Errors refer to `url` as `name`.
pub(crate) async fn fetch_body(
    http_client: &dyn HttpClient,
    url: &str,
    etag: Option<&str>,
    name: &str,
) -> Result<Option<DownloadBody>, FeedError> {
    let response = http_client.get(url, etag, MAX_BODY_BYTES).await;
    response.and_then(DownloadResponse::into_body).map_err(|error| error.with_subject(name))
}

impl ParsedReply {
    pub async fn parse(files: ListFiles, now: Time, incomplete_line: IncompleteLine) -> Result<Self, FeedError> {
        let result = run_blocking(move || Self::parse_blocking(files, now, incomplete_line)).await;
        result.map_err(|error| FeedError::new(error.to_string()))
    }

    fn parse_blocking(
        mut files: ListFiles,
        now: Time,
        incomplete_line: IncompleteLine,
    ) -> Result<Self, ListParseError> {
        // With an ecosystem, every word of an error message would look like a qualified package name.
        let ecosystem_filter = files.ecosystem_filter.take();
        let mut list = AdvisoryList::parse(&files, None, now)?;
        let inspection = inspect_response(files.first_file_bytes(), &list);
        if incomplete_line == IncompleteLine::Discard && inspection.usable_len < files.first_file_bytes().len() {
            for (_, bytes) in &mut files.files {
                bytes.truncate(inspection.usable_len);
            }
            list = AdvisoryList::parse(&files, None, now)?;
        }
        if let Some(ecosystem) = &ecosystem_filter {
            list.restrict_to_ecosystem(ecosystem)?;
        }
        Ok(Self { files: ListFiles { ecosystem_filter, ..files }, list, inspection })
    }

    /// Describes what this reply is missing from `previous`, if the loss suggests truncation.
    pub fn describe_loss(&self, previous: &Self) -> Option<String> {
        let previous_bytes = previous.files.first_file_bytes();
        let bytes = self.files.first_file_bytes();
        if bytes.starts_with(previous_bytes) {
            return None;
        }
        let previous_keys = previous.collect_package_keys();
        let keys = self.collect_package_keys();
        let lost_count = previous_keys.difference(&keys).count();
        if lost_count * 2 > previous_keys.len() {
            return Some(format!("is missing {} of {}", format_count(lost_count, "package"), previous_keys.len()));
        }
        let has_lost_last_package =
            previous.list.entries.last().is_some_and(|entry| !keys.contains(&entry.search_key()));
        let has_lost_end = has_lost_last_package
            || (previous_bytes.starts_with(bytes) && !previous.collect_patterns().is_subset(&self.collect_patterns()));
        has_lost_end.then(|| "is missing the end of the list".into())
    }

    pub fn collect_package_keys(&self) -> HashSet<Text> {
        self.list.entries.iter().map(|entry| entry.search_key()).collect()
    }

    pub fn collect_patterns(&self) -> HashSet<&PackagePattern> {
        self.list.entries.iter().map(|entry| &entry.pattern).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses a reply with one line for each character of `suffixes`.
    fn parse_reply(suffixes: &str) -> ParsedReply {
        let text: String = suffixes.chars().map(|suffix| format!("pkg:npm/package-{suffix}@1.0.0\n")).collect();
        let files = ListFiles::from_file("list.txt", text.into_bytes());
        ParsedReply::parse_blocking(files, Time::default(), IncompleteLine::Discard).unwrap()
    }

    fn describe_loss(previous_suffixes: &str, suffixes: &str) -> Option<String> {
        parse_reply(suffixes).describe_loss(&parse_reply(previous_suffixes))
    }

    #[test]
    fn appended_or_reordered_entries_are_not_a_loss() {
        assert_eq!(describe_loss("abcd", "abcde"), None);
        assert_eq!(describe_loss("abcd", "dcba"), None);
    }

    #[test]
    fn half_of_the_packages_may_be_removed() {
        assert_eq!(describe_loss("abcd", "cd"), None);
        assert_eq!(describe_loss("abcd", "d").unwrap(), "is missing 3 packages of 4");
    }

    #[test]
    fn missing_last_package_suggests_truncation() {
        assert_eq!(describe_loss("abcd", "abc").unwrap(), "is missing the end of the list");
    }
}
