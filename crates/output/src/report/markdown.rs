//! Renders a report document as GitHub-flavored Markdown, without the chart.

use itertools::Itertools;
use skep_shared::text::escape_unprintable;

use super::{DocumentBlock, ReportDocument};

/// These characters can format, link, mention or end a cell anywhere in a line.
const INLINE_SYNTAX: &str = "\\`*_[]<>|#~&$@!";

impl ReportDocument {
    pub fn to_markdown(&self) -> String {
        let mut blocks =
            vec![format!("# {}", escape_markdown(&self.title)), format!("**{}**", escape_markdown(&self.summary))];
        blocks.extend(self.blocks.iter().map(format_block).filter(|block| !block.is_empty()));
        blocks.join("\n\n") + "\n"
    }
}

fn format_block(block: &DocumentBlock) -> String {
    match block {
        DocumentBlock::Heading(heading) => format!("## {heading}"),
        DocumentBlock::Paragraph(text) => escape_markdown(text),
        DocumentBlock::List(items) => items.iter().map(|item| format!("- {}", escape_markdown(item))).join("\n"),
        DocumentBlock::Counts(title, counts) => {
            let items = counts.iter().map(|(count, label)| format!("- **{count}** {label}")).join("\n");
            format!("{title}:\n\n{items}")
        }
        DocumentBlock::Table(table) => format_table(&table.header, &table.rows),
        DocumentBlock::Chart(_) => String::new(),
    }
}

fn format_table(header: &[&str], rows: &[Vec<Vec<String>>]) -> String {
    let format_cell = |lines: &Vec<String>| lines.iter().map(|line| escape_markdown(line)).join("<br>");
    let mut lines = vec![header.join(" | "), vec!["---"; header.len()].join(" | ")];
    lines.extend(rows.iter().map(|cells| cells.iter().map(format_cell).join(" | ")));
    lines.iter().map(|line| format!("| {line} |")).join("\n")
}

/// Escapes `text` so that it cannot format, link, start a block or end a cell.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in escape_unprintable(text).chars() {
        let starts_block = match character {
            '-' | '+' | '=' => escaped.trim().is_empty(),
            '.' | ')' => escaped.trim().bytes().all(|byte| byte.is_ascii_digit()),
            _ => false,
        };
        if starts_block || INLINE_SYNTAX.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}
