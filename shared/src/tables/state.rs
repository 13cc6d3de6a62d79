//! [`State`]: what the evidence says about a location. `docs/state-model.md` defines each state.

/// The state of a location. Variants are ordered from the strongest evidence of presence to the weakest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum State {
    /// The newest promoted run contains the location, which is not a cache entry.
    Present,
    /// A deep or unpromoted run observed the location, or it is a cache entry, and no later run indicates its removal.
    Sighted,
    /// A later scan did not report the location, which is not yet proof of removal.
    Unconfirmed,
    /// Two later scans that cover the location did not report it.
    Removed,
    /// An exception applies. This state appears only in query results, never in a table.
    Allowed,
    /// An operator has resolved the package, and no evidence has been ingested since.
    Resolved,
}

impl State {
    /// Returns `true` if the latest evidence is that the location exists.
    pub fn is_present_or_sighted(self) -> bool {
        self <= Self::Sighted
    }
}
