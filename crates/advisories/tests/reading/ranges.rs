//! Compares range matching with the package managers.
//!
//! `ranges.jsonl` has random ranges, and the versions inside and outside each according to npm's semver 7.8 (with
//! pre-releases included), packaging 26.4, Ruby 3.1's RubyGems and composer/semver 3.3.

use serde::Deserialize;

use crate::{MatchLevel, match_package, parse_list};

#[derive(Deserialize)]
struct RangeCase {
    ecosystem: String,
    range: String,
    inside: Vec<String>,
    outside: Vec<String>,
}

impl RangeCase {
    fn match_version(&self, version: &str) -> MatchLevel {
        let Self { ecosystem, range, .. } = self;
        let name = if ecosystem == "packagist" { "moss/fern" } else { "fern" };
        let matcher = parse_list(format!("ecosystem,name,version\n{ecosystem},{name},\"{range}\"\n"));
        match_package(&matcher, &format!("{ecosystem}:{name}@{version}"))
    }

    /// Returns `true` if `version` is a bound plus a suffix, such as a pre-release. Advisories and package managers
    /// disagree on those.
    fn is_variant_of_bound(&self, version: &str) -> bool {
        let release_end = version.find(|c: char| !c.is_ascii_digit() && c != '.');
        release_end.is_some_and(|end| self.range.contains(version[..end].trim_end_matches('.')))
    }
}

fn load_cases() -> impl Iterator<Item = RangeCase> {
    include_str!("ranges.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

#[test]
fn version_inside_range_gives_a_row() {
    for case in load_cases() {
        for version in &case.inside {
            assert!(case.match_version(version) <= MatchLevel::Possible, "{version} in {}", case.range);
        }
    }
}

#[test]
fn version_outside_range_is_not_exact() {
    for case in load_cases() {
        for version in case.outside.iter().filter(|version| !case.is_variant_of_bound(version)) {
            assert_ne!(case.match_version(version), MatchLevel::Exact, "{version} in {}", case.range);
        }
    }
}
