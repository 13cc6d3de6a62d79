//! The proof in a request that its sender has a credential: a bearer token, or an HMAC of the body as sent.
//!
//! All comparisons take constant time.

use http::HeaderMap;
use sha2::{Digest, Sha256};
use skep_shared::{
    Time,
    sink::{SIGNATURE_HEADER, compute_hmac_sha256},
};
use subtle::ConstantTimeEq;

use crate::response::RequestError;

pub(crate) const TIMESTAMP_HEADER: &str = "x-inventory-timestamp";

/// The maximum difference between a signature's timestamp and the receiver's clock.
const MAX_CLOCK_SKEW_SECONDS: u64 = 15 * 60;

pub(crate) enum RequestCredential<'a> {
    Bearer(&'a str),
    Signature { mac: [u8; 32], timestamp: Option<&'a str>, body: &'a [u8] },
}

impl<'a> RequestCredential<'a> {
    /// Parses `headers`. A signature takes precedence over a bearer token.
    pub fn from_request(headers: &'a HeaderMap, body: &'a [u8], now: Time) -> Result<Self, RequestError> {
        let get_header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let Some(signature) = get_header(SIGNATURE_HEADER) else {
            return match get_header("authorization").and_then(|value| value.split_once(' ')) {
                Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(Self::Bearer(token.trim())),
                _ => Err(RequestError::MissingCredential),
            };
        };
        let mut mac = [0; 32];
        let hex_digits = signature.strip_prefix("sha256=").ok_or(RequestError::MalformedSignature)?;
        hex::decode_to_slice(hex_digits, &mut mac).map_err(|_| RequestError::MalformedSignature)?;
        let timestamp = get_header(TIMESTAMP_HEADER);
        if let Some(timestamp) = timestamp {
            check_clock_skew(timestamp, now)?;
        }
        Ok(Self::Signature { mac, timestamp, body })
    }

    pub fn matches_credential(&self, credential: &str) -> bool {
        let is_equal = match *self {
            // Comparing digests hides the length of `credential`.
            Self::Bearer(token) => Sha256::digest(token).ct_eq(&Sha256::digest(credential)),
            Self::Signature { mac, timestamp: None, body } => mac.ct_eq(&compute_hmac_sha256(credential, &[body])),
            Self::Signature { mac, timestamp: Some(timestamp), body } => {
                mac.ct_eq(&compute_hmac_sha256(credential, &[timestamp.as_bytes(), b".", body]))
            }
        };
        is_equal.into()
    }
}

fn check_clock_skew(timestamp: &str, Time(now): Time) -> Result<(), RequestError> {
    let unix_seconds: i64 = timestamp.parse().map_err(|_| RequestError::MalformedSignature)?;
    let skew_seconds = unix_seconds.abs_diff(now.as_second());
    if skew_seconds > MAX_CLOCK_SKEW_SECONDS {
        return Err(RequestError::ClockSkew { minutes: skew_seconds / 60 });
    }
    Ok(())
}
