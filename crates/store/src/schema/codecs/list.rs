//! A watched list: JSON that contains its files unmodified. Format 1 has only the entries that were parsed from them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use skep_shared::Text;

use crate::{
    error::{Error, Result},
    model::lists::StoredList,
    schema::{
        encoding::{parse_json, parse_json_version, to_json},
        migrations::v1,
    },
};

const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct ListFiles {
    #[serde(rename = "ecosystem")]
    ecosystem_filter: Option<Text>,
    #[serde(rename = "files")]
    files: Vec<ListFile>,
}

#[derive(Serialize, Deserialize)]
struct ListFile {
    #[serde(rename = "name")]
    name: String,
    #[serde(rename = "base64")]
    base64: String,
}

pub(crate) fn encode(list: &skep_advisories::ListFiles) -> Result<Vec<u8>> {
    let files = list
        .files
        .iter()
        .map(|(name, bytes)| ListFile { name: name.clone(), base64: BASE64_STANDARD.encode(bytes) })
        .collect();
    to_json(FORMAT_VERSION, &ListFiles { ecosystem_filter: list.ecosystem_filter.clone(), files })
}

pub(crate) fn decode(key: &str, json: &[u8]) -> Result<StoredList> {
    if parse_json_version(key, json, FORMAT_VERSION)? == 1 {
        let v1::AdvisoryList { entries } = parse_json(key, json)?;
        return Ok(StoredList::LegacyEntries(entries.into_iter().map(Into::into).collect()));
    }
    let list: ListFiles = parse_json(key, json)?;
    let mut files = Vec::new();
    for ListFile { name, base64 } in list.files {
        files.push((name, BASE64_STANDARD.decode(base64).map_err(|error| Error::corrupt_with_source(key, error))?));
    }
    Ok(StoredList::Files(skep_advisories::ListFiles { files, ecosystem_filter: list.ecosystem_filter }))
}
