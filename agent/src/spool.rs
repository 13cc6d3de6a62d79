//! The on-disk queue of unsent runs: `spool-1/<run number>/<batch number>.ndjson.gz`.
//!
//! Sequence numbers define the order, because the clock may be wrong. A batch is deleted once skep has accepted it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use strum::VariantNames;

use crate::{file_system::open_lock_file, upload_client::UploadError};

/// The suffix is the version of the spool's format.
const SPOOL_DIRECTORY: &str = "spool-1";

/// A batch is closed once it exceeds either limit. Each batch costs requests on AWS, so batches are large. They still
/// fit a proxy's usual 1 MiB limit, and upload in 30 seconds on a slow connection.
const MAX_BATCH_COMPRESSED_BYTES: u64 = 512 << 10;
const MAX_BATCH_UNCOMPRESSED_BYTES: usize = 12 << 20;
const COMPRESSION_LEVEL: u32 = 2;

pub struct Spool {
    pub directory: PathBuf,
}

pub(crate) struct LockedSpool<'a> {
    spool: &'a Spool,
    _lock_file: File,
}

/// The directory of a run that is not committed yet. A scan and a change check can run at the same time.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(const_into_str)]
pub(crate) enum Draft {
    #[strum(serialize = "draft")]
    Scan,
    #[strum(serialize = "draft-changes")]
    ChangeReport,
}

/// Writes the batches of a run that is not committed yet.
pub struct SpoolRunWriter {
    directory: PathBuf,
    batch_count: usize,
    open_batch: Option<OpenBatch>,
}

struct OpenBatch {
    encoder: GzEncoder<File>,
    uncompressed_bytes: usize,
}

impl Spool {
    pub fn new(state_directory: &Path) -> Self {
        Self { directory: state_directory.join(SPOOL_DIRECTORY) }
    }

    /// Returns the directory of each committed run, oldest first.
    pub fn list_runs(&self) -> io::Result<Vec<PathBuf>> {
        let mut runs = list_sorted_entries(&self.directory)?;
        runs.retain(|run| !Draft::VARIANTS.iter().any(|draft| run.ends_with(draft)));
        Ok(runs)
    }

    /// Returns the total size of the committed runs.
    pub fn measure_bytes(&self) -> io::Result<u64> {
        self.list_runs()?.iter().map(|run| measure_run(run)).sum()
    }

    /// Starts a new run, and discards the batches of any interrupted run of the same kind.
    pub(crate) fn begin_run(&self, draft: Draft) -> io::Result<SpoolRunWriter> {
        let directory = self.directory.join(draft.into_str());
        list_sorted_entries(&directory)?.iter().try_for_each(fs::remove_file)?;
        fs::create_dir_all(&directory)?;
        Ok(SpoolRunWriter { directory, batch_count: 0, open_batch: None })
    }

    /// Waits until no other process is committing or uploading.
    pub(crate) fn lock(&self) -> anyhow::Result<LockedSpool<'_>> {
        let lock_file = open_lock_file(&self.directory.with_extension("lock"))?;
        lock_file.lock()?;
        Ok(LockedSpool { spool: self, _lock_file: lock_file })
    }
}

impl LockedSpool<'_> {
    /// Returns the oldest runs, which must be deleted for the rest to fit in `max_bytes`.
    pub(crate) fn select_evictions(&self, max_bytes: u64) -> io::Result<Vec<PathBuf>> {
        let mut remaining_bytes = self.spool.measure_bytes()?;
        let mut evicted_runs = Vec::new();
        for run in self.spool.list_runs()? {
            if remaining_bytes <= max_bytes {
                break;
            }
            remaining_bytes = remaining_bytes.saturating_sub(measure_run(&run)?);
            evicted_runs.push(run);
        }
        Ok(evicted_runs)
    }

    /// Durably commits the run of `writer` as the newest, and then deletes `evicted_runs`.
    pub(crate) fn commit_run(&self, mut writer: SpoolRunWriter, evicted_runs: &[PathBuf]) -> io::Result<()> {
        writer.close_batch()?;
        File::open(&writer.directory)?.sync_all()?;
        let last_run_number =
            self.spool.list_runs()?.last().and_then(|run| run.file_name()?.to_str()?.parse::<u64>().ok());
        let run_number = last_run_number.unwrap_or_default() + 1;
        fs::rename(&writer.directory, self.spool.directory.join(format!("{run_number:012}")))?;
        File::open(&self.spool.directory)?.sync_all()?;
        evicted_runs.iter().try_for_each(fs::remove_dir_all)
    }

    /// Passes each batch to `post_batch`, in order. Returns the last upload error if any run remains.
    ///
    /// A run with a rejected batch stays in the spool, and does not block later runs.
    pub(crate) fn upload_runs(
        &self,
        mut post_batch: impl FnMut(Vec<u8>) -> Result<(), UploadError>,
    ) -> io::Result<Option<UploadError>> {
        let mut last_rejection = None;
        'runs: for run in self.spool.list_runs()? {
            for batch in list_sorted_entries(&run)? {
                match post_batch(fs::read(&batch)?) {
                    Ok(()) => fs::remove_file(batch)?,
                    Err(error) if error.is_transient() => return Ok(Some(error)),
                    Err(error) => {
                        last_rejection = Some(error);
                        continue 'runs;
                    }
                }
            }
            fs::remove_dir(run)?;
        }
        Ok(last_rejection)
    }
}

impl SpoolRunWriter {
    /// Appends `lines` to the run. They are never split across batches.
    pub fn write_lines(&mut self, lines: &[u8]) -> io::Result<()> {
        if let Some(batch) = &self.open_batch
            && batch.is_full()?
        {
            self.close_batch()?;
        }
        let batch = match &mut self.open_batch {
            Some(batch) => batch,
            empty_slot @ None => {
                self.batch_count += 1;
                empty_slot
                    .insert(OpenBatch::create(&self.directory.join(format!("{:06}.ndjson.gz", self.batch_count)))?)
            }
        };
        batch.uncompressed_bytes += lines.len();
        batch.encoder.write_all(lines)
    }

    /// Flushes the open batch, and returns the run's size on disk.
    pub(crate) fn measure_bytes(&mut self) -> io::Result<u64> {
        if let Some(batch) = &mut self.open_batch {
            batch.encoder.flush()?;
        }
        measure_run(&self.directory)
    }

    pub(crate) fn discard(self) -> io::Result<()> {
        fs::remove_dir_all(self.directory)
    }

    fn close_batch(&mut self) -> io::Result<()> {
        if let Some(batch) = self.open_batch.take() {
            batch.encoder.finish()?.sync_all()?;
        }
        Ok(())
    }
}

impl OpenBatch {
    fn create(path: &Path) -> io::Result<Self> {
        let encoder = GzEncoder::new(File::create(path)?, Compression::new(COMPRESSION_LEVEL));
        Ok(Self { encoder, uncompressed_bytes: 0 })
    }

    fn is_full(&self) -> io::Result<bool> {
        Ok(self.uncompressed_bytes > MAX_BATCH_UNCOMPRESSED_BYTES
            || self.encoder.get_ref().metadata()?.len() > MAX_BATCH_COMPRESSED_BYTES)
    }
}

/// Returns the total size of a run's batches, in bytes.
fn measure_run(run_directory: &Path) -> io::Result<u64> {
    // Another process may have uploaded a batch since it was listed.
    Ok(list_sorted_entries(run_directory)?
        .iter()
        .filter_map(|batch| batch.metadata().ok())
        .map(|file| file.len())
        .sum())
}

/// Returns no entries if `directory` does not exist.
fn list_sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use skep_shared::text::content_hash_hex;

    use super::*;

    /// Writes `lines` as one run, and returns the compressed size of each batch.
    fn measure_batch_sizes(lines: impl Iterator<Item = String>) -> Vec<u64> {
        let directory = tempfile::tempdir().unwrap();
        let mut writer = SpoolRunWriter { directory: directory.path().into(), batch_count: 0, open_batch: None };
        for line in lines {
            writer.write_lines(line.as_bytes()).unwrap();
        }
        writer.close_batch().unwrap();
        list_sorted_entries(directory.path()).unwrap().iter().map(|batch| batch.metadata().unwrap().len()).collect()
    }

    #[test]
    fn only_the_oldest_runs_that_do_not_fit_are_evicted() {
        let directory = tempfile::tempdir().unwrap();
        let spool = Spool::new(directory.path());
        let mut run_bytes = 0;
        for _ in 0..3 {
            let mut writer = spool.begin_run(Draft::Scan).unwrap();
            writer.write_lines(b"record\n").unwrap();
            spool.lock().unwrap().commit_run(writer, &[]).unwrap();
            run_bytes = measure_run(&spool.list_runs().unwrap()[0]).unwrap();
        }
        let runs = spool.list_runs().unwrap();
        for (max_bytes, evicted_count) in [(3 * run_bytes, 0), (3 * run_bytes - 1, 1), (run_bytes, 2), (0, 3)] {
            assert_eq!(spool.lock().unwrap().select_evictions(max_bytes).unwrap(), runs[..evicted_count]);
        }
    }

    #[test]
    fn incompressible_lines_are_split_at_the_compressed_size_limit() {
        let sizes = measure_batch_sizes((0..100_000_u32).map(|index| content_hash_hex(&index.to_le_bytes()) + "\n"));
        assert!(sizes.len() > 2 && sizes.iter().all(|&size| size < 1 << 20), "{sizes:?}");
    }

    #[test]
    fn compressible_lines_are_split_at_the_uncompressed_size_limit() {
        let sizes = measure_batch_sizes(std::iter::repeat_n("x".repeat(1 << 20) + "\n", 13));
        assert_eq!(sizes.len(), 2);
    }
}
