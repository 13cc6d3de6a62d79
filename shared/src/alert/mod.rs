//! Alerts: when one is due ([`RowStrength::needs_alert`]), and what it contains ([`Alert`]).

mod advisory;
mod message;
mod open_row;

pub use self::{
    advisory::Advisory,
    message::{Alert, AlertEvent, AlertKind, AlertMatch},
    open_row::{AlertedRows, OpenRowKey, RowStrength},
};
