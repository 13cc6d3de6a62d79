//! The coverage rules, one at a time, on a machine whose streams are otherwise covered.

use std::{collections::BTreeSet, sync::Arc};

use jiff::SignedDuration;
use skep_shared::{
    EndpointId, Outcome, Profile, StreamId, Time,
    decision::DecisionState,
    run::RunKey,
    tables::{DroppedScanInterval, Freshness, StreamStatus},
};

use super::{
    CoverageEvaluator, CoverageGapKind, CoverageLimitation, CoverageRequirements, CoverageStatus, EndpointCoverage,
};
use crate::StreamRow;

const ENDPOINT_ID: &str = "DEV-1";

fn hours_ago(hours: i64) -> Time {
    "2027-01-10T12:00:00Z".parse::<Time>().unwrap() + SignedDuration::from_hours(-hours)
}

fn create_run_key(time: Time) -> RunKey {
    RunKey { time, reported_time: time, run_id: "run".into() }
}

/// Creates a fresh stream with complete runs from 100 hours ago until one hour ago.
fn create_stream(profile: &str) -> StreamRow<Freshness> {
    let status = StreamStatus {
        first_complete_run_at: Some(hours_ago(100)),
        last_complete_run: Some(create_run_key(hours_ago(1))),
        last_ingested_at: Some(hours_ago(1)),
        last_scan_ingested_at: Some(hours_ago(1)),
        ..StreamStatus::default()
    };
    StreamRow {
        stream: Arc::new(StreamId { endpoint_id: ENDPOINT_ID.into(), profile: profile.into(), uid: "501".into() }),
        status: Arc::new(status),
        decision_state: Arc::default(),
        item: Freshness::Fresh,
    }
}

/// Creates both recurring streams, and applies `modify` to the status of the `project` stream.
fn create_streams(modify: impl FnOnce(&mut StreamStatus)) -> [StreamRow<Freshness>; 2] {
    let mut project_stream = create_stream(Profile::PROJECT);
    modify(Arc::make_mut(&mut project_stream.status));
    [create_stream(Profile::BASELINE), project_stream]
}

fn evaluate(streams: &[StreamRow<Freshness>], requirements: &CoverageRequirements) -> EndpointCoverage {
    let evaluator = CoverageEvaluator {
        endpoint_id: &EndpointId::from(ENDPOINT_ID),
        streams,
        decision_state: &DecisionState::default(),
        requirements,
        now: hours_ago(0),
        streams_scanned_in_window: &BTreeSet::from_iter(streams.iter().take(1).map(|row| row.stream.clone())),
    };
    EndpointCoverage::evaluate(&evaluator, streams.is_empty())
}

fn find_gaps(streams: &[StreamRow<Freshness>], requirements: &CoverageRequirements) -> Vec<CoverageGapKind> {
    evaluate(streams, requirements).gaps.into_iter().map(|gap| gap.kind).collect()
}

fn require_ecosystem(ecosystem: &str) -> CoverageRequirements {
    CoverageRequirements { ecosystems: Some([ecosystem.into()].into()), ..Default::default() }
}

fn require_window(start_hours_ago: i64, end_hours_ago: i64) -> CoverageRequirements {
    CoverageRequirements { window: Some(hours_ago(start_hours_ago)..=hours_ago(end_hours_ago)), ..Default::default() }
}

#[test]
fn fresh_streams_without_an_agent_are_covered_with_a_limitation() {
    let coverage = evaluate(&create_streams(|_| {}), &Default::default());
    assert_eq!(coverage.coverage_status, CoverageStatus::Covered);
    assert_eq!(coverage.limitations, [CoverageLimitation::NoAgent].into());
}

#[test]
fn expected_endpoint_without_streams_is_never_seen() {
    assert_eq!(evaluate(&[], &Default::default()).coverage_status, CoverageStatus::NeverSeen);
}

#[test]
fn deep_scan_alone_is_not_coverage() {
    assert_eq!(find_gaps(&[create_stream("deep")], &Default::default()), [CoverageGapKind::NoRecurringScan]);
}

#[test]
fn project_profile_is_required_unless_the_ecosystem_is_baseline_only() {
    let streams = [create_stream(Profile::BASELINE)];
    assert_eq!(find_gaps(&streams, &require_ecosystem("npm")), [CoverageGapKind::MissingProfile(Profile::PROJECT)]);
    assert_eq!(find_gaps(&streams, &require_ecosystem("homebrew")), []);
}

#[test]
fn stale_stream_reports_its_recent_incomplete_outcomes() {
    let mut streams = create_streams(|status| status.last_complete_run = None);
    streams[1].item = Freshness::Stale;
    assert_eq!(find_gaps(&streams, &Default::default()), [CoverageGapKind::Stale { last_complete_at: None }]);

    Arc::make_mut(&mut streams[1].status).newest_runs.insert(Outcome::TimedOut, create_run_key(hours_ago(1)));
    let expected = CoverageGapKind::OnlyIncomplete { outcomes: vec![Outcome::TimedOut], last_complete_at: None };
    assert_eq!(find_gaps(&streams, &Default::default()), [expected]);
    assert_eq!(evaluate(&streams, &Default::default()).coverage_status, CoverageStatus::Stale);
}

#[test]
fn three_incomplete_runs_are_a_gap_and_two_are_not() {
    let find_streak_gaps =
        |run_count| find_gaps(&create_streams(|status| status.incomplete_streak = run_count), &Default::default());
    assert_eq!(find_streak_gaps(2), []);
    assert_eq!(find_streak_gaps(3), [CoverageGapKind::RecentScansIncomplete(3)]);
}

#[test]
fn window_requires_a_complete_run_before_inside_and_after_it() {
    let window = require_window(50, 40);
    let started_late = create_streams(|status| status.first_complete_run_at = Some(hours_ago(45)));
    assert_eq!(find_gaps(&started_late, &window), [CoverageGapKind::NoScanByWindowStart(hours_ago(50))]);

    let stopped_early = create_streams(|status| status.last_complete_run = Some(create_run_key(hours_ago(45))));
    assert_eq!(find_gaps(&stopped_early, &window), [CoverageGapKind::NoScanSince(hours_ago(40))]);

    // Only the baseline stream has a run inside the window.
    assert_eq!(find_gaps(&create_streams(|_| {}), &window), [CoverageGapKind::NoScanInWindow]);
}

#[test]
fn dropped_scans_are_a_gap_for_seven_days() {
    let find_dropped_gaps = |until| {
        let streams = create_streams(|status| status.dropped_scans = vec![DroppedScanInterval { from: until, until }]);
        find_gaps(&streams, &Default::default())
    };
    assert_eq!(find_dropped_gaps(hours_ago(7 * 24)), [CoverageGapKind::DroppedScans(hours_ago(7 * 24))]);
    assert_eq!(find_dropped_gaps(hours_ago(7 * 24 + 1)), []);
}

#[test]
fn lost_ecosystem_is_a_gap_only_for_queries_of_that_ecosystem() {
    let streams = create_streams(|status| status.lost_ecosystems = vec!["go".into()]);
    assert_eq!(find_gaps(&streams, &require_ecosystem("go")), [CoverageGapKind::LostEcosystems(vec!["go".into()])]);
    assert_eq!(find_gaps(&streams, &require_ecosystem("npm")), []);
}

#[test]
fn retirement_hides_every_gap_except_a_later_scan_and_corruption() {
    let evaluate_retired = |retired_at, corrupt_chunk_keys| {
        let mut stream = create_stream(Profile::PROJECT);
        stream.item = Freshness::Retired;
        let status = Arc::make_mut(&mut stream.status);
        status.retired_at = Some(retired_at);
        status.corrupt_chunk_keys = corrupt_chunk_keys;
        status.is_over_limit = true;
        evaluate(&[stream], &Default::default()).coverage_status
    };
    assert_eq!(evaluate_retired(hours_ago(0), Vec::new()), CoverageStatus::Retired);
    assert_eq!(evaluate_retired(hours_ago(2), Vec::new()), CoverageStatus::Uncovered);
    assert_eq!(evaluate_retired(hours_ago(0), vec!["raw/key".into()]), CoverageStatus::Uncovered);
}

#[test]
fn overlapping_hostnames_are_a_shared_id_and_a_rename_is_not() {
    let find_hostname_gaps = |second_name_since| {
        let mut streams = create_streams(|_| {});
        let periods = [("first", hours_ago(100), hours_ago(10)), ("second", second_name_since, hours_ago(1))];
        for (row, (hostname, since, until)) in streams.iter_mut().zip(periods) {
            let status = Arc::make_mut(&mut row.status);
            status.scan.hostname = hostname.into();
            status.hostname_since = Some(since);
            status.newest_runs.insert(Outcome::Promoted, create_run_key(until));
        }
        find_gaps(&streams, &Default::default())
    };
    assert_eq!(find_hostname_gaps(hours_ago(5)), []);
    assert_eq!(find_hostname_gaps(hours_ago(20)), [CoverageGapKind::SharedId(vec!["first".into(), "second".into()])]);
}
