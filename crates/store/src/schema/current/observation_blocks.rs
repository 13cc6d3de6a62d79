//! A ledger's observations, in separately compressed blocks. A reader that needs a few names decodes only their blocks.

use std::collections::BTreeSet;

use bytes::Bytes;
use itertools::Itertools;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use skep_shared::{Text, ledger, record};

use super::ledger::Observation;
use crate::{
    error::{Context, Result},
    schema::{
        Persist,
        encoding::parse_postcard,
        frame::{self, Checksum},
    },
};

/// The size of every block except the last. It is part of the stored format.
const OBSERVATIONS_PER_BLOCK: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct ObservationBlock {
    /// [`hash_name`] of each package name in the block, sorted.
    name_hashes: Vec<u16>,
    /// Postcard in a zstd frame.
    compressed: Bytes,
}

pub(crate) fn encode(observations: &ledger::ObservationSet) -> Result<Vec<ObservationBlock>> {
    observations.iter().chunks(OBSERVATIONS_PER_BLOCK).into_iter().map(Vec::from_iter).map(encode_block).collect()
}

/// Returns the observations of `package_names`, or all for `None`, each with its index in the ledger.
///
/// `Stored` is the type of an observation in the ledger's format.
pub(crate) fn decode<Stored: DeserializeOwned + Into<Observation>>(
    key: &str,
    blocks: &[ObservationBlock],
    package_names: Option<&BTreeSet<Text>>,
) -> Result<Vec<(usize, record::Observation)>> {
    let requested_hashes: Option<foldhash::HashSet<_>> =
        package_names.map(|names| names.iter().map(|name| hash_name(name)).collect());
    let mut observations = Vec::new();
    for (block_index, block) in blocks.iter().enumerate() {
        if let Some(hashes) = &requested_hashes
            && !block.name_hashes.iter().any(|hash| hashes.contains(hash))
        {
            continue;
        }
        let payload = frame::decompress(key, &block.compressed)?;
        let first_index = block_index * OBSERVATIONS_PER_BLOCK;
        for (index, observation) in (first_index..).zip(parse_postcard::<Vec<Stored>>(key, &payload)?) {
            let observation: Observation = observation.into();
            if package_names.is_none_or(|names| names.contains(&observation.location.normalized_name)) {
                observations.push((index, Persist::from_schema(observation)));
            }
        }
    }
    Ok(observations)
}

fn encode_block(observations: Vec<&record::Observation>) -> Result<ObservationBlock> {
    let names = observations.iter().map(|observation| &observation.location.normalized_name).dedup();
    let name_hashes = names.map(|name| hash_name(name)).sorted().dedup().collect();
    let stored_observations = observations.iter().map(|observation| observation.to_schema()).collect_vec();
    let payload = postcard::to_vec(&stored_observations).context("encode a ledger")?;
    Ok(ObservationBlock { name_hashes, compressed: frame::compress(&payload, Checksum::Omitted)?.into() })
}

fn hash_name(name: &str) -> u16 {
    crc32fast::hash(name.as_bytes()) as u16
}
