//! A screen's URL, as parsed from a request or built for a link.
//!
//! Ids are always query parameters and never path segments, where a browser would interpret `..` and `/`.

use std::{collections::BTreeMap, fmt};

use axum::{extract::FromRequestParts, http::request::Parts};

#[derive(Clone)]
pub struct Link {
    pub path: String,
    query: BTreeMap<String, String>,
}

impl Link {
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), query: BTreeMap::new() }
    }

    pub fn for_machine(endpoint_id: &str) -> Self {
        Self::new("/machine").with("id", endpoint_id)
    }

    pub fn for_run(endpoint_id: &str, run_id: &str) -> Self {
        Self::new("/run").with("id", endpoint_id).with("run", run_id)
    }

    pub fn for_package(ecosystem: &str, name: &str) -> Self {
        Self::new("/package").with("ecosystem", ecosystem).with("name", name)
    }

    /// Formats the URL of a machine's rows for `package`, which list all of their paths.
    pub fn format_machine_package_url(endpoint_id: &str, package: &str) -> String {
        format!("{}#packages", Self::for_machine(endpoint_id).with("tab", "packages").with("find", package))
    }

    /// Returns the trimmed value of `parameter`, or an empty string if it is absent.
    pub fn get(&self, parameter: &str) -> &str {
        self.query.get(parameter).map_or("", |value| value.trim())
    }

    pub fn get_non_empty(&self, parameter: &str) -> Option<&str> {
        Some(self.get(parameter)).filter(|value| !value.is_empty())
    }

    /// Returns `true` if `parameter` has a value that is not blank.
    pub fn has(&self, parameter: &str) -> bool {
        !self.get(parameter).is_empty()
    }

    /// Returns `true` if the filter `parameter` is unset or equals `value`.
    pub fn matches_filter(&self, parameter: &str, value: &str) -> bool {
        self.get_non_empty(parameter).is_none_or(|selected_value| selected_value == value)
    }

    /// Returns `true` if the request is for the table `table_name` as CSV.
    pub fn requests_csv(&self, table_name: &str) -> bool {
        self.get("csv") == table_name
    }

    /// Returns a copy in which `parameter` is `value`. Parameters with an empty value are removed.
    pub fn with(&self, parameter: &str, value: &str) -> Self {
        let mut link = self.clone();
        link.query.insert(parameter.into(), value.into());
        link.query.retain(|_, value| !value.is_empty());
        link
    }
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let separator = if query.is_empty() { "" } else { "?" };
        write!(formatter, "{}{separator}{query}", self.path)
    }
}

impl<S: Sync> FromRequestParts<S> for Link {
    type Rejection = !;

    async fn from_request_parts(Parts { uri, .. }: &mut Parts, _state: &S) -> Result<Self, !> {
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Ok(Self { path: uri.path().into(), query })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_encoded_in_the_query() {
        assert_eq!(Link::for_machine("../a&b #c").to_string(), "/machine?id=..%2Fa%26b+%23c");
    }

    #[test]
    fn empty_value_removes_the_parameter() {
        assert_eq!(Link::for_machine("DEV-1").with("id", "").to_string(), "/machine");
    }

    #[test]
    fn unset_filter_matches_every_value() {
        assert!(Link::new("/").matches_filter("state", "present"));
    }

    #[test]
    fn set_filter_matches_only_its_value() {
        let link = Link::new("/").with("state", " present ");

        assert!(link.matches_filter("state", "present"));
        assert!(!link.matches_filter("state", "removed"));
    }
}
