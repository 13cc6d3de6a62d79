//! The console's screens, and the components that they share.
//!
//! A screen's state is entirely in its URL ([`link`]), so every view can be shared. No screen modifies the store: where
//! an action is needed, it shows the CLI command to copy ([`commands`]).

pub mod assets;
mod chart;
pub mod commands;
mod csv;
mod filter_links;
pub mod link;
pub mod list_upload;
pub mod page;
mod pagination;
pub mod report;
pub mod screens;
mod search;
pub mod state;
