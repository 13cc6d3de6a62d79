//! Distinguishes a package list from an error that was sent with status 200.
//!
//! Two independent checks apply: known error formats are recognized, and any other response needs enough packages.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use crate::{AdvisoryList, ListEntry, lexing::compile_regex, parse::delimited::normalize_header};

/// With this many packages, a response is a list even if its heading has an error keyword.
const LONG_LIST_THRESHOLD: usize = 10;

/// A page's footer or scripts may name a product or two, with their versions.
const MIN_PAGE_PACKAGES: usize = 3;

/// With no versions, this many names are needed, or [`MIN_COMPOUND_NAMES`] like `left-pad`.
const MIN_BARE_NAMES: usize = 4;
const MIN_COMPOUND_NAMES: usize = 2;

pub(super) fn is_markup(text: &str) -> bool {
    text.trim_start().starts_with('<')
}

fn count_packages<'a>(entries: impl Iterator<Item = &'a ListEntry>) -> usize {
    entries.map(ListEntry::search_key).unique().take(LONG_LIST_THRESHOLD).count()
}

/// Returns `true` if `entry` has an advisory id, an ecosystem or a scope, which no word of an error message has.
fn is_qualified(entry: &ListEntry) -> bool {
    let has_scope = entry.pattern.name.as_ref().is_some_and(|name| name.starts_with('@'));
    !entry.advisory.id.is_empty() || entry.pattern.ecosystem.is_some() || has_scope
}

fn has_error_keyword(text: &str) -> bool {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            "(?i)error|exception|denied|unauthori[sz]ed|unauthenticated|forbidden|invalid|expired|unavailable|exceeded|\
             fail(ed|ure)|maintenance|not.?found|bad.?(request|gateway)|too.?many|rate.?limit|\\b(sign|log).?(in|on)\\b",
        )
    });
    KEYWORD.is_match(text)
}

/// Returns `true` if `text`, from which `list` was parsed, is an error message or a sign-in page.
pub(super) fn is_error_page(text: &str, list: &AdvisoryList) -> bool {
    static ERROR_ELEMENT: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?i)^\s*(<[?!][^>]*>\s*)*<(\w+:)?\w*(error|fault|exception)"));
    static PASSWORD_INPUT: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"(?i)<input\b[^>]*\btype\s*=\s*["']?password"#));
    static HEADING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)<(title|h1)\b[^>]*>[^<]*"));

    if let Ok(Value::Object(members)) = serde_json::from_str(text) {
        return is_error_object(&members, list);
    }
    if list.table_entry_count > 0 {
        return false;
    }
    let is_short = count_packages(list.entries.iter()) < LONG_LIST_THRESHOLD;
    if is_markup(text) {
        return ERROR_ELEMENT.is_match(text)
            || PASSWORD_INPUT.is_match(text)
            || is_short && HEADING.find_iter(text).any(|heading| has_error_keyword(heading.as_str()));
    }
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    is_short && !first_line.starts_with('#') && has_error_keyword(first_line) && !has_package_syntax(text, list)
}

/// Returns `true` if the top-level JSON object with `members`, from which `list` was parsed, is an error message.
fn is_error_object(members: &Map<String, Value>, list: &AdvisoryList) -> bool {
    let has_array = members.values().any(Value::is_array);
    let has_message = members.iter().any(|(key, value)| {
        ["message", "msg", "detail", "reason"].contains(&&*normalize_header(key))
            && value.as_str().is_some_and(|message| !has_array || has_error_keyword(message))
    });
    members.iter().any(|(key, value)| is_error_member(key, value))
        || has_message && !list.entries.iter().any(is_qualified)
}

/// Returns `true` if the last line of `text` is an error message, which a server appends if it fails mid-response.
pub(super) fn ends_in_error(text: &str, list: &AdvisoryList) -> bool {
    static ERROR_LINE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i)^(\s*<[^>]*>)*\s*((fatal|parse|internal server|uncaught|unhandled) )?\b(error|exception)(<[^>]*>)*(:|\s*$)",
        )
    });
    let Some((_, last_line)) = text.trim_end().rsplit_once('\n') else { return false };
    match serde_json::from_str(last_line) {
        Ok(Value::Object(members)) => {
            let is_package = list
                .entries
                .last()
                .and_then(|entry| entry.pattern.name.as_deref())
                .is_some_and(|name| last_line.contains(&format!("\"{name}\"")));
            !is_package && members.iter().any(|(key, value)| is_error_member(key, value))
        }
        _ => last_line.contains([':', ' ']) && ERROR_LINE.is_match(last_line),
    }
}

/// Returns `true` if `text` has package syntax that no message has. A name may contain a keyword, as `http-errors`
/// does.
fn has_package_syntax(text: &str, list: &AdvisoryList) -> bool {
    let has_compound_name = |entry: &ListEntry| entry.pattern.name.as_deref().is_some_and(is_compound_name);
    let is_spec = |entry: &ListEntry| {
        let has_at_sign = entry.pattern.name.as_ref().is_some_and(|name| text.contains(&format!("{name}@")));
        is_qualified(entry)
            || !entry.pattern.versions.matches_all_versions() && (has_at_sign || has_compound_name(entry))
    };
    let is_name_list = list.entries.len() >= MIN_COMPOUND_NAMES
        && list.entries.iter().all(has_compound_name)
        && list.skipped_lines().next().is_none();
    is_name_list || list.entries.iter().any(is_spec)
}

/// Returns `true` if the top-level JSON member with `key` and `value` reports a failure.
fn is_error_member(key: &str, value: &Value) -> bool {
    let is_error_status = |status: u64| (400..600).contains(&status);
    match (normalize_header(key).as_str(), value) {
        ("ok" | "success", value) => *value == false,
        ("status" | "statuscode" | "code", Value::Number(status)) => status.as_u64().is_some_and(is_error_status),
        ("status" | "statuscode" | "code" | "type", Value::String(status)) => {
            has_error_keyword(status)
                || ["fail", "pending", "processing", "queued", "running"].contains(&&*normalize_header(status))
                || status.parse().is_ok_and(is_error_status)
        }
        ("error" | "errors" | "errorcode" | "errormessage" | "errordescription" | "fault", value) => match value {
            Value::Null => false,
            Value::Bool(is_set) => *is_set,
            Value::Number(code) => code.as_u64() != Some(0),
            Value::String(message) => !message.is_empty(),
            Value::Array(errors) => !errors.is_empty(),
            Value::Object(members) => !members.is_empty(),
        },
        _ => false,
    }
}

/// Returns `true` if `name` is in lower case and has several parts. Error codes use underscores or capitals instead.
fn is_compound_name(name: &str) -> bool {
    name.contains(['-', '.', '/']) && !name.contains(char::is_uppercase)
}

/// Returns `true` if `list` has more packages than the parser could find in an error message of an unknown format.
pub(super) fn has_enough_packages(text: &str, list: &AdvisoryList) -> bool {
    if list.table_entry_count > 0 {
        return true;
    }
    let specific_count = count_packages(
        list.entries.iter().filter(|entry| is_qualified(entry) || !entry.pattern.versions.matches_all_versions()),
    );
    if is_markup(text) {
        return specific_count >= MIN_PAGE_PACKAGES;
    }
    let compound_entries =
        list.entries.iter().filter(|entry| entry.pattern.name.as_deref().is_some_and(is_compound_name));
    specific_count > 0
        || count_packages(compound_entries) >= MIN_COMPOUND_NAMES
        || count_packages(list.entries.iter()) >= MIN_BARE_NAMES
}
