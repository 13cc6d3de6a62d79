//! `skep who`: shows which machines have or had a package. Unlike `exposure`, its exit status is not a verdict.

use anyhow::{Result, ensure};
use skep_advisories::{AdvisoryList, ListEntry};
use skep_output::messages::format_warnings;
use skep_query::{ExposureQuery, QueryService, exposure::CoverageMode};
use skep_shared::State;
use strum::VariantArray;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs, create_enum_parser, matches_filter_values},
    output::{OutputArgs, print_exposure_summary, print_status, print_uncovered_endpoints},
};

/// Show who has, or ever had, a package
///
/// Every scan counts as evidence, even one that timed out or never finished. The states are:
///   present      the machine's newest promoted scan contains it
///   sighted      a deep or unpromoted scan saw it, and no later scan shows that it is gone
///   unconfirmed  a later scan did not report it, which is not yet proof
///   removed      two later scans that covered its location did not report it
///   allowed      an exception covers it; only a query for an advisory shows this
///   resolved     an operator has marked it as resolved
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  skep who chalk
  skep who npm:chalk@5.6.1
  skep who MAL-2025-46969
  skep who '@ctrl/*' --state present,sighted --format csv"
)]
pub struct WhoArgs {
    /// name, name@version (or a range), ecosystem:name@version or @scope/*; an advisory id; or any text that a list may
    /// contain
    #[arg(required_unless_present = "name", conflicts_with = "name")]
    spec: Vec<String>,

    #[command(flatten)]
    package_filter: PackageFilterArgs,
    #[command(flatten)]
    stream_filter: StreamFilterArgs,

    /// Only machines on which the package is in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(State::VARIANTS))]
    state: Vec<State>,

    #[command(flatten)]
    output: OutputArgs,
}

impl WhoArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        // Coverage needs the status of every stream, which a program that reads the rows should not wait for.
        let coverage_mode =
            if self.output.is_table_format() { CoverageMode::IfNoOpenRows } else { CoverageMode::Never };
        let list = self.build_advisory_list(query).await?;
        let filter = self.stream_filter.resolve_filter(query).await?;
        let exposure_query =
            ExposureQuery { is_typed_input: true, coverage_mode, filter, ..ExposureQuery::rows_only(list) };
        let result = query.run_exposure_query(exposure_query).await?;

        if self.output.is_table_format() || result.matches.rows.is_empty() {
            print_exposure_summary(&result);
        }
        for warning in format_warnings(&result) {
            print_status!("{warning}");
        }
        let rows = result.matches.rows.into_iter().filter(|row| matches_filter_values(&self.state, &row.state));
        self.output.print_rows_without_empty_notice(rows)?;
        if let Some(coverage) = result.coverage {
            print_uncovered_endpoints(&coverage.uncovered_endpoints, "`skep exposure --unvouched`");
        }
        Ok(())
    }

    /// Parses SPEC, and restricts it by `--ecosystem` and `--version`.
    async fn build_advisory_list(&self, query: &QueryService) -> Result<AdvisoryList> {
        let filter_pattern = self.package_filter.resolve_pattern(query).await?;
        if self.spec.is_empty() {
            return Ok(AdvisoryList::from_iter([ListEntry::from_pattern("", filter_pattern)]));
        }
        let mut list = AdvisoryList::parse_query(&self.spec.join(" "))?;
        if let Some(ecosystem) = &filter_pattern.ecosystem {
            list.restrict_to_ecosystem(ecosystem)?;
        }
        if !filter_pattern.versions.matches_all_versions() {
            let has_no_version = |entry: &ListEntry| entry.pattern.versions.matches_all_versions();
            ensure!(list.entries.iter().any(has_no_version), "--version needs a SPEC that is a name alone");
            for entry in list.entries.iter_mut().filter(|entry| has_no_version(entry)) {
                entry.pattern.versions = filter_pattern.versions.clone();
            }
        }
        Ok(list)
    }
}
