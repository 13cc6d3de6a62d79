//! A report as headings, paragraphs and tables of plain, unescaped text.

use itertools::Itertools;
use skep_query::{
    EndpointCoverage, ExposureRow, Verdict, exposure::count_endpoints_by_state, incident::IncidentReport,
    time_parse::to_finite_bound,
};
use skep_shared::{Time, decision::Decision, projection::WindowPresence, text::format_count};

use super::{
    cache_commands::list_clean_commands,
    format_limitations,
    owners::group_rows_by_owner,
    row_text::{format_endpoint, format_package, format_paths},
    timeline::{build_timeline, compute_exposure_series},
};
use crate::messages::{describe_action, format_closure, format_identity_changes, format_row_details, format_summary};

/// The cells of one table row. Each cell is a list of lines.
type TableCells = Vec<Vec<String>>;

pub struct ReportDocument {
    pub title: String,
    pub verdict: Verdict,
    pub summary: String,
    pub blocks: Vec<DocumentBlock>,
}

pub enum DocumentBlock {
    Heading(&'static str),
    Paragraph(String),
    List(Vec<String>),
    /// A title, and machine counts with their labels.
    Counts(&'static str, Vec<(usize, &'static str)>),
    Table(ReportTable),
    /// The number of exposed machines from each time on.
    Chart(Vec<(Time, usize)>),
}

pub struct ReportTable {
    /// Identifies the table in the console's URLs and in file names, so it does not change with the heading.
    pub name: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<TableCells>,
}

impl ReportDocument {
    /// Returns each table with the heading that precedes it.
    pub fn tables(&self) -> impl Iterator<Item = (&'static str, &ReportTable)> {
        let mut last_heading = "";
        self.blocks.iter().filter_map(move |block| match block {
            DocumentBlock::Heading(heading) => {
                last_heading = heading;
                None
            }
            DocumentBlock::Table(table) => Some((last_heading, table)),
            _ => None,
        })
    }

    /// Adds nothing if `blocks` is empty.
    fn add_section(&mut self, heading: &'static str, blocks: impl IntoIterator<Item = DocumentBlock>) {
        let mut blocks = blocks.into_iter().peekable();
        if blocks.peek().is_some() {
            self.blocks.push(DocumentBlock::Heading(heading));
            self.blocks.extend(blocks);
        }
    }
}

pub fn build_document(report: &IncidentReport) -> ReportDocument {
    let mut document = ReportDocument {
        title: format!("Incident report: {}", report.subject),
        verdict: report.result.verdict(),
        summary: format_summary(&report.result),
        blocks: vec![DocumentBlock::Paragraph(format_scope(report))],
    };
    document.blocks.extend(report.annotations.closures.iter().map(format_closure).map(DocumentBlock::Paragraph));
    document.blocks.extend(build_count_blocks(report));

    let owner_rows =
        group_rows_by_owner(report.rows()).into_iter().map(|(owner, rows)| format_owner_cells(owner, &rows));
    document.add_section(
        "Who owned them then",
        build_table("who-owned-them-then", ["Owner", "Team", "Machines", "State"], owner_rows),
    );

    let uncovered_rows = report.result.uncovered_endpoints().iter().map(format_uncovered_endpoint_cells);
    document.add_section(
        "Machines that are not covered",
        build_table("machines-that-cannot-be-vouched-for", ["Machine", "Owner", "Why"], uncovered_rows),
    );

    let series = compute_exposure_series(report);
    let chart = (!series.is_empty()).then_some(DocumentBlock::Chart(series));
    let events = build_timeline(report).into_iter().map(|event| to_cells([event.at.format_to_minute(), event.text]));
    document.add_section("Timeline", chart.into_iter().chain(build_table("timeline", ["When", "What"], events)));

    let exposure_rows = report.rows().iter().map(format_exposure_cells);
    document.add_section(
        "Each machine",
        build_table("each-machine", ["Machine", "Package", "State", "Seen", "Where"], exposure_rows),
    );

    let notes = report.annotations.notes.iter().map(ToString::to_string).collect_vec();
    document.add_section("Notes", (!notes.is_empty()).then_some(DocumentBlock::List(notes)));

    let decision_rows = report.decisions.iter().map(|(number, decision)| format_decision_cells(*number, decision));
    document.add_section("Decisions", build_table("decisions", ["No.", "When", "By", "What", "Why"], decision_rows));

    document.add_section("What this report cannot show", [DocumentBlock::List(format_limitations(report))]);
    document
}

fn format_scope(report: &IncidentReport) -> String {
    let endpoint_count = report.result.coverage.as_ref().map_or(0, |coverage| coverage.endpoint_count);
    let mut text = format!(
        "As of {} UTC, for {} and {}.",
        report.generated_at.format_to_minute(),
        report.result.matcher.list().format_size(),
        format_count(endpoint_count, "machine")
    );
    if let Some(window) = &report.window {
        let start = to_finite_bound(window.start()).map_or("the start".into(), |time| time.format_to_minute());
        let end = to_finite_bound(window.end()).map_or("now".into(), |time| time.format_to_minute());
        text += &format!(" The window is from {start} to {end}.");
    }
    text
}

fn build_count_blocks(report: &IncidentReport) -> [DocumentBlock; 2] {
    let counts = report.compute_counts();
    let omit_zero = |count: usize| (count > 0).then_some(count);
    let exposure_counts = [
        (Some(counts.installed_count), "had it installed or configured"),
        (omit_zero(counts.cached_count), "had it in a cache, and not seen installed"),
        (Some(counts.lock_file_only_count), "had it only in a lock file"),
        (omit_zero(counts.possible_only_count), "had only a possible match"),
        (Some(counts.with_install_scripts_count), "had a package with install scripts"),
        (counts.seen_in_window_count, "had it inside the window"),
        (counts.maybe_in_window_count, "may have had it inside the window"),
    ];
    let state_counts = [
        (Some(counts.present_count), if counts.present_count == 1 { "has it now" } else { "have it now" }),
        (Some(counts.possibly_present_count), "may still have it"),
        (omit_zero(counts.only_in_cache_count), "only in a cache"),
        (Some(counts.removed_count), "cleaned, but not resolved yet"),
        (Some(counts.resolved_count), "resolved"),
        (omit_zero(counts.allowed_only_count), "only under an exception"),
        (omit_zero(counts.bundled_only_count), "only in a bundled lock file"),
        (omit_zero(counts.local_only_count), "only as their own package"),
        (Some(counts.uncovered_count), "not covered"),
    ];
    let build_block = |title, counts: &[(Option<usize>, &'static str)]| {
        DocumentBlock::Counts(title, counts.iter().filter_map(|&(count, label)| Some((count?, label))).collect())
    };
    [build_block("Machines that were exposed", &exposure_counts), build_block("Their current state", &state_counts)]
}

/// Omits each column that is empty in every row. Returns `None` if no column remains.
fn build_table<const N: usize>(
    name: &'static str,
    header: [&'static str; N],
    rows: impl Iterator<Item = TableCells>,
) -> Option<DocumentBlock> {
    let mut header = Vec::from(header);
    let mut rows = rows.collect_vec();
    for column_index in (0..N).rev() {
        if rows.iter().all(|cells| cells[column_index].iter().all(String::is_empty)) {
            header.remove(column_index);
            for cells in &mut rows {
                cells.remove(column_index);
            }
        }
    }
    (!header.is_empty()).then_some(DocumentBlock::Table(ReportTable { name, header, rows }))
}

/// Makes a cell with one line of each of `texts`.
fn to_cells<const N: usize>(texts: [String; N]) -> TableCells {
    texts.map(|text| vec![text]).into()
}

fn format_owner_cells(owner: String, rows: &[&ExposureRow]) -> TableCells {
    let owner = if owner.is_empty() { "not known".into() } else { owner };
    let teams = rows.iter().map(|row| &row.ownership.team).filter(|team| !team.is_empty()).unique().join(", ");
    let first_rows = rows.iter().unique_by(|row| &row.endpoint_id);
    let machines = first_rows.map(|row| format_endpoint(&row.evidence.hostname, &row.endpoint_id)).join(", ");
    let state_counts = count_endpoints_by_state(rows.iter().copied());
    let states = state_counts.iter().map(|(state, count)| format!("{count} {state}")).join(", ");
    to_cells([owner, teams, machines, states])
}

fn format_uncovered_endpoint_cells(endpoint: &EndpointCoverage) -> TableCells {
    vec![
        vec![format_endpoint(endpoint.hostname(), &endpoint.endpoint_id)],
        vec![endpoint.owner()],
        endpoint.gaps.iter().map(ToString::to_string).collect(),
    ]
}

fn format_exposure_cells(row: &ExposureRow) -> TableCells {
    let owner_and_team =
        [row.owner(), row.ownership.team.to_string()].into_iter().filter(|text| !text.is_empty()).join(", ");
    let mut machine_lines = vec![format_endpoint(&row.evidence.hostname, &row.endpoint_id), owner_and_team];
    machine_lines.extend(format_identity_changes(row));

    let mut package_lines = vec![format_package(row)];
    if row.is_possible_match() {
        package_lines.push("possible match".into());
    }
    package_lines.extend(row.matching.reasons.iter().cloned());
    package_lines.extend(format_row_details(row));

    let mut state_lines = vec![row.state.to_string()];
    state_lines.extend(row.window_presence.map(|presence| match presence {
        WindowPresence::Seen => "inside the window".into(),
        WindowPresence::Maybe => "maybe inside the window".into(),
        WindowPresence::No => "not inside the window".into(),
    }));

    let time_lines = vec![
        format!("first {}", row.evidence.first_seen_at.format_to_minute()),
        format!("last {}", row.evidence.last_seen_at.format_to_minute()),
    ];
    let mut path_lines = format_paths(row);
    path_lines.extend(list_clean_commands([row]).iter().map(|command| format!("to clean the cache: {command}")));
    let mut cells = vec![machine_lines, package_lines, state_lines, time_lines, path_lines];
    for lines in &mut cells {
        lines.retain(|line| !line.is_empty());
    }
    cells
}

fn format_decision_cells(number: u64, decision: &Decision) -> TableCells {
    let (action_name, subject) = describe_action(&decision.action);
    to_cells([
        number.to_string(),
        decision.decided_at.format_to_minute(),
        decision.actor.clone(),
        format!("{action_name} {subject}"),
        decision.reason.clone(),
    ])
}
