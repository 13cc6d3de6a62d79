//! A lazily parsed view of a JSON, TOML or YAML document.
//!
//! A [`Node`] borrows JSON text, so the unrelated parts of a large file cost no memory. It accepts all that Go's
//! `encoding/json`, and so the scanner, accepts: any nesting depth, duplicate keys and unpaired surrogates.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use crate::{
    CollectError,
    syntax::{
        json::strip_comments,
        tree::{parse_toml, parse_yaml},
    },
};

/// Removing comments copies the text, so a larger file must be strict JSON.
const MAX_COMMENTED_JSON_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub enum Syntax {
    /// With optional comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

#[derive(Clone, Copy)]
pub struct Node<'a>(&'a RawValue);

impl<'a> Node<'a> {
    /// Parses `text`. If it is not strict JSON, the node borrows its conversion, which is written to `buffer`.
    pub fn parse(text: &'a str, syntax: Syntax, buffer: &'a mut String) -> Result<Self, CollectError> {
        *buffer = match syntax {
            Syntax::Json if let Ok(root) = serde_json::from_str(text) => return Ok(Self(root)),
            Syntax::Json if text.len() > MAX_COMMENTED_JSON_BYTES => return Err(CollectError::TooLarge),
            Syntax::Json => strip_comments(text)?,
            Syntax::Toml => parse_toml::<Value>(text)?.to_string(),
            Syntax::Yaml => parse_yaml::<Value>(text)?.to_string(),
        };
        if buffer.trim().is_empty() {
            return Ok(Self(RawValue::NULL));
        }
        serde_json::from_str(buffer).map(Self).map_err(|_| CollectError::Malformed { format: "JSON" })
    }

    /// Returns the members of an object in order, with any duplicates. Any other value has none.
    pub fn list_members(self) -> Vec<(String, Self)> {
        self.0.deserialize_map(MembersVisitor).unwrap_or_default()
    }

    /// Returns `None` unless the node is an array.
    pub fn list_elements(self) -> Option<Vec<Self>> {
        Some(Vec::<&RawValue>::deserialize(self.0).ok()?.into_iter().map(Self).collect())
    }

    /// Returns `None` unless the node is a string.
    pub fn parse_string(self) -> Option<String> {
        LossyString::deserialize(self.0).ok().map(|LossyString(text)| text)
    }

    /// Returns a string's value, or the text of a number or a boolean.
    pub fn parse_scalar(self) -> Option<String> {
        let json = self.0.get();
        self.parse_string().or_else(|| (!json.starts_with(['{', '[', 'n'])).then(|| json.to_owned()))
    }
}

struct MembersVisitor;

impl<'a> Visitor<'a> for MembersVisitor {
    type Value = Vec<(String, Node<'a>)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((LossyString(key), value)) = object.next_entry()? {
            members.push((key, Node(value)));
        }
        Ok(members)
    }
}

/// A string in which an unpaired surrogate is replaced with U+FFFD. `serde_json` accepts one only in a byte string.
struct LossyString(String);

impl<'a> Deserialize<'a> for LossyString {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(LossyStringVisitor)
    }
}

struct LossyStringVisitor;

impl Visitor<'_> for LossyStringVisitor {
    type Value = LossyString;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<LossyString, E> {
        Ok(LossyString(String::from_utf8_lossy(bytes).into_owned()))
    }
}
