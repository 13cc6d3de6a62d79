//! The synchronization state of a feed, and the rules for when a feed is out of date.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use skep_advisories::parse::response::LastToken;
use skep_shared::{Text, Time};

/// After this long without a successful update, no answer that depends on the feed is clear.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_hours(2);

/// The directories of OSV's export whose records change many times a day. The smaller one is first.
pub const HIGH_ACTIVITY_ECOSYSTEMS: [&str; 2] = ["PyPI", "npm"];

/// The maximum age of a mirror's newest record in [`HIGH_ACTIVITY_ECOSYSTEMS`].
const MAX_RECORD_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The maximum age of the newest record of a mirror that has none of those ecosystems.
const MAX_LOW_ACTIVITY_RECORD_AGE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The map key of a URL feed's only entry in a [`FeedVersion`] and in [`FeedState::cursors`].
pub const URL_FEED_KEY: &str = "";

/// The object keys of each ecosystem, oldest first.
pub type FeedVersion = BTreeMap<Text, Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeedState {
    pub current_version: FeedVersion,
    /// The last version that was matched against history.
    pub alerted_version: FeedVersion,
    /// The last version that was matched while the history was complete.
    pub fully_matched_version: FeedVersion,
    pub cursors: BTreeMap<Text, SyncCursor>,
    pub first_attempt_at: Option<Time>,
    /// When an update last finished with no failure.
    pub last_success_at: Option<Time>,
    pub last_error: Option<String>,
    /// The server has asked for no requests before this time.
    pub retry_at: Time,
    pub has_raised_stale_alert: bool,
    /// An update is downloading full exports, and will have ended by this time.
    pub full_export_deadline: Time,
    /// For OSV: the name of the mirror that was last used.
    pub mirror_name: String,
    /// That mirror's URL in a state of format 3, until it has been moved to the secret.
    pub legacy_mirror_url: String,
    /// The time of the mirror's newest record in [`HIGH_ACTIVITY_ECOSYSTEMS`], if the fleet has none of them.
    pub probed_change_at: Option<Time>,
    /// The ETag of OSV's list of records that name no ecosystem.
    pub no_ecosystem_etag: Option<String>,
    /// A stack follows this feed as `osv`, without a decision.
    pub is_default: bool,
    /// Incremented before any object is deleted, so that a conditional write of an earlier state fails.
    pub garbage_collection_count: u64,
}

/// The synchronization progress of one ecosystem, or of a URL feed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyncCursor {
    /// OSV's name for the ecosystem, if it has one.
    pub osv_directory: Option<String>,
    /// The ETag of the last response that was processed in full.
    pub etag: Option<String>,
    /// The ETag of the last full export that was processed in full.
    pub full_export_etag: Option<String>,
    pub full_export_at: Time,
    /// The latest modification time of any record, malware or not.
    pub changed_at: Time,
    /// The key of the object that has each record's [`FeedRecordState`].
    pub record_states_key: Option<String>,
    /// The number of malware records, including withdrawn ones.
    pub malware_count: u64,
    /// The number of listed records that could not be fetched.
    pub unfetched_count: u64,
    /// When the first scheduled withdrawal takes effect. The full export is then read again.
    pub next_withdrawal_at: Option<Time>,
    /// For a URL feed. `None` until a response has been validated, which format 3 did not record.
    pub reply_status: Option<ReplyStatus>,
}

/// The result of validating the responses of a URL feed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplyStatus {
    /// Why the latest response is not the complete list.
    pub defect: Option<String>,
    /// The last complete response ended in a newline.
    pub expects_final_newline: bool,
    pub last_token: Option<LastToken>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FeedRecordState {
    pub modified_at_ms: i64,
    pub is_malware: bool,
    pub was_in_change_list: bool,
}

impl FeedState {
    pub fn is_stale(&self, now: Time) -> bool {
        self.last_success_at.or(self.first_attempt_at).is_some_and(|time| time + STALE_AFTER < now)
    }

    /// Returns the time of the newest record in the [`HIGH_ACTIVITY_ECOSYSTEMS`] that are followed.
    pub fn find_high_activity_change_at(&self) -> Option<Time> {
        self.cursors_with_malware()
            .filter(|cursor| {
                cursor.osv_directory.as_deref().is_some_and(|name| HIGH_ACTIVITY_ECOSYSTEMS.contains(&name))
            })
            .map(|cursor| cursor.changed_at)
            .max()
    }

    /// Returns the reason, if OSV's newest record is too old at `now`. A mirror that has stopped still answers
    /// requests.
    pub fn describe_outdated_mirror(&self, now: Time) -> Option<String> {
        let (changed_at, max_age) = match self.find_high_activity_change_at().or(self.probed_change_at) {
            Some(changed_at) => (changed_at, MAX_RECORD_AGE),
            None => (self.cursors_with_malware().map(|cursor| cursor.changed_at).max()?, MAX_LOW_ACTIVITY_RECORD_AGE),
        };
        if changed_at + max_age >= now {
            return None;
        }
        let changed_at = changed_at.format_to_minute();
        Some(format!(
            "no record has been added or changed since {changed_at}, so the mirror may have stopped following OSV"
        ))
    }

    /// Iterates over the keys of the objects that garbage collection must retain.
    pub(crate) fn referenced_keys(&self) -> impl Iterator<Item = &String> {
        let record_states_keys = self.cursors.values().flat_map(|cursor| &cursor.record_states_key);
        let versions = [&self.current_version, &self.alerted_version, &self.fully_matched_version];
        versions.into_iter().flat_map(FeedVersion::values).flatten().chain(record_states_keys)
    }

    fn cursors_with_malware(&self) -> impl Iterator<Item = &SyncCursor> {
        self.cursors.values().filter(|cursor| cursor.malware_count > 0)
    }
}
