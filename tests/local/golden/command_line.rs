//! Commands, options and their values, from the clap definitions.

use clap::{Arg, Command, CommandFactory};
use itertools::Itertools;
use regex::Regex;
use skep_test_support::get_repository_path;

use super::Snapshot;

#[test]
fn skep_command_line_is_unchanged() {
    snapshot_command_line(skep::Cli::command()).assert_matches("command-line-skep.txt");
}

#[test]
fn agent_command_line_is_unchanged() {
    snapshot_command_line(skep_agent::args::AgentCommand::command()).assert_matches("command-line-skep-agent.txt");
}

/// Most variables are read with `std::env`, not by clap, so this searches the string literals of the source files.
#[test]
fn environment_variable_names_are_unchanged() {
    let pattern = Regex::new(r#""(SKEP_[A-Z_]+|DESTDIR)""#).unwrap();
    let entries = walkdir::WalkDir::new(get_repository_path("")).into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "target" || name == "tests")
    });
    let mut snapshot = Snapshot::default();
    for path in entries.map(|entry| entry.unwrap().into_path()) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            let source = std::fs::read_to_string(path).unwrap();
            snapshot.add_lines("variables", pattern.captures_iter(&source).map(|captures| captures[1].to_owned()));
        }
    }
    snapshot.assert_matches("environment.txt");
}

fn snapshot_command_line(command: Command) -> Snapshot {
    let mut snapshot = Snapshot::default();
    add_command(&mut snapshot, command.get_name(), &command);
    snapshot
}

fn add_command(snapshot: &mut Snapshot, command_path: &str, command: &Command) {
    snapshot.add_lines(command_path, command.is_hide_set().then_some("hidden"));
    snapshot.add_lines(command_path, command.get_all_aliases().map(|alias| format!("alias {alias}")));
    for (index, argument) in command.get_positionals().enumerate() {
        snapshot.add_lines(command_path, [format!("positional {index} {}", describe_argument(argument))]);
    }
    let options = command.get_arguments().filter(|argument| !argument.is_positional());
    snapshot.add_lines(command_path, options.map(describe_argument));
    for subcommand in command.get_subcommands() {
        add_command(snapshot, &format!("{command_path} {}", subcommand.get_name()), subcommand);
    }
}

/// Omits the argument's id, which is a Rust identifier that users do not see.
fn describe_argument(argument: &Arg) -> String {
    let mut parts = Vec::new();
    let long_names = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    parts.extend(long_names.map(|name| format!("--{name}")));
    let short_names = argument.get_short().into_iter().chain(argument.get_all_short_aliases().unwrap_or_default());
    parts.extend(short_names.map(|name| format!("-{name}")));
    if argument.get_action().takes_values() {
        parts.extend(argument.get_value_names().unwrap_or_default().iter().map(|name| format!("<{name}>")));
        let values = argument.get_possible_values();
        if !values.is_empty() {
            parts.push(format!("values={}", values.iter().flat_map(|value| value.get_name_and_aliases()).join(",")));
        }
    }
    parts.extend(argument.get_env().map(|name| format!("env={}", name.display())));
    parts.extend(argument.get_default_values().iter().map(|value| format!("default={value:?}")));
    parts.extend(argument.is_required_set().then(|| "required".into()));
    parts.extend(argument.is_global_set().then(|| "global".into()));
    parts.extend(argument.is_hide_set().then(|| "hidden".into()));
    parts.join(" ")
}
