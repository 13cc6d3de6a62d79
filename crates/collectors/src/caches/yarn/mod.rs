//! Yarn's archives: the zip cache of Yarn 2 and later, and the offline mirror of Yarn 1.
//!
//! Both flatten `@SCOPE/NAME` to `@SCOPE-NAME` in file names. If nothing resolves that ambiguity, every possible name
//! is reported, so that the real one is never missing.

mod offline_mirror;
mod zip_cache;
mod zip_entries;

use std::fmt;

use crate::{Collector, FilePath, text::list_splits};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    zip_cache::find_collector(path).or_else(|| offline_mirror::find_collector(path))
}

#[derive(Clone, Copy)]
struct PackageName<'a> {
    /// Without the `@`.
    scope: Option<&'a str>,
    name: &'a str,
}

impl fmt::Display for PackageName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.scope {
            Some(scope) => write!(formatter, "@{scope}/{}", self.name),
            None => formatter.write_str(self.name),
        }
    }
}

/// Returns every package name that Yarn flattens to `slug`.
fn list_possible_names(slug: &str) -> impl Iterator<Item = PackageName<'_>> + Clone {
    let scoped_slug = slug.strip_prefix('@');
    let unscoped_name = scoped_slug.is_none().then_some(PackageName { scope: None, name: slug });
    list_splits(scoped_slug.unwrap_or_default(), "-")
        .map(|(scope, name)| PackageName { scope: Some(scope), name })
        .chain(unscoped_name)
}
