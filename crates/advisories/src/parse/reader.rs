//! The entry point of parsing: unzips and decodes the files of a list, enforces size limits and assigns dismissal
//! scopes.

use std::{
    io::{Cursor, Read},
    sync::Arc,
};

use skep_shared::{Text, Time, text::content_hash_hex};

use super::{
    delimited,
    structured::{InputOrigin, StructuredParser, package_names::is_freeform_package_name},
};
use crate::{
    AdvisoryList, ListEntry, ListParseError, PackagePattern, ParseWarning, PatternError, SourceLocation, VersionSet,
};

const MAX_UNZIPPED_BYTES: u64 = 4 << 30;
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(crate) const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";

/// The unparsed files of a list. A watched list stores these, so that a later release can parse the same input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListFiles {
    /// The name and content of each file.
    pub files: Vec<(String, Vec<u8>)>,
    /// Restricts the list to one ecosystem, which also applies to entries that name none.
    pub ecosystem_filter: Option<Text>,
}

impl ListFiles {
    pub fn from_file(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { files: vec![(name.into(), bytes.into())], ecosystem_filter: None }
    }

    /// Returns the content of a download, which has one file.
    pub fn first_file_bytes(&self) -> &[u8] {
        self.files.first().map_or(&[], |(_, bytes)| bytes)
    }

    pub fn rename_files(&mut self, new_name: &str) {
        for (name, _) in &mut self.files {
            new_name.clone_into(name);
        }
    }

    /// Returns `true` if the file at `path`, inside a directory or a zip, should be parsed. A file that the user names
    /// directly is always parsed.
    pub fn is_list_candidate(path: &str) -> bool {
        let is_hidden = |component: &str| component.starts_with('.') && component != "." || component == "__MACOSX";
        let file_name = path.rsplit('/').next().unwrap_or(path).to_uppercase();
        let stem = [".MD", ".TXT", ".RST"]
            .iter()
            .find_map(|extension| file_name.strip_suffix(extension))
            .unwrap_or(&file_name);
        !path.split('/').any(is_hidden)
            && !["README", "LICENSE", "LICENCE", "NOTICE", "CONTRIBUTING", "CHANGELOG"].contains(&stem)
    }
}

impl AdvisoryList {
    /// Parses `source`. `watchlist_name` is set for a watched list. An advisory withdrawn by `now` gives no entries.
    pub fn parse(source: &ListFiles, watchlist_name: Option<&str>, now: Time) -> Result<Self, ListParseError> {
        let mut list = Self::default();
        for (name, bytes) in &source.files {
            let scope = watchlist_name
                .map_or_else(|| list.compute_dismissal_scope(bytes), SourceLocation::format_watchlist_scope);
            let location = SourceLocation { file: name.as_str().into(), line: 0, dismissal_scope: scope };
            if bytes.starts_with(ZIP_SIGNATURE) {
                list.parse_zip(location, bytes, now)?;
            } else {
                list.parse_file(location, bytes, now)?;
            }
        }
        if let Some(ecosystem) = &source.ecosystem_filter {
            list.restrict_to_ecosystem(ecosystem)?;
        }
        Ok(list)
    }

    /// Parses a query that a user typed. It is parsed like a file, except that no word in `text` is treated as prose.
    pub fn parse_query(text: &str) -> Result<Self, PatternError> {
        let text = text.trim();
        let mut list = Self::default();
        let location =
            SourceLocation { file: "".into(), line: 0, dismissal_scope: content_hash_hex(text.as_bytes()).into() };
        // At the epoch no withdrawal is effective, so a query matches every package that it names.
        StructuredParser::new(&mut list, location, InputOrigin::Query, Time::default())
            .parse_document(&delimited::decode_text(text.as_bytes()));
        if list.entries.is_empty() && is_freeform_package_name(text) {
            list.entries
                .push(ListEntry::from_pattern("", PackagePattern::new(None, Some(text), VersionSet::default())?));
        }
        Ok(list)
    }

    /// Hashes a file's text, ignoring its encoding, line endings and surrounding whitespace. Stored dismissals depend
    /// on this hash, so its input must not change.
    fn compute_dismissal_scope(&mut self, bytes: &[u8]) -> Arc<str> {
        let byte_hash = Arc::from(content_hash_hex(bytes));
        if bytes.starts_with(ZIP_SIGNATURE) {
            return byte_hash;
        }
        let canonical = format!("{}\n", delimited::decode_text(bytes).trim());
        if canonical.as_bytes() == bytes {
            return byte_hash;
        }
        let scope: Arc<str> = content_hash_hex(canonical.as_bytes()).into();
        self.legacy_dismissal_scopes.insert(scope.clone(), byte_hash);
        scope
    }

    fn parse_zip(&mut self, location: SourceLocation, bytes: &[u8], now: Time) -> Result<(), ListParseError> {
        let file = location.file.to_string();
        let invalid_zip = |cause: &dyn ToString| ListParseError::InvalidZip(file.clone(), cause.to_string());
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| invalid_zip(&error))?;
        if ["[Content_Types].xml", "mimetype"].iter().any(|name| archive.index_for_name(name).is_some()) {
            return Err(ListParseError::OfficeDocument(file));
        }
        let mut unzipped_bytes = 0;
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(|error| invalid_zip(&error))?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            if member.is_dir() || !ListFiles::is_list_candidate(&name) {
                continue;
            }
            let mut bytes = Vec::new();
            unzipped_bytes +=
                member.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| invalid_zip(&error))? as u64;
            if unzipped_bytes > MAX_UNZIPPED_BYTES {
                return Err(ListParseError::TooLarge(file));
            }
            self.parse_file(SourceLocation { file: format!("{file}/{name}").into(), ..location.clone() }, &bytes, now)?;
        }
        Ok(())
    }

    fn parse_file(&mut self, location: SourceLocation, bytes: &[u8], now: Time) -> Result<(), ListParseError> {
        let too_large = ListParseError::TooLarge(location.file.to_string());
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(too_large);
        }
        let text = delimited::decode_text(bytes);
        if text.contains('\0') || text.starts_with("%PDF") {
            self.warnings.push((location, ParseWarning::NotText));
        } else {
            StructuredParser::new(self, location, InputOrigin::File, now).parse_document(&text);
        }
        if self.is_over_entry_limit() { Err(too_large) } else { Ok(()) }
    }
}
