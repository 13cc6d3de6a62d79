//! Renders the results of `skep_query`, for the CLI, the console and alerts alike. It reads nothing from the store.
//!
//! Text from a scanner or a user stays text in every format: each writer escapes for its own destination.

pub mod columns;
pub mod cyclonedx;
pub mod export;
pub mod messages;
pub mod parsed_list;
pub mod report;
