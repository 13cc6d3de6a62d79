//! One module for each screen. Each has a template of the same name, and a `show_page` handler that responds with HTML,
//! or with CSV if the `csv` parameter names one of the screen's tables.

pub mod check;
pub mod coverage;
pub mod findings;
pub mod inventory;
pub mod machine;
mod machine_packages;
pub mod package;
pub mod report;
pub mod run;
