//! The comparison operators of version ranges. Their `Display` output is part of stored dismissal keys.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantNames)]
pub enum VersionOperator {
    #[strum(to_string = ">=")]
    GreaterOrEqual,
    #[strum(to_string = ">")]
    Greater,
    #[strum(to_string = "<=")]
    LessOrEqual,
    #[strum(to_string = "<")]
    Less,
    /// The version may have a wildcard, as in `1.2.x`.
    #[strum(to_string = "==", serialize = "=", serialize = "===")]
    Equal,
    #[strum(to_string = "!=")]
    NotEqual,
    #[strum(to_string = "^")]
    Caret,
    #[strum(to_string = "~")]
    Tilde,
    #[strum(to_string = "~=", serialize = "~>")]
    Compatible,
}
