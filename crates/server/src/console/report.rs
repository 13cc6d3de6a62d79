//! Renders an incident report as HTML: as a self-contained file, or as a page of the console.
//!
//! Both templates include `report_body.html`, so their content is identical.

use askama::Template;
use skep_output::report::{DocumentBlock, ReportDocument};

use super::{assets::STYLE_SHEET, chart::StepChart, link::Link, page::render_html};

#[derive(Template)]
#[template(path = "report_file.html")]
struct ReportFile<'a> {
    document: &'a ReportDocument,
}

#[derive(Template)]
#[template(path = "report.html")]
pub(super) struct ReportPage<'a> {
    pub link: &'a Link,
    pub document: &'a ReportDocument,
}

/// Renders `document` as an HTML file that loads no other resource.
pub fn report_file(document: &ReportDocument) -> skep_store::Result<String> {
    render_html(&ReportFile { document })
}
