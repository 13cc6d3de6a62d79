//! The fleet's package index. An index of another format is ignored, and rebuilt from the ledgers.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, Text, Time, tables};

use super::records::{EvidenceKind, Launcher};
use crate::{
    error::Result,
    schema::{
        Persist,
        encoding::{pack, unpack_cache},
        persisted,
    },
};

const MAGIC: &[u8] = b"skep-packages";
const FORMAT_VERSION: u32 = 3;

#[derive(Serialize, Deserialize)]
struct FleetPackageIndex {
    updated_at: Option<Time>,
    endpoints: BTreeMap<EndpointId, (u32, Text)>,
    /// Sorted, so that building the map is fast.
    variants: Vec<(PackageVariant, EndpointBitmaps)>,
}

pub(crate) fn encode(index: &tables::FleetPackageIndex) -> Result<Vec<u8>> {
    let variants = index.variants.iter().map(|(variant, bitmaps)| (variant.to_schema(), bitmaps.to_schema())).collect();
    let schema = FleetPackageIndex { updated_at: index.updated_at, endpoints: index.endpoints.clone(), variants };
    pack(MAGIC, FORMAT_VERSION, &schema)
}

pub(crate) fn decode(key: &str, bytes: &[u8]) -> Option<tables::FleetPackageIndex> {
    let FleetPackageIndex { updated_at, endpoints, variants } = unpack_cache(key, MAGIC, FORMAT_VERSION, bytes)?;
    let variants = variants.into_iter().map(Persist::from_schema).collect();
    Some(tables::FleetPackageIndex { updated_at, endpoints, variants })
}

persisted! {
    struct PackageVariant for tables::PackageVariant {
        ecosystem as "ecosystem": Text,
        name as "name": Text,
        launcher as "launcher": Option<Launcher>,
        version as "version": Text,
        requested_spec as "requested_spec": Text,
        titles as "titles": Vec<Text>,
        evidence as "evidence": Vec<EvidenceKind>,
        has_lifecycle_scripts as "has_lifecycle_scripts": bool,
        is_only_in_cache as "only_in_cache": bool,
    }
}

persisted! {
    struct EndpointBitmaps for tables::EndpointBitmaps {
        current as "now": RoaringBitmap,
        past as "earlier": RoaringBitmap,
        first_seen as "first_seen": Time,
        first_endpoint_index as "first": Option<u32>,
    }
}
