//! Change checks: each minute, the agent reports the packages that have appeared since its last scan or check.
//!
//! A scan leaves a [`WatchList`]. A check has the planner examine it, and reads only what has changed. What it finds is
//! sent as a *change report*: a run of the same stream that is evidence only. The [`CheckHistory`] records which
//! periods were checked, for the next scope record.

mod check;
mod history;
mod store;

pub use self::{
    check::{ChangeChecker, CheckResult},
    history::{CheckHistory, CheckTime},
    store::{StreamKey, WatchList, WatchStore},
};
