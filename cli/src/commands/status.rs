//! `skep status`: shows whether the pipeline is keeping up.

use anyhow::Result;
use skep_output::{
    columns,
    columns::{Column, Tabular, format_list_cell},
};
use skep_query::StoreStatus;
use skep_shared::{Time, text::format_count};

use crate::{
    output::{OutputArgs, ShrinkPolicy, TerminalRow, terminal_columns},
    session::{Session, SessionBackend},
};

/// Show whether the store is up to date, and if not why, with its queues and its unsent alerts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep --stack skep-prod status")]
pub struct StatusArgs {
    #[command(flatten)]
    output: OutputArgs,
}

/// The queues are `None` for a local store.
struct StatusRow {
    status: StoreStatus,
    land_queue: Option<QueueCounts>,
    promote_queue: Option<QueueCounts>,
}

#[derive(Clone, Copy)]
struct QueueCounts {
    /// Ready, delayed and in-flight messages.
    queued_count: u64,
    dead_letter_count: u64,
}

impl StatusArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let status = session.query_service.load_store_status().await?;
        let [land_queue, promote_queue] = match &session.backend {
            SessionBackend::Stack(stack) => stack.fetch_queue_depths().await?.map(|depth| {
                Some(QueueCounts {
                    queued_count: depth.ready_count + depth.in_flight_or_delayed_count,
                    dead_letter_count: depth.dead_letter_count,
                })
            }),
            SessionBackend::Local(_) => [None, None],
        };
        self.output.print_rows([StatusRow { status, land_queue, promote_queue }])
    }
}

impl Tabular for StatusRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "last_promotion": row.status.last_promoted_run_at,
            "streams": row.status.stream_count,
            "updating": row.status.updating_stream_count,
            "unsent_alerts": row.status.unsent_alert_count,
            "quarantine_files": row.status.quarantine_file_count,
            "land_queue": row.land_queue.map(|queue| queue.queued_count),
            "land_dead_letters": row.land_queue.map(|queue| queue.dead_letter_count),
            "promote_queue": row.promote_queue.map(|queue| queue.queued_count),
            "promote_dead_letters": row.promote_queue.map(|queue| queue.dead_letter_count),
            "behind": format_list_cell(&row.status.health_issues),
            "alert_failure": row.status.alert_failure.as_deref(),
        )
    }
}

impl TerminalRow for StatusRow {
    terminal_columns! { row =>
        "LAST PROMOTION", ShrinkPolicy::Keep,
            row.status.last_promoted_run_at.map_or("never".into(), Time::format_to_minute);
        "STREAMS", ShrinkPolicy::Keep, row.status.stream_count;
        "UPDATING", ShrinkPolicy::Keep, row.status.updating_stream_count;
        "UNSENT ALERTS", ShrinkPolicy::Keep, row.status.unsent_alert_count;
        "QUARANTINE FILES", ShrinkPolicy::Keep, row.status.quarantine_file_count;
    }

    fn format_detail_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (label, queue) in [("to land", self.land_queue), ("to promote", self.promote_queue)] {
            if let Some(queue) = queue {
                let dead_letters = format_count(queue.dead_letter_count, "dead letter");
                lines.push(format!("{label}: {} queued, {dead_letters}", queue.queued_count));
            }
        }
        lines.extend(self.status.health_issues.iter().map(|issue| format!("not up to date: {issue}")));
        if let Some(cause) = &self.status.alert_failure {
            lines.push(format!("alerts are not being sent: {cause}"));
        }
        lines
    }
}
