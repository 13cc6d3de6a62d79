//! Validates a list that was downloaded from a URL.
//!
//! A local file is trusted to be a list because an operator supplied it. A response with status 200 may be an error
//! page or a truncated list, and has no checksum, so its content must show that it is complete.

mod error_page;
mod truncation;

use super::{delimited, reader::ZIP_SIGNATURE};
pub use crate::model::response::{LastToken, ResponseDefect};
use crate::{AdvisoryList, ParseWarning};

/// The result of [`inspect_response`].
#[derive(Debug, Default)]
pub struct ResponseInspection {
    pub defect: Option<ResponseDefect>,
    /// The length in bytes without an incomplete last line, whose partial name could match an unrelated package.
    pub usable_len: usize,
    /// The body could have been truncated inside its last line: it ends in neither a newline nor a closing bracket.
    pub is_unterminated: bool,
    /// The end of the body shows truncation, even if another `defect` takes precedence.
    pub is_truncated: bool,
    pub last_token: Option<LastToken>,
    /// The body has advisory ids, is not a web page, and shows no truncation.
    pub is_advisory_id_list: bool,
}

/// Inspects the response `body`, from which `list` was parsed.
pub fn inspect_response(body: &[u8], list: &AdvisoryList) -> ResponseInspection {
    let mut inspection = ResponseInspection { usable_len: body.len(), ..ResponseInspection::default() };
    // The reader has verified a zip's directory and checksums, so only the entries need inspection.
    let text = if body.starts_with(ZIP_SIGNATURE) { String::new() } else { delimited::decode_text(body) };
    let is_document = text.trim_start().starts_with(['<', '{', '[']) && text.trim_end().ends_with(['>', '}', ']']);
    inspection.is_unterminated = !text.is_empty() && !text.ends_with('\n') && !is_document;

    let has_partial_line = inspection.is_unterminated && truncation::is_last_line_incomplete(&text, list);
    if has_partial_line {
        inspection.usable_len = truncation::find_last_line_start(body);
    } else if inspection.is_unterminated {
        inspection.last_token = truncation::find_last_token(&text, list);
    }
    let is_truncated = has_partial_line
        || error_page::ends_in_error(&text, list)
        || truncation::has_unclosed_root_element(&text)
        || list
            .warnings
            .iter()
            .any(|(_, warning)| matches!(warning, ParseWarning::TruncatedJson | ParseWarning::NotText));
    inspection.is_truncated = is_truncated;
    inspection.is_advisory_id_list =
        !list.unresolved_advisory_ids.is_empty() && !is_truncated && !error_page::is_markup(&text);
    inspection.defect = if error_page::is_error_page(&text, list) {
        Some(ResponseDefect::ErrorPage)
    } else if list.entries.is_empty() {
        Some(ResponseDefect::NoPackages)
    } else if !error_page::has_enough_packages(&text, list) {
        Some(ResponseDefect::TooFewPackages)
    } else {
        is_truncated.then_some(ResponseDefect::Truncated)
    };
    inspection
}
