//! Typed deserialization of TOML and YAML, whose parsers need many times the memory of their input.
//!
//! The size of the input is limited here. Both parsers limit its depth.

use serde::de::DeserializeOwned;

use crate::CollectError;

const MAX_INPUT_BYTES: usize = 1 << 20;

/// Includes the nodes that aliases expand to. With the parser's default limit, nested aliases cost 200 MB.
const MAX_YAML_NODES: usize = 20_000;

pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, CollectError> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(CollectError::TooLarge);
    }
    toml::from_str(text).map_err(|_| CollectError::Malformed { format: "TOML" })
}

pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T, CollectError> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(CollectError::TooLarge);
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: MAX_YAML_NODES, max_total_scalar_bytes: 4 * MAX_INPUT_BYTES },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|_| CollectError::Malformed { format: "YAML" })
}
