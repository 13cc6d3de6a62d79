//! Ingests into a stack: uploads the inputs, waits for the receipts of `land`, and then sends one promote request for
//! each stream and waits for the results.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use skep_land::{Compression, LandResult};
use skep_promote::Backoff;
use skep_store::{DeployedStack, Result, Store, generate_random_token, keys, run_blocking};
use tempfile::NamedTempFile;
use tokio::time::Instant;

use super::{inputs::IngestInput, report::IngestReport};
use crate::session::Session;

/// The largest object that S3 accepts in one request.
const MAX_OBJECT_BYTES: u64 = 5 << 30;
const MAX_CONCURRENT_UPLOADS: usize = 8;
/// The length of the longest magic number of a supported compression format.
const MAGIC_NUMBER_BYTES: u64 = 4;
const ZSTD_LEVEL: i32 = 1;

struct UploadOutcome {
    input_name: String,
    /// The key of the uploaded object, or the error from reading the input.
    object_key: io::Result<String>,
}

/// `timeout` applies once to landing and once to promotion.
pub async fn ingest_inputs(
    session: &Session,
    stack: &dyn DeployedStack,
    inputs: Vec<IngestInput>,
    timeout: Duration,
    progress: &ProgressBar,
    report: &mut IngestReport,
) -> Result<()> {
    let mut outcomes =
        stream::iter(inputs).map(|input| upload_input(stack, input, progress.clone())).buffered(MAX_CONCURRENT_UPLOADS);
    let mut uploaded_inputs = Vec::new();
    while let Some(UploadOutcome { input_name, object_key }) = outcomes.try_next().await? {
        match object_key {
            Ok(object_key) => uploaded_inputs.push((input_name, object_key)),
            Err(error) => report.add_read_error(input_name, error),
        }
    }

    progress.enable_steady_tick(Duration::from_millis(250));
    progress.set_message("landing");
    let deadline = Instant::now() + timeout;
    let wait_for_input = |(input_name, object_key): (String, String)| async move {
        Result::Ok((input_name, wait_for_receipt(session.store(), &object_key, deadline).await?))
    };
    let receipts: Vec<(String, LandResult)> =
        stream::iter(uploaded_inputs).map(wait_for_input).buffered(MAX_CONCURRENT_UPLOADS).try_collect().await?;
    let mut promote_requests = Vec::new();
    for (input_name, land_result) in receipts {
        promote_requests.extend(land_result.to_promote_requests());
        report.add_landed_input(input_name, land_result.stats);
    }

    progress.set_message("promoting");
    report
        .add_run_results(session.create_queue_promote_client(stack, timeout).promote_and_wait(promote_requests).await?);
    Ok(())
}

async fn upload_input(stack: &dyn DeployedStack, input: IngestInput, progress: ProgressBar) -> Result<UploadOutcome> {
    let input_name = input.name();
    let temp_file = match run_blocking(move || compress_to_temp_file(progress.wrap_read(input.open()?))).await {
        Ok(temp_file) => temp_file,
        Err(error) => return Ok(UploadOutcome { input_name, object_key: Err(error) }),
    };
    let object_key = keys::format_ingest_key(&generate_random_token()?, &input_name);
    stack.upload_file(&object_key, temp_file.path()).await?;
    Ok(UploadOutcome { input_name, object_key: Ok(object_key) })
}

/// Copies `reader` to a temporary file, which cannot grow or change during the upload. Compresses uncompressed input.
fn compress_to_temp_file(mut reader: impl Read) -> io::Result<NamedTempFile> {
    let mut temp_file = NamedTempFile::new()?;
    let mut magic_number = Vec::new();
    reader.by_ref().take(MAGIC_NUMBER_BYTES).read_to_end(&mut magic_number)?;
    let mut reader = magic_number.chain(reader);
    if Compression::detect(&magic_number).is_some() {
        io::copy(&mut reader, &mut temp_file)?;
    } else {
        zstd::stream::copy_encode(reader, &mut temp_file, ZSTD_LEVEL)?;
    }
    temp_file.flush()?;
    if temp_file.as_file().metadata()?.len() > MAX_OBJECT_BYTES {
        return Err(io::Error::other("it is over the limit of 5 GiB, compressed; split it"));
    }
    Ok(temp_file)
}

async fn wait_for_receipt(store: &Store, upload_key: &str, deadline: Instant) -> Result<LandResult> {
    let receipt_key = keys::format_receipt_key(upload_key).unwrap_or_default();
    let mut backoff = Backoff::with_deadline(deadline);
    loop {
        match store.objects.get_object(&receipt_key).await? {
            Some(object) => return LandResult::from_receipt(&receipt_key, &object.bytes),
            None => backoff.wait().await?,
        }
    }
}
