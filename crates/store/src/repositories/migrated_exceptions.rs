//! The qualifiers of the exceptions of format 3. They are derived from the tables, and derived again if lost.

use std::sync::Arc;

use skep_shared::{decision::AllowedPackage, erasure::ErasureIdentifiers};

use super::json_objects::encode_json;
use crate::{
    error::Result,
    keys::MIGRATED_EXCEPTIONS_KEY,
    model::decisions::MigratedExceptions,
    traits::{object_store::ObjectStore, purger::Purger},
};

#[derive(Clone, Copy)]
pub struct MigratedExceptionRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
}

impl MigratedExceptionRepository<'_> {
    /// Returns `None` if the exceptions have not been migrated, or if the object is corrupt.
    pub async fn load_migrated_exceptions(self) -> Result<Option<MigratedExceptions>> {
        self.objects.get_json_if_valid(MIGRATED_EXCEPTIONS_KEY).await
    }

    pub async fn save_migrated_exceptions(self, migrated: &MigratedExceptions) -> Result<()> {
        self.objects.overwrite_object(MIGRATED_EXCEPTIONS_KEY, encode_json(migrated)?).await
    }

    /// Removes the packages of `identifiers`. The rest is retained, as it cannot be derived without the erased machine.
    pub async fn erase_from_migrated_exceptions(
        self,
        identifiers: &ErasureIdentifiers,
        purger: &dyn Purger,
    ) -> Result<()> {
        let Some(mut migrated) = self.load_migrated_exceptions().await? else {
            return purger.purge_objects(MIGRATED_EXCEPTIONS_KEY).await;
        };
        for packages in migrated.allowed_packages.values_mut() {
            packages.retain(|AllowedPackage { package, .. }| {
                !identifiers.packages.contains(&(package.ecosystem.clone(), package.name.clone()))
            });
        }
        self.save_migrated_exceptions(&migrated).await?;
        purger.purge_old_versions(MIGRATED_EXCEPTIONS_KEY).await
    }
}
