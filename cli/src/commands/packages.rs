//! `skep packages`: lists the fleet's packages, from the fleet package index.

use anyhow::Result;
use itertools::Itertools;
use skep_output::messages::format_package_result;
use skep_query::{FleetPackage, PackageQuery, QueryService, time_parse};
use skep_shared::{Time, text::format_abbreviated_list};

use crate::{
    options::FleetFilterArgs,
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_status, terminal_columns},
};

/// List the fleet's packages, with the number of machines that have each
///
/// A machine counts if the package is present or sighted there, and is counted apart if it has the package only in a
/// cache. It does not check coverage, so use `skep exposure` to show that a machine is clear.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep packages --ecosystem mcp,editor-extension,browser-extension
  skep packages --new-since 7d --scripts
  skep packages --rare --team Payments --format csv")]
pub struct PackagesArgs {
    #[command(flatten)]
    fleet_filter: FleetFilterArgs,

    /// Only these ecosystems, such as npm or mcp
    #[arg(long, value_delimiter = ',')]
    ecosystem: Vec<String>,

    /// Only packages with this text in their name or title
    #[arg(long, value_name = "PART")]
    name: Option<String>,

    /// Only packages that no machine of the fleet had before this time
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_time)]
    new_since: Option<Time>,

    /// Only packages that one machine has, or at most one in a hundred
    #[arg(long)]
    rare: bool,

    /// Only packages with install scripts
    #[arg(long)]
    scripts: bool,

    /// Also packages that no machine has any longer
    #[arg(long)]
    gone: bool,

    /// A row for each version, so that --new-since and --rare find versions
    #[arg(long)]
    by_version: bool,

    #[command(flatten)]
    output: OutputArgs,
}

impl PackagesArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let package_query = PackageQuery {
            endpoint_ids: self.fleet_filter.resolve_filter(query).await?.endpoint_ids,
            ecosystems: futures::future::try_join_all(self.ecosystem.iter().map(|name| query.resolve_ecosystem(name)))
                .await?,
            search_term: self.name.unwrap_or_default(),
            new_since: self.new_since,
            only_rare: self.rare,
            only_with_scripts: self.scripts,
            includes_removed: self.gone,
            groups_by_version: self.by_version,
        };
        let result = query.run_package_query(&package_query).await?;
        let summary_lines = format_package_result(&result);
        self.output.print_rows_without_empty_notice(result.rows)?;
        for line in summary_lines {
            print_status!("{line}");
        }
        Ok(())
    }
}

impl TerminalRow for FleetPackage {
    terminal_columns! { row =>
        "PACKAGE", ShrinkPolicy::TruncateTo(20), row.name;
        "TITLE", ShrinkPolicy::TruncateTo(14), row.titles.iter().join(", ");
        "ECOSYSTEM", ShrinkPolicy::Keep, row.ecosystem;
        "MACHINES", ShrinkPolicy::Keep, row.endpoint_count;
        "CACHED", ShrinkPolicy::Keep,
            if row.cached_endpoint_count == 0 { String::new() } else { row.cached_endpoint_count.to_string() };
        "VERSIONS", ShrinkPolicy::TruncateTo(12), format_abbreviated_list(3, &row.versions);
        "EVIDENCE", ShrinkPolicy::Drop, row.evidence.iter().join(",");
        "SCRIPTS", ShrinkPolicy::Keep, if row.has_lifecycle_scripts { "yes" } else { "" };
        "FIRST SEEN", ShrinkPolicy::DateOnly, row.first_seen_at.format_to_minute();
    }
}
