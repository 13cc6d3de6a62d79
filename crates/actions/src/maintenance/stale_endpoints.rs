//! The daily digest of machines that have stopped reporting. A stored watermark makes consecutive digests disjoint.

use itertools::Itertools;
use jiff::SignedDuration;
use skep_query::{CoverageRequirements, EndpointCoverage, QueryFilter};
use skep_shared::{
    Time,
    alert::{Alert, AlertEvent, AlertKind},
    tables::{Freshness, ProfileTtls},
    text::format_count,
};
use skep_store::Result;

use super::MaintenanceService;

const STALE_ALERT_INTERVAL: SignedDuration = SignedDuration::from_hours(24);

impl MaintenanceService {
    /// Raises a digest if the last check was at least a day ago and a machine has become stale since then. Returns
    /// `true` if it raised one.
    pub async fn raise_stale_endpoint_alert(&self, ttls: ProfileTtls) -> Result<bool> {
        let now = self.store().clock.now();
        let last_checked_at = match self.store().alert_state().load_stale_alert_watermark().await? {
            Some(watermark) if watermark <= now + STALE_ALERT_INTERVAL => watermark,
            // The watermark is missing, or too far in the future to be trusted.
            _ => now + -STALE_ALERT_INTERVAL,
        };
        if now < last_checked_at + STALE_ALERT_INTERVAL {
            return Ok(false);
        }
        let mut endpoints =
            self.query.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::new(ttls)).await?;
        endpoints.retain(|endpoint| {
            compute_stale_since(endpoint, ttls)
                .is_some_and(|stale_since| last_checked_at < stale_since && stale_since <= now)
        });
        if !endpoints.is_empty() {
            self.store().outbox().enqueue_alert(build_stale_alert(&endpoints, now)).await?;
        }
        self.store().alert_state().save_stale_alert_watermark(now).await?;
        Ok(!endpoints.is_empty())
    }
}

fn build_stale_alert(endpoints: &[EndpointCoverage], now: Time) -> Alert {
    let to_event = |endpoint: &EndpointCoverage| AlertEvent {
        endpoint_id: endpoint.endpoint_id.clone(),
        hostname: endpoint.hostname().into(),
        owner: endpoint.owner(),
        team: endpoint.device.team.clone(),
        package_match: None,
    };
    let Time(timestamp) = now;
    let date = timestamp.strftime("%F").to_string();
    let id_inputs = (date, endpoints.iter().map(|endpoint| &endpoint.endpoint_id).collect_vec());
    let headline = format!("Stopped reporting: {}", format_count(endpoints.len(), "machine"));
    Alert::from_events(AlertKind::Silent, &id_inputs, &headline, endpoints.iter().map(to_event).collect())
}

/// Computes the earliest time at which one of the stale streams of `endpoint` became stale.
fn compute_stale_since(endpoint: &EndpointCoverage, ttls: ProfileTtls) -> Option<Time> {
    let stale_streams = endpoint.streams.iter().filter(|row| row.item == Freshness::Stale);
    let expiry_times = stale_streams.filter_map(|row| {
        let last_complete_run = row.status.last_complete_run.as_ref()?;
        Some(last_complete_run.time + ttls.get_ttl(&row.stream.profile)?)
    });
    expiry_times.min()
}
