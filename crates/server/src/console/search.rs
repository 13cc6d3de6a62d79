//! Matching for the search box: a case-insensitive substring search, in which an empty term matches everything.

use skep_query::{EndpointCoverage, ExposureRow};
use skep_shared::Text;

/// Searches the machine's id, its owner, and its current and past hostnames.
pub fn matches_machine(search_term: &str, machine: &EndpointCoverage) -> bool {
    let owner = machine.owner();
    let past_hostnames = machine
        .streams
        .iter()
        .flat_map(|stream| &stream.status.hostname_intervals)
        .map(|interval| interval.hostname.as_str());
    matches_any(search_term, [machine.hostname(), &machine.endpoint_id, &owner].into_iter().chain(past_hostnames))
}

/// Searches the row's machine id, its current and past hostnames and owners, its package name and its paths.
pub fn matches_row(search_term: &str, row: &ExposureRow) -> bool {
    let ExposureRow { evidence, ownership, .. } = row;
    let owner = row.owner();
    let names = [
        &*evidence.hostname,
        &ownership.current_hostname,
        &row.endpoint_id,
        &owner,
        &ownership.device.owner,
        &row.normalized_name,
    ];
    let past_names = evidence.hostnames.iter().chain(&ownership.owners).map(Text::as_str);
    let paths = evidence.paths.iter().map(|path| path.source_file.as_str());
    matches_any(search_term, names.into_iter().chain(past_names).chain(paths))
}

pub fn matches_any<'a>(search_term: &str, texts: impl IntoIterator<Item = &'a str>) -> bool {
    if search_term.is_empty() {
        return true;
    }
    let search_term = search_term.to_lowercase();
    texts.into_iter().any(|text| text.to_lowercase().contains(&search_term))
}
