//! Chooses how much work a stream update does, from the state in which the lease found the stream.

use skep_shared::{
    Text,
    tables::{LastSeenMode, WriterState},
};
use skep_store::repositories::ledgers::StoredLedger;

/// | Mode | Runs evaluated | Rows are compared with | Rows checked for alerts |
/// |---|---|---|---|
/// | `Incremental` | the requested runs | the stored ledger's rows | the changed rows |
/// | `Reconcile` | every new run in raw | the tables | all |
/// | `Outdated` | all, keeping those whose raw was deleted | the tables | all |
/// | `Rebuild` | all | the tables | all |
/// | `NoLedger` | all | the tables | all |
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StreamUpdateMode {
    /// The tables contain exactly the stored ledger's rows.
    Incremental,
    /// A writer was interrupted, the tables were lost, or `last_seen_mode` has changed.
    Reconcile,
    /// The ledger's format or the projection version is outdated.
    Outdated,
    /// An operator has requested a rebuild that is not done yet.
    Rebuild,
    /// The stream is new, or its ledger is missing or corrupt.
    NoLedger,
}

impl StreamUpdateMode {
    pub fn select(
        stored_ledger: &StoredLedger,
        writer: &WriterState,
        rebuild_token: Option<&Text>,
        last_seen_mode: LastSeenMode,
    ) -> Self {
        if !stored_ledger.is_valid {
            Self::NoLedger
        } else if stored_ledger.is_format_outdated || writer.is_projection_outdated() {
            Self::Outdated
        } else if rebuild_token.is_some_and(|token| *token != writer.rebuild_token) {
            Self::Rebuild
        } else if stored_ledger.is_materialized_in(writer) && writer.last_seen_mode == last_seen_mode {
            Self::Incremental
        } else {
            Self::Reconcile
        }
    }

    /// Returns `true` if the new ledger starts as a copy of the stored ledger, and `false` if it starts empty.
    pub fn extends_stored_ledger(self) -> bool {
        matches!(self, Self::Incremental | Self::Reconcile)
    }
}

#[cfg(test)]
mod tests {
    use skep_shared::{StreamId, ledger::Ledger, tables::PROJECTION_VERSION};

    use super::{StreamUpdateMode::*, *};

    /// Selects the mode for an up-to-date stream after `modify` has changed its state.
    fn select_mode(rebuild_token: Option<&str>, modify: fn(&mut StoredLedger, &mut WriterState)) -> StreamUpdateMode {
        let stream = StreamId { endpoint_id: "dev-1".into(), profile: "project".into(), uid: "501".into() };
        let ledger = Ledger::new(stream, Default::default());
        let mut stored = StoredLedger { ledger, version: Some("v1".into()), is_valid: true, is_format_outdated: false };
        let mut writer = WriterState {
            projection_version: PROJECTION_VERSION,
            ledger_version: "v1".into(),
            last_seen_mode: LastSeenMode::Off,
            rebuild_token: "done".into(),
            ..WriterState::default()
        };
        modify(&mut stored, &mut writer);
        StreamUpdateMode::select(&stored, &writer, rebuild_token.map(Text::from).as_ref(), LastSeenMode::Off)
    }

    #[test]
    fn materialized_ledger_is_updated_incrementally() {
        assert_eq!(select_mode(None, |_, _| {}), Incremental);
    }

    #[test]
    fn interrupted_write_is_reconciled() {
        assert_eq!(select_mode(None, |_, writer| writer.is_dirty = true), Reconcile);
        assert_eq!(select_mode(None, |stored, _| stored.version = Some("v2".into())), Reconcile);
    }

    #[test]
    fn lost_tables_are_reconciled() {
        assert_eq!(select_mode(None, |_, writer| *writer = WriterState::default()), Reconcile);
    }

    #[test]
    fn changed_last_seen_mode_is_reconciled() {
        assert_eq!(select_mode(None, |_, writer| writer.last_seen_mode = LastSeenMode::On), Reconcile);
    }

    #[test]
    fn rebuild_runs_once_per_token() {
        assert_eq!(select_mode(Some("new"), |_, _| {}), Rebuild);
        assert_eq!(select_mode(Some("done"), |_, _| {}), Incremental);
    }

    #[test]
    fn outdated_stream_takes_precedence_over_rebuild() {
        assert_eq!(select_mode(Some("new"), |stored, _| stored.is_format_outdated = true), Outdated);
        assert_eq!(select_mode(Some("new"), |_, writer| writer.projection_version -= 1), Outdated);
    }

    #[test]
    fn invalid_ledger_takes_precedence_over_rebuild() {
        assert_eq!(select_mode(Some("new"), |stored, _| stored.is_valid = false), NoLedger);
    }
}
