//! Hints that name a flag or a command, for the errors of the service layer.
//!
//! A hint is selected by the error's type and variant, never by its text.

use std::error::Error;

use itertools::Itertools;
use skep_actions::{ActionError, ReasonPurpose, devices::DeviceListError};
use skep_output::messages::format_query_error;

/// Formats `error` with its causes, followed by its hint if it has one.
pub fn format_error(error: &anyhow::Error) -> String {
    let message = error.chain().map(format_cause).join(": ");
    match find_hint(error) {
        Some(hint) => format!("{message}; {hint}"),
        None => message,
    }
}

/// Formats one error of a chain. A rejected query has hints that the console shows too.
fn format_cause(cause: &(dyn Error + 'static)) -> String {
    if let Some(ActionError::Query(query_error)) = cause.downcast_ref() {
        return format_query_error(query_error);
    }
    cause.downcast_ref().map_or_else(|| cause.to_string(), format_query_error)
}

fn find_hint(error: &anyhow::Error) -> Option<String> {
    if let Some(error) = error.downcast_ref() {
        return get_action_hint(error).map(String::from);
    }
    error.downcast_ref().and_then(format_device_list_hint)
}

fn get_action_hint(error: &ActionError) -> Option<&'static str> {
    Some(match error {
        ActionError::EmptyReason(ReasonPurpose::Allow) => "with --why, say why it is allowed",
        ActionError::EmptyReason(ReasonPurpose::Close) => "with --why, say how the incident ended",
        ActionError::EmptyReason(ReasonPurpose::Erase) => "with --why, say on what grounds it is erased",
        ActionError::EmptyReason(ReasonPurpose::Resolve) => "with --why, say what was done",
        ActionError::RunNotFound { .. } => "`skep runs` lists them",
        ActionError::AmbiguousRun { .. } => "give more of it, or --endpoint",
        ActionError::PathRequiresEndpoint { .. } => {
            "name that machine with --endpoint; for every home, write '~/...' in quotes"
        }
        ActionError::DefaultFeedNotRemovable => "to stop that, deploy it with FollowOsv=false",
        ActionError::RelativeExceptionPath { .. } => "write '~/...' in quotes",
        ActionError::ExpiryInPast { .. } => "give --until a later date, or a duration such as 30d",
        ActionError::EmptyAdvisoryId => "give --advisory an id",
        ActionError::NoMatchingAdvisory { .. } => {
            "for a list that is not watched, give --advisory with the row's catalog_id"
        }
        ActionError::NoteWithoutSubject => "say what the note is on, with --watch or --endpoint",
        ActionError::RowsStillOpen { .. } => "see `skep resolve`",
        ActionError::UncoveredEndpoints { .. } => "get a scan of each, or name it with --except",
        ActionError::DestinationNotFound { .. } => "see `skep alerts destinations`",
        _ => return None,
    })
}

fn format_device_list_hint(error: &DeviceListError) -> Option<String> {
    match error {
        DeviceListError::AmbiguousIdColumn(_) => Some("choose with --id-column".into()),
        DeviceListError::MissingIdHeader(_) => Some("name the column with --id-column".into()),
        DeviceListError::NoKnownIds(headers) => Some(format!("choose among {headers} with --id-column")),
        DeviceListError::Empty | DeviceListError::NoSuchColumn(_) | DeviceListError::MissingTableHeader => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hint_follows_the_error_and_its_context() {
        let error = anyhow::Error::from(DeviceListError::AmbiguousIdColumn("UDID, Serial".into())).context("mdm.csv");
        assert_eq!(
            format_error(&error),
            "mdm.csv: several columns could hold the ids (UDID, Serial); choose with --id-column"
        );
    }
}
