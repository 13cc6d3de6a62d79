//! Tests that the documentation matches the command's output and lists every subcommand.

use skep_test_support::{get_repository_path, transcript};

use crate::harness::fixtures::create_cli;

#[test]
fn transcripts_match_the_output_for_the_sample_uploads() {
    for page in ["README.md", "docs/incident.md"] {
        let skep = create_cli();
        skep.run(&["ingest", get_repository_path("events/uploads").to_str().unwrap()]).assert_exit_code(0);
        transcript::assert_transcripts_match(&skep, page);
    }
}

#[test]
fn every_command_has_a_help_example_and_a_manual_entry() {
    let skep = create_cli();
    let manual = std::fs::read_to_string(get_repository_path("docs/commands.md")).unwrap();
    let help = skep.run(&["--help"]).assert_exit_code(0).stdout;
    let command_lines = help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    let commands: Vec<&str> = command_lines
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() > 30);
    for command in commands {
        assert!(skep.run(&[command, "--help"]).assert_exit_code(0).stdout.contains("Example"), "{command}");
        assert!(manual.contains(&format!("`{command}")), "{command}");
    }
}
