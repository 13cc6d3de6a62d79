//! Sets of versions, and the test for whether an installed version is in one.
//!
//! The `Display` output of a set is part of stored dismissal keys and exceptions, so it must not change.

use std::{cmp::Ordering, fmt};

use itertools::{Either, Itertools};
use skep_shared::Text;

use super::{
    operator::VersionOperator,
    order::{self, VersionScheme},
};

/// The confidence that a row is the requested package, highest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum MatchConfidence {
    Exact,
    /// The package has no version on disk, but its configuration requests this version.
    Pinned,
    Possible,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VersionSet {
    /// A version is in the set if it matches any rule.
    pub rules: Vec<VersionRule>,
    /// Part of the text could not be parsed, so any other version is a possible match.
    pub is_ambiguous: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VersionRule {
    Exact(Text),
    /// A version must satisfy every bound. A range with no bounds contains every version.
    Range(Vec<VersionBound>, RangeSemantics),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VersionBound(pub VersionOperator, pub Text);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RangeSemantics {
    /// The range is evaluated as the ecosystem's package manager would evaluate it.
    PackageManager,
    /// The range is evaluated by version order alone, as in OSV.
    VersionOrder,
    /// The text may not have been meant as a range.
    Heuristic,
}

impl Default for VersionSet {
    /// Returns the set of all versions.
    fn default() -> Self {
        Self { rules: vec![VersionRule::Range(Vec::new(), RangeSemantics::VersionOrder)], is_ambiguous: false }
    }
}

impl FromIterator<VersionSet> for VersionSet {
    /// Returns the union of `sets`, or [`Self::AMBIGUOUS`] if there are none.
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        let union = sets.into_iter().reduce(|mut union, set| {
            union.rules.extend(set.rules);
            Self { is_ambiguous: union.is_ambiguous || set.is_ambiguous, ..union }
        });
        union.unwrap_or(Self::AMBIGUOUS)
    }
}

impl VersionSet {
    pub const AMBIGUOUS: Self = Self { rules: Vec::new(), is_ambiguous: true };

    /// Returns the set that contains only `version`, which is not parsed.
    pub fn from_exact(version: &str) -> Self {
        Self { rules: vec![VersionRule::Exact(version.into())], is_ambiguous: false }
    }

    pub fn from_bounds(bounds: impl IntoIterator<Item = VersionBound>) -> Self {
        Self {
            rules: vec![VersionRule::Range(bounds.into_iter().collect(), RangeSemantics::VersionOrder)],
            is_ambiguous: false,
        }
    }

    /// Returns `true` if the set was parsed completely and without a heuristic.
    pub fn is_certain(&self) -> bool {
        !self.is_ambiguous
            && !self.rules.iter().any(|rule| matches!(rule, VersionRule::Range(_, RangeSemantics::Heuristic)))
    }

    pub fn matches_all_versions(&self) -> bool {
        self.rules.iter().any(VersionRule::is_unbounded)
    }

    /// Returns `true` if the set has every version, and no exact version or bounded range in it matches `installed`.
    pub fn matches_only_as_any_version(&self, ecosystem: &str, installed: &str) -> bool {
        let scheme = VersionScheme::from_ecosystem(ecosystem);
        self.matches_all_versions()
            && self.rules.iter().all(|rule| rule.is_unbounded() || rule.match_version(scheme, installed).is_none())
    }

    /// Returns `true` if a rule names exactly the version `installed`, as opposed to a range that contains it.
    pub fn has_exact_version(&self, ecosystem: &str, installed: &str) -> bool {
        let scheme = VersionScheme::from_ecosystem(ecosystem);
        self.rules.iter().any(|rule| {
            let is_single_version = match rule {
                VersionRule::Exact(_) => true,
                VersionRule::Range(bounds, _) => match &bounds[..] {
                    [VersionBound(VersionOperator::Equal, version)] => !order::has_wildcard(version),
                    [
                        VersionBound(VersionOperator::GreaterOrEqual, first),
                        VersionBound(VersionOperator::LessOrEqual, last),
                    ] => first == last,
                    _ => false,
                },
            };
            is_single_version && scheme.is_orderable(installed) && rule.match_version(scheme, installed).is_some()
        })
    }

    /// Returns `None` if `installed` is not in the set. An unknown or unorderable version is a possible match.
    pub fn match_version(&self, ecosystem: &str, installed: &str) -> Option<MatchConfidence> {
        let scheme = VersionScheme::from_ecosystem(ecosystem);
        let rule_confidence = self.rules.iter().filter_map(|rule| rule.match_version(scheme, installed)).min();
        rule_confidence
            .or_else(|| (self.is_ambiguous || !scheme.is_orderable(installed)).then_some(MatchConfidence::Possible))
    }
}

impl VersionRule {
    fn is_unbounded(&self) -> bool {
        matches!(self, Self::Range(bounds, _) if bounds.iter().all(VersionBound::is_zero_lower_bound))
    }

    /// Lists the rule's exact version, or the versions of its bounds.
    pub(crate) fn list_versions(&self) -> impl Iterator<Item = &str> {
        match self {
            Self::Exact(version) => Either::Left(std::iter::once(version.as_str())),
            Self::Range(bounds, _) => Either::Right(bounds.iter().map(|bound| bound.version().as_str())),
        }
    }

    fn match_version(&self, scheme: VersionScheme, installed: &str) -> Option<MatchConfidence> {
        match self {
            Self::Exact(version) if scheme.is_same_version(version, installed) => Some(MatchConfidence::Exact),
            Self::Exact(version) => scheme.is_version_prefix(version, installed).then_some(MatchConfidence::Possible),
            Self::Range(bounds, semantics) => {
                let mut confidence = if *semantics == RangeSemantics::Heuristic {
                    MatchConfidence::Possible
                } else {
                    MatchConfidence::Exact
                };
                for bound in bounds {
                    confidence = confidence.max(bound.match_version(scheme, *semantics, installed)?);
                }
                Some(confidence)
            }
        }
    }
}

impl VersionBound {
    pub(crate) fn operator(&self) -> VersionOperator {
        self.0
    }

    pub(crate) fn version(&self) -> &Text {
        &self.1
    }

    fn is_zero_lower_bound(&self) -> bool {
        self.operator() == VersionOperator::GreaterOrEqual
            && self.version().chars().all(|c| matches!(c, 'v' | '0' | '.'))
    }

    fn match_version(
        &self,
        scheme: VersionScheme,
        semantics: RangeSemantics,
        installed: &str,
    ) -> Option<MatchConfidence> {
        let Self(operator, version) = self;
        if self.is_zero_lower_bound() && scheme == VersionScheme::Semver {
            return Some(MatchConfidence::Exact);
        }
        let order_result = self.matches_by_order(scheme, installed);
        if semantics == RangeSemantics::VersionOrder {
            return order_result
                .map_or(Some(MatchConfidence::Possible), |is_inside| is_inside.then_some(MatchConfidence::Exact));
        }
        // Advisories and package managers disagree on the pre-releases of a bound.
        let is_borderline = match operator {
            VersionOperator::LessOrEqual => scheme.is_version_prefix(version, installed),
            VersionOperator::Greater | VersionOperator::Less | VersionOperator::NotEqual => false,
            _ => scheme.is_pre_release_of(version, installed),
        };
        match (scheme.matches_native_bound(*operator, version, installed).or(order_result), order_result) {
            (Some(true), _) => Some(MatchConfidence::Exact),
            (Some(false), Some(false) | None) if !is_borderline => None,
            _ => Some(MatchConfidence::Possible),
        }
    }

    /// Evaluates the bound by version order alone. Returns `None` if either version cannot be ordered.
    fn matches_by_order(&self, scheme: VersionScheme, installed: &str) -> Option<bool> {
        let Self(operator, version) = self;
        let numbers = order::parse_release_numbers(version);
        let has_wildcard = order::has_wildcard(version);
        let order =
            scheme.compare(installed, &if has_wildcard { numbers.iter().join(".") } else { version.to_string() })?;
        let has_same_prefix = |number_count: usize| {
            let installed = order::parse_release_numbers(installed).into_iter().chain(std::iter::repeat(0));
            numbers.iter().take(number_count).zip(installed).all(|(expected, installed)| *expected == installed)
        };
        let is_equal = if has_wildcard { has_same_prefix(numbers.len()) } else { order == Ordering::Equal };
        Some(match operator {
            VersionOperator::GreaterOrEqual => order.is_ge(),
            VersionOperator::Greater => order.is_gt(),
            VersionOperator::LessOrEqual => order.is_le() || is_equal,
            VersionOperator::Less => order.is_lt(),
            VersionOperator::Equal => is_equal && order.is_ge(),
            VersionOperator::NotEqual => !is_equal,
            VersionOperator::Caret => {
                let first_nonzero_index = numbers.iter().position(|&number| number > 0);
                order.is_ge() && has_same_prefix(first_nonzero_index.map_or(3, |index| index + 1))
            }
            VersionOperator::Tilde if scheme != VersionScheme::Composer => order.is_ge() && has_same_prefix(2),
            VersionOperator::Tilde | VersionOperator::Compatible => {
                order.is_ge() && has_same_prefix(numbers.len().max(2) - 1)
            }
        })
    }
}

impl fmt::Display for VersionRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(version) => formatter.write_str(version),
            Self::Range(bounds, _) if bounds.is_empty() => formatter.write_str("*"),
            Self::Range(bounds, semantics) => {
                let bounds =
                    bounds.iter().map(|VersionBound(operator, version)| format!("{operator}{version}")).join(" ");
                write!(formatter, "{}{bounds}", if *semantics == RangeSemantics::Heuristic { "perhaps " } else { "" })
            }
        }
    }
}

impl fmt::Display for VersionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(
            &self.rules.iter().map(VersionRule::to_string).chain(self.is_ambiguous.then(|| "?".into())).join(", "),
        )
    }
}
