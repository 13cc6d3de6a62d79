//! Splits text into records.
//!
//! The fast path is one record per line. Any other line may contain several concatenated objects, part of an array, or
//! the start of an indented object, as `jq` and log shippers write them. If it is none of these, only that line is
//! invalid, and reading continues at the next line.

use std::borrow::Cow;

use skep_shared::record::{Record, RecordParseError, RecordParser};
use skep_store::repositories::quarantine::RejectedLine;

use crate::{limits, read_buffer::ReadBuffer, shipper_event};

const BYTE_ORDER_MARK: [u8; 3] = [0xef, 0xbb, 0xbf];

/// How far after a `[` the reader looks for a `{`.
const MAX_OBJECT_LOOKAHEAD_BYTES: usize = 256;

pub(crate) enum ParsedLine<'a> {
    Record {
        record: Record,
        /// The line on which the record starts.
        line_number: u64,
        /// The record's text as a single line.
        text: Cow<'a, [u8]>,
    },
    Invalid(RejectedLine),
}

pub(crate) struct RecordReader {
    pub buffer: ReadBuffer,
    line_number: u64,
    position: LinePosition,
    is_in_array: bool,
    /// The lines of the current log shipper event that have not been returned yet, in reverse order.
    event_lines: Vec<Vec<u8>>,
    /// The line on which that event starts.
    event_line_number: u64,
}

#[derive(PartialEq)]
enum LinePosition {
    LineStart,
    AfterObject,
    InOverlongLine,
}

impl RecordReader {
    pub fn new(buffer: ReadBuffer) -> Self {
        Self {
            buffer,
            line_number: 1,
            position: LinePosition::LineStart,
            is_in_array: false,
            event_lines: Vec::new(),
            event_line_number: 0,
        }
    }

    /// The number of the line at the read position.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Returns the next record or invalid line, or `None` at the end of the text.
    pub fn read_next(&mut self, parser: &mut RecordParser) -> Option<ParsedLine<'_>> {
        loop {
            if let Some(text) = self.event_lines.pop() {
                return Some(ParsedLine::from_parse_result(parser.parse(&text), self.event_line_number, text.into()));
            }
            if self.buffer.peek_byte(0)? == b'\n' {
                self.buffer.consume(1);
                self.line_number += 1;
                self.position = LinePosition::LineStart;
                continue;
            }
            if self.position == LinePosition::InOverlongLine {
                return Some(self.read_rest_of_line(parser));
            }
            if self.position == LinePosition::LineStart
                && let Some(line_len) = self.buffer.find_line_length(limits::MAX_LINE_BYTES)
                && let Ok(record) = parser.parse(trim_carriage_return(&self.buffer.bytes()[..line_len]))
            {
                let text = trim_carriage_return(self.buffer.consume(line_len)).into();
                return Some(ParsedLine::Record { record, line_number: self.line_number, text });
            }
            let separator_len = self.scan_separator();
            if !matches!(self.buffer.peek_byte(separator_len), None | Some(b'\n')) {
                return Some(self.read_object(separator_len, parser));
            }
            self.buffer.consume(separator_len);
        }
    }

    /// Returns the length of the whitespace, array punctuation and byte-order marks at the read position.
    fn scan_separator(&mut self) -> usize {
        let mut len = 0;
        while len < limits::MAX_LINE_BYTES {
            match self.buffer.peek_byte(len) {
                Some(b' ' | b'\t' | b'\r') => {}
                Some(b',') if self.is_in_array => {}
                Some(b']') if self.is_in_array => self.is_in_array = false,
                Some(b'[') if self.is_object_start(len + 1) => self.is_in_array = true,
                Some(0xef) if self.is_byte_order_mark(len) => len += BYTE_ORDER_MARK.len() - 1,
                _ => break,
            }
            len += 1;
        }
        len
    }

    fn is_byte_order_mark(&mut self, start: usize) -> bool {
        (start..).zip(BYTE_ORDER_MARK).all(|(offset, expected)| self.buffer.peek_byte(offset) == Some(expected))
    }

    fn is_object_start(&mut self, start: usize) -> bool {
        let mut lookahead =
            (start..start + MAX_OBJECT_LOOKAHEAD_BYTES).map_while(|offset| self.buffer.peek_byte(offset));
        lookahead.find(|byte| !byte.is_ascii_whitespace()) == Some(b'{')
    }

    /// Reads the object at offset `start` or, if there is no complete object, the rest of the line.
    fn read_object(&mut self, start: usize, parser: &mut RecordParser) -> ParsedLine<'_> {
        let Some((end, compact_text)) = self.scan_object(start) else { return self.read_rest_of_line(parser) };
        let first_line_number = self.line_number;
        let original_text = &self.buffer.consume(end)[start..];
        let newline_count = memchr::memchr_iter(b'\n', original_text).count();
        self.line_number += newline_count as u64;
        self.position = LinePosition::AfterObject;

        let single_line = if newline_count == 0 { Cow::from(original_text) } else { Cow::from(compact_text) };
        let parse_result = parser.parse(&single_line);
        if parse_result == Err(RecordParseError::MissingField("record_type")) {
            self.event_lines = shipper_event::extract_records(&single_line);
            self.event_lines.reverse();
            self.event_line_number = first_line_number;
        }
        if let Some(text) = self.event_lines.pop() {
            return ParsedLine::from_parse_result(parser.parse(&text), first_line_number, text.into());
        }
        // Quarantine stores an invalid object as it was sent.
        let text = if parse_result.is_ok() { single_line } else { original_text.into() };
        ParsedLine::from_parse_result(parse_result, first_line_number, text)
    }

    /// Returns the end offset of the object at `start` and its text without whitespace, or `None` if there is no
    /// complete object.
    fn scan_object(&mut self, start: usize) -> Option<(usize, Vec<u8>)> {
        if self.buffer.peek_byte(start)? != b'{' {
            return None;
        }
        let mut compact_text = Vec::new();
        let mut depth = 0;
        let mut is_in_string = false;
        let mut is_escaped = false;
        for offset in start..start + limits::MAX_LINE_BYTES {
            let byte = self.buffer.peek_byte(offset)?;
            // A truncated line must not consume the record on the next line.
            if byte == b'\n' && (is_in_string || self.buffer.peek_byte(offset + 1) == Some(b'{')) {
                return None;
            }
            if is_escaped {
                is_escaped = false;
            } else if is_in_string {
                is_escaped = byte == b'\\';
                is_in_string = byte != b'"';
            } else {
                match byte {
                    b'"' => is_in_string = true,
                    b' ' | b'\t' | b'\r' | b'\n' => continue,
                    b'{' | b'[' if depth == limits::MAX_NESTING_DEPTH => return None,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
            }
            compact_text.push(byte);
            if depth == 0 {
                return Some((offset + 1, compact_text));
            }
        }
        None
    }

    /// Reads the rest of the line. An overlong line is returned in fragments of at most [`limits::MAX_LINE_BYTES`].
    fn read_rest_of_line(&mut self, parser: &mut RecordParser) -> ParsedLine<'_> {
        let line_len = self.buffer.find_line_length(limits::MAX_LINE_BYTES);
        if line_len.is_none() {
            self.position = LinePosition::InOverlongLine;
        }
        let bytes = self.buffer.consume(line_len.unwrap_or(limits::MAX_LINE_BYTES));
        if self.position == LinePosition::InOverlongLine {
            let reason = format!("longer than {} MiB", limits::MAX_LINE_BYTES >> 20);
            return ParsedLine::Invalid(RejectedLine { line_number: self.line_number, reason, bytes: bytes.into() });
        }
        let text = trim_carriage_return(bytes);
        ParsedLine::from_parse_result(parser.parse(text), self.line_number, text.into())
    }
}

impl<'a> ParsedLine<'a> {
    fn from_parse_result(result: Result<Record, RecordParseError>, line_number: u64, text: Cow<'a, [u8]>) -> Self {
        match result {
            Ok(record) => Self::Record { record, line_number, text },
            Err(error) => Self::Invalid(RejectedLine { line_number, reason: error.to_string(), bytes: text.into() }),
        }
    }
}

fn trim_carriage_return(line: &[u8]) -> &[u8] {
    line.trim_suffix(b"\r")
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = r#"{"record_type":"a","text":"} \" {"}"#;
    const B: &str = r#"{"record_type":"b","list":[{"x":1}]}"#;

    /// Formats each parsed line as its line number and text, with a `!` prefix if it is invalid.
    fn read_lines(text: &str) -> Vec<String> {
        let mut reader = RecordReader::new(ReadBuffer::new(Box::new(std::io::Cursor::new(text.to_owned())), u64::MAX));
        let mut parser = RecordParser::default();
        let format_line = |line: ParsedLine| match line {
            ParsedLine::Record { line_number, text, .. } => format!("{line_number} {}", String::from_utf8_lossy(&text)),
            ParsedLine::Invalid(invalid) => {
                format!("!{} {}", invalid.line_number, String::from_utf8_lossy(&invalid.bytes))
            }
        };
        std::iter::from_fn(|| reader.read_next(&mut parser).map(format_line)).collect()
    }

    #[test]
    fn record_line_is_preserved_byte_for_byte() {
        let spaced = r#" { "record_type": "a" } "#;
        assert_eq!(read_lines(&format!("{spaced}\r\n\n  \r\n{B}")), [format!("1 {spaced}"), format!("4 {B}")]);
    }

    #[test]
    fn multiple_objects_on_one_line_are_split() {
        for text in [format!("{A}{B}"), format!("[{A}, {B}]\n"), format!("{A}\r\u{feff}{B}")] {
            assert_eq!(read_lines(&text), [format!("1 {A}"), format!("1 {B}")]);
        }
    }

    #[test]
    fn indented_objects_are_compacted() {
        let values = [A, B].map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
        assert_eq!(read_lines(&format!("{:#}\n{:#}", values[0], values[1])), [format!("1 {A}"), format!("5 {B}")]);
        assert_eq!(read_lines(&serde_json::to_string_pretty(&values).unwrap()), [format!("2 {A}"), format!("6 {B}")]);
    }

    #[test]
    fn truncated_line_does_not_affect_adjacent_records() {
        for truncated in (1..B.len()).flat_map(|index| [&B[..index], &B[index..]]) {
            let lines = read_lines(&format!("{A}\n{truncated}\n{A}\n"));
            assert_eq!([&lines[0], &lines[lines.len() - 1]], [&format!("1 {A}"), &format!("3 {A}")]);
            assert!(
                lines.len() > 2 && lines[1..lines.len() - 1].iter().all(|line| line.starts_with("!2 ")),
                "{truncated}"
            );
        }
    }

    #[test]
    fn non_record_line_is_invalid_and_preserved() {
        for invalid in ["[INFO] scanning", "[]", "[1,2]", "42", "null", ",", "{}"] {
            assert_eq!(read_lines(&format!("{invalid}\n{A}")), [format!("!1 {invalid}"), format!("2 {A}")]);
        }
    }

    #[test]
    fn overlong_line_is_preserved_in_fragments() {
        let overlong = format!(r#"{{"record_type":"{}"}}"#, "x".repeat(limits::MAX_LINE_BYTES * 2));
        let mut lines = read_lines(&format!("{overlong}\n{A}"));
        assert_eq!(lines.pop(), Some(format!("2 {A}")));
        assert!(lines.iter().map(|line| &line["!1 ".len()..]).collect::<String>() == overlong);
    }
}
