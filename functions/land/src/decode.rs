//! Decodes an upload's bytes to UTF-8 text. The format is detected from the content, never from the file name.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::stats::AbortReason;

const MAGIC_NUMBER_BYTES: u64 = 4;
const GZIP_BUFFER_BYTES: usize = 64 << 10;

pub(crate) type BoxedReader = Box<dyn Read + Send>;

pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// Detects the format from the first four bytes of an upload.
    pub fn detect(magic_number: &[u8]) -> Option<Self> {
        match magic_number {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // A frame, or a skippable frame such as the one that starts a raw chunk.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// Decompresses gzip or zstd, and transcodes UTF-16 with a byte-order mark to UTF-8.
pub(crate) fn decode_text(upload: BoxedReader) -> io::Result<BoxedReader> {
    // Firehose compresses its input, which may already be compressed.
    let decompressed = decompress(decompress(Box::new(ErrorTaggingReader(upload)))?)?;
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(decompressed)))
}

fn decompress(mut reader: BoxedReader) -> io::Result<BoxedReader> {
    let mut magic_number = Vec::new();
    reader.by_ref().take(MAGIC_NUMBER_BYTES).read_to_end(&mut magic_number)?;
    let compression = Compression::detect(&magic_number);
    let reader = Cursor::new(magic_number).chain(reader);
    Ok(match compression {
        Some(Compression::Gzip) => {
            Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(GZIP_BUFFER_BYTES, reader)))
        }
        Some(Compression::Zstd) => Box::new(zstd::Decoder::new(reader)?),
        None => Box::new(reader),
    })
}

/// Distinguishes an I/O error, which [`ErrorTaggingReader`] has tagged and a retry may avoid, from corrupt content.
impl From<io::Error> for AbortReason {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error: io::Error| Self::Corrupt(error.to_string()))
    }
}

/// Wraps the errors of the underlying reader in [`AbortReason::Unreadable`]. The decoders propagate them unchanged.
struct ErrorTaggingReader(BoxedReader);

impl Read for ErrorTaggingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), AbortReason::Unreadable(error.to_string())))
    }
}
