//! Dismisses the parts of an advisory list that an operator has found irrelevant.
//!
//! A dismissal is keyed by the current text of a line, so it does not apply to a new or changed line.

use skep_advisories::{AdvisoryList, Matcher};
use skep_query::QueryFilter;
use skep_shared::{Text, decision::DecisionAction, text::format_count};

use super::ActionService;
use crate::error::{ActionError, Result};

pub struct DismissResult {
    pub decision_number: u64,
    /// The number of locations in the list at which the term is dismissed.
    pub occurrence_count: usize,
}

pub struct ReviewMentionsResult {
    pub decision_number: u64,
    pub package_names: Vec<Text>,
}

impl ActionService {
    /// Makes the free-text search ignore `term` wherever `list` contains it now.
    ///
    /// If `term` names an entry or an ecosystem, this accepts that no scan covers those entries. They still match.
    pub async fn dismiss_term(&self, mut list: AdvisoryList, term: &str, reason: &str) -> Result<DismissResult> {
        list.load_indexed_entries(None).map_err(skep_store::Error::from_index_error)?;
        self.query.check_truncated_tokens(&mut list).await?;
        let dismissal_keys = Matcher::from(list).list_dismissal_keys(term);
        if dismissal_keys.is_empty() {
            return Err(ActionError::NothingToDismiss { term: term.into() });
        }
        let occurrence_count = dismissal_keys.len();
        let decision_number =
            self.submit_decision(DecisionAction::Dismiss { word: term.into(), dismissal_keys }, reason).await?;
        Ok(DismissResult { decision_number, occurrence_count })
    }

    /// Marks as reviewed every mention that an exposure query for `list` reports.
    pub async fn review_mentions(&self, list: AdvisoryList, reason: &str) -> Result<ReviewMentionsResult> {
        let matcher = self.query.build_matcher(list).await?;
        let mentions = self.query.find_matches(&matcher, &QueryFilter::default()).await?.mentions;
        if mentions.is_empty() {
            return Err(ActionError::NoUnreviewedMentions);
        }
        let dismissal_keys =
            mentions.values().flat_map(|mention| matcher.list_review_keys(&mention.search_key)).collect();
        let word = format!("mentions of {}", format_count(mentions.len(), "package"));
        let decision_number = self.submit_decision(DecisionAction::Dismiss { word, dismissal_keys }, reason).await?;
        Ok(ReviewMentionsResult { decision_number, package_names: mentions.into_keys().collect() })
    }
}
