//! Encodes objects in the current format, and decodes them from any released format.

pub(crate) mod alerted_rows;
pub(crate) mod decision;
pub(crate) mod item;
pub(crate) mod ledger;
pub(crate) mod list;
pub(crate) mod secrets;
