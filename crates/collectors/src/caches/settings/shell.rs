//! Extracts variable assignments from shell start-up files and `environment.d`. Control flow is ignored.

use shlex::Shlex;

use super::{Assignment, tool_files::list_ini_entries, variables::split_variable_name};

/// Parses sh, bash, zsh or fish.
pub fn parse_script(script: &str) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    // Each line is split separately, so that syntax that `Shlex` rejects affects only that line.
    for line in script.replace("\\\n", "").replace("$(whoami)", "${USER}").lines() {
        let words: Vec<String> = Shlex::new(line).collect();
        let mut words = words.iter().flat_map(|word| word.split(';'));
        while let Some(word) = words.next() {
            let assignment = if matches!(word, "set" | "setenv") {
                // In fish, parentheses are command substitution.
                words.find(|word| !word.starts_with('-')).zip(words.next()).filter(|(_, value)| !value.contains('('))
            } else {
                let (name, rest) = split_variable_name(word);
                rest.strip_prefix('=').map(|value| (name, value))
            };
            assignments.extend(assignment.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
    }
    assignments
}

pub fn parse_environment_file(text: &str) -> Vec<Assignment> {
    list_ini_entries(text).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
