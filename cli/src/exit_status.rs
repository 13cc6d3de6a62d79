//! Exit statuses, and the mapping from errors to them.

use std::{io, process::ExitCode};

use skep_actions::ActionError;
use skep_query::QueryError;

use crate::{hints::format_error, output::print_status};

/// The outcome of a command, in order of increasing precedence. If several apply, the greatest is returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandStatus {
    Success,
    /// The result is not known: a machine is not covered, or the store is not up to date.
    Inconclusive,
    /// `exposure` found an open row, or `verify` found a discrepancy.
    MatchFound,
    /// Bad usage or input, or a store that does not exist.
    InvalidInput,
    StoreFailure,
}

impl CommandStatus {
    /// Prints `error`, unless it is a broken pipe, and returns its status.
    pub(crate) fn report_error(error: &anyhow::Error) -> Self {
        let status = Self::classify_error(error);
        if status != Self::Success {
            print_status!("error: {}", format_error(error));
        }
        status
    }

    /// Combines `self` with the result of printing rows, so that a reader that closes the pipe early cannot turn a
    /// match into a success.
    pub(crate) fn combine_with_output(self, output_result: anyhow::Result<()>) -> Self {
        match output_result {
            Ok(()) => self,
            Err(error) => self.max(Self::report_error(&error)),
        }
    }

    fn classify_error(error: &anyhow::Error) -> Self {
        if let Some(io_error) = error.downcast_ref::<io::Error>() {
            // A broken pipe means that the reader of the output needs no more of it.
            return if io_error.kind() == io::ErrorKind::BrokenPipe { Self::Success } else { Self::StoreFailure };
        }
        match find_store_error(error) {
            Some(skep_store::Error::StoreNotFound(_) | skep_store::Error::InvalidRequest(_)) => Self::InvalidInput,
            Some(_) => Self::StoreFailure,
            None if error.downcast_ref::<ActionError>().is_some_and(|error| !error.is_rejection()) => {
                Self::StoreFailure
            }
            None => Self::InvalidInput,
        }
    }
}

/// Finds the store error in `error`, whether it is bare or wrapped by a service's error.
pub(crate) fn find_store_error(error: &anyhow::Error) -> Option<&skep_store::Error> {
    if let Some(ActionError::Store(store_error)) = error.downcast_ref() {
        return Some(store_error);
    }
    if let Some(QueryError::Store(store_error)) = error.downcast_ref() {
        return Some(store_error);
    }
    error.downcast_ref()
}

impl From<CommandStatus> for ExitCode {
    fn from(status: CommandStatus) -> Self {
        Self::from(match status {
            CommandStatus::Success => 0,
            CommandStatus::MatchFound => 1,
            CommandStatus::InvalidInput => 2,
            CommandStatus::StoreFailure => 3,
            CommandStatus::Inconclusive => 4,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejected_action_is_invalid_input() {
        assert_eq!(CommandStatus::classify_error(&ActionError::EmptyNote.into()), CommandStatus::InvalidInput);
    }

    #[test]
    fn store_error_inside_an_action_error_is_a_store_failure() {
        let error = ActionError::Store(skep_store::Error::Retryable("busy"));
        assert_eq!(CommandStatus::classify_error(&error.into()), CommandStatus::StoreFailure);
    }
}
