//! What machines have, regardless of any advisory: table listings, runs, raw lines, snapshots and fleet-wide counts.

mod listings;
mod package_index;
mod packages;
mod raw;
mod runs;
mod snapshot;

pub use self::{
    listings::CurrentRecord,
    package_index::IndexUpdateProgress,
    packages::{FleetPackage, PackageQuery, PackageQueryResult},
    runs::RunDiff,
    snapshot::EndpointSnapshot,
};
