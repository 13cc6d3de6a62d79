//! The agent's one directory walk, which runs as the directories' owner.
//!
//! The scanner rejects a home as a root, does not follow symlinks to directories, skips caches, and hangs on a FIFO.
//! The walk therefore chooses the scanner's roots. It also runs the collectors, and lists the paths that change checks
//! must watch. A path that cannot be read is reported as not covered, and is never treated as empty.

mod availability;
mod collect;
mod mounts;
mod policy;
mod printed_path;
mod request;
mod scan_plan;
mod walk;
mod watch;

pub use self::{
    collect::CollectedFile,
    printed_path::format_path,
    request::PlanRequest,
    scan_plan::{PlannedRoot, ScanPlan},
    walk::build_plan,
    watch::{WatchedKind, WatchedPath},
};
