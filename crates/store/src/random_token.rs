//! Unguessable tokens, for lease owners, file names and secrets.

use crate::error::{Context, Result};

/// Returns 128 random bits from the operating system, in hex.
pub fn generate_random_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).context("generate random bytes")?;
    Ok(hex::encode(bytes))
}
