//! Groups the commands by task in `--help`. Every command is in exactly one group.

use clap::{Command, CommandFactory, builder::StyledStr};

use crate::args::Cli;

/// Each heading, with its commands separated by spaces.
const COMMAND_GROUPS: [(&str, &str); 7] = [
    ("Get started", "scan ingest serve demo completions"),
    ("Ask who has a package", "who exposure watch alerts catalog"),
    ("Handle an incident", "rescan resolve allow dismiss note close report"),
    ("List and export data", "packages sbom current history changes findings runs raw"),
    ("Manage machines", "endpoints enroll revoke rotate-secret devices merge retire erase"),
    ("Correct scan data", "accept-empty accept-path void decisions"),
    ("Maintain the store", "status quarantine redrive verify rebuild"),
];

/// Builds the command line with a help template that lists the commands by group.
pub fn build_command_with_grouped_help() -> Command {
    let root = Cli::command();
    let groups = COMMAND_GROUPS.map(|(heading, names)| render_group(&root, heading, names)).concat();
    let style = root.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{style}Options:{style:#}\n{{options}}{{after-help}}"
    );
    root.help_template(StyledStr::from(template))
}

/// clap has one heading for all subcommands, so each group is rendered as the help of a separate command.
fn render_group(root: &Command, heading: &'static str, names: &str) -> String {
    let subcommands = names.split(' ').filter_map(|name| root.find_subcommand(name));
    let mut group = Command::new("")
        .subcommands(subcommands.enumerate().map(|(index, subcommand)| subcommand.clone().display_order(index)))
        .subcommand_help_heading(heading)
        .max_term_width(110)
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .help_template("{all-args}");
    format!("{}\n", group.render_help().ansi())
}

#[cfg(test)]
mod tests {
    use itertools::{assert_equal, sorted};

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let grouped_names = COMMAND_GROUPS.iter().flat_map(|(_, names)| names.split(' '));
        assert_equal(sorted(grouped_names), sorted(Cli::command().get_subcommands().map(Command::get_name)));
    }
}
