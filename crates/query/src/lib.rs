//! The read side of the service layer: [`QueryService`] and its typed requests and results.
//!
//! Nothing here records a decision, raises an alert or writes a table. The only write is a cache: a package query may
//! store the package index that it had to update.
//!
//! Only stream statuses are ever scanned fleet-wide. A listing reads the streams that it shows, and a query that names a
//! package goes through the name index, so neither slows down with data that it does not return.

mod changes;
pub mod coverage;
mod endpoint_lookup;
mod error;
pub mod exposure;
mod filter;
mod health;
pub mod incident;
pub mod inventory;
mod logs;
mod reads;
mod service;
mod stream_row;
pub mod time_parse;
mod watchlists;

pub use self::{
    changes::{ChangeCursor, ChangeCursorSet, ChangeEvent, ChangesSince},
    coverage::{CoverageRequirements, CoverageStatus, EndpointCoverage, EndpointRow, FleetCoverage},
    error::{EmptyQuery, QueryError, QueryResult},
    exposure::{ExposureQuery, ExposureResult, ExposureRow, Verdict},
    filter::QueryFilter,
    health::StoreStatus,
    inventory::{CurrentRecord, FleetPackage, PackageQuery, PackageQueryResult, RunDiff},
    logs::{DecisionRow, SharedHostname},
    reads::{IndexLookups, StatusesByStream},
    service::{MAX_CONCURRENT_QUERIES, QueryService},
    stream_row::StreamRow,
    watchlists::{SourceSummary, WatchlistSummary},
};
