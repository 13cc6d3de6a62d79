//! Validates the names of watched lists and alert destinations. A valid name is easy to type again.

use skep_query::QueryService;
use skep_shared::text::is_unprintable;

use crate::error::{InvalidName, Result};

const MAX_NAME_BYTES: usize = 100;

pub fn validate_name(name: &str) -> Result<(), InvalidName> {
    if name.trim().is_empty() {
        Err(InvalidName::Empty)
    } else if name.contains("://") {
        Err(InvalidName::Url)
    } else if name.trim() != name {
        Err(InvalidName::SurroundingWhitespace { name: name.into() })
    } else if name.len() > MAX_NAME_BYTES || name.contains(is_unprintable) {
        Err(InvalidName::TooLongOrUnprintable { max_bytes: MAX_NAME_BYTES })
    } else {
        Ok(())
    }
}

/// Validates `name`, unless a watched list already has it.
pub async fn validate_watchlist_name(query: &QueryService, name: &str) -> Result<()> {
    if !query.list_watchlists().await?.contains_key(name) {
        validate_name(name)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_name_is_rejected_with_its_cause() {
        let too_long = InvalidName::TooLongOrUnprintable { max_bytes: MAX_NAME_BYTES };
        assert_eq!(validate_name(" "), Err(InvalidName::Empty));
        assert_eq!(validate_name("https://example.com/list"), Err(InvalidName::Url));
        assert_eq!(validate_name("worm "), Err(InvalidName::SurroundingWhitespace { name: "worm ".into() }));
        assert_eq!(validate_name(&"w".repeat(MAX_NAME_BYTES + 1)), Err(too_long));
    }

    #[test]
    fn name_of_maximum_length_is_accepted() {
        assert_eq!(validate_name(&"w".repeat(MAX_NAME_BYTES)), Ok(()));
    }
}
