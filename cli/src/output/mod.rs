//! Terminal output. Data goes to standard output, in one of four formats. Everything else goes to standard error.

mod rows;
mod status_line;
mod summaries;
mod table;
mod views;

pub(crate) use self::{
    rows::{OutputArgs, create_buffered_stdout},
    status_line::{create_progress_bar, print_status, print_status_line},
    summaries::{
        print_decision, print_exposure_summary, print_health_issues, print_list_summary, print_uncovered_endpoints,
    },
    table::{ShrinkPolicy, TerminalColumn, TerminalRow, terminal_columns},
};
