//! Typed deserialization of JSON. `serde_json` limits the depth of each value that it does not skip.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use skep_shared::Text;

use crate::CollectError;

/// The members of a JSON object, including those with duplicate keys, which one side of a merge conflict may have.
pub struct Members<T>(pub Vec<(Text, T)>);

pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, CollectError> {
    serde_json::from_str(text).map_err(|_| CollectError::Malformed { format: "JSON of the expected structure" })
}

/// Like [`parse_json`], but accepts comments and trailing commas.
pub fn parse_jsonc<T: DeserializeOwned>(text: &str) -> Result<T, CollectError> {
    parse_json(&strip_comments(text)?)
}

/// Returns a copy of `text` with spaces in place of trailing commas and of `//`, `/* */` and `#` comments.
pub fn strip_comments(text: &str) -> Result<String, CollectError> {
    let mut json = text.to_owned();
    json_strip_comments::strip(&mut json).map_err(|_| CollectError::Malformed { format: "JSON" })?;
    Ok(json)
}

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> IntoIterator for Members<T> {
    type Item = (Text, T);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Members<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor(PhantomData))
    }
}

struct MembersVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for MembersVisitor<T> {
    type Value = Members<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
    }
}
