//! Determines a machine's accounts from its scope records. This is the only way in which one stream's runs affect
//! another stream.

use super::{AccountList, StreamStatus};
use crate::Time;

impl AccountList {
    /// Returns the newest account list in `statuses`, which belong to one machine.
    pub fn find_newest<'a>(statuses: impl Iterator<Item = &'a StreamStatus>) -> Option<&'a Self> {
        statuses.filter_map(|status| status.accounts.as_ref()).max_by_key(|accounts| accounts.last_listed_at)
    }

    fn contains_uid(&self, uid: &str) -> bool {
        self.accounts.iter().any(|account| account.uid == uid)
    }
}

/// Returns a time by which the machine with `statuses` no longer had the account `uid`. The account's streams are
/// retired at that time, unless they have reported since.
///
/// The result is stable from run to run, so a retired stream is not rewritten.
pub fn find_account_removal_time<'a>(
    statuses: impl Iterator<Item = &'a StreamStatus> + Clone,
    uid: &str,
) -> Option<Time> {
    if AccountList::find_newest(statuses.clone())?.contains_uid(uid) {
        return None;
    }

    statuses
        .filter_map(|status| status.accounts.as_ref())
        .filter(|list| !list.contains_uid(uid))
        .map(|list| list.first_listed_at)
        .max()
}
