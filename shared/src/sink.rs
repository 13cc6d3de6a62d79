//! The parts of the HTTP sink's protocol that a sender and the receiver share: request signing and the rescan response.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub const SIGNATURE_HEADER: &str = "x-inventory-signature";

/// The prefix of the only response body that instructs an agent. The number of the rescan request follows it.
pub const RESCAN_RESPONSE_PREFIX: &str = "scan again ";

/// Returns the HMAC-SHA256 of the concatenation of the slices in `message`.
pub fn compute_hmac_sha256(key: &str, message: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    for bytes in message {
        mac.update(bytes);
    }
    mac.finalize().into_bytes().into()
}
