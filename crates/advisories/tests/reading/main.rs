//! Parses lists and matches them against one package at a time.

mod aliases;
mod free_text;
mod lists;
mod precision;
mod properties;
mod published_formats;
mod ranges;
mod records;
mod responses;

use skep_advisories::{AdvisoryList, ListFiles, MatchConfidence, Matcher};
use skep_shared::{
    PackageVersion, State,
    tables::{PackageItem, SeenTimes},
};

/// Parses `bytes` as a file, at the time 2027-01-01.
fn parse_list(bytes: impl AsRef<[u8]>) -> Matcher {
    AdvisoryList::parse(&ListFiles::from_file("list", bytes.as_ref()), None, "2027-01-01T00:00:00Z".parse().unwrap())
        .unwrap()
        .into()
}

/// The result of matching a package, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum MatchLevel {
    Exact,
    Possible,
    Mention,
    Nothing,
}

/// Matches a `package` of the form `[ecosystem:]name@version`. The default ecosystem is npm.
fn match_package(matcher: &Matcher, package: &str) -> MatchLevel {
    let (ecosystem, rest) = package.split_once(':').unwrap_or(("npm", package));
    let (name, version) = rest.rsplit_once('@').unwrap();
    match_requested_package(matcher, PackageVersion { ecosystem, name, version }, "")
}

/// Matches a `package` that a manifest or a configuration requested as `requested_spec`.
fn match_requested_package(matcher: &Matcher, package: PackageVersion<&str>, requested_spec: &str) -> MatchLevel {
    let PackageVersion { ecosystem, name, version } = package;
    let item = PackageItem {
        has_lifecycle_scripts: false,
        qualifier: Default::default(),
        interruptions: Default::default(),
        catalog_ids: Vec::new(),
        ecosystem: ecosystem.into(),
        normalized_name: name.into(),
        version: version.into(),
        state: State::Present,
        seen: SeenTimes { first_seen: Default::default(), seen_by_outcomes: Vec::new(), last_seen: None },
        evidence_counts: Default::default(),
        location_count: 1,
        paths: Vec::new(),
        owners: Vec::new(),
        requests: Vec::new(),
        titles: Vec::new(),
    };
    let result = matcher.match_package(ecosystem, &item.qualifier, &item.compute_aliases(requested_spec));
    match result.matches.iter().map(|advisory_match| advisory_match.confidence).min() {
        Some(MatchConfidence::Possible) => MatchLevel::Possible,
        Some(_) => MatchLevel::Exact,
        None if result.mention.is_some() => MatchLevel::Mention,
        None => MatchLevel::Nothing,
    }
}

/// Each case is a list and space-separated packages. A package's prefix is its expected level: none for `Exact`, `?`
/// for `Possible`, `~` for `Mention` and `!` for `Nothing`.
#[track_caller]
fn assert_match_levels(cases: &[(&str, &str)]) {
    let mut failures = Vec::new();
    for (text, packages) in cases {
        let matcher = parse_list(text);
        for package in packages.split(' ') {
            let expected = match package.as_bytes()[0] {
                b'?' => MatchLevel::Possible,
                b'~' => MatchLevel::Mention,
                b'!' => MatchLevel::Nothing,
                _ => MatchLevel::Exact,
            };
            let actual = match_package(&matcher, package.trim_start_matches(['?', '~', '!']));
            if actual != expected {
                failures.push(format!("{package} is {actual:?} in {text:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
