//! The checks that keep a stale, truncated or partly loaded feed from producing a clear verdict.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::{AdvisoryList, FeedStatus, PackagePattern, ParseWarning, parse::response::LastToken};
use skep_shared::{
    Text, Time, naming,
    text::{format_abbreviated_list, format_count},
};
use skep_store::{Error, HealthIssue, Result, model::feeds::STALE_AFTER};

use crate::{QueryFilter, QueryService};

const MAX_ECOSYSTEMS_IN_MESSAGE: usize = 8;

impl QueryService {
    /// Adds a warning to `list` for each package of the fleet whose name or version starts with the last token of a
    /// download, since that download may have been cut off inside the package's entry.
    pub async fn check_truncated_tokens(&self, list: &mut AdvisoryList) -> Result<()> {
        for (location, last_token) in std::mem::take(&mut list.last_tokens) {
            for name in self.find_names_extending_token(last_token).await? {
                list.warnings.push((location.clone(), ParseWarning::PossiblyTruncatedEntry(name)));
            }
        }
        Ok(())
    }

    async fn find_names_extending_token(&self, LastToken { name, version }: LastToken) -> Result<Vec<Text>> {
        let has_proper_prefix = |text: &str, prefix: &str| text.len() > prefix.len() && text.starts_with(prefix);
        let Some(version) = version else {
            let prefix = naming::to_search_key(&name);
            let search_keys = self.list_search_keys().await?;
            return Ok(search_keys.into_iter().filter(|key| has_proper_prefix(key, &prefix)).unique().collect());
        };
        let pattern = PackagePattern { name: Some(name.clone()), ..PackagePattern::default() };
        let rows = self.find_exposures(&[pattern].into_iter().collect(), &QueryFilter::default()).await?;
        let has_longer_version = rows.iter().any(|row| has_proper_prefix(&row.matched_version(), &version));
        Ok(if has_longer_version { vec![name] } else { Vec::new() })
    }

    /// Loads all lazy entries of `list` if it has an ecosystem that no scan covers and any dismissal exists. Such an
    /// ecosystem is dismissed entry by entry, so the index's metadata cannot say whether it has been.
    pub(super) async fn load_indexed_entries_for_dismissals(&self, list: &mut AdvisoryList) -> Result<()> {
        if list.lazy_entries.is_empty() || self.store.decisions.load_state().await?.incidents.dismissal_keys.is_empty()
        {
            return Ok(());
        }
        let scanned_ecosystems = self.list_scanned_ecosystems().await?;
        let mut listed_ecosystems = list.lazy_entries.iter().flat_map(|entries| &entries.ecosystems).flatten();
        if listed_ecosystems.any(|ecosystem| !scanned_ecosystems.contains(ecosystem)) {
            list.load_indexed_entries(None).map_err(Error::from_index_error)?;
        }
        Ok(())
    }
}

/// Returns the reason why `feed` may be missing advisories for a fleet that has `scanned_ecosystems`, if there is one.
pub(super) fn find_feed_health_issue(
    feed: &FeedStatus,
    scanned_ecosystems: &BTreeSet<Text>,
    now: Time,
) -> Option<HealthIssue> {
    let cause = match &feed.incomplete_reason {
        Some(reason) => format!("may be missing advisories: {reason}"),
        None => {
            let detail = feed.last_error.as_deref().unwrap_or("`skep watch update` retries");
            format!("{}: {detail}", describe_update_problem(feed, scanned_ecosystems, now)?)
        }
    };
    Some(HealthIssue::UnhealthyFeed { feed: feed.feed_name.clone(), cause })
}

fn describe_update_problem(feed: &FeedStatus, scanned_ecosystems: &BTreeSet<Text>, now: Time) -> Option<String> {
    let Some(last_success_at) = feed.last_success_at else {
        return Some("has never been updated successfully".into());
    };
    if last_success_at + STALE_AFTER < now {
        return Some(format!("has not been updated successfully since {}", last_success_at.format_to_minute()));
    }
    if let Some(loaded_ecosystems) = &feed.loaded_ecosystems {
        let required = scanned_ecosystems.iter().flat_map(|ecosystem| naming::to_advisory_ecosystems(ecosystem));
        let not_loaded = required.unique().filter(|ecosystem| !loaded_ecosystems.contains(ecosystem)).collect_vec();
        if !not_loaded.is_empty() {
            let ecosystems = format_abbreviated_list(MAX_ECOSYSTEMS_IN_MESSAGE, not_loaded);
            return Some(format!("has not been downloaded yet for {ecosystems}"));
        }
    }
    if feed.unfetched_record_count > 0 {
        let records = format_count(feed.unfetched_record_count, "record");
        return Some(format!("has {records} that could not be fetched and may be malware"));
    }
    let is_empty = !scanned_ecosystems.is_empty() && feed.loaded_ecosystems.as_ref() == Some(&feed.missing_ecosystems);
    is_empty.then(|| "has no advisories at all".into())
}
