//! Reads the top-level `name` and `version` of a JSON object that may be truncated after them.

use std::fmt;

use serde::{
    Deserializer as _,
    de::{IgnoredAny, MapAccess, Visitor},
};
use skep_shared::Text;

use crate::{CollectedPackage, text::decode_text};

/// Returns the package that the start of a `package.json` or pnpm index file names. Its version may be empty.
pub fn parse_package_identity(json_prefix: &[u8]) -> Option<CollectedPackage> {
    Some(read_identity_fields(json_prefix)).filter(|package| !package.name.is_empty())
}

/// Like [`parse_package_identity`], but the name may be empty too.
pub fn read_identity_fields(json_prefix: &[u8]) -> CollectedPackage {
    let mut package = CollectedPackage::default();
    // The fields that precede a syntax error or the end of the input are still valid.
    let _ =
        serde_json::Deserializer::from_str(&decode_text(json_prefix)).deserialize_map(IdentityVisitor(&mut package));
    package
}

struct IdentityVisitor<'a>(&'a mut CollectedPackage);

impl<'de> Visitor<'de> for IdentityVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self(package) = self;
        while (package.name.is_empty() || package.version.is_empty())
            && let Some(key) = fields.next_key::<Text>()?
        {
            match key.as_str() {
                "name" => package.name = fields.next_value()?,
                "version" => package.version = fields.next_value()?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_top_level_fields_of_truncated_object_are_read() {
        let json = br#"{"author":{"name":"Ana"},"version":"1.2.3","name":"fern-pad","files":{"ind"#;
        assert_eq!(parse_package_identity(json), Some(CollectedPackage::new("fern-pad", "1.2.3")));
    }
}
