//! Assertions that do not depend on the wording of messages.

use serde_json::Value;
use skep_test_support::command::{CommandOutput, TestCli, parse_json_lines};

pub trait CommandOutputExt {
    /// Asserts that standard error contains `number` as a separate word.
    #[track_caller]
    fn assert_stderr_has_number(self, number: u64) -> Self;
}

impl CommandOutputExt for CommandOutput {
    fn assert_stderr_has_number(self, number: u64) -> Self {
        assert!(contains_number(&self.stderr, number), "{number} is not in:\n{}", self.stderr);
        self
    }
}

/// Returns `true` if `number` is a word of `text`. Digits inside an id, time or version do not count.
pub fn contains_number(text: &str, number: u64) -> bool {
    let expected = number.to_string();
    text.split([' ', '\n', '(', ')', '<', '>']).any(|word| word.trim_end_matches(['.', ',', ':', ';']) == expected)
}

#[track_caller]
pub fn assert_contains_all(text: &str, expected_values: &[&str]) {
    for expected in expected_values {
        assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
    }
}

/// Asserts that the row of `endpoint_id` in `rows` has `cause` among its `causes`. Returns its `reasons` as JSON text.
#[track_caller]
pub fn assert_has_cause(rows: &[Value], endpoint_id: &str, cause: &str) -> String {
    let Some(row) = rows.iter().find(|row| row["endpoint_id"] == endpoint_id) else {
        panic!("{endpoint_id} is not in {rows:?}")
    };
    assert!(row["causes"].as_array().unwrap().contains(&cause.into()), "{cause} is not in {row}");
    row["reasons"].to_string()
}

/// Asserts that `skep exposure` with `options` exits with status 4 for `list`, and lists `cause` for `endpoint_id`.
/// Returns that machine's `reasons` as JSON text.
#[track_caller]
pub fn assert_coverage_gap(skep: &TestCli, options: &[&str], list: &str, endpoint_id: &str, cause: &str) -> String {
    let args = [&["exposure", "-", "--unvouched", "--format", "ndjson"], options].concat();
    let output = skep.run_with_stdin(&args, list).assert_exit_code(4);
    assert_has_cause(&parse_json_lines(&output.stdout), endpoint_id, cause)
}

/// Asserts that a console page shows its empty state and no package in the state `present`.
#[track_caller]
pub fn assert_empty_result(html: &str) {
    assert_contains_all(html, &[r#"class="empty""#]);
    assert!(!html.contains("badge present"), "{html}");
}
