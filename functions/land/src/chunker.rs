//! Groups an upload's records by run into chunks, in bounded memory.
//!
//! Chunk boundaries depend only on the upload and its limits, so landing it again produces the same chunks.

use std::{collections::VecDeque, mem, sync::Arc};

use indexmap::IndexMap;
use skep_shared::{
    EndpointId,
    record::{Record, RecordParser, RunHeader},
    run::ParsedRecords,
    text::truncate_with_hash,
};
use skep_store::{keys, repositories::quarantine::RejectedLine};

use crate::{
    decode, limits,
    read_buffer::ReadBuffer,
    record_reader::{ParsedLine, RecordReader},
    stats::{AbortReason, IngestStats},
    upload::Upload,
};

/// The size of the invalid lines that are stored in one quarantine object.
const QUARANTINE_BATCH_BYTES: usize = 4 << 20;

/// Added to the size of each invalid line, so that many short lines also reach the byte limits.
const INVALID_LINE_OVERHEAD_BYTES: usize = 256;

/// The total size of the unflushed chunks. It is reached only when many runs are interleaved.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// A chunk is flushed once it has no space for this many more lines of the latest line's length.
const CHUNK_HEADROOM_LINES: usize = 4;

const MAX_QUOTED_ENDPOINT_ID_BYTES: usize = 100;

/// The content of one object to store.
pub(crate) enum ChunkerOutput {
    Chunk { run_prefix: String, buffer: ChunkBuffer },
    InvalidLines(Vec<RejectedLine>),
}

#[derive(Default)]
pub(crate) struct ChunkBuffer {
    pub lines: Vec<u8>,
    pub records: ParsedRecords,
}

/// An iterator over the objects to store for one upload. `next` blocks.
pub(crate) struct Chunker {
    pub parser: RecordParser,
    /// `None` once reading has finished or was aborted.
    reader: Option<RecordReader>,
    device_id: Option<EndpointId>,
    buffers: ChunkBuffers,
}

#[derive(Default)]
struct ChunkBuffers {
    /// A run's entry remains after its buffer is flushed, so the length is the number of runs seen.
    by_run_prefix: IndexMap<String, ChunkBuffer, foldhash::fast::RandomState>,
    /// The previous record's run header, and the index of its buffer.
    last_run: Option<(Arc<RunHeader>, usize)>,
    max_runs: usize,
    max_chunk_bytes: usize,
    buffered_bytes: usize,
    invalid_lines: Vec<RejectedLine>,
    invalid_bytes: usize,
    last_invalid_line_number: u64,
    ready: VecDeque<ChunkerOutput>,
    stats: IngestStats,
}

impl Chunker {
    pub fn new(upload: Upload, parser: RecordParser) -> Self {
        let mut buffers = ChunkBuffers {
            max_runs: upload.limits.max_runs,
            max_chunk_bytes: upload.max_chunk_bytes,
            ..ChunkBuffers::default()
        };
        let reader = match decode::decode_text(upload.reader) {
            Ok(text) => Some(RecordReader::new(ReadBuffer::new(text, upload.limits.max_bytes))),
            Err(error) => {
                buffers.finish(1, Some(error.into()));
                None
            }
        };
        Self { parser, reader, device_id: upload.device_id, buffers }
    }

    pub fn finish(self) -> (RecordParser, IngestStats) {
        (self.parser, self.buffers.stats)
    }

    /// Buffers the next line. At the end of the upload or on an abort, flushes all buffers and drops the reader.
    fn process_next_line(&mut self) {
        let Some(reader) = &mut self.reader else { return };
        let abort_reason = match reader.read_next(&mut self.parser) {
            Some(line) => match self.buffers.add_line(line, self.device_id.as_ref()) {
                Ok(()) => return,
                Err(abort_reason) => Some(abort_reason),
            },
            None => reader.buffer.abort_reason.take(),
        };
        self.buffers.finish(reader.line_number(), abort_reason);
        self.reader = None;
    }
}

impl Iterator for Chunker {
    type Item = ChunkerOutput;

    fn next(&mut self) -> Option<ChunkerOutput> {
        while self.buffers.ready.is_empty() && self.reader.is_some() {
            self.process_next_line();
        }
        self.buffers.ready.pop_front()
    }
}

impl ChunkBuffers {
    fn add_line(&mut self, line: ParsedLine<'_>, sender: Option<&EndpointId>) -> Result<(), AbortReason> {
        let (record, line_number, text) = match line {
            ParsedLine::Record { record, line_number, text } => (record, line_number, text),
            ParsedLine::Invalid(rejected_line) => return self.reject_line(rejected_line),
        };
        let endpoint_id = record.endpoint_id();
        if let Some(sender) = sender
            && !endpoint_id.is_empty()
            && endpoint_id != sender
        {
            let quoted_id = truncate_with_hash(endpoint_id, MAX_QUOTED_ENDPOINT_ID_BYTES);
            let reason = format!("a record of {quoted_id}, sent by {sender}");
            self.stats.endpoint_mismatch.get_or_insert_with(|| reason.clone());
            return self.reject_line(RejectedLine { line_number, reason, bytes: text.into() });
        }
        self.add_record(record, &text, sender)
    }

    fn add_record(&mut self, record: Record, line: &[u8], sender: Option<&EndpointId>) -> Result<(), AbortReason> {
        let index = self.get_or_insert_buffer_index(&record, sender)?;
        let buffer = &mut self.by_run_prefix[index];
        if self.buffered_bytes == 0 {
            // Most uploads contain one run at a time, so this buffer is likely to grow large.
            buffer.lines.reserve(self.max_chunk_bytes);
        }
        buffer.lines.extend_from_slice(line);
        buffer.lines.push(b'\n');
        buffer.records.add_record(record, line);
        self.buffered_bytes += line.len() + 1;
        self.stats.record_count += 1;

        let is_full = buffer.lines.len() + line.len() * CHUNK_HEADROOM_LINES > self.max_chunk_bytes;
        if buffer.records.has_summary() || is_full {
            self.flush_buffer(index);
        } else if self.buffered_bytes > MAX_BUFFERED_BYTES {
            self.flush_all_buffers();
        }
        Ok(())
    }

    fn get_or_insert_buffer_index(
        &mut self,
        record: &Record,
        sender: Option<&EndpointId>,
    ) -> Result<usize, AbortReason> {
        if let Some((last_header, index)) = &self.last_run
            && record.run_header() == Some(last_header)
        {
            return Ok(*index);
        }
        let entry = self.by_run_prefix.entry(keys::format_run_prefix(record, sender));
        let index = entry.index();
        if index == self.max_runs {
            return Err(AbortReason::TooManyRuns(self.max_runs));
        }
        entry.or_default();
        self.last_run = record.run_header().map(|header| (header.clone(), index));
        Ok(index)
    }

    fn flush_buffer(&mut self, index: usize) {
        if let Some((run_prefix, buffer)) = self.by_run_prefix.get_index_mut(index)
            && !buffer.lines.is_empty()
        {
            self.buffered_bytes -= buffer.lines.len();
            self.ready.push_back(ChunkerOutput::Chunk { run_prefix: run_prefix.clone(), buffer: mem::take(buffer) });
        }
    }

    fn flush_all_buffers(&mut self) {
        for index in 0..self.by_run_prefix.len() {
            self.flush_buffer(index);
        }
    }

    fn flush_invalid_lines(&mut self) {
        if !self.invalid_lines.is_empty() {
            self.ready.push_back(ChunkerOutput::InvalidLines(mem::take(&mut self.invalid_lines)));
        }
    }

    fn reject_line(&mut self, line: RejectedLine) -> Result<(), AbortReason> {
        // The fragments of one line count as one invalid line.
        if line.line_number != self.last_invalid_line_number {
            self.last_invalid_line_number = line.line_number;
            self.stats.record_invalid_line(&line);
        }
        let previous_batch_index = self.invalid_bytes / QUARANTINE_BATCH_BYTES;
        self.invalid_bytes += line.bytes.len() + INVALID_LINE_OVERHEAD_BYTES;
        self.invalid_lines.push(line);
        if self.invalid_bytes / QUARANTINE_BATCH_BYTES > previous_batch_index {
            self.flush_invalid_lines();
        }
        if self.stats.invalid_line_count > limits::MAX_INVALID_LINES || self.invalid_bytes > limits::MAX_INVALID_BYTES {
            return Err(AbortReason::TooManyInvalidLines);
        }
        Ok(())
    }

    /// Flushes everything. If reading was aborted at `line_number`, quarantine records `abort_reason` too.
    fn finish(&mut self, line_number: u64, abort_reason: Option<AbortReason>) {
        self.flush_all_buffers();
        match &abort_reason {
            // The I/O error truncated the last line, so that line is not invalid. A retry reads it again.
            Some(AbortReason::Unreadable(_)) => self.invalid_lines.retain(|line| line.line_number < line_number),
            Some(abort_reason) => {
                let reason = format!("reading stopped: {abort_reason}");
                self.invalid_lines.push(RejectedLine { line_number, reason, bytes: Vec::new() });
            }
            None => {}
        }
        self.flush_invalid_lines();
        self.stats.aborted = abort_reason.map(|reason| (line_number, reason));
    }
}
