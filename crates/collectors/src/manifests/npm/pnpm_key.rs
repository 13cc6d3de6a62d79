//! Derives a package from an entry in the `packages` section of a pnpm lock file.
//!
//! | Format | Key of a registry package | Key of another package |
//! |---|---|---|
//! | 5 | `/name/1.0.0_peer@2.0.0` | its location; the entry has the name |
//! | 6 | `/name@1.0.0(peer@2.0.0)` | its location; the entry has the name |
//! | 9 and later | `name@1.0.0` or `name@registry:1.0.0` | `name@location` |

use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use super::reference::{classify_reference, strip_peer_suffix};
use crate::{
    CollectError, CollectedPackage,
    text::{is_hex, starts_with_digit},
};

/// The protocols of runtimes and tools that pnpm installs from elsewhere than an npm registry.
const TOOL_PROTOCOLS: [&str; 5] = ["runtime", "tool", "aqua", "gh-release", "crate"];

/// The fields that an entry has if its key lacks the name or the version.
#[derive(Default, Deserialize)]
pub struct Entry {
    pub name: Option<Text>,
    pub version: Option<Text>,
}

/// Returns `None` if the entry is not an npm package.
pub fn parse_entry(key: &str, entry: &Entry) -> Result<Option<CollectedPackage>, CollectError> {
    let (name, reference) = match (entry.name.as_deref(), split_key(key)) {
        (Some(name), Some((key_name, reference))) if name == key_name => (name, reference),
        (Some(name), _) => (name, key),
        (None, Some(name_and_reference)) => name_and_reference,
        // A directory's manifest may have no name.
        (None, None) if key.starts_with("file:") => return Ok(None),
        (None, None) => return Err(CollectError::Malformed { format: "pnpm package key syntax" }),
    };
    let (protocol, unqualified_reference) = reference.split_once(':').unwrap_or(("", reference));
    if TOOL_PROTOCOLS.contains(&protocol) {
        return Ok(None);
    }
    let source =
        classify_reference(name, reference).or_else(|| ends_with_commit(reference).then_some(PackageSource::Git));
    let version = match &entry.version {
        Some(version) => version,
        None if source.is_none() && starts_with_digit(unqualified_reference) => {
            strip_peer_suffix(unqualified_reference)
        }
        None => "",
    };
    Ok(Some(CollectedPackage::with_source(name, version, source)))
}

/// Returns the name and version that the scanner reports for the entry of a local directory, which it splits as if it
/// were a registry package's.
pub fn spell_like_scanner<'a>(key: &'a str, entry: &'a Entry) -> Option<(&'a str, &'a str)> {
    let key = key.split('(').next()?;
    let is_version = |text: &str| starts_with_digit(text) || text.starts_with(['v', 'V']);
    let slash_index = if key.starts_with('@') { key.match_indices('/').nth(1) } else { key.rmatch_indices('/').next() };
    key.rsplit_once('@')
        .filter(|(name, version)| !name.is_empty() && is_version(version))
        .or_else(|| slash_index.map(|(index, _)| (&key[..index], &key[index + 1..])))
        .or_else(|| entry.name.as_deref().zip(entry.version.as_deref()))
}

/// Splits `key` at the first `@` or `/` after the name.
fn split_key(key: &str) -> Option<(&str, &str)> {
    let key = key.trim_prefix('/');
    let scope_end = if key.starts_with('@') { key.find('/')? + 1 } else { 0 };
    let name_end = scope_end + key[scope_end..].find(['@', '/'])?;
    let name = &key[..name_end];
    (!name.is_empty() && !name.contains(':')).then(|| (name, &key[name_end + 1..]))
}

fn ends_with_commit(reference: &str) -> bool {
    let is_commit = |text: &str| text.len() == 40 && is_hex(text);
    strip_peer_suffix(reference.rsplit('/').next().unwrap_or(reference)).split('#').any(is_commit)
}
