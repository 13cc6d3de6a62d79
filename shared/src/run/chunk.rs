//! The id and the parsed contents of a raw chunk.

use std::sync::Arc;

use crate::{
    Time,
    record::{Diagnostic, Observation, Record, RunHeader, RunMetadataRecord, ScanSummary, ScopeRecord, SkippedPath},
};

/// Lines of one run that were ingested together.
#[derive(Clone, Debug)]
pub struct ParsedChunk {
    pub id: ChunkId,
    pub ingested_at: Time,
    pub records: ParsedRecords,
}

/// The data that promotion needs from the lines of a chunk.
#[derive(Clone, Debug, Default)]
pub struct ParsedRecords {
    /// The smallest of the lines' headers, in case they differ.
    pub(super) run_header: Option<Arc<RunHeader>>,
    pub(super) observations: Vec<Observation>,
    pub(super) summaries: Vec<SummaryLine>,
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) scopes: Vec<ScopeLine>,
}

#[derive(Clone, Debug)]
pub(super) struct ScopeLine {
    pub line: Box<[u8]>,
    pub record: ScopeRecord,
}

#[derive(Clone, Debug)]
pub(super) struct SummaryLine {
    pub line: Box<[u8]>,
    pub run_header: Arc<RunHeader>,
    pub summary: ScanSummary,
}

impl ParsedRecords {
    /// Adds the `record` that was parsed from `line`.
    pub fn add_record(&mut self, record: Record, line: &[u8]) {
        let run_header = match record {
            Record::Observation(run_header, observation) => {
                self.observations.push(observation);
                run_header
            }
            Record::Summary(run_header, summary) => {
                self.summaries.push(SummaryLine {
                    line: line.into(),
                    run_header: run_header.clone(),
                    summary: *summary,
                });
                run_header
            }
            Record::Other(other) => {
                match other.metadata {
                    Some(RunMetadataRecord::Diagnostic(diagnostic)) => self.diagnostics.push(diagnostic),
                    Some(RunMetadataRecord::Scope(record)) => {
                        self.scopes.push(ScopeLine { line: line.into(), record: *record })
                    }
                    None => {}
                }
                let Some(run_header) = other.run_header else { return };
                run_header
            }
        };
        if self.run_header.as_ref().is_none_or(|smallest| *smallest != run_header && run_header < *smallest) {
            self.run_header = Some(run_header);
        }
    }

    /// Returns `None` if no line names its stream.
    pub fn run_header(&self) -> Option<&RunHeader> {
        self.run_header.as_deref()
    }

    pub fn has_summary(&self) -> bool {
        !self.summaries.is_empty()
    }

    /// Estimates the memory that the records use.
    pub fn size_bytes(&self) -> usize {
        let summaries =
            self.summaries.iter().map(|SummaryLine { line, summary, .. }| line.len() + summary.size_bytes());
        let scopes = self.scopes.iter().map(|scope| 2 * scope.line.len());
        let diagnostics = self.diagnostics.iter().map(|diagnostic| {
            size_of_val(diagnostic) + diagnostic.skipped_path.as_ref().map_or(0, SkippedPath::size_bytes)
        });
        self.observations.iter().map(Observation::size_bytes).chain(summaries).chain(scopes).chain(diagnostics).sum()
    }

    pub fn observations(&self) -> &[Observation] {
        &self.observations
    }
}

/// The content hash that identifies a raw chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkId(pub [u8; 16]);

impl ChunkId {
    /// Returns a checksum of `ids` that does not depend on their order.
    pub fn compute_checksum(ids: impl IntoIterator<Item = Self>) -> Self {
        Self(ids.into_iter().map(|Self(bytes)| u128::from_le_bytes(bytes)).fold(0, u128::wrapping_add).to_le_bytes())
    }
}
