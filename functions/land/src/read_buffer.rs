//! A sliding buffer over an upload's text, with look-ahead. It never yields more than `max_bytes` in total.

use std::io::{ErrorKind, Read};

use crate::{decode::BoxedReader, stats::AbortReason};

/// Small enough that the text is still in the CPU cache when it is parsed.
const READ_SIZE_BYTES: usize = 128 << 10;

pub(crate) struct ReadBuffer {
    reader: BoxedReader,
    /// Zeroed once and then reused. `start..end` is the unconsumed text.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    bytes_read: u64,
    max_bytes: u64,
    is_eof: bool,
    /// Set if the text ended because of an error or `max_bytes`.
    pub abort_reason: Option<AbortReason>,
}

impl ReadBuffer {
    pub fn new(reader: BoxedReader, max_bytes: u64) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            bytes_read: 0,
            max_bytes,
            is_eof: false,
            abort_reason: None,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Consumes and returns the next `len` bytes.
    pub fn consume(&mut self, len: usize) -> &[u8] {
        self.start += len;
        &self.buffer[self.start - len..self.start]
    }

    /// Returns the unconsumed byte at `offset`, or `None` past the end of the text.
    pub fn peek_byte(&mut self, offset: usize) -> Option<u8> {
        while offset >= self.bytes().len() && self.read_more() {}
        self.bytes().get(offset).copied()
    }

    /// Returns the distance to the next newline or the end of the text, or `None` if that exceeds `max_len`.
    pub fn find_line_length(&mut self, max_len: usize) -> Option<usize> {
        let mut searched_len = 0;
        let line_len = loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.bytes()[searched_len..]) {
                break searched_len + offset;
            }
            searched_len = self.bytes().len();
            if searched_len > max_len || !self.read_more() {
                break searched_len;
            }
        };
        (line_len <= max_len).then_some(line_len)
    }

    /// Appends more text to the buffer. Returns `false` at the end of the text.
    fn read_more(&mut self) -> bool {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        self.buffer.resize(self.buffer.len().max(self.end + READ_SIZE_BYTES), 0);
        while !self.is_eof {
            // At the limit, one more byte is requested to detect whether the text continues.
            let read_len = (self.max_bytes - self.bytes_read).clamp(1, READ_SIZE_BYTES as u64) as usize;
            match self.reader.read(&mut self.buffer[self.end..self.end + read_len]) {
                Ok(0) => {}
                Ok(_) if self.bytes_read == self.max_bytes => {
                    self.abort_reason = Some(AbortReason::TooLarge(self.max_bytes))
                }
                Ok(len) => {
                    self.end += len;
                    self.bytes_read += len as u64;
                    return true;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => self.abort_reason = Some(error.into()),
            }
            self.is_eof = true;
        }
        false
    }
}
