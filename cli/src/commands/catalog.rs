//! `skep catalog`: converts advisory lists to a scanner catalog. It opens a store only for a watched list.

use std::io::Write;

use anyhow::{Result, ensure};
use skep_advisories::catalog::{CatalogSchemaVersion, ScannerCatalog};
use strum::VariantArray;

use crate::{
    options::{ListSelectionArgs, create_enum_parser},
    output::{create_buffered_stdout, print_status},
    target::TargetArgs,
};

/// Write advisory lists as a catalog that the scanner accepts, for a deep scan
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep catalog bad-packages.csv > catalog.json
  skep catalog --watch worm > catalog.json
  bumblebee scan --profile deep --root ~ --exposure-catalog catalog.json 2>&1 | skep ingest -")]
pub struct CatalogArgs {
    #[command(flatten)]
    lists: ListSelectionArgs,

    /// 0.1.0 has only exact versions. 0.2.0 can list every version, and needs scanner v0.2.0 [default: 0.1.0, unless
    /// the list has a range or a name with no version]
    #[arg(long, value_parser = create_enum_parser(CatalogSchemaVersion::VARIANTS))]
    schema: Option<CatalogSchemaVersion>,
}

impl CatalogArgs {
    pub async fn run(self, target: &TargetArgs) -> Result<()> {
        let session = if self.lists.requires_store() {
            Some(target.resolve_target().await?.open_without_reconciliation().await?)
        } else {
            None
        };
        let mut list = self.lists.load_merged_list(session.as_ref().map(|session| &session.query_service)).await?;
        list.load_indexed_entries(None).map_err(skep_store::Error::from_index_error)?;
        ensure!(!list.entries.is_empty(), "it lists no packages");
        let ScannerCatalog { json, entry_count, warnings } = ScannerCatalog::new(&list, self.schema);
        for warning in warnings {
            print_status!("{warning}");
        }
        ensure!(entry_count > 0, "nothing is left that a catalog can express");
        let mut stdout = create_buffered_stdout();
        skep_output::export::write_json(&mut stdout, &json)?;
        writeln!(stdout)?;
        Ok(stdout.flush()?)
    }
}
