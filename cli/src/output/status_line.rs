//! Status lines and progress bars, on standard error. A status line never contains a control character.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use skep_shared::text::escape_unprintable;

/// Formats one line and prints it on standard error, with unprintable characters escaped.
macro_rules! print_status {
    ($($argument:tt)*) => { $crate::output::print_status_line(&format!($($argument)*)) };
}
pub(crate) use print_status;

pub fn print_status_line(line: &str) {
    // If standard error is closed, there is nowhere to report the write error.
    writeln!(io::stderr(), "{}", escape_unprintable(line)).ok();
}

/// Creates a bar that counts up to `total`, or a spinner if `total` is `None`. It draws only on a terminal.
///
/// The `unit` `"bytes"` is shown with binary prefixes.
pub fn create_progress_bar(total: Option<u64>, unit: &str) -> ProgressBar {
    let indicator = if total.is_some() { "{wide_bar} {percent}%" } else { "{spinner}" };
    let count = if unit == "bytes" { "{bytes}".into() } else { format!("{{human_pos}} {unit}") };
    let template = format!("{indicator} {count}, {{elapsed}} {{msg}}");
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr()).with_style(style)
}
