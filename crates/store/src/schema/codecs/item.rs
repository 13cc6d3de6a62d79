//! The item of any table. SQLite stores a variant's index, so variants are only appended.

use serde::{Deserialize, Serialize};
use skep_shared::tables;

use crate::schema::{
    Persist,
    current::items,
    migrations::{v2, v3, v4},
};

#[derive(Serialize, Deserialize)]
pub(crate) enum Item {
    Endpoints(Box<items::StreamStatusItem>),
    Runs(Box<items::RunItem>),
    Current(items::CurrentItem),
    History(items::HistoryItem),
    /// Only read, from SQLite.
    PackagesV2(v2::PackageItem),
    Findings(Box<items::FindingItem>),
    /// Only read, from SQLite.
    PackagesV3(v3::PackageItem),
    /// Only read, from SQLite.
    PackagesV4(v4::PackageItem),
    Packages(items::PackageItem),
}

impl Persist for tables::Item {
    type Schema = Item;

    fn to_schema(&self) -> Item {
        match self {
            Self::Endpoints(item) => Item::Endpoints(item.to_schema().into()),
            Self::Runs(item) => Item::Runs(item.to_schema().into()),
            Self::Current(item) => Item::Current(item.to_schema()),
            Self::History(item) => Item::History(item.to_schema()),
            Self::Packages(item) => Item::Packages(item.to_schema()),
            Self::Findings(item) => Item::Findings(item.to_schema().into()),
        }
    }

    fn from_schema(schema: Item) -> Self {
        match schema {
            Item::Endpoints(item) => tables::StreamStatusItem::from_schema(*item).into(),
            Item::Runs(item) => tables::RunItem::from_schema(*item).into(),
            Item::Current(item) => tables::CurrentItem::from_schema(item).into(),
            Item::History(item) => tables::HistoryItem::from_schema(item).into(),
            Item::Packages(item) => tables::PackageItem::from_schema(item).into(),
            Item::PackagesV2(item) => tables::PackageItem::from_schema(item.into()).into(),
            Item::PackagesV3(item) => tables::PackageItem::from_schema(item.into()).into(),
            Item::PackagesV4(item) => tables::PackageItem::from_schema(item.into()).into(),
            Item::Findings(item) => tables::FindingItem::from_schema(*item).into(),
        }
    }
}
