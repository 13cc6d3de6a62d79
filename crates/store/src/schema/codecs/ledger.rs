//! A stream's ledger. Formats 1 and 2 store observations in one list, and later formats in blocks.

use std::{collections::BTreeSet, convert::identity};

use serde::de::DeserializeOwned;
use skep_shared::{Text, ledger::Ledger, record::Observation};

use crate::{
    error::{Corruption, Error, Result},
    schema::{
        Persist,
        current::{
            ledger as current,
            observation_blocks::{self, ObservationBlock},
        },
        encoding::{pack, parse_postcard, unpack},
        migrations::{v1, v2, v3, v4},
    },
};

const MAGIC: &[u8] = b"skep-ledger";
const FORMAT_VERSION: u32 = 5;

pub(crate) fn encode(ledger: &Ledger) -> Result<Vec<u8>> {
    let schema = current::Ledger {
        stream: ledger.stream().to_schema(),
        observations: observation_blocks::encode(ledger.all_observations())?,
        outcome_histories: ledger.outcome_histories().to_schema(),
        overrides: ledger.overrides().to_schema(),
        excluded_chunks: ledger.excluded_chunks.to_schema(),
        account_removed_at: ledger.account_removed_at,
    };
    pack(MAGIC, FORMAT_VERSION, &schema)
}

/// Returns `true` unless `bytes` have the current format. An earlier one omits data that the current projection needs.
pub(crate) fn is_outdated(bytes: &[u8]) -> bool {
    !bytes.starts_with(&[MAGIC, &FORMAT_VERSION.to_le_bytes()].concat())
}

/// If `package_names` is set, the result may omit the observations of other packages.
pub(crate) fn decode(key: &str, bytes: &[u8], package_names: Option<&BTreeSet<Text>>) -> Result<Ledger> {
    let (format_version, payload) = unpack(key, MAGIC, FORMAT_VERSION, bytes)?;
    match format_version {
        1 => decode_v2(key, parse_postcard::<v1::Ledger>(key, &payload)?.into()),
        2 => decode_v2(key, parse_postcard(key, &payload)?),
        3 => {
            let schema = v4::Ledger::from(parse_postcard::<v3::Ledger<_>>(key, &payload)?).into();
            decode_blocks::<v4::Observation>(key, schema, package_names, Observation::redact_credentials)
        }
        4 => {
            let schema = parse_postcard::<v4::Ledger<_>>(key, &payload)?.into();
            decode_blocks::<v4::Observation>(key, schema, package_names, identity)
        }
        _ => decode_blocks::<current::Observation>(key, parse_postcard(key, &payload)?, package_names, identity),
    }
}

fn decode_v2(key: &str, ledger: v2::Ledger) -> Result<Ledger> {
    let mut schema: current::Ledger<Vec<v4::Observation>> = v4::Ledger::from(v3::Ledger::from(ledger)).into();
    let observations =
        std::mem::take(&mut schema.observations).into_iter().map(|stored| Observation::from_schema(stored.into()));
    build_ledger(key, schema, observations.map(Observation::redact_credentials).collect())
}

/// `upgrade` converts each observation to what the current parser would produce from its line.
fn decode_blocks<Stored: DeserializeOwned + Into<current::Observation>>(
    key: &str,
    mut schema: current::Ledger<Vec<ObservationBlock>>,
    package_names: Option<&BTreeSet<Text>>,
    upgrade: fn(Observation) -> Observation,
) -> Result<Ledger> {
    let decoded = observation_blocks::decode::<Stored>(key, &schema.observations, package_names)?;
    let (indexes, observations): (Vec<_>, _) =
        decoded.into_iter().map(|(index, observation)| (index, upgrade(observation))).unzip();
    if package_names.is_some() {
        for history in schema.outcome_histories.values_mut() {
            let ranges = &mut history.ranges_by_observation;
            *ranges = indexes.iter().map_while(|&index| ranges.get(index).cloned()).collect();
        }
    }
    build_ledger(key, schema, observations)
}

/// `observations` replaces the encoded ones in `schema`.
fn build_ledger<Encoded>(
    key: &str,
    schema: current::Ledger<Encoded>,
    observations: Vec<Observation>,
) -> Result<Ledger> {
    let mut ledger = Ledger::from_stored(
        Persist::from_schema(schema.stream),
        Persist::from_schema(schema.overrides),
        observations.into_iter().collect(),
        Persist::from_schema(schema.outcome_histories),
    )
    .ok_or_else(|| Error::corrupt_with_source(key, Corruption::InconsistentLedger))?;
    ledger.excluded_chunks = Persist::from_schema(schema.excluded_chunks);
    ledger.account_removed_at = schema.account_removed_at;
    Ok(ledger)
}
