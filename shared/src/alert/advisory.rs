//! The metadata that a list provides about its packages.

use crate::{Text, Time, text::truncate_with_hash};

/// The prefixes of the ids that have a page on osv.dev.
const OSV_ID_PREFIXES: [&str; 6] = ["MAL-", "GHSA-", "PYSEC-", "GO-", "RUSTSEC-", "CVE-"];

const MAX_TITLE_BYTES: usize = 200;

/// A field that the list does not provide is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Advisory {
    pub id: Text,
    pub title: Text,
    pub severity: Text,
    pub aliases: Vec<Text>,
    pub published_at: Option<Time>,
}

impl Advisory {
    pub fn from_id(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    pub fn matches_id(&self, id: &str) -> bool {
        [&self.id].into_iter().chain(&self.aliases).any(|known_id| known_id.eq_ignore_ascii_case(id))
    }

    /// Returns the advisory's URL on osv.dev. The URL is built from `id`, so a list cannot link to an arbitrary page.
    pub fn format_osv_url(&self) -> Option<String> {
        let is_public = OSV_ID_PREFIXES.iter().any(|prefix| self.id.starts_with(prefix))
            && self.id.chars().all(|character| character.is_ascii_alphanumeric() || character == '-');
        is_public.then(|| format!("https://osv.dev/vulnerability/{}", self.id))
    }

    /// Formats the id, date, title and URL. Returns `None` if `id` is empty, or if there is neither a title nor a URL.
    pub fn format_summary_line(&self) -> Option<String> {
        let title = truncate_with_hash(&self.title, MAX_TITLE_BYTES);
        let description = match self.format_osv_url() {
            Some(url) if title.is_empty() => url,
            Some(url) => format!("{title} {url}"),
            None => title.into_owned(),
        };
        if self.id.is_empty() || description.is_empty() {
            return None;
        }
        let date =
            self.published_at.map(|Time(timestamp)| timestamp.strftime(" of %F").to_string()).unwrap_or_default();
        Some(format!("{}{date}: {description}", self.id))
    }
}
