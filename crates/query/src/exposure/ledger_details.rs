//! Adds to exposure rows what only the ledgers have: every path, and presence within a time window.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{
    State, StreamId, Text, Time,
    projection::{StreamProjection, WindowPresence},
};
use skep_store::Result;

use super::{ExposureRow, LocalPaths, row_builder::limit_path_state};
use crate::{MAX_CONCURRENT_QUERIES, QueryService};

const MAX_CONCURRENT_LEDGERS: usize = MAX_CONCURRENT_QUERIES / 2;

/// The rows that need one stream's ledger, and their package names.
#[derive(Default)]
struct LedgerRequest {
    row_indexes: Vec<usize>,
    package_names: BTreeSet<Text>,
}

impl QueryService {
    /// Completes the paths of each row that has `has_more_paths`. The flag stays set if one of its ledgers is corrupt.
    pub async fn populate_all_paths(&self, rows: &mut [ExposureRow]) -> Result<()> {
        let mut incomplete_row_indexes = BTreeSet::new();
        let add_paths = |row_index, row: &mut ExposureRow, projection: Option<&StreamProjection>| {
            let Some(projection) = projection else {
                incomplete_row_indexes.insert(row_index);
                return;
            };
            let strongest_state = row.state.min(State::Removed);
            let mut paths = projection.list_paths(row.package(), &row.qualifier);
            paths.retain(|path| row.local_paths != LocalPaths::Omitted || !path.is_local());
            row.evidence.paths.extend(paths.into_iter().map(|path| limit_path_state(path, strongest_state)));
        };
        self.visit_row_projections(rows, |row| row.evidence.has_more_paths, add_paths).await?;

        for (row_index, row) in rows.iter_mut().enumerate() {
            if row.evidence.has_more_paths {
                row.evidence.add_paths([]);
                row.evidence.has_more_paths = incomplete_row_indexes.contains(&row_index);
            }
        }
        Ok(())
    }

    /// Sets each row's `window_presence`, and sorts the rows that were seen inside `window` first.
    pub(super) async fn populate_window_presence(
        &self,
        rows: &mut [ExposureRow],
        window: &RangeInclusive<Time>,
    ) -> Result<()> {
        let add_presence = |_, row: &mut ExposureRow, projection: Option<&StreamProjection>| {
            let presence = if let Some(projection) = projection {
                projection.compute_window_presence(row.package(), &row.qualifier, window)
            } else {
                let reason = "its presence in the window is not known until `skep rebuild` repairs its ledger";
                row.matching.reasons.insert(reason.into());
                WindowPresence::Maybe
            };
            row.window_presence = Some(row.window_presence.map_or(presence, |other| other.min(presence)));
        };
        self.visit_row_projections(rows, |_| true, add_presence).await?;
        rows.sort_by_key(|row| row.window_presence);
        Ok(())
    }

    /// Calls `visit` with the index of each selected row, the row, and the projection of each of its streams. The
    /// projection is `None` if that ledger is missing, corrupt, or does not contain the row's package.
    async fn visit_row_projections(
        &self,
        rows: &mut [ExposureRow],
        is_selected: fn(&ExposureRow) -> bool,
        mut visit: impl FnMut(usize, &mut ExposureRow, Option<&StreamProjection>),
    ) -> Result<()> {
        let mut requests: BTreeMap<Arc<StreamId>, LedgerRequest> = BTreeMap::new();
        for (row_index, row) in rows.iter().enumerate().filter(|(_, row)| is_selected(row)) {
            for stream in &row.evidence.streams {
                let request = requests.entry(stream.clone()).or_default();
                request.row_indexes.push(row_index);
                request.package_names.insert(row.normalized_name.clone());
            }
        }

        let load_ledger = |(stream, request): (Arc<StreamId>, LedgerRequest)| async move {
            let ledger = self.load_ledger_if_valid(&stream, request.package_names).await?;
            Result::Ok((ledger, request.row_indexes))
        };
        let mut ledgers = stream::iter(requests).map(load_ledger).buffer_unordered(MAX_CONCURRENT_LEDGERS);
        while let Some((ledger, row_indexes)) = ledgers.try_next().await? {
            let projection = ledger.as_ref().map(StreamProjection::new);
            for row_index in row_indexes {
                let row = &mut rows[row_index];
                let projection =
                    projection.as_ref().filter(|projection| projection.contains_package(row.package(), &row.qualifier));
                visit(row_index, row, projection);
            }
        }
        Ok(())
    }
}
