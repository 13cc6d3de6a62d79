//! A rejected query's message, with the details and the command that help to correct it.

use skep_query::QueryError;

use super::{MAX_NAMES_PER_MESSAGE, format_with_location, warnings::format_typo_hints};

pub fn format_query_error(error: &QueryError) -> String {
    match error {
        QueryError::NoTeams => format!("{error}; `skep devices import` assigns teams"),
        QueryError::UnknownWatchlist { .. } => format!("{error}; see `skep watch list`"),
        QueryError::UnknownAdvisory(_) => format!("{error}. `skep watch list` shows what is watched."),
        QueryError::EmptyQuery(query) => {
            let mut sentences = vec![format!("{error}.")];
            for (location, warning) in query.parse_warnings.iter().take(MAX_NAMES_PER_MESSAGE) {
                sentences.push(format_with_location(location, warning) + ".");
            }
            if query.is_typed_input {
                sentences.extend(format_typo_hints(&query.unmatched_packages, &query.suggestions));
            }
            sentences.join(" ")
        }
        _ => error.to_string(),
    }
}
