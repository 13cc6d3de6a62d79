//! The Report screen: a watched list's incident report, with the same content as `skep report`.

use std::sync::Arc;

use axum::{
    extract::State,
    http::header::CONTENT_DISPOSITION,
    response::{Html, IntoResponse},
};
use skep_output::{
    export::write_csv_table,
    report::{ReportDocument, build_document},
};
use skep_query::ExposureQuery;

use crate::console::{
    csv::export_with,
    link::Link,
    page::{PageError, PageResult, render_page},
    report::{ReportPage, report_file},
    state::Console,
};

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let document = load_document(&console, &link).await?;
    if !link.has("csv") {
        return render_page(&ReportPage { link: &link, document: &document });
    }
    let Some((_, table)) = document.tables().find(|(_, table)| link.requests_csv(table.name)) else {
        return Err(PageError::NotFound("The report has no such table.".into()));
    };
    export_with(table.name, |buffer| write_csv_table(buffer, &table.header, &table.rows))
}

pub async fn download_file(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let html = report_file(&load_document(&console, &link).await?)?;
    Ok(([(CONTENT_DISPOSITION, "attachment; filename=\"report.html\"")], Html(html)).into_response())
}

async fn load_document(console: &Console, link: &Link) -> PageResult<ReportDocument> {
    let watchlist_name = link.get("watch");
    let list = console.query_service.load_advisory_list(watchlist_name).await?;
    let filter = console.build_team_filter(link).await?;
    let query = ExposureQuery { filter, ..ExposureQuery::new(list, console.coverage_requirements()) };
    let subject = match link.get_non_empty("team") {
        Some(team) => format!("{watchlist_name}, for the team {team}"),
        None => watchlist_name.into(),
    };
    let report = console.query_service.build_incident_report(subject, &[watchlist_name.into()], query).await?;
    Ok(build_document(&report))
}
