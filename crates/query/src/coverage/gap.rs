//! The reasons why a machine is not covered, and the limits of the coverage of one that is.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use skep_shared::{
    Outcome, StreamId, Text, Time,
    limits::INGEST_LIMITS,
    naming::CARGO_ECOSYSTEM,
    record::{Account, SkippedPath},
    text::format_abbreviated_list,
};

/// The maximum number of names or paths in one message.
const MAX_QUOTED_NAMES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct CoverageGap {
    /// `None` if the gap applies to the whole machine.
    pub stream: Option<Arc<StreamId>>,
    pub kind: CoverageGapKind,
}

/// Each variant's name is a value of the `causes` column.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum CoverageGapKind {
    NeverSeen,
    NoRecurringScan,
    /// The machine sends no scan of this profile.
    MissingProfile(&'static str),
    /// The machine has this account, and no scan of it with this profile has arrived.
    AccountNotScanned(Account, &'static str),
    /// The machine was retired, and then enrolled or imported again at this time.
    #[strum(serialize = "silent_since_return")]
    NoScanSinceReactivation(Time),
    /// Scans with this id alternate between these host names.
    SharedId(Vec<Text>),
    TooManyStreams,
    Stale {
        last_complete_at: Option<Time>,
    },
    /// The stream has runs within its TTL, but only with these `outcomes`.
    OnlyIncomplete {
        outcomes: Vec<Outcome>,
        last_complete_at: Option<Time>,
    },
    NoScanSince(Time),
    #[strum(serialize = "no_scan_by")]
    NoScanByWindowStart(Time),
    /// The stream has complete runs before and after the window, and neither one inside it nor change checks throughout it.
    NoScanInWindow,
    /// This many of the stream's newest runs are all incomplete.
    RecentScansIncomplete(u64),
    /// The agent dropped unsent scans, and reported that at this time.
    DroppedScans(Time),
    #[strum(serialize = "unread")]
    SkippedPaths(Vec<SkippedPath>),
    #[strum(serialize = "not_looked_for")]
    UnsupportedEcosystems(Vec<Text>),
    /// The stream's items are being written, or have an outdated projection.
    Updating,
    LostRoots(Vec<Text>),
    LostEcosystems(Vec<Text>),
    OutOfOrder,
    /// A scan that is dated before the stream's retirement was ingested after it.
    ReportedSinceRetired,
    #[strum(serialize = "damaged_parts")]
    CorruptChunks(Vec<Text>),
    OverLimit,
}

/// A limit of a covered machine's coverage. It does not change the verdict; a result counts the machines that have each.
///
/// Each text completes "N machines have …".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum CoverageLimitation {
    #[strum(to_string = "no agent, so only the roots given to the scanner are covered there")]
    NoAgent,
    #[strum(to_string = "no agent scan from before the window; the earlier scans covered only the scanner's roots")]
    NoAgentBeforeWindow,
    #[strum(to_string = "unreadable paths that an operator has accepted")]
    AcceptedPaths,
    #[strum(to_string = "directories that an operator has excluded")]
    ExcludedDirectories,
    #[strum(to_string = "dropped scans that could not be sent, so packages that only those scans saw are not known")]
    LostScans,
    #[strum(to_string = "diagnostics that did not arrive, so an unreadable directory or file would go unnoticed")]
    MissingDiagnostics,
    #[strum(to_string = "files that are only in the cloud, which are not downloaded to be read")]
    CloudOnlyFiles,
    #[strum(to_string = "scans that do not look for crates")]
    CargoNotScanned,
}

impl CoverageGapKind {
    /// A short heading for all the machines that have this kind of gap.
    pub fn label(&self) -> &'static str {
        match self {
            Self::NeverSeen => "never seen",
            Self::NoRecurringScan => "no baseline or project stream",
            Self::MissingProfile(_) => "a profile is not scanned",
            Self::AccountNotScanned(..) => "an account is not scanned",
            Self::NoScanSinceReactivation(_) => "no scan since it was enrolled or imported again",
            Self::NoScanByWindowStart(_) => "no complete scan before the window",
            Self::NoScanInWindow => "no complete scan inside the window",
            Self::RecentScansIncomplete(_) => "its newest scans are incomplete",
            Self::DroppedScans(_) => "its agent dropped scans",
            Self::SkippedPaths(_) => "a directory or file was not read",
            Self::UnsupportedEcosystems(_) => "its scanner is too old",
            Self::SharedId(_) => "several machines share an id",
            Self::TooManyStreams | Self::OverLimit => "over a limit",
            Self::Stale { .. } => "stale",
            Self::OnlyIncomplete { .. } => "only incomplete recent scans",
            Self::NoScanSince(_) => "no complete scan since the given time",
            Self::Updating => "its tables are being updated",
            Self::LostRoots(_) => "a root is no longer scanned",
            Self::LostEcosystems(_) => "an ecosystem is no longer reported",
            Self::OutOfOrder => "a late upload or a slow clock",
            Self::ReportedSinceRetired => "retired, but a scan has arrived since",
            Self::CorruptChunks(_) => "corrupt raw data",
        }
    }
}

impl fmt::Display for CoverageGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stream {
            Some(stream) => write!(f, "{} (uid {}): {}", stream.profile, stream.uid, self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl fmt::Display for CoverageGapKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverSeen => f.write_str("never seen"),
            Self::NoRecurringScan => f.write_str("no baseline or project stream"),
            Self::MissingProfile(profile) => write!(f, "the machine sends no {profile} scan"),
            Self::AccountNotScanned(Account { uid, name }, profile) => {
                write!(f, "the account {name} (uid {uid}) has no {profile} scan")
            }
            Self::NoScanSinceReactivation(time) => {
                write!(f, "enrolled or imported again at {}, and no scan has arrived since", time.format_to_minute())
            }
            Self::NoScanByWindowStart(time) => write!(f, "no complete scan before {}", time.format_to_minute()),
            Self::NoScanInWindow => f.write_str("no complete scan inside the window"),
            Self::NoScanSince(time) => write!(f, "no complete scan since {}", time.format_to_minute()),
            Self::RecentScansIncomplete(run_count) => write!(f, "the {run_count} newest scans are all incomplete"),
            Self::DroppedScans(time) => write!(f, "the agent dropped unsent scans before {}", time.format_to_minute()),
            Self::SkippedPaths(paths) => write!(f, "the scan could not read {}", format_names(paths)),
            Self::UnsupportedEcosystems(ecosystems) if *ecosystems == [CARGO_ECOSYSTEM] => {
                f.write_str("not every required scan looked for crates, which needs an agent with collectors")
            }
            Self::UnsupportedEcosystems(ecosystems) => {
                write!(f, "this scanner version does not support {}", format_names(ecosystems))
            }
            Self::SharedId(hostnames) => {
                write!(f, "several machines seem to share this id: {}", format_names(hostnames))
            }
            Self::TooManyStreams => write!(
                f,
                "the machine has reached the limit of {} streams, and further streams are ignored; retire some",
                INGEST_LIMITS.max_streams_per_endpoint
            ),
            Self::Stale { last_complete_at } => write!(f, "stale ({})", format_last_complete_scan(*last_complete_at)),
            Self::OnlyIncomplete { outcomes, last_complete_at } => {
                let outcomes = outcomes.iter().map(|&outcome| format_incomplete_outcome(outcome)).join(", ");
                write!(f, "only {outcomes} scans recently ({})", format_last_complete_scan(*last_complete_at))
            }
            Self::Updating => f.write_str("the stream's tables are being updated"),
            Self::LostRoots(roots) => write!(f, "the newest scan no longer has the root {}", format_names(roots)),
            Self::LostEcosystems(ecosystems) => {
                write!(f, "the newest scan no longer has the ecosystem {}", format_names(ecosystems))
            }
            Self::OutOfOrder => f.write_str(
                "the last scan to arrive is dated before an earlier one; it was uploaded late, or the clock is slow",
            ),
            Self::ReportedSinceRetired => {
                f.write_str("retired, but a scan has arrived since; retire it again if that was a late upload")
            }
            Self::CorruptChunks(keys) => write!(f, "raw data is corrupt: {}", format_names(keys)),
            Self::OverLimit => f.write_str("the stream is over an ingest limit, and the excess records are ignored"),
        }
    }
}

pub(super) fn format_names(names: &[impl fmt::Display]) -> String {
    format_abbreviated_list(MAX_QUOTED_NAMES, names)
}

fn format_last_complete_scan(last_complete_at: Option<Time>) -> String {
    match last_complete_at {
        Some(time) => format!("the last complete scan was at {}", time.format_to_minute()),
        None => "no complete scan yet".into(),
    }
}

fn format_incomplete_outcome(outcome: Outcome) -> String {
    match outcome {
        Outcome::Promoted => "truncated or empty".into(),
        _ => outcome.into_str().replace('_', "-"),
    }
}
