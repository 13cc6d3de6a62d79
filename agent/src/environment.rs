//! Reads the agent's environment variables.

use std::env;

/// Returns the trimmed value of `name`, or `None` if the variable is unset or blank.
pub fn get_env_var(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
