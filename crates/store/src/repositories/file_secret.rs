//! The secrets of a local store. They are objects under `decisions/`, so that a backup includes them.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    error::{Context, Error, Result},
    keys,
    traits::{object_store::ObjectStore, secret::SecretStore},
};

pub struct FileSecretStore {
    objects: Arc<dyn ObjectStore>,
    key: &'static str,
}

impl FileSecretStore {
    pub fn for_device_secret(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, key: keys::DEVICE_SECRET_KEY }
    }

    pub fn for_webhooks(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, key: keys::WEBHOOKS_SECRET_KEY }
    }

    pub fn for_feed_urls(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, key: keys::FEED_URLS_SECRET_KEY }
    }
}

#[async_trait]
impl SecretStore for FileSecretStore {
    async fn get_secret(&self) -> Result<Option<String>> {
        let Some(object) = self.objects.get_object(self.key).await? else { return Ok(None) };
        // Unlike the error of `String::from_utf8`, this one does not contain the secret's bytes.
        let value = str::from_utf8(&object.bytes).context(format_args!("read {}", self.key))?;
        Ok(Some(value.to_owned()))
    }

    async fn put_secret(&self, value: String, expected_value: Option<&str>) -> Result<()> {
        let expected_version = match self.objects.get_object(self.key).await? {
            Some(object) if Some(&*object.bytes) == expected_value.map(str::as_bytes) => Some(object.version),
            _ => None,
        };
        match self.objects.put_object(self.key, value.into(), expected_version.as_deref()).await? {
            Some(_) => Ok(()),
            None => Err(Error::Retryable("another command changed the secret at the same time")),
        }
    }
}
