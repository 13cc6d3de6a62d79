//! One update of the OSV feed: first the changed records of each loaded ecosystem, then any full exports that are due.
//!
//! A failure in one ecosystem does not stop the others, unless the server is rate-limiting or unavailable.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use skep_shared::{Text, Time, decision::WatchlistSource, naming};
use skep_store::model::feeds::{FeedState, HIGH_ACTIVITY_ECOSYSTEMS};
use tokio::time::Instant;

use super::{
    change_list::{OsvChangeList, find_latest_time},
    client::{MOVED_RECORDS_DIRECTORY, OSV_URL, OsvClient},
    ecosystem::{EcosystemUpdate, SyncMode},
};
use crate::{
    error::FeedError,
    updater::{FeedUpdateMode, FeedUpdateStats, FeedUpdater},
    web::parse_secure_url,
};

const FULL_EXPORT_INTERVAL: SignedDuration = SignedDuration::from_hours(24);

/// The timeout of the `feed` function.
const FULL_EXPORT_LEASE_TTL: SignedDuration = SignedDuration::from_mins(10);

const OSV_SOURCE: WatchlistSource = WatchlistSource::Osv {};

/// Alerts for changed records are raised before any full export is downloaded, so that no export delays them.
pub(crate) async fn update_osv_feed(
    updater: &FeedUpdater,
    state: &FeedState,
    stats: &mut FeedUpdateStats,
) -> Result<(), FeedError> {
    let store = updater.store();
    let now = store.clock.now();
    let configured_url = match &updater.mirror_url {
        Some(url) => Some(url.clone()),
        None => store.feed_urls.load_mirror_url().await?,
    };
    let mirror_url = parse_secure_url(configured_url.as_deref().unwrap_or(OSV_URL).trim().trim_end_matches('/'))?;
    let client =
        OsvClient::new(&*updater.http_client, mirror_url.clone(), now, Instant::now() + updater.download_timeout);
    let mut state = state.clone();
    if state.mirror_name.is_empty() {
        store.feed_urls.save_mirror_url(mirror_url.as_str()).await?;
        // Format 3 has no `mirror_name` either. Its segments are missing records that it wrongly treated as withdrawn,
        // so every full export becomes due.
        let initialize_mirror = |state: &mut FeedState| {
            state.mirror_name.clone_from(&client.mirror_name);
            for cursor in state.cursors.values_mut() {
                cursor.full_export_at = Time::default();
            }
        };
        state = store.feeds().update_feed_state(&OSV_SOURCE, initialize_mirror).await?;
    }
    if state.last_success_at.is_none() {
        // Validates the URL even if the fleet has no machines yet, and so no ecosystem to download.
        client.list_directories().await?;
    }

    let is_full_update = updater.mode >= FeedUpdateMode::Full || state.mirror_name != client.mirror_name;
    let scanned_ecosystems = updater.query_service.list_scanned_ecosystems().await?;
    let mut ecosystems: BTreeSet<Text> =
        scanned_ecosystems.iter().flat_map(|ecosystem| naming::to_advisory_ecosystems(ecosystem)).collect();
    ecosystems.extend(state.current_version.keys().cloned());
    let export_ecosystems: Vec<&Text> =
        ecosystems.iter().filter(|ecosystem| is_full_update || !is_full_export_fresh(&state, ecosystem, now)).collect();
    let incremental_ecosystems: Vec<&Text> =
        if is_full_update { Vec::new() } else { state.current_version.keys().collect() };
    let is_export_due = !export_ecosystems.is_empty();

    let moved_etag = if is_export_due { None } else { state.no_ecosystem_etag.as_deref() };
    let (moved_records, mut result) = match client.fetch_change_list(MOVED_RECORDS_DIRECTORY, moved_etag).await {
        Ok(outcome) => (outcome.into_found(), Ok(())),
        Err(error) if error.is_rate_limited() => return Err(error),
        Err(error) => (None, Err(error)),
    };
    let pass = OsvUpdatePass { updater, client: &client, moved_records: moved_records.as_ref() };
    result = result.and(pass.update_ecosystems(&incremental_ecosystems, &state, SyncMode::Incremental, stats).await?);
    if is_export_due {
        stats.add_retro_match(updater.raise_feed_alerts(&OSV_SOURCE).await?);
        result = result.and(pass.sync_full_exports(&export_ecosystems, stats).await?);
    }
    result?;

    if updater.mirror_url.is_some() {
        store.feed_urls.save_mirror_url(mirror_url.as_str()).await?;
    }
    let commit = |state: &mut FeedState| {
        state.mirror_name.clone_from(&client.mirror_name);
        if let Some(change_list) = &moved_records {
            state.no_ecosystem_etag.clone_from(&change_list.etag);
        }
    };
    let mut state = store.feeds().update_feed_state(&OSV_SOURCE, commit).await?;
    if state.find_high_activity_change_at().is_none()
        && (is_export_due || state.describe_outdated_mirror(now).is_some())
    {
        let probed_change_at = probe_high_activity_ecosystems(&client, now).await?;
        state = store.feeds().update_feed_state(&OSV_SOURCE, |state| state.probed_change_at = probed_change_at).await?;
    }
    state.describe_outdated_mirror(now).map_or(Ok(()), |reason| Err(FeedError::new(reason)))
}

/// Returns `true` if the last full export of `ecosystem` is recent and no scheduled withdrawal has become due.
fn is_full_export_fresh(state: &FeedState, ecosystem: &Text, now: Time) -> bool {
    state.cursors.get(ecosystem).is_some_and(|cursor| {
        (cursor.full_export_at..cursor.full_export_at + FULL_EXPORT_INTERVAL).contains(&now)
            && cursor.next_withdrawal_at.is_none_or(|withdrawal_at| now < withdrawal_at)
    })
}

/// Returns the time of the mirror's newest record for npm or PyPI. Other ecosystems can be idle for weeks.
async fn probe_high_activity_ecosystems(client: &OsvClient<'_>, now: Time) -> Result<Option<Time>, FeedError> {
    let mut newest = None;
    for directory in HIGH_ACTIVITY_ECOSYSTEMS {
        if let Some(change_list) = client.fetch_change_list(directory, None).await?.into_found() {
            newest = newest.max(find_latest_time(change_list.records.iter().map(|record| record.modified_at_ms), now));
        }
        if newest.is_some_and(|time| now < time + FULL_EXPORT_INTERVAL) {
            break;
        }
    }
    Ok(newest)
}

struct OsvUpdatePass<'a> {
    updater: &'a FeedUpdater,
    client: &'a OsvClient<'a>,
    moved_records: Option<&'a OsvChangeList>,
}

/// The outer error aborts the update. The inner error is reported after the remaining steps have run.
type OsvPassResult = Result<Result<(), FeedError>, FeedError>;

impl OsvUpdatePass<'_> {
    async fn update_ecosystems(
        &self,
        ecosystems: &[&Text],
        state: &FeedState,
        mode: SyncMode,
        stats: &mut FeedUpdateStats,
    ) -> OsvPassResult {
        let mut result = Ok(());
        for ecosystem in ecosystems {
            let update = EcosystemUpdate::new(self.updater, self.client, ecosystem, state, mode);
            match update.run(self.moved_records, &mut stats.change_count).await {
                Err(error) if error.is_rate_limited() || self.client.is_unavailable() => return Err(error),
                ecosystem_result => result = result.and(ecosystem_result),
            }
        }
        Ok(result)
    }

    /// Downloads the full exports under a lease. A scheduled update skips them while another update holds the lease.
    async fn sync_full_exports(&self, ecosystems: &[&Text], stats: &mut FeedUpdateStats) -> OsvPassResult {
        let store = self.updater.store();
        let now = store.clock.now();
        let lease_expiry = now + FULL_EXPORT_LEASE_TTL;
        let current_expiry = store.feeds().load_feed_state(&OSV_SOURCE).await?.full_export_deadline;
        let is_leased = now < current_expiry && current_expiry <= lease_expiry;
        if is_leased && self.updater.mode == FeedUpdateMode::Scheduled {
            return Ok(Err(FeedError::new("another update is downloading the full exports")));
        }
        let state =
            store.feeds().update_feed_state(&OSV_SOURCE, |state| state.full_export_deadline = lease_expiry).await?;
        let result = self.update_ecosystems(ecosystems, &state, SyncMode::FullExport, stats).await;
        store.feeds().update_feed_state(&OSV_SOURCE, |state| state.full_export_deadline = Time::default()).await?;
        result
    }
}
