//! Reads a function's execution environment: the variables that the stack's template sets, and the deadline.

use std::time::{Duration, SystemTime};

use lambda_runtime::{Context, Error};
use skep_shared::Time;
use skep_store::{
    Store,
    backends::{aws, aws::SdkConfig},
    schedule::PromoteSchedule,
};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

const MAX_INVOCATION_DURATION: Duration = Duration::from_mins(15);

/// Starts logging one JSON object per line, at the level in `RUST_LOG`.
pub fn init_logging() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // CloudWatch bills every byte, and adds its own timestamp.
    let subscriber = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_target(false);
    subscriber.without_time().with_env_filter(filter).init();
}

pub fn require_env_var(name: &str) -> Result<String, Error> {
    std::env::var(name).map_err(|error| format!("{name}: {error}").into())
}

/// Opens the store that `SKEP_DATA_BUCKET` and `SKEP_TABLE_PREFIX` name.
pub fn open_store(config: &SdkConfig) -> Result<Store, Error> {
    Ok(aws::open_store(config, &require_env_var("SKEP_DATA_BUCKET")?, &require_env_var("SKEP_TABLE_PREFIX")?))
}

/// Like [`open_store`], with an alert sender for `SKEP_ALERT_TOPIC` and `SKEP_WEBHOOKS_SECRET`.
pub fn open_store_with_alerts(config: &SdkConfig) -> Result<Store, Error> {
    let topic = require_env_var("SKEP_ALERT_TOPIC")?;
    let webhooks_secret = require_env_var("SKEP_WEBHOOKS_SECRET")?;
    let alert_sender = aws::create_alert_sender(config, &topic, &webhooks_secret);
    Ok(Store { alert_sender, ..open_store(config)? })
}

pub fn read_schedule_from_env() -> Result<PromoteSchedule, Error> {
    let summary_wait_seconds = require_env_var("SKEP_SUMMARY_WAIT_SECONDS")?.parse()?;
    Ok(PromoteSchedule { summary_wait: Duration::from_secs(summary_wait_seconds) })
}

/// Returns the time at which Lambda will stop the invocation.
pub fn compute_deadline(context: &Context) -> Result<Time, Error> {
    // Lambda sets `context.deadline` to a Unix time, but `cargo lambda watch` sets it to the remaining duration.
    let remaining = Duration::from_millis(context.deadline);
    let deadline =
        if remaining <= MAX_INVOCATION_DURATION { SystemTime::now() + remaining } else { context.deadline() };
    Ok(Time(deadline.try_into()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_timestamp(deadline_ms: u64) -> jiff::Timestamp {
        let mut context = Context::default();
        context.deadline = deadline_ms;
        let Time(timestamp) = compute_deadline(&context).unwrap();
        timestamp
    }

    #[test]
    fn large_deadline_is_a_unix_time() {
        assert_eq!(compute_timestamp(1_800_000_000_000).as_second(), 1_800_000_000);
    }

    #[test]
    fn small_deadline_is_the_remaining_duration() {
        assert!(compute_timestamp(600_000) > jiff::Timestamp::now());
    }
}
