//! The fleet's package index, as one object. It is a cache, and is rebuilt from the ledgers.

use std::sync::Arc;

use skep_shared::{Text, tables::FleetPackageIndex};

use crate::{
    error::Result, keys::PACKAGE_INDEX_KEY, schema::current::package_index, traits::object_store::ObjectStore,
};

#[derive(Clone, Copy)]
pub struct PackageIndexRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
}

impl PackageIndexRepository<'_> {
    /// Returns the index and its object version. A missing or unreadable index is empty.
    pub async fn load_package_index(self) -> Result<(FleetPackageIndex, Option<Text>)> {
        let Some(object) = self.objects.get_object(PACKAGE_INDEX_KEY).await? else { return Ok(Default::default()) };
        let index = package_index::decode(PACKAGE_INDEX_KEY, &object.bytes).unwrap_or_default();
        Ok((index, Some(object.version)))
    }

    /// Returns `false` after a concurrent write, whose index is at least as recent as that of `expected_version`.
    pub async fn save_package_index(self, index: &FleetPackageIndex, expected_version: Option<&str>) -> Result<bool> {
        let bytes = package_index::encode(index)?;
        Ok(self.objects.put_object(PACKAGE_INDEX_KEY, bytes.into(), expected_version).await?.is_some())
    }
}
