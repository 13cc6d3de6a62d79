//! The options that name advisory lists: files, directories, URLs, standard input and watched lists.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use skep_actions::AddWatchRequest;
use skep_advisories::{AdvisoryList, ListFiles};
use skep_feed::web;
use skep_query::QueryService;
use skep_shared::{Text, Time, decision::WatchlistSource, naming};
use skep_store::{Clock, FeedUrl, SystemClock, model::lists::OSV_WATCHLIST_NAME};
use walkdir::{DirEntry, WalkDir};

use crate::{
    input_file::{format_input_name, read_file_or_stdin},
    output::{print_list_summary, print_status},
};

const MISSING_LIST_MESSAGE: &str = "name a LIST: a file, a directory, or - for standard input";

#[derive(clap::Args)]
pub struct ListPathArgs {
    /// Files, directories, HTTPS URLs, or - for standard input
    #[arg(value_name = "LIST")]
    paths: Vec<PathBuf>,

    /// Only this ecosystem; entries that name no ecosystem are taken to be in it
    #[arg(long)]
    ecosystem: Option<String>,
}

/// Lists given by path, watched lists, or both.
#[derive(clap::Args)]
pub struct ListSelectionArgs {
    #[command(flatten)]
    list_paths: ListPathArgs,

    /// Use the watched list of this name
    #[arg(long, value_name = "NAME")]
    pub watch: Vec<String>,
}

impl ListPathArgs {
    /// Builds a request that adds to a list's sources, and returns it with the URLs of its feeds. A URL becomes a feed,
    /// and `osv` is OSV's feed.
    pub fn build_add_watch_request(&self) -> Result<(AddWatchRequest, Vec<FeedUrl>)> {
        let ecosystem = self.ecosystem.as_deref().map(|name| Text::from(naming::normalize_ecosystem(name)));
        let mut feeds = Vec::new();
        let mut feed_urls = Vec::new();
        let mut file_paths = Vec::new();
        for path in &self.paths {
            if let Some(url) = as_url(path) {
                let feed_url = FeedUrl { url: web::parse_secure_url(url)?.into(), ecosystem: ecosystem.clone() };
                feeds.push(feed_url.to_source());
                feed_urls.push(feed_url);
            } else if is_osv(path) {
                if path.exists() {
                    print_status!(
                        "{0} is taken for OSV's feed. For what is called {0} here, write ./{0}.",
                        path.display()
                    );
                }
                ensure!(
                    ecosystem.is_none(),
                    "osv is followed for the ecosystems that the fleet has, and takes no --ecosystem"
                );
                feeds.push(WatchlistSource::Osv {});
            } else {
                file_paths.push(path.clone());
            }
        }
        ensure!(!self.paths.is_empty(), MISSING_LIST_MESSAGE);
        let files = if file_paths.is_empty() { None } else { Some(read_list_files(&file_paths, ecosystem)?) };
        feeds.sort();
        feeds.dedup();
        Ok((AddWatchRequest { files, feeds, replaces_sources: false }, feed_urls))
    }

    /// Validates and normalizes `--ecosystem`. Without `query`, it must be an ecosystem that is built into skep.
    pub async fn resolve_ecosystem(&self, query: Option<&QueryService>) -> Result<Option<Text>> {
        let Some(name) = &self.ecosystem else { return Ok(None) };
        let ecosystem = match query {
            Some(query) => query.resolve_ecosystem(name).await?,
            None => naming::parse_known_ecosystem(name).ok_or_else(|| anyhow!("{name:?} is not an ecosystem"))?.into(),
        };
        Ok(Some(ecosystem))
    }
}

impl ListSelectionArgs {
    pub fn prepend_path(&mut self, path: PathBuf) {
        self.list_paths.paths.insert(0, path);
    }

    pub fn is_empty(&self) -> bool {
        self.list_paths.paths.is_empty() && self.watch.is_empty()
    }

    pub fn requires_store(&self) -> bool {
        !self.watch.is_empty()
    }

    /// Formats the names of the lists, for a title.
    pub fn format_names(&self) -> String {
        let format_path = |path: &PathBuf| match as_url(path) {
            Some(url) => web::format_url_name(url),
            None => format_input_name(path.file_name().map_or(path, Path::new)),
        };
        self.watch.iter().cloned().chain(self.list_paths.paths.iter().map(format_path)).join(", ")
    }

    /// Loads the lists as one, and prints a summary of each. `query` must be set if [`Self::requires_store`].
    pub async fn load_merged_list(&self, query: Option<&QueryService>) -> Result<AdvisoryList> {
        ensure!(!self.is_empty(), MISSING_LIST_MESSAGE);
        let ecosystem = self.list_paths.resolve_ecosystem(query).await?;
        let now = SystemClock.now();
        let mut named_lists = Vec::new();
        for path in &self.list_paths.paths {
            named_lists.push(load_named_list(path, now).await?);
        }
        if let Some(query) = query {
            for name in &self.watch {
                named_lists.push((format!("the watched list {name}"), query.load_advisory_list(name).await?));
            }
        }

        let has_several_lists = named_lists.len() > 1;
        let mut merged_list = AdvisoryList::default();
        for (name, mut list) in named_lists {
            if let Some(ecosystem) = &ecosystem {
                list.restrict_to_ecosystem(ecosystem).map_err(|error| anyhow!("{name}: {error}"))?;
            }
            print_list_summary(&list, &name);
            // A query rejects an empty list, but would not notice one that is merged with lists that have entries.
            if has_several_lists && !list.has_entries() {
                let Some(query) = query else { bail!("{name} lists no packages") };
                list = query.validate_list(list).await.map_err(|error| anyhow!(error).context(name))?;
            }
            merged_list.append(list);
        }
        Ok(merged_list)
    }
}

/// Downloads or reads the list at `path`, and returns it with its display name.
async fn load_named_list(path: &Path, now: Time) -> Result<(String, AdvisoryList)> {
    ensure!(!is_osv(path) || path.exists(), "osv has to be followed first: `skep watch add osv osv`, then --watch osv");
    if let Some(url) = as_url(path) {
        let list = skep_feed::download_list(&web::ReqwestClient::new()?, url, now).await?;
        return Ok((web::format_url_name(url), list));
    }
    let files = read_list_files(&[path.into()], None)?;
    Ok((format_input_name(path), AdvisoryList::parse(&files, None, now)?))
}

/// Reads the list files at or under each of `paths`. A file's name is relative to the parent of that path.
fn read_list_files(paths: &[PathBuf], ecosystem_filter: Option<Text>) -> Result<ListFiles> {
    let mut files = Vec::new();
    for path in paths {
        let parent = path.parent().unwrap_or(Path::new(""));
        for file_path in find_list_files(path)? {
            files.push((format_input_name(file_path.trim_prefix(parent)), read_file_or_stdin(&file_path)?));
        }
    }
    Ok(ListFiles { files, ecosystem_filter })
}

/// Returns `path` itself or, for a directory, the files under it whose names suggest a list.
fn find_list_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_candidate = |entry: &DirEntry| {
        let suffix = if entry.file_type().is_dir() { "/" } else { "" };
        entry.depth() == 0 || ListFiles::is_list_candidate(&format!("{}{suffix}", entry.file_name().to_string_lossy()))
    };
    let mut file_paths = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_candidate) {
        let entry = entry.map_err(|error| anyhow!("{error}"))?;
        if entry.file_type().is_file() {
            file_paths.push(entry.into_path());
        }
    }
    ensure!(!file_paths.is_empty(), "{} has no lists in it", path.display());
    Ok(file_paths)
}

fn as_url(path: &Path) -> Option<&str> {
    let text = path.to_str()?;
    let (scheme, _) = text.split_once("://")?;
    let is_scheme =
        scheme.trim().chars().all(|character| character.is_ascii_alphanumeric() || "+-.".contains(character));
    is_scheme.then_some(text)
}

fn is_osv(path: &Path) -> bool {
    path.as_os_str().eq_ignore_ascii_case(OSV_WATCHLIST_NAME)
}
