//! The columns of exposure rows and of machines' coverage.

use itertools::Itertools;
use skep_advisories::format_purl;
use skep_query::{EndpointCoverage, EndpointRow, ExposureRow};
use skep_shared::{Text, tables::Freshness};

use super::{
    Cell, Column, Tabular, concat_columns, format_list_cell,
    groups::{coverage_columns, scan_columns, stream_columns},
    to_list_cell,
};
use crate::columns;

impl Tabular for ExposureRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "endpoint_id": &*row.endpoint_id,
            "hostname": &row.evidence.hostname,
            "owner": row.owner(),
            "team": &row.ownership.team,
            "accounts": to_list_cell(row.evidence.accounts.iter().map(Text::as_str)),
            "ecosystem": &row.ecosystem,
            "normalized_name": &row.normalized_name,
            "version": &row.version,
            "state": row.state.into_str(),
            "evidence": to_list_cell(row.evidence.kinds.iter().map(|kind| kind.into_str())),
            "first_seen": row.evidence.first_seen_at,
            "last_seen": row.evidence.last_seen_at,
            "paths": to_list_cell(row.evidence.paths.iter().map(|path| path.source_file.as_str())),
            "more_paths": row.evidence.has_more_paths,
            "projects": to_distinct_list_cell(row.evidence.paths.iter().map(|path| &path.project_path)),
            "profiles": to_list_cell(row.evidence.streams.iter().map(|stream| &*stream.profile).unique()),
            "catalog_id": row.matching.catalog_ids.iter().join(", "),
            "matched_version": row.matched_version(),
            "during": row.window_presence.map(|presence| presence.into_str()),
            "match": row.matching.confidence.into_str(),
            "requested_specs": to_list_cell(row.matching.requested_specs.iter().map(Text::as_str)),
            "why": to_list_cell(row.matching.reasons.iter().map(String::as_str)),
            "hostnames": to_list_cell(row.evidence.hostnames.iter().map(Text::as_str)),
            "owners": to_list_cell(row.ownership.owners.iter().map(Text::as_str)),
            "current_hostname": &row.ownership.current_hostname,
            "current_owner": &row.ownership.device.owner,
            "current_team": &row.ownership.device.team,
            "summaries": to_distinct_list_cell(row.matching.advisories.iter().map(|advisory| &advisory.title)),
            "links": format_list_cell(&list_advisory_urls(row)),
            "published": row.matching.advisories.iter().filter_map(|advisory| advisory.published_at).min(),
            "allowed_why": to_list_cell(row.allowed_by.values().map(String::as_str)),
            "has_lifecycle_scripts": row.evidence.has_lifecycle_scripts,
            "purl": format_row_purl(row),
            "package_name": row.qualified_package().name,
            "launcher": row.qualifier.launcher.map(|launcher| launcher.into_str()),
            "open": row.is_open(),
            "package_sources": to_list_cell(row.list_package_sources().into_iter().map(|source| source.into_str())),
            "last_download_at": row.evidence.interruptions.last_download_at,
        )
    }
}

impl Tabular for EndpointCoverage {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            columns!(row =>
                "endpoint_id": &*row.endpoint_id,
                "hostname": row.hostname(),
                "owner": row.owner(),
                "team": &row.device.team,
            ),
            coverage_columns!(row => row),
        ])
    }
}

impl Tabular for EndpointRow {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            columns!(row =>
                "state": row.freshness().into_str(),
                "stale": matches!(row.freshness(), Freshness::Stale | Freshness::NeverSeen),
                "last_whole_at": row.status.last_complete_run.as_ref().map(|run| run.time),
                "last_run_at": row.status.last_scan().map(|(_, run)| run.time),
                "last_run_id": row.status.last_scan().map(|(_, run)| &*run.run_id),
                "last_outcome": row.status.last_scan().map(|(outcome, _)| outcome.into_str()),
                "owner": row.owner(),
                "team": &row.coverage().device.team,
                "warnings": format_list_cell(&row.coverage().warnings),
            ),
            scan_columns!(row => row.status.scan),
            coverage_columns!(row => row.coverage()),
        ])
    }
}

/// Omits empty texts and repeats.
fn to_distinct_list_cell<'a>(texts: impl Iterator<Item = &'a Text>) -> Cell<'a> {
    to_list_cell(texts.map(Text::as_str).filter(|text| !text.is_empty()).unique())
}

fn list_advisory_urls(row: &ExposureRow) -> Vec<String> {
    row.matching.advisories.iter().filter_map(|advisory| advisory.format_osv_url()).unique().collect()
}

/// The purl of a package with no version has the requested one, if exactly one requested spec matches.
fn format_row_purl(row: &ExposureRow) -> Option<String> {
    let requested_spec = row.matching.requested_specs.iter().exactly_one().map_or("", Text::as_str);
    format_purl(row.package(), &row.qualifier, requested_spec)
}
