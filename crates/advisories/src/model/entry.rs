//! A list entry, which is the output of the structured parser, and its position in the input.

use std::{fmt, sync::Arc};

use skep_shared::{Text, alert::Advisory, naming, text::truncate_with_hash};

use crate::PackagePattern;

const MAX_DISPLAYED_PATH_BYTES: usize = 200;

/// Some versions of one package, or of every package in a scope.
#[derive(Clone, Debug, PartialEq)]
pub struct ListEntry {
    pub pattern: PackagePattern,
    pub advisory: Arc<Advisory>,
    pub location: SourceLocation,
    /// True for an entry of an OSV record, which spells the name as its registry does. In any other list, a person or a
    /// purl tool may have changed the letter case.
    pub has_registry_case: bool,
}

/// A file and line of a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceLocation {
    pub file: Arc<str>,
    /// Starts at 1. It is 0 if the input has no meaningful lines, as with HTML.
    pub line: u32,
    /// The list that a dismissal applies to: the name of a watched list, or else a hash of the file.
    pub dismissal_scope: Arc<str>,
}

impl ListEntry {
    /// Returns the advisory's id and aliases, in upper case.
    pub fn advisory_ids(&self) -> impl Iterator<Item = Text> {
        [&self.advisory.id]
            .into_iter()
            .chain(&self.advisory.aliases)
            .filter(|id| !id.is_empty())
            .map(Text::to_uppercase)
    }

    /// Creates an entry with the advisory `id` and no source file.
    pub fn from_pattern(id: &str, pattern: PackagePattern) -> Self {
        Self {
            pattern,
            advisory: Advisory::from_id(id).into(),
            location: SourceLocation::default(),
            has_registry_case: false,
        }
    }

    /// Sets the pattern's ecosystem to `ecosystem`. Returns `true` if the entry applied to `ecosystem` before.
    pub(crate) fn restrict_to_ecosystem(&mut self, ecosystem: &str) -> bool {
        let previous_ecosystem = self.pattern.ecosystem.replace(ecosystem.into());
        naming::matches_ecosystem(previous_ecosystem.as_deref(), ecosystem)
    }

    /// Returns the normalized name or scope under which the entry is indexed.
    pub fn search_key(&self) -> Text {
        match self.pattern.wildcard_scope() {
            Some(scope) => naming::to_scope_search_key(&scope),
            None => naming::to_search_key(self.pattern.name.as_deref().unwrap_or_default()),
        }
    }

    /// Returns the advisory's id, or the file name if that id is empty.
    pub fn id_or_file_name(&self) -> &str {
        if self.advisory.id.is_empty() { self.location.file_name() } else { &self.advisory.id }
    }
}

impl SourceLocation {
    /// Returns the `dismissal_scope` of the watched list `name`. Stored decisions depend on this exact text.
    pub fn format_watchlist_scope(name: &str) -> Arc<str> {
        format!("watched as {name}").into()
    }

    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = truncate_with_hash(&self.file, MAX_DISPLAYED_PATH_BYTES);
        match self.line {
            0 => formatter.write_str(&file),
            line => write!(formatter, "{file}:{line}"),
        }
    }
}
