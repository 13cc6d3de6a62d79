//! Runs every collector on its samples, and on seeded mutations of their content and their paths.
//!
//! `SKEP_FUZZ_SEED` selects other mutations, and `SKEP_FUZZ_COUNT` sets their number for each sample.

mod mutation;
mod sample;

use std::{env, fs, panic, path::Path, thread};

use fastrand::Rng;
use itertools::Itertools;
use rusqlite::Connection;
use skep_collectors::{CollectError, Collection, FilePath, InputSize, LINKED_PACKAGE, find_collector};
use tempfile::TempDir;

use self::{
    mutation::{NESTINGS, mutate_bytes, mutate_path},
    sample::{Sample, load_samples},
};

const DEFAULT_MUTATION_COUNT: u64 = 200;

/// The stack size of the agent's worker threads. An optimized build needs less of it than this one.
const STACK_BYTES: usize = 2 << 20;

/// An error message must not contain this many consecutive bytes of the input.
const MIN_QUOTE_BYTES: usize = 16;

fn read_setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

/// Calls `test` with the same generator for each of the configured number of mutations.
fn repeat_with_seed(mut test: impl FnMut(&mut Rng)) {
    let mut rng = Rng::with_seed(read_setting("SKEP_FUZZ_SEED", 0));
    for _ in 0..read_setting("SKEP_FUZZ_COUNT", DEFAULT_MUTATION_COUNT) {
        test(&mut rng);
    }
}

/// Returns `None` if `path` selects no collector.
fn collect_file(path: &str, content: &[u8]) -> Option<Result<Collection, CollectError>> {
    let path = FilePath::new(path);
    let collector = find_collector(path)?;
    Some((collector.collect)(path, collector.input_size.select_bytes(content)))
}

/// Asserts that collecting the file does not panic, and that an error does not quote `content`.
fn assert_collected_safely(path: &str, content: &[u8]) {
    let format_input = || format!("{path:?} with content \"{}\"", content[..content.len().min(4096)].escape_ascii());
    let result = panic::catch_unwind(|| {
        // The agent selects this collector itself, for the target of a symbolic link.
        if path.ends_with("/package.json") {
            _ = (LINKED_PACKAGE.collect)(FilePath::new(path), content);
        }
        collect_file(path, content)
    });
    if let Some(Err(error)) = result.unwrap_or_else(|_| panic!("the collector panicked on {}", format_input())) {
        let (message, text) = (error.to_string(), String::from_utf8_lossy(content));
        let mut excerpts = message.as_bytes().windows(MIN_QUOTE_BYTES).flat_map(str::from_utf8);
        assert!(!excerpts.any(|excerpt| text.contains(excerpt)), "{message:?} quotes {}", format_input());
    }
}

#[test]
fn every_sample_is_parsed() {
    for sample in load_samples() {
        let home = TempDir::new().unwrap();
        let path = sample.write_to(home.path());
        let collection = match collect_file(&path, &sample.content) {
            Some(Ok(collection)) => collection,
            result => panic!("{} gives {result:?}", sample.path),
        };
        assert!(!collection.is_incomplete, "{} is incomplete", sample.path);
        let has_result = !collection.packages.is_empty() || !collection.cache_directories.is_empty();
        assert!(has_result || sample.gives_only_hints(), "{} gives nothing", sample.path);
    }
}

#[test]
fn mutated_content_is_collected_safely() {
    let samples = load_samples();
    repeat_with_seed(|rng| {
        for sample in &samples {
            let donor = &samples[rng.usize(..samples.len())];
            assert_collected_safely(&sample.path, &mutate_bytes(rng, &sample.content, &donor.content));
        }
    });
}

#[test]
fn mutated_path_is_collected_safely() {
    let samples = load_samples();
    repeat_with_seed(|rng| {
        for sample in &samples {
            let donor = &samples[rng.usize(..samples.len())];
            assert_collected_safely(&mutate_path(rng, &sample.path, &donor.path), &sample.content);
        }
    });
}

#[test]
fn mutated_pnpm_database_is_collected_safely() {
    const ENTRIES: [(&str, &[u8]); 4] = [
        ("sha512-AA\t@moss/fern@1.2.3", b""),
        ("raw-archive\tsha256-AA\tpython:fern_tool-1.2-py3-none-any.whl", b""),
        ("sha512-BB\thttps://files.example/elm-1.0.0.tgz", b"\x81\xa8manifest\x81\xa4name\xa3elm"),
        ("git+https://git.example/a\tbuilt", b"\xd4r\x40\x91\xa8manifest\xd4r\x41\x92\xa4name\xa7version\xa3ash\xa11"),
    ];
    let store = TempDir::with_prefix("pnpm").unwrap();
    let path = format!("{}/v11/index.db", store.path().display());
    fs::create_dir(Path::new(&path).parent().unwrap()).unwrap();
    repeat_with_seed(|rng| {
        fs::write(&path, "").unwrap();
        let connection = Connection::open(&path).unwrap();
        let schema = "PRAGMA page_size = 512; PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;
            CREATE TABLE package_index (key TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID";
        connection.execute_batch(schema).unwrap();
        for (key, data) in ENTRIES {
            let mutated_key = mutate_bytes(rng, key.as_bytes(), data);
            let insert = "INSERT OR IGNORE INTO package_index VALUES (?, ?), (?, ?)";
            let mutated_data = mutate_bytes(rng, data, key.as_bytes());
            connection.execute(insert, (key, mutated_data, String::from_utf8_lossy(&mutated_key), data)).unwrap();
        }
        drop(connection);
        let database = fs::read(&path).unwrap();
        assert_collected_safely(&path, &database);

        let corrupt_database = mutate_bytes(rng, &database, &database);
        fs::write(&path, &corrupt_database).unwrap();
        assert_collected_safely(&path, &corrupt_database);
    });
}

/// A stack overflow aborts the process, so the agent could not confine it to one file.
#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let collect_nested_samples = || {
        // Samples with the same file name have the same parser.
        let samples = load_samples().into_iter().filter(is_content_read);
        for sample in samples.unique_by(|sample| FilePath::new(&sample.path).name.to_owned()) {
            for content in list_nested_contents(&sample.content) {
                assert_collected_safely(&sample.path, &content);
            }
        }
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(collect_nested_samples).unwrap().join().unwrap();
}

fn is_content_read(sample: &Sample) -> bool {
    find_collector(FilePath::new(&sample.path)).is_some_and(|collector| collector.input_size != InputSize::PathOnly)
}

/// Returns each kind of nesting as an entire file, and as the value of a key in `content`.
fn list_nested_contents(content: &[u8]) -> Vec<Vec<u8>> {
    const DEPTH: usize = 5_000;
    let value_index = content.iter().rposition(|byte| b":=".contains(byte)).map_or(0, |index| index + 1);
    let mut contents = Vec::new();
    for (opening, closing) in NESTINGS {
        let nested = [opening.repeat(DEPTH), closing.repeat(DEPTH)].concat();
        contents.push([&content[..value_index], b" ", &nested, b"\n"].concat());
        contents.push(nested);
    }
    // A TOML key, a TOML header, and YAML aliases that each add levels to the previous one.
    let dotted_key = "a.".repeat(DEPTH) + "a";
    let format_alias = |index| format!("a{0}: &a{0} {1}*a{index}{2}\n", index + 1, "[".repeat(20), "]".repeat(20));
    let aliases = format!("a0: &a0 1\n{}", (0..200).map(format_alias).collect::<String>());
    contents.extend([format!("{dotted_key} = 1"), format!("[{dotted_key}]"), aliases].map(String::into_bytes));
    contents
}
