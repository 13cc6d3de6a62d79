//! Reads `manifest.name` and `manifest.version` from the data of a v11 index entry.
//!
//! The data is MessagePack with msgpackr's record extension, which general decoders do not support: `D4 72 ID` and an
//! array of keys define a record type and begin an instance of it, and a later byte `ID` begins another instance.

use std::{collections::HashMap, rc::Rc};

use crate::CollectedPackage;

const MAX_DEPTH: usize = 32;

/// Returns `None` if `data` has no manifest with a name. `data` may be truncated after the manifest.
pub fn parse_manifest(data: &[u8]) -> Option<CollectedPackage> {
    let mut decoder = Decoder { input: data, record_types: HashMap::new(), package: CollectedPackage::default() };
    decoder.read_value(Position::Root, 0);
    Some(decoder.package).filter(|package| !package.name.is_empty())
}

/// The position of a value in the entry.
#[derive(Clone, Copy)]
enum Position {
    Root,
    Manifest,
    Other,
}

enum Token<'a> {
    String(&'a str),
    Array { len: usize },
    Map { len: usize },
    Record { keys: Rc<[&'a str]> },
    Scalar,
}

struct Decoder<'a> {
    input: &'a [u8],
    record_types: HashMap<u8, Rc<[&'a str]>>,
    package: CollectedPackage,
}

impl<'a> Decoder<'a> {
    /// Consumes one value, and returns its text if it is a string and `""` otherwise. `None` means invalid input.
    fn read_value(&mut self, position: Position, depth: usize) -> Option<&'a str> {
        if depth > MAX_DEPTH {
            return None;
        }
        match self.read_token(depth)? {
            Token::String(text) => return Some(text),
            Token::Scalar => {}
            Token::Array { len } => {
                for _ in 0..len {
                    self.read_value(Position::Other, depth + 1)?;
                }
            }
            Token::Map { len } => {
                for _ in 0..len {
                    let key = self.read_value(Position::Other, depth + 1)?;
                    self.read_field(position, key, depth + 1)?;
                }
            }
            Token::Record { keys } => {
                for key in keys.iter() {
                    self.read_field(position, key, depth + 1)?;
                }
            }
        }
        Some("")
    }

    fn read_field(&mut self, parent: Position, key: &str, depth: usize) -> Option<()> {
        match (parent, key) {
            (Position::Root, "manifest") => _ = self.read_value(Position::Manifest, depth)?,
            (Position::Manifest, "name") => self.package.name = self.read_value(Position::Other, depth)?.into(),
            (Position::Manifest, "version") => self.package.version = self.read_value(Position::Other, depth)?.into(),
            _ => _ = self.read_value(Position::Other, depth)?,
        }
        Some(())
    }

    fn read_token(&mut self, depth: usize) -> Option<Token<'a>> {
        let marker = *self.input.split_off_first()?;
        Some(match marker {
            0x40..=0x7f if let Some(keys) = self.record_types.get(&marker) => Token::Record { keys: Rc::clone(keys) },
            0xd4 if self.input.starts_with(b"r") => self.read_record_definition(depth)?,
            0x80..=0x8f => Token::Map { len: usize::from(marker - 0x80) },
            0x90..=0x9f => Token::Array { len: usize::from(marker - 0x90) },
            0xa0..=0xbf => self.read_string(usize::from(marker - 0xa0))?,
            0xd9..=0xdb => {
                let len = self.read_length(1 << (marker - 0xd9))?;
                self.read_string(len)?
            }
            0xdc..=0xdd => Token::Array { len: self.read_length(2 << (marker - 0xdc))? },
            0xde..=0xdf => Token::Map { len: self.read_length(2 << (marker - 0xde))? },
            _ => {
                let payload_len = match marker {
                    0xc4..=0xc6 => self.read_length(1 << (marker - 0xc4))?, // binary
                    0xc7..=0xc9 => self.read_length(1 << (marker - 0xc7))?.checked_add(1)?, // extension
                    0xca..=0xd3 => 1 << (marker % 4),                       // number
                    0xd4..=0xd8 => 1 + (1 << (marker - 0xd4)),              // fixed-length extension
                    _ => 0,
                };
                self.input.split_off(..payload_len)?;
                Token::Scalar
            }
        })
    }

    fn read_record_definition(&mut self, depth: usize) -> Option<Token<'a>> {
        let &[_, id, array_marker] = self.input.split_off(..3)? else { return None };
        let key_count = match array_marker {
            0x90..=0x9f => usize::from(array_marker - 0x90),
            0xdc => self.read_length(2)?,
            _ => return None,
        };
        let keys: Rc<[_]> =
            (0..key_count).map(|_| self.read_value(Position::Other, depth + 1)).collect::<Option<_>>()?;
        self.record_types.insert(id, Rc::clone(&keys));
        Some(Token::Record { keys })
    }

    fn read_length(&mut self, byte_count: usize) -> Option<usize> {
        Some(self.input.split_off(..byte_count)?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte)))
    }

    fn read_string(&mut self, len: usize) -> Option<Token<'a>> {
        Some(Token::String(str::from_utf8(self.input.split_off(..len)?).unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifest_is_read_from_records() {
        let data = b"\xd4r\x40\x93\xa4size\xa8manifest\xa5files\xcd\x01\x00\
            \xd4r\x41\x94\xa7version\xa3bin\xa7engines\xa4name\xa51.2.3\xd4r\x42\x91\xa4name\xa1a\x42\xa1b\xa4fern\x81";
        assert_eq!(parse_manifest(data), Some(CollectedPackage::new("fern", "1.2.3")));
    }

    #[test]
    fn manifest_is_read_from_maps() {
        let data = b"\x81\xa8manifest\x82\xa4name\xd9\x04fern\xa7version\xa51.2.3";
        assert_eq!(parse_manifest(data), Some(CollectedPackage::new("fern", "1.2.3")));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        assert_eq!(parse_manifest(&b"\x91".repeat(100_000)), None);
        assert_eq!(parse_manifest(&b"\xd4r\x40\x91".repeat(100_000)), None);
    }
}
