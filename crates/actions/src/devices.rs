//! Parses device lists: the export of a device manager, or ids that someone typed.
//!
//! The id column is never guessed. If several columns are plausible, parsing fails and names them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_advisories::parse::{
    delimited,
    delimited::{DelimitedRow, normalize_header},
};
use skep_shared::{EndpointId, Text, decision::Device, text::truncate_field};

/// The normalized headers of columns that can be the source of a scanner's `device_id`.
const ID_HEADERS: [&str; 13] = [
    "deviceid",
    "device",
    "id",
    "serial",
    "serialnumber",
    "serialno",
    "hardwareserial",
    "udid",
    "hardwareuuid",
    "uuid",
    "endpointid",
    "intunedeviceid",
    "assettag",
];

/// The normalized headers for each other field of a device, in order of preference.
const HOSTNAME_HEADERS: [&str; 7] =
    ["hostname", "localhostname", "host", "computername", "devicename", "machinename", "name"];
const OWNER_HEADERS: [&str; 15] = [
    "owner",
    "emailaddress",
    "email",
    "useremail",
    "primaryuseremailaddress",
    "primaryuserupn",
    "userprincipalname",
    "deviceuseremail",
    "devicemapping",
    "assigneduser",
    "primaryuser",
    "deviceuser",
    "username",
    "user",
    "fullname",
];
const TEAM_HEADERS: [&str; 7] = ["team", "teamname", "department", "dept", "userdepartment", "group", "division"];

#[derive(Debug)]
pub struct DeviceExport {
    pub devices: Vec<Device>,
    /// The headers of the id, host name, owner and team columns, in that order.
    pub source_headers: [Option<String>; 4],
    /// The numbers of the lines that are outside the table, or have neither an id nor a host name.
    pub skipped_lines: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub struct DeviceIdList {
    pub ids: Vec<String>,
    /// The numbers of the lines that are outside the list or table.
    pub skipped_lines: Vec<u64>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DeviceListError {
    #[error("it lists no devices")]
    Empty,
    #[error("it has no column named {0:?}")]
    NoSuchColumn(String),
    /// Has the candidate headers, separated by commas.
    #[error("several columns could hold the ids ({0})")]
    AmbiguousIdColumn(String),
    #[error("line {0} is not one id, and no header such as \"Device ID\" or \"Serial Number\" was found")]
    MissingIdHeader(u64),
    #[error("no header was found; it needs columns such as \"Serial Number\" and \"Computer Name\"")]
    MissingTableHeader,
    /// Has all headers, separated by commas.
    #[error("no column has an id that a scanner has sent or that was enrolled")]
    NoKnownIds(String),
}

/// Parses a list with one id on each line, or the id column of a table. `id_header` names that column.
pub fn parse_device_ids(bytes: &[u8], id_header: Option<&str>) -> Result<DeviceIdList, DeviceListError> {
    let text = delimited::decode_text(bytes);
    let is_id_header = |header: &String| match id_header {
        Some(id_header) => is_same_header(id_header, header),
        None => ID_HEADERS.contains(&&*normalize_header(header)),
    };
    let mut list = match (delimited::parse_table(&text, &|cells| cells.iter().any(is_id_header)), id_header) {
        (Some((header, body)), _) => {
            let candidates = header.cells.iter().positions(is_id_header).collect_vec();
            let [id_column] = candidates[..] else {
                return Err(DeviceListError::AmbiguousIdColumn(format_headers(&header, &candidates)));
            };
            let rows = body.rows.iter().filter(|row| !starts_with_hash(row));
            DeviceIdList {
                ids: rows.map(|row| row.cell(id_column).to_owned()).collect(),
                skipped_lines: body.skipped_line_numbers,
            }
        }
        (None, Some(id_header)) => return Err(DeviceListError::NoSuchColumn(id_header.into())),
        (None, None) => parse_id_lines(&text)?,
    };
    list.ids.retain(|id| !id.is_empty());
    if list.ids.is_empty() {
        return Err(DeviceListError::Empty);
    }
    Ok(list)
}

fn parse_id_lines(text: &str) -> Result<DeviceIdList, DeviceListError> {
    let body = delimited::parse_list_items(text);
    let mut ids = Vec::new();
    for row in body.rows.iter().filter(|row| !starts_with_hash(row)) {
        let line = row.cells.join(" ");
        let id = line.trim_matches([',', ';', ' ']);
        if id.contains([',', ';', '|', ' ']) {
            return Err(DeviceListError::MissingIdHeader(row.line_number));
        }
        ids.push(id.to_owned());
    }
    Ok(DeviceIdList { ids, skipped_lines: body.skipped_line_numbers })
}

/// Parses the export of a device manager. A device with no id is identified by its host name.
///
/// Unless `id_header` names it, the id column is the one with the most values among `known_ids` or, if no known machine
/// has a device id yet, the one that its header identifies unambiguously.
pub fn parse_device_export(
    bytes: &[u8],
    id_header: Option<&str>,
    known_ids: &BTreeSet<EndpointId>,
) -> Result<DeviceExport, DeviceListError> {
    let text = delimited::decode_text(bytes);
    let is_requested_header = |header: &String| id_header.is_some_and(|id_header| is_same_header(id_header, header));
    let is_standard_header = |header: &String| {
        [&ID_HEADERS[..], &HOSTNAME_HEADERS, &OWNER_HEADERS].concat().contains(&&*normalize_header(header))
    };
    let is_header_row = |cells: &[String]| match id_header {
        Some(_) => cells.iter().any(is_requested_header),
        None => cells.iter().any(is_standard_header),
    };
    let Some((header, body)) = delimited::parse_table(&text, &is_header_row) else {
        return Err(match id_header {
            Some(id_header) => DeviceListError::NoSuchColumn(id_header.into()),
            None => DeviceListError::MissingTableHeader,
        });
    };
    let mut rows = body.rows;
    let mut skipped_lines = body.skipped_line_numbers;
    // A host name can start with `#`, but unlike a comment its row has other cells.
    rows.retain(|row| !starts_with_hash(row) || row.cells[1..].iter().any(|cell| !cell.is_empty()));

    let known_ids = KnownIds::new(known_ids);
    let id_column = match header.cells.iter().position(is_requested_header) {
        Some(column) => column,
        None => infer_id_column(&header, &rows, &known_ids)?,
    };
    let hostname_columns = find_columns(&header, &HOSTNAME_HEADERS);
    let owner_columns = find_columns(&header, &OWNER_HEADERS);
    let team_columns = find_columns(&header, &TEAM_HEADERS);

    let mut devices = Vec::new();
    for row in &rows {
        let hostname = get_first_nonempty_cell(row, &hostname_columns);
        let owner = get_first_nonempty_cell(row, &owner_columns);
        let team = get_first_nonempty_cell(row, &team_columns);
        let id_cell = row.cell(id_column);
        match known_ids.find_id(id_cell).cloned().or_else(|| EndpointId::from_device_id_or_hostname(id_cell, &hostname))
        {
            Some(id) => devices.push(Device { id, hostname, owner, team }),
            None => skipped_lines.push(row.line_number),
        }
    }
    if devices.is_empty() {
        return Err(DeviceListError::Empty);
    }
    skipped_lines.sort_unstable();
    let source_columns = [Some(&id_column), hostname_columns.first(), owner_columns.first(), team_columns.first()];
    let source_headers = source_columns.map(|column| column.map(|&index| header.cell(index).to_owned()));
    Ok(DeviceExport { devices, source_headers, skipped_lines })
}

/// The ids that the store knows. An export may spell one in another letter case than the scanner does.
struct KnownIds<'a> {
    exact: &'a BTreeSet<EndpointId>,
    by_lowercase: BTreeMap<String, &'a EndpointId>,
}

impl<'a> KnownIds<'a> {
    fn new(ids: &'a BTreeSet<EndpointId>) -> Self {
        Self { exact: ids, by_lowercase: ids.iter().map(|id| (id.to_lowercase(), id)).collect() }
    }

    /// Finds the scanner's spelling of `cell`, preferring an exact match.
    fn find_id(&self, cell: &str) -> Option<&'a EndpointId> {
        self.exact.get(&EndpointId::from(cell)).or_else(|| self.by_lowercase.get(&cell.to_lowercase()).copied())
    }

    fn has_device_id(&self) -> bool {
        self.exact.iter().any(|id| !id.starts_with("host:"))
    }
}

fn infer_id_column(
    header: &DelimitedRow,
    rows: &[DelimitedRow],
    known_ids: &KnownIds,
) -> Result<usize, DeviceListError> {
    let count_known_ids =
        |column: usize| rows.iter().filter(|row| known_ids.find_id(row.cell(column)).is_some()).count();
    let candidates = (0..header.cells.len()).max_set_by_key(|&column| count_known_ids(column));
    if let Some(&first_candidate) = candidates.first() {
        if count_known_ids(first_candidate) == 0 {
            return match find_id_column_by_header(&header.cells) {
                Some(column) if !known_ids.has_device_id() => Ok(column),
                _ => Err(DeviceListError::NoKnownIds(format_headers(header, &candidates))),
            };
        }
        let are_candidates_identical =
            rows.iter().all(|row| candidates.iter().map(|&column| row.cell(column)).all_equal());
        if are_candidates_identical {
            return Ok(first_candidate);
        }
    }
    Err(DeviceListError::AmbiguousIdColumn(format_headers(header, &candidates)))
}

/// Finds the only header in [`ID_HEADERS`] or, if there are several, the only one for a serial number or a device id.
fn find_id_column_by_header(headers: &[String]) -> Option<usize> {
    let id_headers = headers
        .iter()
        .map(|header| normalize_header(header))
        .enumerate()
        .filter(|(_, header)| ID_HEADERS.contains(&&**header));
    let preferred = id_headers.max_set_by_key(|(_, header)| header.contains("serial") || header.contains("deviceid"));
    match preferred[..] {
        [(column, _)] => Some(column),
        _ => None,
    }
}

/// Finds the index of each of `normalized_names` that `header` has, in the order of `normalized_names`.
fn find_columns(header: &DelimitedRow, normalized_names: &[&str]) -> Vec<usize> {
    normalized_names
        .iter()
        .filter_map(|name| header.cells.iter().position(|cell| normalize_header(cell) == *name))
        .collect()
}

fn get_first_nonempty_cell(row: &DelimitedRow, columns: &[usize]) -> Text {
    truncate_field(columns.iter().map(|&column| row.cell(column)).find(|cell| !cell.is_empty()).unwrap_or(""))
}

fn format_headers(header: &DelimitedRow, columns: &[usize]) -> String {
    columns.iter().map(|&column| header.cell(column)).join(", ")
}

fn is_same_header(left: &str, right: &str) -> bool {
    normalize_header(left) == normalize_header(right)
}

fn starts_with_hash(row: &DelimitedRow) -> bool {
    row.cell(0).starts_with('#')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_list_formats_yield_the_same_ids() {
        let inputs = [
            "A1\nB2\n",
            "# laptops\r\nA1\r\n\r\n \"B2\" \r\n",
            "Serial Number\nA1\nB2",
            "\u{feff}Our laptops;\n;\nName;SERIAL NUMBER\nana, mac;A1\n;\nbo;B2\nspare;\n",
            "Name\tdevice_id\nana\tA1\nbo\tB2",
        ];
        for input in inputs {
            assert_eq!(parse_device_ids(input.as_bytes(), None).unwrap().ids, ["A1", "B2"], "{input:?}");
        }
    }

    #[test]
    fn markdown_around_a_table_is_not_a_device() {
        let cases: [(&str, &[u64]); 7] = [
            ("```csv\nComputer Name,Serial\nana,A1\nbo,B2\n```\n", &[]),
            ("Our laptops\n\n  ~~~~\nComputer Name;Serial\nana;A1\nbo;B2\n  ~~~~\nThanks, Cy\n", &[8]),
            ("Computer Name,Serial\nana,A1\nbo,B2\n```\n", &[]),
            ("```\nName,Serial\nana,A1\n```\nand\n```\nName,Serial\nbo,B2\n```\n```sh\nls,a\n```", &[5, 11]),
            ("| Name | Serial |\n|:--|--:|\n| ana | `A1` |\n| bo | **B2** |\n\nThanks\n", &[6]),
            ("Serial | Name\n--- | ---\nA1 | ana\nB2 | bo\n\nThanks\n", &[6]),
            ("Name,Serial,Notes\nana,A1,\"run\n```\nls\n```\"\n# spares\nbo,B2,\n---\n", &[]),
        ];
        for (text, expected_skipped) in cases {
            let expected = DeviceIdList { ids: vec!["A1".into(), "B2".into()], skipped_lines: expected_skipped.into() };
            assert_eq!(parse_device_ids(text.as_bytes(), None).unwrap(), expected, "{text:?}");
            let export = parse_device_export(text.as_bytes(), None, &BTreeSet::new()).unwrap();
            let devices = export.devices.iter().map(|device| format!("{} {}", device.id, device.hostname));
            assert_eq!(devices.collect_vec(), ["A1 ana", "B2 bo"], "{text:?}");
            assert_eq!(export.skipped_lines, expected_skipped, "{text:?}");
        }
    }

    #[test]
    fn markdown_around_a_list_is_not_a_device() {
        let cases: [(&str, &[u64]); 6] = [
            ("```\nA1\nB2\n```\n", &[]),
            ("Enroll these\n```text\nA1\nB2\n```\nThanks\n", &[1, 6]),
            ("A1\nB2\n```\n", &[]),
            ("Devices:\n- A1\n- B2\nThanks\n", &[1, 4]),
            ("# Laptops\n- `A1`\n* B2\n---\n", &[]),
            ("1. A1\n2) **B2**\n", &[]),
        ];
        for (text, expected_skipped) in cases {
            let expected = DeviceIdList { ids: vec!["A1".into(), "B2".into()], skipped_lines: expected_skipped.into() };
            assert_eq!(parse_device_ids(text.as_bytes(), None).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn ambiguous_id_column_must_be_named() {
        assert_eq!(
            parse_device_ids(b"UDID,Serial\nu,s", None),
            Err(DeviceListError::AmbiguousIdColumn("UDID, Serial".into()))
        );
        assert_eq!(parse_device_ids(b"UDID,Serial\nu,s", Some("serial")).unwrap().ids, ["s"]);
        assert_eq!(parse_device_ids(b"\nName,Tag\nana,A1", None), Err(DeviceListError::MissingIdHeader(2)));
    }
}
