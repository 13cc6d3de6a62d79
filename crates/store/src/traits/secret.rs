//! The storage of one secret value.

use async_trait::async_trait;

use crate::error::{Error, Result};

#[async_trait]
pub trait SecretStore: Send + Sync {
    async fn get_secret(&self) -> Result<Option<String>>;

    /// Replaces `expected_value` with `value`. Fails if the backend detects a concurrent write.
    async fn put_secret(&self, value: String, expected_value: Option<&str>) -> Result<()>;
}

/// A read-only secret that was passed to the process at startup.
#[async_trait]
impl SecretStore for String {
    async fn get_secret(&self) -> Result<Option<String>> {
        Ok(Some(self.clone()))
    }

    async fn put_secret(&self, _value: String, _expected_value: Option<&str>) -> Result<()> {
        Err(Error::io("change a secret", "it was given in the environment"))
    }
}
