//! Updates a feed that is a list at a URL, such as a vendor's growing CSV file.
//!
//! Such a list has no checksum, and a truncated list still parses. A reply therefore removes entries only if it still
//! has most of them, and still ends as the previous reply did. While the latest reply is suspect, no answer is clear.

use foldhash::HashSet;
use skep_advisories::{ListFiles, ParseWarning, parse::response::ResponseDefect};
use skep_shared::{Text, decision::WatchlistSource};
use skep_store::{
    Error,
    model::feeds::{FeedState, ReplyStatus, SyncCursor, URL_FEED_KEY},
};

use crate::{
    error::FeedError,
    reply::{IncompleteLine, ParsedReply, fetch_body},
    updater::{FeedUpdateMode, FeedUpdater},
};

/// A reply that is part of the feed's current version.
struct StoredReply {
    key: String,
    reply: ParsedReply,
}

enum MergeOutcome {
    /// The feed now consists of the replies at `keys`.
    Merged { keys: Vec<String>, status: ReplyStatus },
    /// No part of the reply is used.
    Rejected { reason: String },
}

pub(crate) async fn update_url_feed(
    updater: &FeedUpdater,
    feed: &WatchlistSource,
    ecosystem: Option<&Text>,
    state: &FeedState,
    change_count: &mut usize,
) -> Result<(), FeedError> {
    let store = updater.store();
    let name = feed.to_string();
    let Some(url) = store.watched_urls().load_feed_url(feed).await? else {
        return Err(FeedError::new(format!(
            "the URL of {name} is not in the secret; give it to `skep watch add` again"
        )));
    };
    let stored_keys = state.current_version.get(URL_FEED_KEY).cloned().unwrap_or_default();
    let mut stored_files = Vec::new();
    for key in &stored_keys {
        let mut files = match store.watchlists().load_list_files(key).await {
            Err(Error::Corrupt { .. }) => break,
            result => result?,
        };
        files.rename_files(&name);
        stored_files.push(files);
    }
    let is_readable = stored_files.len() == stored_keys.len();
    let stored_status =
        if is_readable { store.watchlists().load_reply_status(feed, state).await? } else { ReplyStatus::default() };
    let is_complete = is_readable && stored_status.defect.is_none();

    let request_etag = if is_complete && updater.mode < FeedUpdateMode::Full {
        state.cursors.get(URL_FEED_KEY).and_then(|cursor| cursor.etag.as_deref())
    } else {
        None
    };
    let Some(body) = fetch_body(&*updater.http_client, &url, request_etag, &name).await? else { return Ok(()) };
    let response_etag = body.etag.clone();
    let files = ListFiles { ecosystem_filter: ecosystem.cloned(), ..ListFiles::from_file(&name, body.into_bytes()?) };

    let is_unchanged = is_complete && stored_files == std::slice::from_ref(&files);
    let (keys, status) = if is_unchanged {
        (stored_keys.clone(), stored_status)
    } else {
        let files_by_key = stored_keys.iter().cloned().zip(stored_files).collect();
        match merge_reply(updater, feed, files_by_key, &stored_status, files, change_count).await? {
            MergeOutcome::Merged { keys, status } => (keys, status),
            MergeOutcome::Rejected { reason } => {
                (stored_keys.clone(), ReplyStatus { defect: Some(reason), ..stored_status })
            }
        }
    };

    let defect = status.defect.clone();
    let etag = if defect.is_none() { response_etag } else { None };
    let cursor = SyncCursor { etag, reply_status: Some(status), ..SyncCursor::default() };
    let commit = |state: &mut FeedState| {
        // If a concurrent update has changed the keys, its result is kept.
        if state.current_version.get(URL_FEED_KEY).map_or(&[][..], Vec::as_slice) != stored_keys {
            return;
        }
        if !keys.is_empty() {
            state.current_version.insert(URL_FEED_KEY.into(), keys.clone());
        }
        state.cursors.insert(URL_FEED_KEY.into(), cursor.clone());
    };
    store.feeds().commit_feed_objects(feed, commit).await?;
    defect.map_or(Ok(()), |defect| Err(FeedError::new(defect)))
}

/// Merges the new reply `files` into `feed`, whose current replies are `files_by_key` and whose status is `stored_status`.
async fn merge_reply(
    updater: &FeedUpdater,
    feed: &WatchlistSource,
    files_by_key: Vec<(String, ListFiles)>,
    stored_status: &ReplyStatus,
    files: ListFiles,
    change_count: &mut usize,
) -> Result<MergeOutcome, FeedError> {
    let store = updater.store();
    let accepts_losses = updater.accepts_losses();
    let incomplete_line = if accepts_losses { IncompleteLine::Keep } else { IncompleteLine::Discard };
    let reply = match ParsedReply::parse(files, store.clock.now(), incomplete_line).await {
        Ok(reply) => reply,
        Err(error) => {
            return Ok(MergeOutcome::Rejected { reason: format!("the reply of {feed} cannot be read: {error}") });
        }
    };
    let mut stored_replies = Vec::new();
    for (key, files) in files_by_key {
        let reply = ParsedReply::parse(files, store.clock.now(), IncompleteLine::Keep).await?;
        // Format 3 could store an error page as the list.
        if reply.inspection.defect != Some(ResponseDefect::ErrorPage) {
            stored_replies.push(StoredReply { key, reply });
        }
    }

    // A short reply that shares a package with a validated reply is the same list.
    let is_known_list = stored_replies.iter().any(|stored| {
        let is_validated = accepts_losses || stored_status.defect.is_none() || stored.reply.inspection.defect.is_none();
        is_validated && !stored.reply.collect_package_keys().is_disjoint(&reply.collect_package_keys())
    });
    let is_unparsable = reply
        .list
        .warnings
        .iter()
        .any(|(_, warning)| matches!(warning, ParseWarning::TruncatedJson | ParseWarning::NotText));
    match reply.inspection.defect {
        None => {}
        Some(ResponseDefect::TooFewPackages) if is_known_list && !is_unparsable => {}
        Some(ResponseDefect::Truncated) if !is_unparsable => {}
        Some(defect) => return Ok(MergeOutcome::Rejected { reason: format!("the reply of {feed} {defect}") }),
    }
    let truncation = if accepts_losses { None } else { describe_truncation(&reply, &stored_replies, stored_status) };
    let is_suspect = truncation.is_some();

    // While the new reply is suspect, every stored reply with an entry that it is missing stays in the feed.
    let old_patterns: HashSet<_> = stored_replies.iter().flat_map(|stored| stored.reply.collect_patterns()).collect();
    let new_patterns = reply.collect_patterns();
    let is_retained = |stored: &&StoredReply| {
        stored.reply.files == reply.files || (is_suspect && !stored.reply.collect_patterns().is_subset(&new_patterns))
    };
    let mut keys: Vec<String> = stored_replies.iter().filter(is_retained).map(|stored| stored.key.clone()).collect();
    let is_redundant = is_suspect && new_patterns.is_subset(&old_patterns) && keys.len() == stored_replies.len();
    if !is_redundant && stored_replies.iter().all(|stored| stored.reply.files != reply.files) {
        keys.push(store.watchlists().save_feed_download(feed, &reply.files, &reply.list).await?);
    }
    *change_count += new_patterns.difference(&old_patterns).count();
    if !is_suspect {
        *change_count += old_patterns.difference(&new_patterns).count();
    }

    let status = match truncation {
        Some(truncation) => {
            let hint =
                "the missing entries still match; if the reply is right, run `skep watch update --accept-losses`";
            ReplyStatus {
                defect: Some(format!("the reply of {feed} {truncation}, so {hint}")),
                ..stored_status.clone()
            }
        }
        None => ReplyStatus {
            defect: None,
            expects_final_newline: reply.files.first_file_bytes().ends_with(b"\n"),
            last_token: reply.inspection.last_token.clone(),
        },
    };
    Ok(MergeOutcome::Merged { keys, status })
}

/// Describes the first sign that `reply` is truncated, if there is one.
fn describe_truncation(
    reply: &ParsedReply,
    stored_replies: &[StoredReply],
    stored_status: &ReplyStatus,
) -> Option<String> {
    if reply.inspection.is_truncated {
        return Some(ResponseDefect::Truncated.to_string());
    }
    if let Some(loss) = stored_replies.iter().find_map(|stored| reply.describe_loss(&stored.reply)) {
        return Some(loss);
    }
    let has_lost_newline = stored_status.expects_final_newline && reply.inspection.is_unterminated;
    has_lost_newline.then(|| "ends inside a line, unlike the previous reply".into())
}
