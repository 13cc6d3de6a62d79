//! Lines that are not valid records, stored unabridged as NDJSON with their origin and the reason for rejection.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use skep_shared::{Time, erasure::ErasureIdentifiers};

pub use crate::schema::current::quarantine::{QuarantineEntry, RejectedLine, UploadOrigin};
use crate::{
    error::Result,
    keys::{self, QUARANTINE_PREFIX, QUARANTINE_SUFFIX},
    schema::current::quarantine::{decode_entries, encode_entries},
    traits::{object_store::ObjectStore, purger::Purger},
};

const MAX_CONCURRENT_READS: usize = 4;

#[derive(Clone, Copy)]
pub struct QuarantineRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
}

impl<'a> QuarantineRepository<'a> {
    /// Stores `lines`. It is idempotent, because the key's hash excludes `ingest_ts`.
    pub async fn quarantine_lines(
        self,
        origin: &UploadOrigin,
        lines: Vec<RejectedLine>,
        ingest_ts: Time,
    ) -> Result<()> {
        let mut entries: Vec<_> = lines.into_iter().map(|line| QuarantineEntry::new(origin.clone(), line)).collect();
        let key = keys::format_quarantine_key(&encode_entries(&entries)?);
        for entry in &mut entries {
            entry.ingest_ts = ingest_ts;
        }
        self.objects.put_object(&key, encode_entries(&entries)?.into(), None).await?;
        Ok(())
    }

    /// Streams every quarantined line that has not been erased.
    pub fn scan_quarantine_entries(self) -> impl Stream<Item = Result<QuarantineEntry>> + Send + use<'a> {
        let file_keys = stream::once(self.objects.list_keys(QUARANTINE_PREFIX))
            .map_ok(|file_keys| stream::iter(file_keys).map(Ok))
            .try_flatten();
        let files = file_keys.map_ok(move |key| self.load_file(key)).try_buffered(MAX_CONCURRENT_READS);
        files.map_ok(stream::iter).try_flatten().try_filter(|entry| future::ready(!entry.is_erased()))
    }

    /// Replaces each of the machine's lines with an empty entry, since decisions refer to the other lines by index.
    pub async fn erase_from_quarantine(self, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        for key in self.objects.list_keys(QUARANTINE_PREFIX).await? {
            let mut entries: Vec<_> = self.load_file(key.clone()).await?.into_iter().collect::<Result<_>>()?;
            let original_bytes = encode_entries(&entries)?;
            for entry in &mut entries {
                entry.redact(identifiers);
            }
            let redacted_bytes = encode_entries(&entries)?;
            if redacted_bytes == original_bytes {
                continue;
            }
            if entries.iter().all(QuarantineEntry::is_erased) {
                purger.purge_objects(&key).await?;
            } else {
                self.objects.overwrite_object(&key, redacted_bytes.into()).await?;
            }
        }
        Ok(())
    }

    async fn load_file(self, key: String) -> Result<Vec<Result<QuarantineEntry>>> {
        match self.objects.get_object(&key).await? {
            Some(object) if key.ends_with(QUARANTINE_SUFFIX) => Ok(decode_entries(&key, &object.bytes)),
            _ => Ok(Vec::new()),
        }
    }
}
