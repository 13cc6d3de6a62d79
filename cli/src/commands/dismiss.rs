//! `skep dismiss`: dismisses a term of a list, or marks the list's mentions as reviewed.

use anyhow::Result;
use skep_actions::{DismissResult, ReviewMentionsResult};
use skep_shared::text::format_count;

use crate::{options::ListSelectionArgs, output::print_status, session::Session};

/// Review a list's mentions, or mark a word or an ecosystem in it as irrelevant
///
/// With --mentions, every mention that `skep exposure` shows is marked as reviewed. With a WORD, the free-text search
/// ignores that word, even where it gives a possible row; a dismissed entry still matches. Both apply to the lines as
/// they are now. A new or changed line counts again, and so does a changed file, unless it is watched. `skep decisions
/// undo` reverts a dismissal.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep dismiss --mentions post.md --why 'all are prose or code'
  skep dismiss request --watch worm --why 'the post means an HTTP request'
  skep dismiss nuget bad-packages.csv --why 'nobody here uses .NET'")]
pub struct DismissArgs {
    /// A word that the free-text search found, an entry's name, or an ecosystem. Omit it with --mentions
    #[arg(required_unless_present = "mentions")]
    word: Option<String>,

    /// Mark every mention that the result shows as reviewed
    #[arg(long)]
    mentions: bool,

    #[command(flatten)]
    lists: ListSelectionArgs,

    /// Why it is irrelevant, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,
}

impl DismissArgs {
    pub async fn run(mut self, session: &Session) -> Result<()> {
        // With `--mentions` there is no WORD, so the first positional argument is a list.
        if self.mentions
            && let Some(first_list) = self.word.take()
        {
            self.lists.prepend_path(first_list.into());
        }
        let list = self.lists.load_merged_list(Some(&session.query_service)).await?;
        let actions = session.create_action_service().await?;
        if let Some(word) = self.word {
            let DismissResult { decision_number, occurrence_count } =
                actions.dismiss_term(list, &word, &self.why).await?;
            print_status!(
                "Dismissed {word} in {}, as decision {decision_number}.",
                format_count(occurrence_count, "place")
            );
        } else {
            let ReviewMentionsResult { decision_number, package_names } =
                actions.review_mentions(list, &self.why).await?;
            print_status!(
                "Reviewed the mentions of {}, as decision {decision_number}: {}.",
                format_count(package_names.len(), "package"),
                package_names.join(", ")
            );
        }
        Ok(())
    }
}
