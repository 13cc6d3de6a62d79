//! Adds sources to watched lists, and removes watched lists.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::{AdvisoryList, ListEntry, ListFiles, ParseWarning};
use skep_query::{ExposureQuery, ExposureResult};
use skep_shared::decision::{DecisionAction, WatchlistSource};
use skep_store::{model::lists::OSV_WATCHLIST_NAME, run_blocking};

use super::ActionService;
use crate::{
    error::{ActionError, Result},
    maintenance::RetroMatchResult,
    name::validate_name,
};

/// The sources to add to a watched list.
#[derive(Default)]
pub struct AddWatchRequest {
    pub files: Option<ListFiles>,
    pub feeds: Vec<WatchlistSource>,
    /// If set, all other sources of the list are removed.
    pub replaces_sources: bool,
}

pub struct AddWatchResult {
    /// The exposures of [`AddWatchRequest::files`] alone.
    pub file_exposures: Option<ExposureResult>,
    pub retro_match: RetroMatchResult,
    /// A description of each entry and feed that the list no longer has.
    pub dropped_descriptions: Vec<String>,
}

impl From<ListFiles> for AddWatchRequest {
    fn from(files: ListFiles) -> Self {
        Self { files: Some(files), ..Self::default() }
    }
}

/// How much of an existing source's difference from the new files is needed.
#[derive(Clone, Copy, PartialEq)]
enum DiffDetail {
    /// Every dropped entry, because they are reported.
    AllEntries,
    /// Only whether the difference is empty.
    EmptinessOnly,
}

impl ActionService {
    /// Adds sources to the watched list `name`, creating it if necessary, and matches them against history.
    ///
    /// An existing source is removed if the new files contain all of it, so a list that has grown replaces its earlier
    /// version.
    pub async fn add_watchlist_sources(&self, name: &str, request: AddWatchRequest) -> Result<AddWatchResult> {
        let AddWatchRequest { files, feeds: mut added_sources, replaces_sources } = request;
        let existing_sources = match self.store().decisions.load_state().await?.incidents.watchlists.get(name) {
            Some(watchlist) => watchlist.sources.clone(),
            None => {
                validate_name(name)?;
                Vec::new()
            }
        };

        let mut file_exposures = None;
        if let Some(files) = files {
            let name = name.to_owned();
            let now = self.store().clock.now();
            let (list, files) = run_blocking(move || (AdvisoryList::parse(&files, Some(&name), now), files)).await;
            let exposures = self.query.run_exposure_query(ExposureQuery::rows_only(list?)).await?;
            added_sources.push(self.store().watchlists().save_list_files(&files, exposures.matcher.list()).await?);
            file_exposures = Some(exposures);
        }

        let empty_list = AdvisoryList::default();
        let new_list = file_exposures.as_ref().map_or(&empty_list, |exposures| exposures.matcher.list());
        let detail = if replaces_sources { DiffDetail::AllEntries } else { DiffDetail::EmptinessOnly };
        let mut removed_sources = Vec::new();
        let mut dropped_descriptions = Vec::new();
        for source in &existing_sources {
            if added_sources.iter().any(|added| added.is_same_source(source)) {
                continue;
            }
            let dropped_entries = self.list_dropped_entries(name, source, new_list, detail).await?;
            if replaces_sources || dropped_entries.is_empty() {
                removed_sources.push(source.clone());
                dropped_descriptions.extend(dropped_entries);
            }
        }
        added_sources.retain(|added| !existing_sources.iter().any(|existing| existing.is_same_source(added)));

        if !added_sources.is_empty() || !removed_sources.is_empty() {
            self.record_decision(DecisionAction::Amend { name: name.into(), added_sources, removed_sources }, "")
                .await?;
        }
        let retro_match = self.apply_pending_decisions().await?.remove(name).unwrap_or_default();
        let dropped_descriptions = dropped_descriptions.into_iter().unique().collect();
        Ok(AddWatchResult { file_exposures, retro_match, dropped_descriptions })
    }

    /// Describes the entries and unparsed lines that `source`, of the watched list `name`, has and `new_list` does not.
    async fn list_dropped_entries(
        &self,
        name: &str,
        source: &WatchlistSource,
        new_list: &AdvisoryList,
        detail: DiffDetail,
    ) -> Result<Vec<String>> {
        let WatchlistSource::Files { hash, entry_count, .. } = source else {
            return Ok(vec![format!("the feed {source}")]);
        };
        if detail == DiffDetail::EmptinessOnly && *entry_count > new_list.entries.len() {
            // The longer list must have an entry that is dropped, so there is no need to load it.
            return Ok(vec![format!("files with {source}")]);
        }
        let old_list = match self.store().watchlists().load_list_by_hash(name, hash).await {
            Err(skep_store::Error::Corrupt { .. }) => return Ok(vec!["files that are corrupt".into()]),
            result => result?,
        };

        // The first storage format used the file name as an entry's advisory id, so those ids are not compared.
        let has_advisory_ids =
            !old_list.warnings.iter().any(|(_, warning)| *warning == ParseWarning::LegacyEntriesOnly);
        let to_key =
            |entry: &ListEntry| (entry.pattern.to_string(), has_advisory_ids.then(|| entry.advisory.id.clone()));
        let new_keys: foldhash::HashSet<_> = new_list.entries.iter().map(to_key).collect();
        let new_lines: BTreeSet<_> = new_list.unparsed_texts.iter().map(|text| &text.quote).collect();

        let dropped_entries = old_list.entries.iter().filter(|entry| !new_keys.contains(&to_key(entry)));
        let dropped_lines = old_list.unparsed_texts.iter().filter(|text| !new_lines.contains(&text.quote));
        Ok(dropped_entries
            .map(|entry| entry.pattern.to_string())
            .chain(dropped_lines.map(|text| format!("the line {:?}", text.quote)))
            .collect())
    }

    pub async fn remove_watchlist(&self, name: &str) -> Result<u64> {
        // Fails if no list has this name.
        self.query.load_watchlist(name).await?;
        if name == OSV_WATCHLIST_NAME
            && self.store().feeds().load_feed_state(&WatchlistSource::Osv {}).await?.is_default
        {
            return Err(ActionError::DefaultFeedNotRemovable);
        }
        self.submit_decision(DecisionAction::Unwatch { name: name.into() }, "").await
    }
}
