//! The npm packages in `deno.lock`, formats 1 to 5.

use serde::{Deserialize, de::IgnoredAny};
use skep_shared::Text;

use super::reference::strip_peer_suffix;
use crate::{
    CollectError, CollectedPackage, Collector,
    manifests::lock_file::{ParseResult, collect_packages, define_collector},
    syntax::{
        json::{Members, parse_json},
        npm::split_specifier,
    },
};

pub static COLLECTOR: Collector =
    define_collector("npm", "deno-lock", "deno", |_, bytes| collect_packages(bytes, parse_lock_file));

#[derive(Deserialize)]
struct Header {
    version: Option<Text>,
}

#[derive(Default, Deserialize)]
struct NpmField<T> {
    #[serde(default)]
    npm: T,
}

#[derive(Default, Deserialize)]
struct PackagesField<T> {
    #[serde(default)]
    packages: T,
}

/// Keyed by `name@version`, with a suffix for peer dependencies.
type Packages = Members<IgnoredAny>;

fn parse_lock_file(text: &str) -> ParseResult {
    let entries = match parse_json::<Header>(text)?.version.as_deref() {
        // Format 1 has only the URLs of remote modules.
        None => Packages::default(),
        Some("2") => parse_json::<NpmField<PackagesField<Packages>>>(text)?.npm.packages,
        Some("3") => parse_json::<PackagesField<NpmField<Packages>>>(text)?.packages.npm,
        Some("4" | "5") => parse_json::<NpmField<Packages>>(text)?.npm,
        Some(_) => return Err(CollectError::UnknownVersion),
    };
    let packages = entries.into_iter().map(|(key, _)| {
        let (name, version) =
            split_specifier(&key).ok_or(CollectError::Malformed { format: "Deno lock file syntax" })?;
        Ok(CollectedPackage::new(name, strip_peer_suffix(version)))
    });
    packages.collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn npm_packages_are_listed_without_peer_suffix() {
        assert_eq!(list_sample_packages("deno/code/app/deno.lock"), ["@moss/fern_ui@2.0.0", "fern-pad@1.2.3"]);
    }

    #[test]
    fn older_formats_nest_the_packages() {
        let format_2 = r#"{"version": "2", "npm": {"specifiers": {}, "packages": {"fern@1.0.0": {}}}}"#;
        let format_3 = r#"{"version": "3", "packages": {"specifiers": {}, "npm": {"fern@1.0.0": {}}}}"#;
        for text in [format_2, format_3] {
            assert_eq!(list_packages("/deno.lock", text), ["fern@1.0.0"]);
        }
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/deno.lock", r#"{"version": "6"}"#));
    }
}
