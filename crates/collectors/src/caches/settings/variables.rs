//! Expands `$NAME`, `${NAME}` and `${NAME:-DEFAULT}` in a setting. The home directory is represented as `~`.
//!
//! Nothing is executed: a value that depends on a command or an unknown variable has no expansion.

use std::collections::HashMap;

use skep_shared::path::find_home_username;

use crate::FilePath;

/// Bounds the growth of assignments such as `A=$A$A`.
const MAX_VALUE_LENGTH: usize = 1024;

/// The XDG variables may be set in another file, so their defaults are only the most likely values.
const DEFAULT_VALUES: [(&str, &str); 4] = [
    ("HOME", "~"),
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
];

#[derive(Default)]
pub struct Variables {
    values: HashMap<String, String>,
}

impl Variables {
    /// Defines `USER` if `path` is in a home directory.
    pub fn for_file(path: FilePath) -> Self {
        let username = find_home_username(path.directory);
        Self { values: username.map(|username| ("USER".to_owned(), username.to_owned())).into_iter().collect() }
    }

    /// Sets `name` to the expansion of `value` and returns that. If there is none, `name` becomes unknown.
    pub fn assign(&mut self, name: &str, value: &str) -> Option<&str> {
        let expansion = self.expand(value);
        self.values.remove(name);
        Some(self.values.entry(name.to_owned()).insert_entry(expansion?).into_mut())
    }

    pub fn expand(&self, value: &str) -> Option<String> {
        if value.len() > MAX_VALUE_LENGTH || value.contains('`') {
            return None;
        }
        let mut expansion = String::new();
        let mut rest = value;
        while let Some((literal, reference)) = rest.split_once('$') {
            let (expression, remainder) = split_reference(reference)?;
            expansion += literal;
            expansion += &self.evaluate(expression)?;
            rest = remainder;
        }
        expansion += rest;
        (expansion.len() <= MAX_VALUE_LENGTH).then_some(expansion)
    }

    /// Evaluates `NAME`, optionally followed by an operator and a default value.
    fn evaluate(&self, expression: &str) -> Option<String> {
        let (name, operation) = split_variable_name(expression);
        let default = match operation.trim_prefix(':') {
            "" | "?" => None,
            operation => Some(operation.strip_prefix(['-', '='])?),
        };
        match (self.values.get(name), default) {
            (Some(value), _) => Some(value.clone()),
            (None, Some(default)) if name != "HOME" => self.expand(default),
            (None, _) => {
                DEFAULT_VALUES.iter().find(|(known_name, _)| *known_name == name).map(|&(_, value)| value.into())
            }
        }
    }
}

/// Splits `text` after its leading variable name, which may be empty.
pub fn split_variable_name(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_').unwrap_or(text.len()),
    )
}

/// Splits the text that follows a `$` into the expression, without its braces, and the remainder.
fn split_reference(reference: &str) -> Option<(&str, &str)> {
    let Some(braced) = reference.strip_prefix('{') else { return Some(split_variable_name(reference)) };
    let mut depth = 1;
    braced.split_once(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    })
}
