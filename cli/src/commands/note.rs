//! `skep note`: adds or lists operator notes.

use anyhow::Result;
use skep_actions::NoteRequest;
use skep_output::{
    columns,
    columns::{Column, Tabular},
};
use skep_shared::decision::OperatorNote;

use crate::{
    options::EndpointFilterArgs,
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_status, terminal_columns},
    session::Session,
};

/// Add a note to a watched list or a machine, for the next shift; or list the notes
///
/// `exposure` and `report` show the notes that apply to their result. `skep decisions undo` removes one.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep note --watch worm 'npm tokens are rotated; GitHub is still to do'
  skep note --endpoint laptop-7 'with IT until Monday'
  skep note --watch worm")]
pub struct NoteArgs {
    /// The note's text; omit it to list the notes
    text: Option<String>,

    /// The watched list that the note is about
    #[arg(long, value_name = "NAME")]
    watch: Option<String>,

    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,
    #[command(flatten)]
    output: OutputArgs,
}

struct NoteRow {
    note: OperatorNote,
}

impl NoteArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let endpoint_id = self.endpoint_filter.resolve_endpoint_id(&session.query_service).await?;
        let Some(text) = self.text else {
            let notes = session.query_service.list_notes(self.watch.as_deref(), endpoint_id.as_ref()).await?;
            return self.output.print_rows(notes.into_iter().map(|note| NoteRow { note }));
        };
        let request = NoteRequest { watchlist_name: self.watch, endpoint_id, text };
        let decision_number = session.create_action_service().await?.add_note(request).await?;
        print_status!("Noted, as decision {decision_number}.");
        Ok(())
    }
}

impl Tabular for NoteRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "number": row.note.decision_number,
            "at": row.note.created_at,
            "by": &*row.note.author,
            "list": row.note.watchlist_name.as_deref(),
            "endpoint_id": row.note.endpoint_id.as_deref(),
            "text": &*row.note.text,
        )
    }
}

impl TerminalRow for NoteRow {
    terminal_columns! { row =>
        "NO.", ShrinkPolicy::Keep, row.note.decision_number;
        "TIME", ShrinkPolicy::DateOnly, row.note.created_at.format_to_minute();
        "BY", ShrinkPolicy::TruncateTo(12), row.note.author;
        "LIST", ShrinkPolicy::TruncateTo(12), row.note.watchlist_name.as_deref().unwrap_or_default();
        "ENDPOINT", ShrinkPolicy::TruncateTo(10), row.note.endpoint_id.as_deref().unwrap_or_default();
    }

    fn format_detail_lines(&self) -> Vec<String> {
        self.note.text.lines().map(Into::into).collect()
    }
}
