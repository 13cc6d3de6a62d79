//! Package identity: how ecosystems, names and versions are normalized, qualified and aliased.

mod aliases;
mod names;
mod package;
mod qualifier;

pub(crate) use self::aliases::list_aliases;
pub use self::{
    aliases::{
        AliasKind, ECOSYSTEM_SEARCH_KEY, NameIndexEntry, PackageAlias, list_reported_and_resolved_names,
        parse_pinned_version, resolve_published_name,
    },
    names::{
        CARGO_ECOSYSTEM, SCANNED_ECOSYSTEMS, join_namespace, list_index_names, matches_any_ecosystem,
        matches_ecosystem, normalize_ecosystem, normalize_name, parse_known_ecosystem, parse_npm_scope,
        to_advisory_ecosystems, to_index_name, to_name_or_scope_search_key, to_scope_search_key, to_search_key,
        to_short_extension_name,
    },
    package::PackageVersion,
    qualifier::{Launcher, Qualifier},
};
