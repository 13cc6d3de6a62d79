//! Tests that each console page has the same rows as the corresponding command, for random fleets and queries.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_test_support::{
    command::{ServerProcess, TestCli},
    get_seed_range, histories,
};

use crate::harness::{
    console_client::{extract_report_body, fetch_page},
    fixtures::create_cli_with_scans,
    queries::query_report,
};

#[test]
fn each_page_matches_its_command_for_random_fleets_and_queries() {
    for seed in get_seed_range(0..6) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fixture = ParityFixture::generate(seed, &mut rng);
        for _ in 0..4 {
            let name = rng.choice(["a", "b", "@s/c", "@s/*", "npm:a", "go:b", "none"]).unwrap();
            let version = rng.choice(["", "@=1", "@=2"]).unwrap();
            let spec = if name.ends_with('*') { name.to_owned() } else { format!("{name}{version}") };
            fixture.assert_search_pages_match(&spec, rng.choice(TEAM_FILTERS).unwrap());
        }
        fixture.assert_same_rows(&fixture.fetch_with_query("/findings", &[("csv", "findings")]), &["findings"], "");
        fixture.skep.run_with_stdin(&["watch", "add", "worm", "-"], "a\n@s/c@=1").assert_exit_code(0);
        for team_args in TEAM_FILTERS {
            fixture.assert_standings_match(team_args);
            fixture.assert_reports_match(team_args);
        }
        fixture.assert_run_pages_have_changes();
        for endpoint_id in &fixture.endpoint_ids {
            fixture.assert_machine_page_matches(endpoint_id);
        }
    }
}

/// The command arguments for all teams, and for one team.
const TEAM_FILTERS: [&[&str]; 2] = [&[], &["--team", "IT"]];

/// A store with a random history, and its server.
struct ParityFixture {
    seed: u64,
    /// Declared before `skep`, so that the server stops before its store is deleted.
    server: ServerProcess,
    skep: TestCli,
    endpoint_ids: BTreeSet<String>,
}

impl ParityFixture {
    /// Ingests a random history and assigns its machines to two teams. The device `SPARE` has never reported.
    fn generate(seed: u64, rng: &mut fastrand::Rng) -> Self {
        let skep = create_cli_with_scans(&(histories::generate_history(rng).join("\n") + "\n"));
        let endpoint_ids = BTreeSet::from_iter(skep.query_columns(&["endpoints"], "endpoint_id"));
        let device_ids = endpoint_ids.iter().filter(|id| !id.starts_with("host:"));
        let mut device_list = String::from("Serial,Team\nSPARE,IT\n");
        for (device_id, team) in device_ids.zip(["IT", "Security"].iter().cycle()) {
            device_list += &format!("{device_id},{team}\n");
        }
        skep.run_with_stdin(&["devices", "import", "-", "--id-column", "Serial"], device_list).assert_exit_code(0);
        Self { seed, server: skep.start_server(), skep, endpoint_ids }
    }

    fn fetch_with_query(&self, path: &str, query: &[(&str, &str)]) -> String {
        let url = reqwest::Url::parse_with_params(&self.server.url, query).unwrap();
        fetch_page(&self.server, &format!("{path}?{}", url.query().unwrap()))
    }

    fn query_csv(&self, args: &[&str], stdin: &str) -> String {
        self.skep.run_with_stdin(&[args, &["--format", "csv"]].concat(), stdin).stdout
    }

    /// Asserts that `page_csv` has the lines that the command `args` prints, in any order.
    #[track_caller]
    fn assert_same_rows(&self, page_csv: &str, args: &[&str], stdin: &str) {
        let command_csv = self.query_csv(args, stdin);
        let page_lines = page_csv.lines().sorted().collect_vec();
        let command_lines = command_csv.lines().sorted().collect_vec();
        assert_eq!(page_lines, command_lines, "seed {}, {args:?}", self.seed);
    }

    /// Asserts that `page_csv` and the command `args` have the same distinct values in `columns`.
    #[track_caller]
    fn assert_same_distinct_rows(&self, page_csv: &str, args: &[&str], columns: &str) {
        let page_rows = BTreeSet::from_iter(select_csv_columns(page_csv, columns));
        let command_rows = BTreeSet::from_iter(select_csv_columns(&self.query_csv(args, ""), columns));
        assert_eq!(page_rows, command_rows, "seed {}, {args:?}", self.seed);
    }

    fn assert_search_pages_match(&self, spec: &str, team_args: &[&str]) {
        let team = to_team_parameter(team_args);
        let fetch_table = |table| self.fetch_with_query("/", &[("q", spec), team, ("csv", table)]);
        let who_args = [&["who", spec], team_args].concat();
        self.assert_same_rows(&fetch_table("rows"), &who_args, "");
        self.assert_same_rows(&fetch_table("doubts"), &[&["exposure", "-", "--unvouched"], team_args].concat(), spec);

        // The package page has one row for each requested spec, so the rows are compared as sets.
        let package_csv = self.fetch_with_query("/package", &[("name", spec), team, ("csv", "rows")]);
        self.assert_same_distinct_rows(&package_csv, &who_args, "endpoint_id ecosystem normalized_name version");

        // The page puts each clause of the headline in its own element.
        let report = query_report(&self.skep, &[&["-"], team_args].concat(), spec);
        let html = fetch_table("");
        for clause in report["headline"].as_str().unwrap().split_inclusive(", ") {
            assert!(html.contains(clause.trim()), "seed {}: {clause}", self.seed);
        }
    }

    fn assert_standings_match(&self, team_args: &[&str]) {
        for path in ["/machines", "/coverage"] {
            let page_csv = self.fetch_with_query(path, &[to_team_parameter(team_args), ("csv", "machines")]);
            self.assert_same_distinct_rows(&page_csv, &[&["endpoints"], team_args].concat(), "endpoint_id standing");
        }
    }

    fn assert_reports_match(&self, team_args: &[&str]) {
        let extract_rows = |html: &str| -> String {
            extract_report_body(html).lines().filter(|line| line.contains("<li>") || line.contains("<tr>")).collect()
        };
        let command_html =
            self.skep.run(&[&["report", "--watch", "worm", "--format", "html"], team_args].concat()).stdout;
        let page_html = self.fetch_with_query("/report", &[("watch", "worm"), to_team_parameter(team_args)]);
        assert_eq!(extract_rows(&page_html), extract_rows(&command_html), "seed {}", self.seed);
    }

    /// Asserts that each of the first 12 changes is on the page of its run.
    fn assert_run_pages_have_changes(&self) {
        const COLUMNS: &str = "change ecosystem normalized_name version source_file";
        for change in self.skep.query_rows(&["changes", "--since", "2000-01-01"]).iter().take(12) {
            let get_cell = |column: &str| change[column].as_str().unwrap();
            let query = [("id", get_cell("endpoint_id")), ("run", get_cell("run_id")), ("csv", "changes")];
            let page_csv = self.fetch_with_query("/run", &query);
            // CSV output escapes a leading `@` with an apostrophe, so the comparison ignores both characters.
            let expected = COLUMNS.split(' ').map(|column| get_cell(column).trim_start_matches('@')).join(" ");
            let is_listed = select_csv_columns(&page_csv, COLUMNS).iter().any(|row| row.replace("'@", "") == expected);
            assert!(is_listed, "seed {}: {expected}\n{page_csv}", self.seed);
        }
    }

    fn assert_machine_page_matches(&self, endpoint_id: &str) {
        let fetch_tab = |tab, table, extra_parameter| {
            self.fetch_with_query("/machine", &[("id", endpoint_id), ("tab", tab), ("csv", table), extra_parameter])
        };
        let search_csv = fetch_tab("packages", "rows", ("find", "npm:a"));
        self.assert_same_rows(&search_csv, &["who", "npm:a", "--endpoint", endpoint_id], "");
        let packages_csv = fetch_tab("packages", "packages", ("as_of", "now"));
        self.assert_same_rows(&packages_csv, &["current", "--as-of", "now", "--endpoint", endpoint_id], "");
        let findings_csv = fetch_tab("findings", "findings", ("", ""));
        self.assert_same_rows(&findings_csv, &["findings", "--endpoint", endpoint_id], "");

        let runs_csv = fetch_tab("runs", "runs", ("", ""));
        let output = self.skep.run(&["runs", "--endpoint", endpoint_id, "--format", "csv"]).assert_exit_code(0);
        for line in output.stdout.lines() {
            assert!(runs_csv.contains(line), "seed {}: {line}", self.seed);
        }
    }
}

/// Converts an element of [`TEAM_FILTERS`] to the console's query parameter.
fn to_team_parameter<'a>(team_args: &[&'a str]) -> (&'static str, &'a str) {
    ("team", team_args.last().copied().unwrap_or_default())
}

/// Returns the cells in the space-separated `column_names` for each row of `csv_text`, joined by spaces.
fn select_csv_columns(csv_text: &str, column_names: &str) -> Vec<String> {
    let rows = csv::Reader::from_reader(csv_text.as_bytes()).into_deserialize::<BTreeMap<String, String>>();
    rows.map(Result::unwrap)
        .map(|row| column_names.split(' ').map(|name| &*row[name]).collect::<Vec<_>>().join(" "))
        .collect()
}
