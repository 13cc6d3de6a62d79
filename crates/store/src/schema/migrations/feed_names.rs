//! The names that format 3 gave a URL feed: the URL with its path, and the last path segment as `catalog_id`.

use std::sync::Arc;

use itertools::Itertools;
use skep_shared::{
    Text,
    alert::Alert,
    decision::{Decision, DecisionAction, format_feed_name, redact_url},
};

use crate::model::feed_urls::FeedUrl;

/// Replaces one feed's legacy names with its current name.
pub(crate) struct FeedRename {
    url: String,
    base_url: String,
    pub old_catalog_id: Text,
    new_name: String,
    /// False if `old_catalog_id` may also be that of a file or an advisory, in which case it must remain.
    pub removes_old_catalog_id: bool,
}

impl FeedRename {
    /// Returns a rename for each of `feed_urls`. The longest URL is first, since another may be a prefix of it.
    pub fn from_urls<'a>(feed_urls: impl Iterator<Item = &'a FeedUrl>) -> Vec<Self> {
        feed_urls.map(Self::new).sorted_by_key(|rename| std::cmp::Reverse(rename.base_url.len())).collect()
    }

    fn new(FeedUrl { url, .. }: &FeedUrl) -> Self {
        let base_url = redact_url(url);
        Self {
            old_catalog_id: base_url.rsplit('/').next().unwrap_or_default().into(),
            new_name: format_feed_name(url),
            url: url.clone(),
            base_url,
            removes_old_catalog_id: false,
        }
    }

    /// Renames the feed in an exception's advisories, and in text into which an operator pasted its URL.
    pub fn apply_to_decision(&self, decision: &mut Decision) {
        decision.reason = self.rename_in_text(&decision.reason);
        match &mut decision.action {
            DecisionAction::Note { text, .. } => *text = self.rename_in_text(text),
            DecisionAction::Allow { rule } => {
                let advisories = &mut rule.advisory_keys;
                *advisories = advisories.iter().map(|advisory| self.rename_in_text(advisory).into()).collect();
                if advisories.contains(&self.old_catalog_id) {
                    advisories.insert(self.new_name.as_str().into());
                }
            }
            _ => {}
        }
    }

    /// Call after [`Self::apply_to_decision`] has run for every feed, since several feeds may have had one
    /// `catalog_id`.
    pub fn remove_old_catalog_id(&self, decision: &mut Decision) {
        if self.removes_old_catalog_id
            && let DecisionAction::Allow { rule } = &mut decision.action
        {
            rule.advisory_keys.remove(&self.old_catalog_id);
        }
    }

    pub fn apply_to_alert(&self, alert: &mut Alert) {
        if !self.removes_old_catalog_id {
            return;
        }
        let advisories = alert
            .events
            .iter_mut()
            .flat_map(|event| &mut event.package_match)
            .flat_map(|package_match| &mut package_match.advisories);
        for advisory in advisories.filter(|advisory| advisory.id == self.old_catalog_id) {
            Arc::make_mut(advisory).id = self.new_name.as_str().into();
        }
        for line in &mut alert.lines {
            if let Some((event, ids)) = line.rsplit_once("), by ") {
                let mut ids = ids.split(", ").map(|id| if self.old_catalog_id == id { &self.new_name } else { id });
                *line = format!("{event}), by {}", ids.join(", "));
            }
        }
    }

    /// Replaces the URL where it ends a word, or where the name of a zip's member follows it.
    fn rename_in_text(&self, text: &str) -> String {
        let rename_word = |word: &str| {
            let url = [&self.url, &self.base_url].into_iter().find(|url| {
                word.split_once(url.as_str()).is_some_and(|(_, rest)| {
                    rest.trim_end().chars().all(|character| ",.;:)>\"'".contains(character)) || rest.starts_with('/')
                })
            });
            url.map_or_else(|| word.to_owned(), |url| word.replacen(url.as_str(), &self.new_name, 1))
        };
        text.split_inclusive(char::is_whitespace).map(rename_word).collect()
    }
}
