//! Runs the `console` code blocks of a documentation page, and compares their output.

use crate::{command::TestCli, get_repository_path};

/// Asserts that each `$ command` in `page` prints the lines below it. A trailing `\` or `|` continues a command.
pub fn assert_transcripts_match(cli: &TestCli, page: &str) {
    run_transcripts(cli, page, &std::fs::read_to_string(get_repository_path(page)).unwrap());
}

/// Like [`assert_transcripts_match`], for the second-level section of `page` that is titled `heading`.
pub fn assert_section_transcripts_match(cli: &TestCli, page: &str, heading: &str) {
    let text = std::fs::read_to_string(get_repository_path(page)).unwrap();
    let section = text.split("\n## ").find(|section| section.lines().next() == Some(heading));
    run_transcripts(cli, page, section.unwrap_or_else(|| panic!("{page} has no section {heading:?}")));
}

fn run_transcripts(cli: &TestCli, page: &str, text: &str) {
    let blocks = text.split("```console").skip(1).map(|rest| {
        let (block, _) = rest.split_once("\n```").unwrap();
        block
    });
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!steps.is_empty(), "{page} has no transcript");
    for step in steps {
        let lines: Vec<&str> = step.lines().collect();
        let continuation_count = lines.iter().take_while(|line| line.ends_with(['\\', '|'])).count();
        let (command, expected) = lines.split_at(1 + continuation_count);
        let actual = cli.run_shell(&format!("exec 2>&1\n{}", command.join("\n"))).stdout;
        let [actual, expected] = [actual, expected.join("\n")].map(|text| mask_completion_time(&text));
        assert_eq!(actual.trim_end(), expected.trim_end(), "{page}: {}\n{actual}", command[0]);
    }
}

/// Removes the completeness timestamps from `text`, because they depend on when the query ran.
pub fn mask_completion_time(text: &str) -> String {
    const PREFIX: &str = "Complete for scans received by ";
    let mut segments = text.split(PREFIX);
    let mut masked = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        masked += PREFIX;
        masked += &segment[segment.find("UTC").unwrap()..];
    }
    masked
}
