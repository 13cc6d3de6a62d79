//! One shard of the open rows for which alerts were raised.

use std::collections::BTreeMap;

use skep_shared::EndpointId;

use crate::{
    error::Result,
    model::alerts::AlertedRowsByEndpoint,
    schema::{
        Persist,
        encoding::{pack, parse_postcard, unpack},
        migrations::v4,
    },
};

const MAGIC: &[u8] = b"skep-alerted";
const FORMAT_VERSION: u32 = 5;

pub(crate) fn encode(shard: &AlertedRowsByEndpoint) -> Result<Vec<u8>> {
    pack(MAGIC, FORMAT_VERSION, &shard.to_schema())
}

pub(crate) fn decode(key: &str, bytes: &[u8]) -> Result<AlertedRowsByEndpoint> {
    let (format_version, payload) = unpack(key, MAGIC, FORMAT_VERSION, bytes)?;
    let schema = if format_version == FORMAT_VERSION {
        parse_postcard(key, &payload)?
    } else {
        let shard: BTreeMap<EndpointId, v4::AlertedRows> = parse_postcard(key, &payload)?;
        shard.into_iter().map(|(endpoint_id, rows)| (endpoint_id, rows.into())).collect()
    };
    Ok(Persist::from_schema(schema))
}

#[cfg(test)]
mod tests {
    use skep_shared::{Time, record::EvidenceKind};

    use super::*;

    #[test]
    fn ranks_of_format_4_keep_their_kind_of_evidence() {
        let key = (("npm", "fern-pad", "1.2.3"), (None::<&str>, None::<u32>), "");
        let strength = (true, 2_u32, 1_u32, Time::default(), (None::<Time>, None::<Time>));
        let shard = BTreeMap::from([("DEV-1", (7_u64, BTreeMap::from([(key, strength)])))]);

        let decoded = decode("key", &pack(MAGIC, 4, &shard).unwrap()).unwrap();
        let strength = decoded[&EndpointId::from("DEV-1")].rows.values().next().unwrap();
        assert_eq!(strength.highest_rank, EvidenceKind::Installed.rank());
        assert_eq!(strength.current_rank, EvidenceKind::Locked.rank());
    }
}
