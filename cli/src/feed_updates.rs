//! Downloads feeds for `skep watch add` and `skep watch update`, and reports progress on standard error.
//!
//! For a local store, each download holds the feed update lock.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use skep_actions::{AddWatchRequest, MaintenanceService, validate_watchlist_name};
use skep_feed::{FeedUpdateMode, FeedUpdateResult};
use skep_output::messages::format_warnings;
use skep_query::ExposureQuery;
use skep_shared::{
    decision::WatchlistSource,
    tables::ProfileTtls,
    text::{format_abbreviated_list, format_count},
};
use skep_store::{FeedUrl, backends::local::ConsistencyCheck};

use crate::{
    exit_status::CommandStatus,
    output::{create_progress_bar, print_list_summary, print_status},
    session::{Session, SessionBackend},
};

/// Downloads the feeds of `request`, whose URLs are `feed_urls`, and adds its sources to the watched list `name`.
///
/// Returns [`CommandStatus::Inconclusive`] if a feed's update failed. Fails, and adds nothing, if a URL has never been
/// downloaded successfully.
pub async fn add_to_watchlist(
    session: &Session,
    name: &str,
    request: AddWatchRequest,
    feed_urls: &[FeedUrl],
) -> Result<CommandStatus> {
    let query = &session.query_service;
    validate_watchlist_name(query, name).await?;
    if query.list_alert_destinations().await.is_ok_and(|destinations| destinations.is_empty()) {
        print_status!("Alerts have no destination, so they reach nobody. Add one with `skep alerts add NAME URL`.");
    }
    let actions = session.create_action_service().await?;
    if !feed_urls.is_empty() {
        session.store().watched_urls().save_feed_urls(feed_urls).await?;
    }
    let mut status = CommandStatus::Success;
    for feed in &request.feeds {
        status = status.max(download_added_feed(session, feed).await?);
    }

    let file_names = request.files.iter().flat_map(|list_files| &list_files.files).map(|(file_name, _)| file_name);
    let file_names = format_abbreviated_list(3, file_names);
    let has_feeds = !request.feeds.is_empty();
    let result = actions.add_watchlist_sources(name, request).await?;
    if let Some(exposures) = result.file_exposures {
        print_list_summary(exposures.matcher.list(), &file_names);
        for warning in format_warnings(&exposures) {
            print_status!("{warning}");
        }
    }
    let dropped = &result.dropped_descriptions;
    if !dropped.is_empty() {
        print_status!("Dropped {}: {}.", format_count(dropped.len(), "item"), format_abbreviated_list(10, dropped));
    }

    // Alerts may have been deferred because this list was unreadable.
    session.reconcile_if_local(ConsistencyCheck::Required).await?;
    if has_feeds && session.is_local() {
        print_status!("It is kept up to date while `skep serve` runs, or by `skep watch update`.");
    }
    let exposures = query.run_exposure_query(ExposureQuery::rows_only(query.load_advisory_list(name).await?)).await?;
    let open_row_count = exposures.matches.rows.iter().filter(|row| row.is_open()).count();
    print_status!(
        "Watching {name}, with {}: {} ({} new). `skep exposure --watch NAME` shows them.",
        exposures.matcher.list().format_size(),
        format_count(open_row_count, "open row"),
        result.retro_match.new_row_count
    );
    Ok(status)
}

async fn download_added_feed(session: &Session, feed: &WatchlistSource) -> Result<CommandStatus> {
    let _lock_guard = session.acquire_feed_update_lock().await?;
    let spinner = start_download_spinner();
    let result = session.create_feed_updater(FeedUpdateMode::Manual)?.update_feed(feed).await?;
    spinner.finish_and_clear();
    if let WatchlistSource::Url { .. } = feed
        && let Some(cause) = &result.failure
        && session.store().feeds().load_feed_state(feed).await?.current_version.is_empty()
    {
        bail!("{cause}");
    }
    Ok(report_feed_update(&result))
}

/// Raises the digest of stale machines if it is due under `ttls`, and then updates every followed feed once.
pub async fn update_feeds(session: &Session, mode: FeedUpdateMode, ttls: ProfileTtls) -> Result<CommandStatus> {
    MaintenanceService::new(session.store().clone()).raise_stale_endpoint_alert(ttls).await?;
    if let SessionBackend::Stack(stack) = &session.backend {
        session.store().feed_url_migration().migrate_feed_urls().await?;
        if let Err(error) = session.store().feed_url_migration().purge_feed_url_versions(&*stack.create_purger()?).await
        {
            print_status!(
                "Old object versions still contain feed URLs. Run this with ErasePolicy to delete them: {error}"
            );
        }
    }
    let _lock_guard = session.acquire_feed_update_lock().await?;
    let spinner = start_download_spinner();
    let results = session.create_feed_updater(mode)?.update_all_feeds().await?;
    spinner.finish_and_clear();
    if results.is_empty() {
        print_status!("No feed is followed. `skep watch add osv osv` follows OSV's.");
    }
    // Alerts may have been deferred because a feed was corrupt.
    session.reconcile_if_local(ConsistencyCheck::Cached).await?;

    let mut status = CommandStatus::Success;
    for result in &results {
        status = status.max(report_feed_update(result));
    }
    Ok(status)
}

fn start_download_spinner() -> ProgressBar {
    let spinner = create_progress_bar(None, "").with_message("downloading");
    spinner.set_style(ProgressStyle::default_spinner());
    spinner.enable_steady_tick(Duration::from_millis(250));
    spinner
}

/// Prints `result`, and returns its exit status.
fn report_feed_update(result: &FeedUpdateResult) -> CommandStatus {
    let FeedUpdateResult { feed, change_count, retro_match, failure, .. } = result;
    let mut line = format!("{feed}: {}.", format_count(*change_count, "change"));
    if retro_match.new_row_count > 0 {
        line += &format!(" Rows that newly match: {}.", retro_match.new_row_count);
    }
    if retro_match.withdrawn_row_count > 0 {
        line += &format!(" Rows that no longer match: {}.", retro_match.withdrawn_row_count);
    }
    print_status!("{line}");
    let Some(cause) = failure else { return CommandStatus::Success };
    print_status!("The update failed, and no advisories were removed: {cause}.");
    CommandStatus::Inconclusive
}
