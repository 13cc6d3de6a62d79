//! `skep verify`: lists the discrepancies between the tables and what raw and the decisions imply.

use anyhow::Result;
use skep_actions::RepairService;
use skep_output::{
    columns,
    columns::{Column, Tabular},
};
use skep_promote::Discrepancy;
use skep_shared::text::format_count;
use skep_store::{Error, backends::local::ConsistencyCheck};

use crate::{
    exit_status::{CommandStatus, find_store_error},
    options::EndpointFilterArgs,
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_health_issues, print_status, terminal_columns},
    session::Session,
    target::StoreTarget,
    verification::{VerificationResult, verify_store},
};

/// Compare the tables with what raw and the decisions imply, and list any difference
///
/// It is safe to run during ingest. The exit status is 1 if it finds a difference, else 4 if the store is not up to
/// date or a stream could not be checked. After a difference, no result is clear until `rebuild`, or a `verify` that
/// finds none.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep verify\n  skep verify --endpoint laptop-7")]
pub struct VerifyArgs {
    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,
    #[command(flatten)]
    output: OutputArgs,
}

struct DiscrepancyRow {
    discrepancy: Discrepancy,
}

impl VerifyArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<CommandStatus> {
        let session = target.open(ConsistencyCheck::Full).await?;
        let result = self.verify_and_print(&session).await;
        // Corruption that stops the verification is a discrepancy too. It is reported even if it cannot be recorded.
        if let Err(error) = &result
            && let Some(Error::Corrupt { .. }) = find_store_error(error)
        {
            RepairService::new(session.store().clone()).record_discrepancy_count(1).await.ok();
        }
        result
    }

    async fn verify_and_print(self, session: &Session) -> Result<CommandStatus> {
        let filter = self.endpoint_filter.resolve_filter(&session.query_service).await?;
        let VerificationResult { discrepancies, checked_stream_count, updating_stream_count, health_issues } =
            verify_store(session, &filter).await?;

        print_status!(
            "Checked {}: {}.",
            format_count(checked_stream_count, "stream"),
            format_count(discrepancies.len(), "difference")
        );
        if updating_stream_count > 0 {
            print_status!(
                "{} could not be checked, since their tables are being written.",
                format_count(updating_stream_count, "stream")
            );
        }
        print_health_issues(&health_issues);
        let status = if !discrepancies.is_empty() {
            CommandStatus::MatchFound
        } else if updating_stream_count > 0 || !health_issues.is_empty() {
            CommandStatus::Inconclusive
        } else {
            CommandStatus::Success
        };
        let rows = discrepancies.into_iter().map(|discrepancy| DiscrepancyRow { discrepancy });
        Ok(status.combine_with_output(self.output.print_rows_without_empty_notice(rows)))
    }
}

impl Tabular for DiscrepancyRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "endpoint_id": &*row.discrepancy.endpoint_id,
            "table": row.discrepancy.location,
            "sort_key": &*row.discrepancy.key,
            "problem": row.discrepancy.kind.into_str(),
        )
    }
}

impl TerminalRow for DiscrepancyRow {
    terminal_columns! { row =>
        "ENDPOINT", ShrinkPolicy::TruncateTo(10), row.discrepancy.endpoint_id;
        "TABLE", ShrinkPolicy::Keep, row.discrepancy.location;
        "PROBLEM", ShrinkPolicy::Keep, row.discrepancy.kind;
        "KEY", ShrinkPolicy::TruncateTo(20), row.discrepancy.key;
    }
}
