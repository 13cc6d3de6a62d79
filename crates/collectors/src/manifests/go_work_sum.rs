//! `go.work.sum`, which has the checksums that are in none of a workspace's `go.sum` files.

use super::lock_file::{ParseResult, collect_packages, define_collector};
use crate::{CollectError, CollectedPackage, Collector};

pub static COLLECTOR: Collector =
    define_collector("go", "go-sum", "go", |_, bytes| collect_packages(bytes, parse_checksums));

fn parse_checksums(text: &str) -> ParseResult {
    let mut packages = Vec::new();
    for line in text.lines() {
        match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
            [] => {}
            // Only the module's `go.mod` was downloaded, not its code.
            [_, version, _] if version.ends_with("/go.mod") => {}
            [module, version, _] => packages.push(CollectedPackage::new(module, version)),
            _ => return Err(CollectError::Malformed { format: "go.sum syntax" }),
        }
    }
    Ok(packages)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn only_modules_with_a_code_checksum_are_listed() {
        assert_eq!(list_sample_packages("go/code/app/go.work.sum"), ["git.example/moss/fern@v1.2.3"]);
    }

    #[test]
    fn line_without_checksum_is_malformed() {
        assert!(is_malformed("/go.work.sum", "git.example/moss/fern v1.2.3\n"));
    }
}
