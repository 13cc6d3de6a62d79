//! A parsed advisory list as rows, so that a user can check what the parser made of each line.

use skep_advisories::{AdvisoryList, SourceLocation};

use crate::{
    columns,
    columns::{Column, Tabular},
};

#[derive(Default)]
pub struct ParsedListRow {
    pub location: SourceLocation,
    /// `entry`, `unread`, `searched`, `withdrawn` or `indicator`.
    pub kind: &'static str,
    pub ecosystem: String,
    pub name: String,
    pub versions: String,
    pub catalog_id: String,
    pub severity: String,
    /// Empty for an entry. For every other kind: the line's text, or the warning.
    pub text: String,
}

impl ParsedListRow {
    /// Returns the entries first, and then the other kinds.
    pub fn from_list(list: &AdvisoryList) -> impl Iterator<Item = Self> {
        let entries = list.entries.iter().map(|entry| Self {
            location: entry.location.clone(),
            kind: "entry",
            ecosystem: entry.pattern.ecosystem.as_deref().unwrap_or_default().into(),
            name: entry.pattern.name.as_deref().unwrap_or_default().into(),
            versions: entry.pattern.versions.to_string(),
            catalog_id: entry.id_or_file_name().into(),
            severity: entry.advisory.severity.to_string(),
            text: String::new(),
        });
        let warnings = list.warnings.iter().map(|(location, warning)| Self::from_text("unread", location, warning));
        let searched_lines = list.skipped_lines().map(|line| Self::from_text("searched", &line.location, &line.quote));
        let withdrawals =
            list.withdrawn_advisories.iter().map(|(location, id)| Self::from_text("withdrawn", location, id));
        let indicators =
            list.non_package_indicators.iter().map(|(location, kind)| Self::from_text("indicator", location, kind));
        entries.chain(warnings).chain(searched_lines).chain(withdrawals).chain(indicators)
    }

    fn from_text(kind: &'static str, location: &SourceLocation, text: &impl ToString) -> Self {
        Self { location: location.clone(), kind, text: text.to_string(), ..Self::default() }
    }

    /// Formats an entry's package and versions, or returns the text of any other kind of row.
    pub fn format_description(&self) -> String {
        match (self.name.as_str(), self.ecosystem.as_str()) {
            ("", _) => self.text.clone(),
            (name, "") => format!("{name} {}", self.versions),
            (name, ecosystem) => format!("{ecosystem}:{name} {}", self.versions),
        }
    }
}

impl Tabular for ParsedListRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "file": &*row.location.file,
            "line": (row.location.line > 0).then_some(u64::from(row.location.line)),
            "kind": row.kind,
            "ecosystem": &*row.ecosystem,
            "name": &*row.name,
            "versions": &*row.versions,
            "catalog_id": &*row.catalog_id,
            "severity": &*row.severity,
            "text": &*row.text,
        )
    }
}
