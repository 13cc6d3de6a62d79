//! Single zstd frames. Creating a context takes longer than compressing a small frame, so each thread reuses one.

use std::cell::RefCell;

use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe::get_frame_content_size,
};

use crate::error::{Context, Error, Result};

/// Record ids are most of the compressed size, and no level shrinks those.
const COMPRESSION_LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(PartialEq)]
pub(crate) enum Checksum {
    Included,
    /// For a frame that another checksum covers, such as the hash in its key.
    Omitted,
}

pub(crate) fn compress(payload: &[u8], checksum: Checksum) -> Result<Vec<u8>> {
    let result = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(COMPRESSION_LEVEL)?;
        compressor.include_checksum(checksum == Checksum::Included)?;
        compressor.compress(payload)
    });
    result.context("compress an object")
}

pub(crate) fn decompress(key: &str, frame: &[u8]) -> Result<Vec<u8>> {
    let content_size = get_frame_content_size(frame).ok().flatten().unwrap_or_default();
    let mut payload = Vec::new();
    // A corrupt frame may declare any size.
    payload.try_reserve_exact(content_size as usize).map_err(|error| Error::corrupt_with_source(key, error))?;
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frame, &mut payload))
        .map_err(|error| Error::corrupt_with_source(key, error))?;
    Ok(payload)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn bit_flip_is_detected_or_does_not_change_payload() {
        let payload = b"left-pad@1.3.0 ".repeat(9000);
        let frame = compress(&payload, Checksum::Included).unwrap();
        for bit in 0..frame.len() * 8 {
            let mut corrupted = frame.clone();
            corrupted[bit / 8] ^= 1 << (bit % 8);
            match decompress("key", &corrupted) {
                Ok(decompressed) => assert!(decompressed == payload, "bit {bit}"),
                Err(error) => assert_matches!(error, Error::Corrupt { .. }, "bit {bit}"),
            }
            assert!(decompress("key", &frame).unwrap() == payload, "after bit {bit}");
        }
    }
}
