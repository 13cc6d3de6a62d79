//! The static files, which are embedded in the binary.

pub const STYLE_SHEET: &str = concat!(include_str!("../../assets/style.css"), include_str!("../../assets/report.css"));

pub const ICON: &str = include_str!("../../assets/icon.svg");
