//! Mutation fuzzing of each parser. No input may cause a panic, and an upload must not lose a valid record.
//!
//! `SKEP_SEEDS=copy_start..to` runs other seeds.

use std::io::Cursor;

use fastrand::Rng;
use skep_actions::devices;
use skep_advisories::{AdvisoryList, ListFiles, catalog::ScannerCatalog};
use skep_land::{Upload, ValidatedBatch};
use skep_shared::{projection::StreamProjection, record::RecordParser, tables::Table};
use skep_test_support::{
    contract::land_and_promote, get_seed_range, list_capture_files, memory_store::InMemoryStore, read_and_concatenate,
    scan_builder::timestamp_at_hour,
};
use strum::VariantArray;

/// The syntactically significant strings that a mutation can insert.
const TOKENS: [&str; 24] = [
    "\n",
    "\r",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "@",
    "|",
    "é",
    "\u{feff}",
    "null",
    "-",
    "..",
    ">=",
    "*",
    "pkg:",
    "```\n",
    "99999999999999999999",
    "9999-12-31T23:59:59Z",
    " and ",
];

const UTF16_BYTE_ORDER_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];

/// Returns `sample` with 1 to 5 random ranges replaced by a repeated byte, another part of `sample`, nothing, or a token.
fn mutate_bytes(rng: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..6) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.choice([0, 1, 1, 4, 40]).unwrap()).min(bytes.len());
        let copy_start = rng.usize(..sample.len());
        let replacement = match rng.u8(..4) {
            0 => vec![rng.u8(..); end - start],
            1 => sample[copy_start..(copy_start + rng.usize(..30)).min(sample.len())].to_vec(),
            2 => Vec::new(),
            _ => rng.choice(TOKENS).unwrap().into(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

#[tokio::test]
async fn mutated_upload_keeps_every_valid_record() {
    let samples = ["09", "11", "12", "16"].map(|prefix| read_and_concatenate(&list_capture_files(prefix)));
    for seed in get_seed_range(0..400) {
        let rng = &mut Rng::with_seed(seed);
        let bytes = mutate_bytes(rng, samples[seed as usize % samples.len()].as_bytes());
        let valid_line_count =
            bytes.split(|&byte| byte == b'\n').filter(|line| RecordParser::default().parse(line).is_ok()).count();
        let (batch, _) =
            ValidatedBatch::from_upload(Upload::new("", Cursor::new(bytes.clone())), RecordParser::default());
        let is_utf16 = UTF16_BYTE_ORDER_MARKS.iter().any(|mark| bytes.starts_with(mark));
        assert!(batch.stats.record_count >= valid_line_count as u64 || is_utf16, "seed {seed}");
        land_and_promote(
            &InMemoryStore::from_time(timestamp_at_hour(9000)).to_store(),
            &String::from_utf8_lossy(&bytes),
        )
        .await
        .unwrap();
    }
}

#[test]
fn mutated_list_or_device_export_does_not_panic() {
    let samples = [
        "# post\n- `npm:@s/a@1.0.0`, 1.0.1 and later\n1. b (2.0 to 2.4)\npkg:pypi/c@1.0\nd>=1.0,<2.x ^0.1 ~3",
        "Title\ntype;Namespace;Package Name;Versions;Serial\nnpm package;@s;a;\"1.0.0, = 2.0\";S1\n| Name | Version |\n|-|-|\n| a | 1.0 |",
        r#"{"id":"M","affected":[{"package":{"ecosystem":"PyPI","name":"a"},"ranges":[{"events":[{"introduced":"1.0"},{"fixed":"2"}]}]}]}"#,
        r#"{"schema_version":"0.2.0","entries":[{"id":"C","ecosystem":"npm","package":"a","versions":["*"]}],"npm":{"b":["1.0"]}}"#,
    ];
    for seed in get_seed_range(0..5000) {
        let bytes = mutate_bytes(&mut Rng::with_seed(seed), samples[seed as usize % samples.len()].as_bytes());
        if let Ok(list) = AdvisoryList::parse(&ListFiles::from_file("list", &*bytes), None, Default::default()) {
            for entry in &list.entries {
                let name = entry.pattern.name.as_deref().unwrap();
                assert!(!entry.pattern.list_index_lookups().is_empty() && !name.is_empty(), "seed {seed}");
                entry.pattern.versions.match_version(entry.pattern.ecosystem.as_deref().unwrap_or("npm"), "1.0.0-é");
            }
            ScannerCatalog::new(&list, Default::default());
        }
        // Errors are expected. Only a panic is a failure.
        let _ = devices::parse_device_ids(&bytes, None);
        let _ = devices::parse_device_export(&bytes, None, &["S1".into()].into());
        for line in String::from_utf8_lossy(&bytes).lines() {
            let _ = AdvisoryList::parse_query(line);
        }
    }
}

#[tokio::test]
async fn mutated_ledger_does_not_panic() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(9000));
    let store = memory.to_store();
    let stream =
        land_and_promote(&store, &read_and_concatenate(&list_capture_files("01"))).await.unwrap().remove(0).stream;
    let (key, ledger_bytes) =
        memory.lock_state().objects.clone().into_iter().find(|(key, _)| key.starts_with("ledgers/")).unwrap();
    // Mutate the decompressed payload, because the frame's checksum would reject any mutation of the stored bytes.
    let (header, frame) = ledger_bytes.split_at("skep-ledger".len() + 4);
    let payload = zstd::decode_all(frame).unwrap();
    let mut decoded_count = 0;
    for seed in get_seed_range(0..3000) {
        let frame = zstd::encode_all(&*mutate_bytes(&mut Rng::with_seed(seed), &payload), 1).unwrap();
        memory.lock_state().objects.insert(key.clone(), [header, &frame].concat().into());
        let stored = store.ledgers().load_ledger(&stream).await.unwrap();
        let projection = StreamProjection::new(&stored.ledger);
        for &table in Table::VARIANTS {
            projection.project_rows(table).for_each(drop);
        }
        for (earlier_run, later_run) in projection.promoted_run_pairs() {
            drop(projection.diff_runs(earlier_run, later_run));
        }
        decoded_count += usize::from(stored.is_valid);
    }
    assert!(decoded_count > 0, "no mutated ledger was decoded, so the projection was not exercised");
}
