//! Raises one notice when a watched list gains unreviewed mentions, through a change to the list or to the fleet.

use std::collections::{BTreeMap, BTreeSet};

use skep_advisories::Matcher;
use skep_query::exposure::UnreviewedMention;
use skep_shared::{
    Text,
    alert::Alert,
    text::{content_hash_hex, format_abbreviated_list, format_count},
};
use skep_store::{Result, model::alerts::OutboxEntry};

use crate::maintenance::MaintenanceService;

const MAX_NAMES_IN_NOTICE: usize = 20;

const REVIEW_ADVICE: &str =
    "It is not clear until they are reviewed. See `skep exposure --watch` and `skep dismiss --mentions`.";

#[derive(Default)]
pub(super) struct MentionsByWatchlist {
    /// By watched list and then by package name, an id for each line that has an unreviewed mention.
    line_ids: BTreeMap<String, BTreeMap<Text, BTreeSet<Text>>>,
}

impl MentionsByWatchlist {
    /// Adds `mentions`, which are keyed by package name. `matcher` is that of the list `watchlist_name`.
    pub fn add_mentions(
        &mut self,
        watchlist_name: &str,
        matcher: &Matcher,
        mentions: BTreeMap<Text, UnreviewedMention>,
    ) {
        for (package_name, mention) in mentions {
            // The ids are hashes and contain no package name, so an erasure has nothing to remove from them.
            let compute_line_ids = || {
                let review_keys = matcher.list_review_keys(&mention.search_key);
                review_keys.iter().map(|key| content_hash_hex(key.as_bytes()).into()).collect()
            };
            self.line_ids
                .entry(watchlist_name.into())
                .or_default()
                .entry(package_name)
                .or_insert_with(compute_line_ids);
        }
    }
}

impl MaintenanceService {
    /// Raises a notice for each list that has `mentions` which no earlier notice reported.
    ///
    /// The notice is enqueued before its mentions are recorded, so a crash can repeat it but never lose it.
    pub(super) async fn raise_mention_notices(&self, mentions: MentionsByWatchlist) -> Result<Vec<OutboxEntry>> {
        let mut outbox_entries = Vec::new();
        for (watchlist_name, mut ids_by_package) in mentions.line_ids {
            let noticed_ids = self.store().alert_state().load_noticed_mentions(&watchlist_name).await?;
            ids_by_package.retain(|_, line_ids| !line_ids.is_subset(&noticed_ids));
            if ids_by_package.is_empty() {
                continue;
            }
            let headline = format!(
                "The watched list {watchlist_name} mentions {} that machines have: {}",
                format_count(ids_by_package.len(), "package"),
                format_abbreviated_list(MAX_NAMES_IN_NOTICE, ids_by_package.keys())
            );
            let line_ids: BTreeSet<Text> = ids_by_package.into_values().flatten().collect();
            let notice = Alert::new_notice(&line_ids, &headline, Some(REVIEW_ADVICE.into()));
            outbox_entries.push(self.store().outbox().enqueue_alert(notice).await?);
            self.store().alert_state().add_noticed_mentions(&watchlist_name, &line_ids).await?;
        }
        Ok(outbox_entries)
    }
}
