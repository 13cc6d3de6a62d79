//! Each stream's ledger, as one object. The stream's status records the ledger version that the tables reflect.

use std::{collections::BTreeSet, sync::Arc};

use skep_shared::{StreamId, Text, ledger::Ledger, tables::WriterState};

use super::tables::TableRepository;
use crate::{
    error::{Corruption, Error, Result},
    keys,
    runtime::run_blocking,
    schema::codecs,
    traits::object_store::{ObjectStore, StoredObject},
};

pub struct StoredLedger {
    pub ledger: Ledger,
    /// `None` if the object does not exist.
    pub version: Option<Text>,
    /// `false` if the object is missing or corrupt. `ledger` is then empty, and must be rebuilt from raw.
    pub is_valid: bool,
    pub is_format_outdated: bool,
}

impl StoredLedger {
    /// Returns `true` if `writer` shows that the tables contain exactly this ledger's rows.
    pub fn is_materialized_in(&self, writer: &WriterState) -> bool {
        self.is_valid && self.version.as_ref() == Some(&writer.ledger_version) && !writer.is_dirty
    }
}

#[derive(Clone, Copy)]
pub struct LedgerRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) tables: TableRepository<'a>,
}

impl LedgerRepository<'_> {
    pub async fn load_ledger(self, stream: &StreamId) -> Result<StoredLedger> {
        self.read_ledger_object(stream, None).await
    }

    /// Loads the ledger of `stream` for a reader, which cannot rebuild it. Fails if it is missing, corrupt or outdated.
    pub async fn load_valid_ledger(self, stream: &StreamId) -> Result<Ledger> {
        self.load_valid_ledger_for_names(stream, None).await
    }

    /// Like [`Self::load_valid_ledger`]. If `package_names` is set, it may omit other packages, which is much faster.
    pub async fn load_valid_ledger_for_names(
        self,
        stream: &StreamId,
        package_names: Option<BTreeSet<Text>>,
    ) -> Result<Ledger> {
        let mut rejected_version = None;
        loop {
            let StoredLedger { ledger, version, is_valid, .. } =
                self.read_ledger_object(stream, package_names.clone()).await?;
            let writer = self.tables.load_stream_status(stream).await?.writer;
            let is_current = writer.is_dirty || version.as_ref() == Some(&writer.ledger_version);
            if (is_valid && is_current) || !writer.is_written() {
                return Ok(ledger);
            }
            // A writer may have committed between the two reads. If so, the next read returns another version.
            if rejected_version.as_ref() == Some(&version) {
                let error = Error::corrupt_with_source(keys::format_ledger_key(stream), Corruption::UnexpectedVersion);
                return Err(error.with_repair_hint("`skep rebuild` recreates it"));
            }
            rejected_version = Some(version);
        }
    }

    /// Stores `ledger` if the object still has `expected_version`, and returns the new version.
    pub async fn save_ledger(self, ledger: &Ledger, expected_version: Option<&str>) -> Result<Text> {
        let bytes = codecs::ledger::encode(ledger)?;
        let version =
            self.objects.put_object(&keys::format_ledger_key(ledger.stream()), bytes.into(), expected_version).await?;
        version.ok_or(Error::Retryable("the ledger changed while it was being updated"))
    }

    /// Writes a marker beside the raw of `stream`. It distinguishes a stream that lost all derived data from a new one.
    pub async fn mark_stream_evaluated(self, stream: &StreamId) -> Result<()> {
        self.objects.put_object(&keys::format_evaluated_marker_key(stream), Default::default(), None).await?;
        Ok(())
    }

    pub async fn is_stream_evaluated(self, stream: &StreamId) -> Result<bool> {
        Ok(self.objects.get_object(&keys::format_evaluated_marker_key(stream)).await?.is_some())
    }

    async fn read_ledger_object(
        self,
        stream: &StreamId,
        package_names: Option<BTreeSet<Text>>,
    ) -> Result<StoredLedger> {
        let key = keys::format_ledger_key(stream);
        let create_empty_ledger = || Ledger::new(stream.clone(), Default::default());
        let Some(StoredObject { bytes, version }) = self.objects.get_object(&key).await? else {
            return Ok(StoredLedger {
                ledger: create_empty_ledger(),
                version: None,
                is_valid: false,
                is_format_outdated: false,
            });
        };
        let is_format_outdated = codecs::ledger::is_outdated(&bytes);
        let expected_stream = stream.clone();
        let (ledger, is_valid) =
            match run_blocking(move || decode_ledger(&key, &expected_stream, &bytes, package_names)).await {
                Err(error @ Error::Corrupt { .. }) => {
                    tracing::warn!(%error, "the ledger will be rebuilt from raw");
                    (create_empty_ledger(), false)
                }
                result => (result?, true),
            };
        Ok(StoredLedger { ledger, version: Some(version), is_valid, is_format_outdated })
    }
}

fn decode_ledger(
    key: &str,
    expected_stream: &StreamId,
    bytes: &[u8],
    package_names: Option<BTreeSet<Text>>,
) -> Result<Ledger> {
    let ledger = codecs::ledger::decode(key, bytes, package_names.as_ref())?;
    if ledger.stream() != expected_stream {
        return Err(Error::corrupt_with_source(key, Corruption::WrongStream));
    }
    Ok(ledger)
}
