//! Formats the CLI commands that the console shows for the user to copy.
//!
//! Every argument is shell-quoted, so no text from a scanner can be executed.

use skep_shared::text::is_unprintable;

/// The arguments with which a CLI command reaches the store that this server shows.
pub struct Commands {
    /// The flag that selects the store and its value, such as `["--data", "/var/lib/skep"]`.
    pub store: [String; 2],
    /// The URL at which this server receives scans, or `None` if it receives none.
    pub url: Option<String>,
}

impl Commands {
    /// Formats a `skep` command with `arguments`. Returns an empty string if an argument has an unprintable character,
    /// because the page could not show that command verbatim.
    pub(crate) fn format_command(&self, arguments: &[&str]) -> String {
        let [store_flag, store_value] = &self.store;
        let mut words = vec!["skep", store_flag, store_value];
        words.extend(arguments);
        if words.iter().any(|word| word.contains(is_unprintable)) {
            return String::new();
        }
        shlex::try_join(words).unwrap_or_default()
    }

    pub(crate) fn format_enroll(&self, device_id: &str) -> String {
        let mut arguments = vec!["enroll"];
        if let Some(url) = &self.url {
            arguments.extend(["--url", url]);
        }
        arguments.extend(["--", device_id]);
        self.format_command(&arguments)
    }

    pub(crate) fn format_for_machine(&self, subcommand: &str, endpoint_id: &str) -> String {
        self.format_command(&[subcommand, "--", endpoint_id])
    }

    /// An empty `team` is omitted. `extra_options` is split at whitespace.
    pub(crate) fn format_for_watchlist(
        &self,
        subcommand: &str,
        watchlist_name: &str,
        team: &str,
        extra_options: &str,
    ) -> String {
        let watch_option = format!("--watch={watchlist_name}");
        let team_option = format!("--team={team}");
        let mut arguments = vec![subcommand, &watch_option];
        if !team.is_empty() {
            arguments.push(&team_option);
        }
        arguments.extend(extra_options.split_whitespace());
        self.format_command(&arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_commands() -> Commands {
        Commands { store: ["--data".into(), "store".into()], url: None }
    }

    #[test]
    fn arguments_are_shell_quoted() {
        assert_eq!(create_commands().format_for_machine("retire", "a; b"), "skep --data store retire -- 'a; b'");
    }

    #[test]
    fn command_with_unprintable_argument_is_omitted() {
        assert_eq!(create_commands().format_for_machine("retire", "a\u{202e}b"), "");
    }
}
