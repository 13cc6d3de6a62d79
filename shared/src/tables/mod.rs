//! The tables: their names, sort keys and item types, and the values that readers compute from items.
//!
//! [`crate::projection`] computes the items from a ledger.

mod accounts;
mod diff;
mod freshness;
mod hostnames;
mod items;
pub mod key;
mod package_aliases;
mod package_index;
mod state;
mod status;
mod table;

pub use self::{
    accounts::find_account_removal_time,
    diff::RowDiff,
    freshness::{Freshness, ProfileTtls},
    hostnames::HostnameInterval,
    items::{
        CurrentItem, FindingItem, HistoryItem, Interruptions, Item, PackageItem, PathItem, RunItem, SeenTimes,
        SpecRequest, SpecVariant, TableItem, TableRow,
    },
    package_index::{EndpointBitmaps, EndpointPackage, EndpointPackageSet, FleetPackageIndex, PackageVariant},
    state::State,
    status::{
        AccountList, CompleteRunScope, CompleteRunTimes, DroppedScanInterval, LastSeenMode, PROJECTION_VERSION,
        StreamStatus, StreamStatusItem, WriterState, is_stream_limit_reached,
    },
    table::{FLEET_PARTITION_KEY, Table, TableIndex},
};
