//! The Check screen: the exposure query for a typed package, a watched list or an uploaded list.

use std::{collections::BTreeSet, sync::Arc};

use askama::Template;
use axum::{
    body::Bytes,
    extract::{Multipart, State, multipart::MultipartError},
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use itertools::Itertools;
use skep_advisories::{AdvisoryList, ListFiles};
use skep_output::{
    messages::{format_annotations, format_evidence_summary, format_identity_changes, format_summary, format_warnings},
    parsed_list::ParsedListRow,
};
use skep_query::{EndpointCoverage, ExposureQuery, ExposureResult, ExposureRow};
use skep_shared::{Text, record::EvidenceKind};
use skep_store::keys::RAW_PREFIX;
use strum::VariantArray;

use crate::console::{
    commands::Commands,
    csv::export_rows,
    filter_links::{FilterLink, build_state_links},
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{TablePage, paginate},
    search,
    state::Console,
};

/// After an error, a list up to this size is restored in the form's text area.
const MAX_RESTORED_LIST_BYTES: usize = 1 << 20;

#[derive(Template)]
#[template(path = "check.html")]
struct CheckPage<'a> {
    link: &'a Link,
    commands: &'a Commands,
    watchlist_names: Vec<String>,
    teams: BTreeSet<Text>,
    has_machines: bool,
    view: Option<ResultView<'a>>,
    /// The reason why the query was rejected.
    input_error: Option<String>,
    /// The initial content of the form's text area.
    list_text: String,
}

/// An exposure result, with its tables filtered and paginated.
struct ResultView<'a> {
    /// A short description of the query.
    subject: &'a str,
    watchlist_name: Option<&'a str>,
    summary: String,
    evidence_summary: Option<String>,
    warnings: Vec<String>,
    result: &'a ExposureResult,
    annotation_lines: Vec<String>,
    filter_links: Vec<FilterLink>,
    exposures: TablePage<&'a ExposureRow>,
    uncovered_machines: TablePage<&'a EndpointCoverage>,
    parsed_list: TablePage<&'a ParsedListRow>,
}

struct FormField {
    /// Empty for the text area.
    file_name: String,
    content: Bytes,
}

impl<'a> CheckPage<'a> {
    /// Loads the page with an empty form and no result.
    async fn load_form(console: &'a Console, link: &'a Link) -> PageResult<Self> {
        let query_service = &console.query_service;
        let watchlist_names = query_service.list_watchlists().await?.into_keys().collect();
        let teams = console.list_teams().await?;
        let has_machines = !query_service.list_scanned_ecosystems().await?.is_empty()
            || !query_service.store().objects.list_child_prefixes(RAW_PREFIX).await?.is_empty();
        Ok(Self {
            link,
            commands: &console.commands,
            watchlist_names,
            teams,
            has_machines,
            view: None,
            input_error: None,
            list_text: String::new(),
        })
    }
}

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    match run_requested_query(&console, &link).await {
        Ok(Some((subject, result))) => show_result(&console, &link, &subject, result).await,
        Ok(None) => render_page(&CheckPage::load_form(&console, &link).await?),
        Err(PageError::InvalidInput(message)) => {
            // A list with a `name` came from a file, and is not restored in the text area.
            let list_text = if link.has("name") { None } else { console.uploads.load_list(link.get("list")) };
            show_input_error(&console, &link, message, &list_text.unwrap_or_default()).await
        }
        Err(error) => Err(error),
    }
}

fn reject_upload(error: MultipartError) -> PageError {
    if error.status() == StatusCode::PAYLOAD_TOO_LARGE {
        return PageError::invalid_input("The list is over 32 MiB. Use skep exposure.");
    }
    PageError::invalid_input(error.body_text())
}

/// Accepts a list as pasted text or as a file, and redirects to a URL that identifies it.
pub async fn upload_list(State(console): State<Arc<Console>>, mut form: Multipart) -> PageResult {
    let mut fields = Vec::new();
    while let Some(field) = form.next_field().await.map_err(reject_upload)? {
        let file_name = field.file_name().unwrap_or_default().to_owned();
        let content = field.bytes().await.map_err(reject_upload)?;
        fields.push(FormField { file_name, content });
    }
    let Ok(list_field) = fields.iter().filter(|field| !field.content.trim_ascii().is_empty()).exactly_one() else {
        let text_field = fields.iter().find(|field| field.file_name.is_empty());
        let list_text = text_field.map(|field| &*field.content).unwrap_or_default();
        let message = "Paste a list, or choose a file, but not both.".into();
        return show_input_error(&console, &Link::new("/"), message, list_text).await;
    };
    let list_parameter = console.uploads.store_list(&list_field.content);
    let result_link = Link::new("/").with("list", &list_parameter).with("name", &list_field.file_name);
    Ok(Redirect::to(&result_link.to_string()).into_response())
}

async fn show_result(console: &Console, link: &Link, subject: &str, mut result: ExposureResult) -> PageResult {
    console.populate_paths_for_filters(link, &mut result.matches.rows).await?;
    let search_matches = result.matches.rows.iter().filter(|row| matches_search_filters(link, row)).collect_vec();
    let rows =
        search_matches.iter().copied().filter(|row| link.matches_filter("state", row.state.into_str())).collect_vec();
    // The search term only reorders these. It hides none, because the package may be on any uncovered machine.
    let uncovered_machines = result
        .uncovered_endpoints()
        .iter()
        .sorted_by_key(|machine| !search::matches_machine(link.get("find"), machine))
        .collect_vec();
    let parsed_rows = ParsedListRow::from_list(result.matcher.list()).collect_vec();

    if link.path == "/check.csv" {
        return export_rows("exposure", rows);
    }
    match link.get("csv") {
        "rows" => return export_rows("rows", rows),
        "doubts" => return export_rows("doubts", uncovered_machines),
        "read" => return export_rows("read", &parsed_rows),
        _ => {}
    }

    let watchlist_name = if link.has("q") { None } else { link.get_non_empty("watch") };
    let watchlist_names = Vec::from_iter(watchlist_name.map(String::from));
    let annotations = console.query_service.load_incident_annotations(&watchlist_names, &result).await?;
    let view = ResultView {
        subject,
        watchlist_name,
        summary: format_summary(&result),
        evidence_summary: format_evidence_summary(&result),
        warnings: format_warnings(&result),
        result: &result,
        annotation_lines: format_annotations(&annotations),
        filter_links: build_state_links(link, "rows", search_matches.iter().map(|row| row.state)),
        exposures: paginate(link, "rows", rows),
        uncovered_machines: paginate(link, "doubts", uncovered_machines),
        parsed_list: paginate(link, "read", &parsed_rows),
    };
    render_page(&CheckPage { view: Some(view), ..CheckPage::load_form(console, link).await? })
}

/// Responds with status 400 and the form, which shows `message` and restores `list_bytes`.
async fn show_input_error(console: &Console, link: &Link, message: String, list_bytes: &[u8]) -> PageResult {
    let mut page = CheckPage::load_form(console, link).await?;
    page.input_error = Some(message);
    if list_bytes.len() <= MAX_RESTORED_LIST_BYTES {
        page.list_text = String::from_utf8_lossy(list_bytes).into();
    }
    Ok((StatusCode::BAD_REQUEST, render_page(&page)?).into_response())
}

/// Runs the query in the first of the parameters `q`, `watch` and `list` that is set. Returns a short description of the
/// query with its result, or `None` if none is set.
async fn run_requested_query(console: &Console, link: &Link) -> PageResult<Option<(String, ExposureResult)>> {
    let (subject, list) = if let Some(query_text) = link.get_non_empty("q") {
        (query_text.into(), AdvisoryList::parse_query(query_text).map_err(PageError::invalid_input)?)
    } else if let Some(watchlist_name) = link.get_non_empty("watch") {
        (format!("The watched list {watchlist_name}"), load_watched_list(console, watchlist_name).await?)
    } else if let Some(list_parameter) = link.get_non_empty("list") {
        let file_name = link.get_non_empty("name").unwrap_or("the pasted list");
        let list = parse_uploaded_list(console, list_parameter, file_name).await?;
        (format!("{} from {file_name}", list.format_size()), list)
    } else {
        return Ok(None);
    };
    let query = ExposureQuery {
        is_typed_input: link.has("q"),
        filter: console.build_team_filter(link).await?,
        ..ExposureQuery::new(list, console.coverage_requirements())
    };
    Ok(Some((subject, console.query_service.run_exposure_query(query).await?)))
}

async fn load_watched_list(console: &Console, name: &str) -> PageResult<AdvisoryList> {
    let Some(watchlist) = console.query_service.list_watchlists().await?.remove(name) else {
        return Err(PageError::NotFound(format!("No list is watched as {name}.")));
    };
    Ok(console.query_service.store().watchlists().load_watchlist(name, &watchlist.sources).await?)
}

async fn parse_uploaded_list(console: &Console, list_parameter: &str, file_name: &str) -> PageResult<AdvisoryList> {
    let Some(list_bytes) = console.uploads.load_list(list_parameter) else {
        return Err(PageError::NotFound("That list is no longer cached. Paste it again.".into()));
    };
    let files = ListFiles::from_file(file_name, &*list_bytes);
    drop(list_bytes);
    let now = console.query_service.store().clock.now();
    skep_store::run_blocking(move || AdvisoryList::parse(&files, None, now)).await.map_err(PageError::invalid_input)
}

/// Applies the `evidence` and `find` parameters. An unrecognised evidence kind matches every row.
fn matches_search_filters(link: &Link, row: &ExposureRow) -> bool {
    let evidence_kind = EvidenceKind::VARIANTS.iter().find(|kind| kind.into_str() == link.get("evidence"));
    evidence_kind.is_none_or(|&kind| row.has_effective_evidence(kind)) && search::matches_row(link.get("find"), row)
}
