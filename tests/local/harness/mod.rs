//! Fixtures, queries and assertions that several local test modules use. This module contains no tests.
//!
//! Tests assert on structured output. Where a message is the behaviour, they assert on the value that it must name.

pub mod assertions;
pub mod console_client;
pub mod fixtures;
pub mod queries;
pub mod uploads;
