//! `skep changes`: lists added and removed packages. A cursor file advances only after every row has been printed.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use skep_query::{ChangeCursorSet, ChangesSince, QueryService, time_parse};
use skep_shared::{Time, projection::ChangeCause};
use strum::VariantArray;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs, create_enum_parser, matches_filter_values},
    output::{OutputArgs, print_health_issues},
};

/// List what was added and removed recently, or between two runs
///
/// Changes on disk come first. The other causes are listed separately:
///   roots            only one of the two scans covered the location
///   incomplete_scan  the scan without it was truncated or not promoted, or has no package of its ecosystem
///   scanner          it came with a new scanner version on many machines: a new parser, not a new install
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  skep changes --since '3 days ago' --cause on_disk
  skep changes --cursor siem.cursor --format ndjson
  skep changes --endpoint laptop-7 --from 8db48be0 --to c336ab0c"
)]
pub struct ChangesArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,
    #[command(flatten)]
    package_filter: PackageFilterArgs,

    /// The changes in the scans that have arrived since this time, however late they arrived
    #[arg(long, value_name = "TIME", default_value = "24 hours ago", value_parser = time_parse::parse_time)]
    arrived_since: Time,

    /// Instead, the changes in the scans that ran since this time
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_time, conflicts_with_all = ["arrived_since", "cursor"])]
    since: Option<Time>,

    /// Only what has arrived since the last call with this file and these filters; the first call starts at
    /// --arrived-since
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,

    /// Instead, the differences between this run and --to; a prefix of an id is enough
    #[arg(long, value_name = "RUN", requires_all = ["to", "endpoint"])]
    #[arg(conflicts_with_all = ["since", "arrived_since", "cursor"])]
    from: Option<String>,

    /// The other run, of the same stream
    #[arg(long, value_name = "RUN", requires = "from")]
    to: Option<String>,

    /// Only changes with these causes
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(ChangeCause::VARIANTS))]
    cause: Vec<ChangeCause>,

    #[command(flatten)]
    output: OutputArgs,
}

impl ChangesArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter_with_package(&self.package_filter, query).await?;
        let mut cursor_file =
            self.cursor.as_deref().map(|path| CursorFile::open(path, self.arrived_since)).transpose()?;
        let mut changes = if let (Some(from), Some(to)) = (&self.from, &self.to) {
            let changes = query.list_changes_between_runs(&filter, [from, to]).await?;
            changes.ok_or_else(|| {
                anyhow!("no stream of that machine has both {from} and {to}; `skep runs` lists its runs")
            })?
        } else if let Some(cursor_file) = &mut cursor_file {
            let cursor = cursor_file.cursors.get_or_insert(&self.format_filter_key());
            query.list_changes_after_cursor(&filter, cursor).await?
        } else {
            let since = self.since.map_or(ChangesSince::Arrived(self.arrived_since), ChangesSince::Scanned);
            query.list_changes(&filter, since).await?
        };
        changes.retain(|change| matches_filter_values(&self.cause, &change.item.difference.cause));
        self.output.print_rows(changes)?;
        print_health_issues(&query.list_health_issues(Duration::ZERO).await?);
        if let Some(cursor_file) = cursor_file {
            cursor_file.save()?;
        }
        Ok(())
    }

    /// Identifies the options that select rows. Cursor files store its hash, so its syntax must not change.
    fn format_filter_key(&self) -> String {
        let mut options = self.stream_filter.list_options();
        options.extend(self.package_filter.list_options());
        options.extend(self.cause.iter().map(|cause| ("cause", cause.to_string())));
        options.sort();
        options.dedup();
        serde_json::json!(options).to_string()
    }
}

/// A cursor file and its contents.
struct CursorFile<'a> {
    cursors: ChangeCursorSet,
    path: &'a Path,
    temp_file: tempfile::NamedTempFile,
}

impl<'a> CursorFile<'a> {
    /// Reads `path` or, if it does not exist, starts at `start_time`. Fails early if the file could not be replaced.
    fn open(path: &'a Path, start_time: Time) -> Result<Self> {
        let name = path.display().to_string();
        let cursors = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => ChangeCursorSet::from_start_time(start_time),
            result => ChangeCursorSet::from_json(&name, &result.context(name.clone())?).map_err(|error| {
                anyhow!("that is not a cursor file that this skep can read, so it is left unchanged: {error}")
            })?,
        };
        let directory = std::path::absolute(path)?.with_file_name("");
        let temp_file = tempfile::NamedTempFile::new_in(directory).with_context(|| format!("cannot write {name}"))?;
        Ok(Self { cursors, path, temp_file })
    }

    /// Replaces the file atomically.
    fn save(mut self) -> Result<()> {
        self.temp_file.write_all(&self.cursors.to_json()?)?;
        self.temp_file.as_file().sync_data()?;
        self.temp_file.persist(self.path).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }
}
