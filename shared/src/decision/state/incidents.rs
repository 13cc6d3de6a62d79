//! The decisions about watched lists and their incidents: sources, dismissals, exceptions, notes and closures.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    EndpointId, Text,
    decision::{Decision, DecisionAction, Exception, IncidentClosure, OperatorNote, Watchlist, WatchlistSource},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IncidentState {
    pub watchlists: BTreeMap<String, Watchlist>,
    /// The keys of every [`DecisionAction::Dismiss`].
    pub dismissal_keys: BTreeSet<Text>,
    /// Includes expired exceptions.
    pub exceptions: Vec<Exception>,
    pub notes: Vec<OperatorNote>,
    /// The last closure of each watched list.
    pub closures: BTreeMap<String, IncidentClosure>,
}

impl IncidentState {
    pub(super) fn apply(&mut self, decision_number: u64, decision: &Decision) {
        let Decision { decided_at, actor, reason, action } = decision;
        let build_watchlist =
            |sources| Watchlist { decision_number, updated_at: *decided_at, updated_by: actor.clone(), sources };
        match action {
            DecisionAction::Watch { name, list_hash, entry_count } => {
                let source = WatchlistSource::Files { hash: list_hash.clone(), entry_count: *entry_count };
                self.watchlists.insert(name.clone(), build_watchlist(vec![source]));
            }
            DecisionAction::Amend { name, added_sources, removed_sources } => {
                let mut sources = self.watchlists.remove(name).unwrap_or_default().sources;
                sources.retain(|source| !removed_sources.contains(source) && !added_sources.contains(source));
                sources.extend_from_slice(added_sources);
                self.watchlists.insert(name.clone(), build_watchlist(sources));
            }
            DecisionAction::Unwatch { name } => {
                self.watchlists.remove(name);
                self.closures.remove(name);
            }
            DecisionAction::Dismiss { dismissal_keys, .. } => {
                self.dismissal_keys.extend(dismissal_keys.iter().cloned())
            }
            DecisionAction::Allow { rule } => self.exceptions.push(Exception {
                decision_number,
                created_at: *decided_at,
                reason: reason.clone(),
                rule: rule.clone(),
            }),
            DecisionAction::Note { watchlist_name, endpoint_id, text } => self.notes.push(OperatorNote {
                decision_number,
                created_at: *decided_at,
                author: actor.clone(),
                watchlist_name: watchlist_name.clone(),
                endpoint_id: endpoint_id.clone(),
                text: text.clone(),
            }),
            DecisionAction::Close { watchlist_name, uncovered_endpoint_ids } => {
                let closure = IncidentClosure {
                    decision_number,
                    closed_at: *decided_at,
                    closed_by: actor.clone(),
                    reason: reason.clone(),
                    uncovered_endpoint_ids: uncovered_endpoint_ids.clone(),
                };
                self.closures.insert(watchlist_name.clone(), closure);
            }
            DecisionAction::Merge { old_id, new_id, .. } => self.replace_endpoint_id(old_id, new_id),
            _ => {}
        }
    }

    fn replace_endpoint_id(&mut self, old_id: &EndpointId, new_id: &EndpointId) {
        let note_ids = self.notes.iter_mut().filter_map(|note| note.endpoint_id.as_mut());
        let exception_ids = self.exceptions.iter_mut().filter_map(|exception| exception.rule.endpoint_id.as_mut());
        for endpoint_id in note_ids.chain(exception_ids) {
            if endpoint_id == old_id {
                endpoint_id.clone_from(new_id);
            }
        }
    }
}
