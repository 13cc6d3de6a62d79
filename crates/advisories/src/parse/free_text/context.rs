//! The kind of text that is being searched, which changes what counts as an item or an affected range.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextContext {
    Document,
    /// Source code, which has no items.
    Code,
    Query,
}

impl TextContext {
    /// Returns `true` if `versions` is a dependency range in a quoted manifest, and so says nothing about affected
    /// versions.
    pub(super) fn is_dependency_range(self, versions: &str) -> bool {
        self == Self::Code && (versions.contains(['^', '~']) || versions.trim() == "*")
    }
}
