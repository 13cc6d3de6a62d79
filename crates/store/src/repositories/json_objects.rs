//! Unconditional writes and small JSON state objects, built on [`ObjectStore`]'s conditional write.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use skep_shared::Text;

use crate::{
    error::{Error, Result},
    schema::{self, Persist, current::state_objects::FORMAT_VERSION},
    traits::object_store::ObjectStore,
};

const MAX_OVERWRITE_ATTEMPTS: usize = 8;

impl dyn ObjectStore {
    /// Writes `bytes` to `key`, whatever its current version.
    pub(crate) async fn overwrite_object(&self, key: &str, bytes: Bytes) -> Result<()> {
        for _ in 0..MAX_OVERWRITE_ATTEMPTS {
            let version = self.get_object(key).await?.map(|object| object.version);
            if self.put_object(key, bytes.clone(), version.as_deref()).await?.is_some() {
                return Ok(());
            }
        }
        Err(Error::Retryable("other writers keep changing the same object"))
    }

    /// Loads the state object at `key`, with its version.
    pub(crate) async fn get_versioned_json<T: Persist<Schema: DeserializeOwned>>(
        &self,
        key: &str,
    ) -> Result<Option<(T, Text)>> {
        let Some(object) = self.get_object(key).await? else { return Ok(None) };
        let value = T::from_schema(schema::from_json(key, &object.bytes, FORMAT_VERSION)?);
        Ok(Some((value, object.version)))
    }

    pub(crate) async fn get_json<T: Persist<Schema: DeserializeOwned>>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get_versioned_json(key).await?.map(|(value, _version)| value))
    }

    /// Like [`Self::get_json`], but treats a corrupt object as missing.
    pub(crate) async fn get_json_if_valid<T: Persist<Schema: DeserializeOwned>>(&self, key: &str) -> Result<Option<T>> {
        match self.get_json(key).await {
            Err(Error::Corrupt { .. }) => Ok(None),
            result => result,
        }
    }

    /// Applies `modify` to the state object at `key`, and returns the stored result.
    ///
    /// `modify` is called again after a concurrent write. It receives the default if the object is missing or corrupt.
    pub(crate) async fn update_json<T>(&self, key: &str, modify: impl Fn(&mut T)) -> Result<T>
    where
        T: Persist<Schema: Serialize + DeserializeOwned> + Clone + Default + PartialEq,
    {
        loop {
            let (old_value, version) = match self.get_versioned_json::<T>(key).await {
                Err(Error::Corrupt { .. }) => (None, self.get_object(key).await?.map(|object| object.version)),
                result => result?.unzip(),
            };
            let mut new_value = old_value.clone().unwrap_or_default();
            modify(&mut new_value);
            if old_value.as_ref() == Some(&new_value) {
                return Ok(new_value);
            }
            if self.put_object(key, encode_json(&new_value)?, version.as_deref()).await?.is_some() {
                return Ok(new_value);
            }
        }
    }
}

pub(super) fn encode_json<T: Persist<Schema: Serialize>>(value: &T) -> Result<Bytes> {
    Ok(schema::to_json(FORMAT_VERSION, &value.to_schema())?.into())
}
