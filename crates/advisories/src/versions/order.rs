//! Orders versions by the rules of each ecosystem, and evaluates a bound as its package manager does.

use std::cmp::Ordering;

use itertools::{EitherOrBoth, Itertools};
use skep_shared::naming;

use super::operator::VersionOperator;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VersionScheme {
    /// The scheme of npm and Go.
    Semver,
    Pep440,
    /// The scheme of RubyGems, which also suits any other dotted version.
    Gem,
    Composer,
}

/// A segment after the release numbers. A word sorts before any number, and so before the release itself.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum VersionSegment {
    Word(String),
    Number(u64),
}

impl VersionScheme {
    pub fn from_ecosystem(ecosystem: &str) -> Self {
        match &*naming::normalize_ecosystem(ecosystem) {
            "npm" | "go" | "cargo" | "editor-extension" | "mcp" => Self::Semver,
            "pypi" => Self::Pep440,
            "packagist" => Self::Composer,
            _ => Self::Gem,
        }
    }

    /// Removes a leading `v`, build metadata, a gem's platform, and the revision of a formula or an extension
    /// directory.
    fn normalize_version(self, version: &str) -> &str {
        let version = version.trim();
        let version =
            version.strip_prefix(['v', 'V']).filter(|number| number.starts_with(char::is_numeric)).unwrap_or(version);
        let suffix_separators: &[char] = match self {
            Self::Gem => &['+', '_', ','],
            Self::Pep440 => &[],
            Self::Semver | Self::Composer => &['+'],
        };
        let version = version.split(suffix_separators).next().unwrap_or(version);
        let is_platform = |rest: &str| GEM_PLATFORM_PREFIXES.iter().any(|platform| rest.starts_with(platform));
        match version.split_once('-') {
            Some((release, suffix)) if self == Self::Gem && is_platform(suffix) => release,
            _ => version,
        }
    }

    pub(crate) fn is_orderable(self, version: &str) -> bool {
        self.compare(version, "0").is_some()
    }

    /// Returns `None` if `left` or `right` cannot be ordered.
    pub fn compare(self, left: &str, right: &str) -> Option<Ordering> {
        let left = self.normalize_version(left);
        let right = self.normalize_version(right);
        let compare_as_pep440 = || Some(left.parse::<pep440_rs::Version>().ok()?.cmp(&right.parse().ok()?));
        match self {
            // An MCP server may have a PyPI version, and an extension may have four numbers.
            Self::Semver => parse_semver(left)
                .zip(parse_semver(right))
                .map(|(left, right)| left.cmp(&right))
                .or_else(compare_as_pep440),
            Self::Pep440 => compare_as_pep440(),
            Self::Gem | Self::Composer => {
                let (left_numbers, left_suffix) = self.parse_segments(left)?;
                let (right_numbers, right_suffix) = self.parse_segments(right)?;
                let release_order = compare_padded(left_numbers, right_numbers, 0);
                Some(release_order.then_with(|| compare_padded(left_suffix, right_suffix, VersionSegment::Number(0))))
            }
        }
    }

    pub(super) fn is_same_version(self, expected: &str, installed: &str) -> bool {
        // A PyPI local version equals its public version, unless `expected` has a local part too.
        let installed = match installed.split_once('+') {
            Some((public_version, _)) if !expected.contains('+') => public_version,
            _ => installed,
        };
        expected.eq_ignore_ascii_case(installed) || self.compare(installed, expected) == Some(Ordering::Equal)
    }

    /// Returns `true` if `expected` is an abbreviation of `installed`: it has fewer than three numbers, or is a Go
    /// pseudo-version without its commit.
    pub(super) fn is_version_prefix(self, expected: &str, installed: &str) -> bool {
        let is_prefix_before = |separator: char| {
            let rest = self.normalize_version(installed).strip_prefix(self.normalize_version(expected));
            rest.is_some_and(|rest| rest.starts_with(separator))
        };
        let is_missing_commit = expected.contains('-') && is_prefix_before('-');
        is_missing_commit
            || matches!(self, Self::Semver | Self::Composer) && expected.split('.').count() < 3 && is_prefix_before('.')
    }

    pub(super) fn is_pre_release_of(self, bound: &str, installed: &str) -> bool {
        let is_release = has_wildcard(bound)
            || self.compare(bound, &parse_release_numbers(bound).iter().join(".")) == Some(Ordering::Equal);
        is_release
            && compare_padded(parse_release_numbers(bound), parse_release_numbers(installed), 0).is_eq()
            && self.compare(installed, &parse_release_numbers(installed).iter().join(".")) == Some(Ordering::Less)
    }

    /// Evaluates a bound as the package manager does. Returns `None` if the package manager uses version order alone,
    /// or rejects the bound.
    pub(super) fn matches_native_bound(self, operator: VersionOperator, bound: &str, installed: &str) -> Option<bool> {
        let bound = self.normalize_version(bound);
        let installed = self.normalize_version(installed);
        match (self, operator) {
            (Self::Semver, VersionOperator::NotEqual | VersionOperator::Compatible) => None,
            (Self::Semver, _) => {
                parse_semver(bound.trim_end_matches(['.', 'x', 'X', '*']))?;
                let operator = if operator == VersionOperator::Equal { String::new() } else { operator.to_string() };
                let range = nodejs_semver::Range::parse(format!("{operator}{bound}")).ok()?;
                Some(range.satisfies_with_prerelease(&parse_semver(installed)?, true))
            }
            (Self::Pep440, _) => {
                let specifier: pep440_rs::VersionSpecifier = format!("{operator}{bound}").parse().ok()?;
                Some(specifier.contains(&installed.parse().ok()?))
            }
            (Self::Composer, VersionOperator::Less) if self.is_pre_release_of(bound, installed) => Some(false),
            (Self::Gem | Self::Composer, _) => None,
        }
    }

    /// Splits `version` into its release numbers and the segments after them.
    fn parse_segments(self, version: &str) -> Option<(Vec<u64>, Vec<VersionSegment>)> {
        let mut segments = Vec::new();
        for ((is_digit, is_letter), token) in &version.chars().chunk_by(|c| (c.is_ascii_digit(), c.is_alphabetic())) {
            let token = token.collect::<String>().to_lowercase();
            match (self, is_digit, is_letter) {
                (_, true, _) => segments.push(VersionSegment::Number(token.parse().ok()?)),
                (Self::Composer, _, true) => segments.extend(parse_composer_stability(&token)?),
                (_, _, true) => segments.push(VersionSegment::Word(token)),
                (Self::Gem, ..) if token == "-" => segments.push(VersionSegment::Word("pre".into())),
                _ => {}
            }
        }
        let numbers = parse_release_numbers(version);
        let rest = segments.get(numbers.len()..)?.to_vec();
        (!numbers.is_empty()).then_some((numbers, rest))
    }
}

/// The prefixes of gem platform names.
const GEM_PLATFORM_PREFIXES: [&str; 9] = ["x86", "x64", "arm", "aarch", "universal", "java", "i386", "mswin", "mingw"];

/// Composer sorts dev, alpha, beta and RC before a release, and patches after it. Returns `Some(None)` for "stable",
/// and `None` for any other `word`, which names a branch.
fn parse_composer_stability(word: &str) -> Option<Option<VersionSegment>> {
    let pre_release = |rank: &str| Some(Some(VersionSegment::Word(rank.into())));
    match word {
        "dev" => pre_release("0"),
        "a" | "alpha" => pre_release("1"),
        "b" | "beta" => pre_release("2"),
        "rc" => pre_release("3"),
        "stable" => Some(None),
        "p" | "pl" | "patch" => Some(Some(VersionSegment::Number(1))),
        _ => None,
    }
}

/// Pads `version` with zeros to three numbers. Checks the numbers first, as `nodejs_semver` accepts more than npm does.
fn parse_semver(version: &str) -> Option<nodejs_semver::Version> {
    let (core, rest) = version.split_at(version.find('-').unwrap_or(version.len()));
    let missing_count = 2_usize.checked_sub(core.matches('.').count())?;
    if core.split('.').any(|number| number.parse::<u64>().is_err()) {
        return None;
    }
    nodejs_semver::Version::parse(format!("{core}{}{rest}", ".0".repeat(missing_count))).ok()
}

/// Compares `left` and `right` lexicographically, after padding the shorter one with `zero`.
pub(super) fn compare_padded<T: Ord + Clone>(left: Vec<T>, right: Vec<T>, zero: T) -> Ordering {
    let pairs = left.into_iter().zip_longest(right).map(|pair| EitherOrBoth::or(pair, zero.clone(), zero.clone()));
    pairs.map(|(left, right)| left.cmp(&right)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Returns the dotted numbers at the start of `version`.
pub(super) fn parse_release_numbers(version: &str) -> Vec<u64> {
    let version = version.trim().trim_start_matches(['v', 'V']);
    let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
    version[..end].split('.').map_while(|number| number.parse().ok()).collect()
}

/// Returns the PEP 440 epoch, which outranks every other number, and the major version.
pub(crate) fn parse_epoch_and_major(version: &str) -> Option<(u64, u64)> {
    let (epoch, release) = version.split_once('!').unwrap_or(("0", version));
    Some((epoch.trim().parse().ok()?, *parse_release_numbers(release).first()?))
}

pub(super) fn has_wildcard(version: &str) -> bool {
    version.ends_with(".x") || version.ends_with(".X") || version.ends_with(".*")
}

/// Returns a key that sorts versions of any scheme by their numbers, for display.
pub fn compute_sort_key(version: &str) -> (Vec<u64>, &str) {
    (version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect(), version)
}

/// Returns `true` if `left` and `right` have equally many numbers, and both or neither start with a year.
pub(crate) fn has_same_format(left: &str, right: &str) -> bool {
    const MIN_YEAR: u64 = 1990;
    let get_format = |version| {
        let numbers = parse_release_numbers(version);
        (numbers.len(), numbers.first().is_some_and(|&first| first >= MIN_YEAR))
    };
    get_format(left) == get_format(right)
}
