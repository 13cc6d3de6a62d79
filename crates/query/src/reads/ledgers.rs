//! Reads ledgers, for the queries that the tables cannot answer.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{StreamId, Text, ledger::Ledger, projection::StreamProjection, tables::StreamStatusItem};
use skep_store::{Error, Result};

use super::StatusesByStream;
use crate::{QueryService, StreamRow};

/// A fully decoded ledger can be large, so few are loaded at once.
const MAX_CONCURRENT_LEDGERS: usize = 4;

impl QueryService {
    /// Loads the ledger of each stream in `statuses`, in order, and collects what `extract` returns for its projection.
    pub(crate) async fn scan_projections<T>(
        &self,
        statuses: StatusesByStream,
        mut extract: impl FnMut(&StreamProjection) -> Vec<T>,
    ) -> Result<Vec<StreamRow<T>>> {
        let decision_state = self.store.decisions.load_state().await?;
        let load_ledger = |(stream, item): (Arc<StreamId>, StreamStatusItem)| async move {
            let ledger = self.store.ledgers().load_valid_ledger(&stream).await?;
            Result::Ok((ledger, stream, item.status))
        };
        let mut ledgers = stream::iter(statuses).map(load_ledger).buffered(MAX_CONCURRENT_LEDGERS);
        let mut rows = Vec::new();
        while let Some((ledger, stream, status)) = ledgers.try_next().await? {
            let context = StreamRow { stream, status, decision_state: decision_state.clone(), item: () };
            let items = extract(&StreamProjection::new(&ledger));
            rows.extend(items.into_iter().map(|item| context.with_item(item)));
        }
        Ok(rows)
    }

    /// Loads the runs of `stream`, and at least its observations of `package_names`. Returns `None` if the ledger is
    /// missing or corrupt.
    pub(crate) async fn load_ledger_if_valid(
        &self,
        stream: &StreamId,
        package_names: BTreeSet<Text>,
    ) -> Result<Option<Ledger>> {
        match self.store.ledgers().load_valid_ledger_for_names(stream, Some(package_names)).await {
            Ok(ledger) => Ok(Some(ledger)),
            Err(Error::Corrupt { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
