//! Tests of the real agent and `skep scan`, on temporary home directories, with the fake scanner.

mod change_checks;
mod fixture;
mod homes;
mod installation;
mod reporting;
mod scan_scope;
mod secrets;
