//! Property tests on generated lists. `SKEP_LISTS` overrides the number of cases of each test.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::json;

use crate::{MatchLevel, match_package, parse_list};

/// An ecosystem, a name and a version.
type Package = (&'static str, &'static str, &'static str);

const PACKAGES: [Package; 8] = [
    ("npm", "quill-tint", "5.6.1"),
    ("npm", "less", "4.1.1"),
    ("npm", "once", "1.4.0-rc.1"),
    ("npm", "@moss/ui.kit", "2.0.1"),
    ("pypi", "quill-llm", "1.82"),
    ("go", "example.com/moss/bolt", "v2.0.1"),
    ("editor-extension", "mossy.lint", "2.63.0"),
    ("browser-extension", "abcdefghabcdefghabcdefghabcdefgh", "24.10.4"),
];

const NAME_VERSION_SEPARATORS: [&str; 19] = [
    "@",
    " ",
    "==",
    ":",
    ": ",
    "\t",
    ",",
    ", ",
    ";",
    " | ",
    " - ",
    "-",
    "/",
    " (",
    " version ",
    "\" : \"",
    "</td><td>",
    "%40",
    " is bad in ",
];

const MARKUP_WRAPPERS: [(&str, &str); 17] = [
    ("", ""),
    ("`", "`"),
    ("**", "**"),
    ("_", "_"),
    ("\"", "\""),
    ("'", "',"),
    ("(", ")"),
    ("[", "](https://example.com/x)"),
    ("<li>", "</li>"),
    ("<a href=\"https://example.com/", "\">x</a>"),
    ("<!-- ", " -->"),
    ("| ", " |"),
    ("{\"note\": \"", "\"}"),
    ("“", "”"),
    ("# ", ""),
    ("https://example.com/dl/", ".tgz"),
    ("&quot;", "&quot;"),
];

const NOISE_WORDS: [&str; 22] = [
    "- ",
    "1. ",
    "> ",
    "### ",
    "● ",
    "name ",
    "version: ",
    "Package, ",
    "fixed ",
    "npm install ",
    "and ",
    "2026-09-08 ",
    "9.8 ",
    "other@1.0.0 ",
    "domain,",
    "| ",
    "\t",
    "// ",
    "the worm hit ",
    "pypi ",
    "\" ",
    "感染 ",
];

const NOISE_LINES: [&str; 16] = [
    "",
    "other@1.0.0",
    "other",
    "name,version,note",
    "type;indicator",
    "| Package | Versions |",
    "|---|---|",
    "other,1.0.0,\"open",
    "```",
    "Packages with malware, seen more than once:",
    "  - 1.0.0",
    "version: 2.0.0",
    "{\"name\": \"other\", \"version\": \"1.0.0\"}",
    "<p>A post</p>",
    "[",
    "Fixed in 9.9.9 and later.",
];

const VERSION_WRAPPERS: [(&str, &str); 12] = [
    ("", ""),
    ("[", "]"),
    ("[ ", " ]"),
    ("(", ")"),
    ("{", "}"),
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("“", "”"),
    ("«", "»"),
    ("['", "']"),
    ("[[", "]]"),
];

const VERSION_SEPARATORS: [&str; 11] = [",", ", ", " , ", ";", "; ", " ", " | ", " || ", "/", "\n", "、"];

/// The seed is fixed and no failure is persisted, so every run tests the same cases.
fn create_config(default_case_count: u32) -> ProptestConfig {
    ProptestConfig {
        cases: std::env::var("SKEP_LISTS").map_or(default_case_count, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn format_spec((ecosystem, name, version): Package) -> String {
    format!("{ecosystem}:{name}@{version}")
}

fn wrap_text(text: &str, (prefix, suffix): (&str, &str)) -> String {
    format!("{prefix}{text}{suffix}")
}

fn generate_noise_words(max_count: usize) -> impl Strategy<Value = String> {
    vec(select(&NOISE_WORDS), 0..=max_count).prop_map(|words| words.concat())
}

fn generate_noise_lines(max_count: usize) -> impl Strategy<Value = String> {
    vec(select(&NOISE_LINES).prop_map(|line| format!("{line}\n")), 0..=max_count).prop_map(|lines| lines.concat())
}

/// Generates a package and a line that contains its name and version.
fn generate_package_line() -> impl Strategy<Value = (Package, String)> {
    let is_upper_case = prop::bool::weighted(1.0 / 8.0);
    let wrappers = vec(select(&MARKUP_WRAPPERS), 0..3);
    let noise = (generate_noise_words(3), generate_noise_words(3));
    let inputs = (select(&PACKAGES), is_upper_case, select(&NAME_VERSION_SEPARATORS), wrappers, noise);
    inputs.prop_map(|(package, is_upper_case, separator, wrappers, (prefix, suffix))| {
        let (_, name, version) = package;
        let name = if is_upper_case { name.to_uppercase() } else { name.into() };
        let mut text = format!("{name}{separator}{version}");
        for wrapper in wrappers {
            text = wrap_text(&text, wrapper);
        }
        (package, format!("{prefix}{text} {suffix}\n"))
    })
}

/// Generates a noise line, a line with a bare name, or a line with a name and a version.
fn generate_line() -> impl Strategy<Value = String> {
    let name_line =
        (generate_noise_words(1), select(&PACKAGES)).prop_map(|(prefix, (_, name, _))| format!("{prefix}{name}\n"));
    prop_oneof![
        1 => select(&NOISE_LINES).prop_map(|line| format!("{line}\n")),
        1 => name_line,
        2 => generate_package_line().prop_map(|(_, line)| line),
    ]
}

fn generate_entry_or_sentence() -> impl Strategy<Value = String> {
    select(&PACKAGES).prop_flat_map(|(_, name, _)| {
        select(vec![
            format!("{name}@0.0.9"),
            "other@1.0.0".into(),
            format!("We hear that {name} was hit too."),
            "Be careful.".into(),
        ])
    })
}

/// Generates versions, and a text that lists them with arbitrary brackets, quotes and separators.
fn generate_version_list() -> impl Strategy<Value = (Vec<String>, String)> {
    let version = (1..20_u8, 0..20_u8, 0..20_u8, select(&["", "", "", "-rc.1", "-beta"]))
        .prop_map(|(major, minor, patch, suffix)| format!("{major}.{minor}.{patch}{suffix}"));
    let items = vec((version, select(&VERSION_WRAPPERS), select(&VERSION_SEPARATORS)), 1..6);
    (items, select(&VERSION_WRAPPERS)).prop_map(|(items, list_wrapper)| {
        let mut versions = Vec::new();
        let mut text = String::new();
        for (version, wrapper, separator) in items {
            if !text.is_empty() {
                text += separator;
            }
            text += &wrap_text(&version, wrapper);
            versions.push(version);
        }
        (versions, wrap_text(&text, list_wrapper))
    })
}

/// Returns `true` if `line` may continue the name on the line before it.
fn is_continuation_line(line: &str) -> bool {
    line.starts_with([' ', '\t', '#', '/']) || line.contains(": ")
}

#[test]
fn name_and_version_in_any_text_give_a_row() {
    proptest!(create_config(4000), |(
        prefix in generate_noise_lines(3),
        (package, line) in generate_package_line(),
        suffix in generate_noise_lines(2),
    )| {
        let matcher = parse_list([prefix, line, suffix].concat());
        prop_assert!(match_package(&matcher, &format_spec(package)) <= MatchLevel::Possible);
    });
}

#[test]
fn adding_an_entry_or_a_sentence_makes_no_package_clear() {
    proptest!(create_config(2000), |(
        mut lines in vec(generate_line(), 1..5),
        added_line in generate_entry_or_sentence(),
        position in any::<Index>(),
    )| {
        let original = parse_list(lines.concat());
        let mut index = position.index(lines.len() + 1);
        while lines.get(index).is_some_and(|line| is_continuation_line(line)) {
            index += 1;
        }
        lines.insert(index, format!("{added_line}\n"));
        let extended = parse_list(lines.concat());

        for (ecosystem, name, listed_version) in PACKAGES {
            for version in [listed_version, "7.7.7"] {
                let spec = format_spec((ecosystem, name, version));
                if match_package(&original, &spec) <= MatchLevel::Possible {
                    prop_assert_ne!(match_package(&extended, &spec), MatchLevel::Nothing, "{} in {:?}", spec, lines);
                }
            }
        }
    });
}

#[test]
fn no_version_is_lost_to_brackets_quotes_or_separators() {
    proptest!(create_config(2000), |((versions, text) in generate_version_list())| {
        let csv = format!("package,versions\nfern-pad,\"{}\"\n", text.replace('"', "\"\""));
        for document in [csv, json!({"package": "fern-pad", "versions": text}).to_string()] {
            let matcher = parse_list(&document);
            for version in &versions {
                prop_assert_eq!(match_package(&matcher, &format!("fern-pad@{version}")), MatchLevel::Exact);
            }
            prop_assert_eq!(match_package(&matcher, "fern-pad@99.0.0"), MatchLevel::Nothing);
        }
    });
}
