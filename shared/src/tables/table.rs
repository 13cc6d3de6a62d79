//! The names of the tables and of their secondary indexes.

use strum::VariantArray;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(const_into_str)]
pub enum Table {
    #[strum(serialize = "inventory_endpoints")]
    Endpoints,
    #[strum(serialize = "inventory_runs")]
    Runs,
    #[strum(serialize = "inventory_current")]
    Current,
    #[strum(serialize = "inventory_history")]
    History,
    #[strum(serialize = "inventory_packages")]
    Packages,
    #[strum(serialize = "exposure_findings")]
    Findings,
}

/// A secondary index, which queries a table across machines.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(const_into_str)]
pub enum TableIndex {
    #[strum(serialize = "by_last_whole_run")]
    Fleet,
    #[strum(serialize = "by_time")]
    Day,
    #[strum(serialize = "by_name")]
    Name,
    #[strum(serialize = "by_scope")]
    Scope,
    #[strum(serialize = "by_catalog_id")]
    Catalog,
}

/// The only partition key of [`TableIndex::Fleet`]. Every stream status has it.
pub const FLEET_PARTITION_KEY: &str = "all";

impl TableIndex {
    pub fn table(self) -> Table {
        match self {
            Self::Fleet => Table::Endpoints,
            Self::Day => Table::Runs,
            Self::Name | Self::Scope => Table::Packages,
            Self::Catalog => Table::Findings,
        }
    }

    pub fn list_for_table(table: Table) -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(move |index| index.table() == table)
    }
}
