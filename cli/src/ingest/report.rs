//! Accumulates the results of an ingest, prints them, and derives the exit status.

use std::{collections::BTreeMap, fmt::Display};

use itertools::Itertools;
use skep_land::IngestStats;
use skep_promote::RunResult;
use skep_shared::{RunId, StreamId, text::format_count};

use crate::{exit_status::CommandStatus, output::print_status};

/// The maximum number of invalid lines, and of unpromoted runs, that are printed.
const MAX_PRINTED_LINES: usize = 20;

#[derive(Default)]
pub struct IngestReport {
    input_count: usize,
    record_count: u64,
    run_results: BTreeMap<(StreamId, RunId), RunResult>,
    invalid_line_count: u64,
    /// The input name, line number and error of some invalid lines.
    invalid_line_examples: Vec<(String, u64, String)>,
    /// A message for each input that could not be read completely.
    read_errors: Vec<String>,
    pub hidden_entry_count: usize,
    pub store_error: Option<skep_store::Error>,
}

impl IngestReport {
    pub fn add_landed_input(&mut self, input: String, stats: IngestStats) {
        self.input_count += 1;
        self.record_count += stats.record_count;
        self.invalid_line_count += stats.invalid_line_count;
        self.invalid_line_examples
            .extend(stats.invalid_line_examples.into_iter().map(|(line, reason)| (input.clone(), line, reason)));
        if let Some((line, abort_reason)) = stats.aborted {
            self.add_read_error(input, format_args!("reading stopped at line {line}, because {abort_reason}"));
        }
    }

    pub fn add_read_error(&mut self, input: impl Display, cause: impl Display) {
        self.read_errors.push(format!("{input}: {cause}"));
    }

    /// If a run has several results, keeps the one that was computed from the most chunks.
    pub fn add_run_results(&mut self, results: impl IntoIterator<Item = RunResult>) {
        for result in results {
            let run_key = (result.stream.clone(), result.run_id.clone());
            if self.run_results.get(&run_key).is_none_or(|earlier| earlier.chunk_count < result.chunk_count) {
                self.run_results.insert(run_key, result);
            }
        }
    }

    pub fn count_streams(&self) -> usize {
        self.run_results.keys().map(|(stream, _)| stream).dedup().count()
    }

    pub fn merge(&mut self, other: Self) {
        self.input_count += other.input_count;
        self.record_count += other.record_count;
        self.invalid_line_count += other.invalid_line_count;
        self.hidden_entry_count += other.hidden_entry_count;
        self.invalid_line_examples.extend(other.invalid_line_examples);
        self.read_errors.extend(other.read_errors);
        self.add_run_results(other.run_results.into_values());
        self.store_error = self.store_error.take().or(other.store_error);
    }

    /// Prints the report and returns its exit status. `quarantine_location` is the path or URL of the quarantine.
    pub fn print(mut self, quarantine_location: &str) -> CommandStatus {
        if self.input_count > 0 {
            print_status!(
                "Landed {} from {}.",
                format_count(self.record_count, "record"),
                format_count(self.input_count, "input")
            );
            self.print_runs();
        }
        if self.hidden_entry_count > 0 {
            print_status!("Skipped {}; name one to ingest it.", format_count(self.hidden_entry_count, "hidden item"));
        }
        if self.invalid_line_count > 0 {
            print_status!("Quarantined {} in {quarantine_location}:", format_count(self.invalid_line_count, "line"));
            self.invalid_line_examples.sort();
            let examples =
                self.invalid_line_examples.iter().map(|(input, line, reason)| format!("{input}:{line}: {reason}"));
            print_truncated_lines(examples, self.invalid_line_count as usize);
        }
        for message in self.read_errors.iter().sorted() {
            print_status!("error: {message}");
        }
        match self.store_error {
            Some(error) => {
                CommandStatus::report_error(&anyhow::Error::from(error).context("not everything was stored"))
            }
            None if self.invalid_line_count > 0 || !self.read_errors.is_empty() => CommandStatus::InvalidInput,
            None => CommandStatus::Success,
        }
    }

    fn print_runs(&self) {
        if self.run_results.is_empty() {
            print_status!("No runs.");
        } else {
            let outcome_counts = self.run_results.values().counts_by(|result| result.outcome).into_iter().sorted();
            let outcomes = outcome_counts.map(|(outcome, count)| format!("{count} {outcome}")).join(", ");
            print_status!("{}: {outcomes}.", format_count(self.run_results.len(), "run"));
        }
        let format_unpromoted_run = |RunResult { stream, run_id, outcome, reason, .. }: &RunResult| {
            Some(format!("{} {} run {run_id} is {outcome}: {}", stream.endpoint_id, stream.profile, reason.as_ref()?))
        };
        let unpromoted: Vec<String> = self.run_results.values().filter_map(format_unpromoted_run).collect();
        print_truncated_lines(unpromoted.iter(), unpromoted.len());

        let mismatch_count: u64 = self.run_results.values().map(|result| result.id_mismatch_count).sum();
        if mismatch_count > 0 {
            print_status!(
                "Kept {} whose record_id could not be recomputed. That does no harm.",
                format_count(mismatch_count, "record")
            );
        }
    }
}

fn print_truncated_lines(lines: impl Iterator<Item = impl Display>, total_count: usize) {
    let mut printed_count = 0;
    for line in lines.take(MAX_PRINTED_LINES) {
        print_status!("  {line}");
        printed_count += 1;
    }
    if total_count > printed_count {
        print_status!("  and {} more", total_count - printed_count);
    }
}
