//! Bundler's lock files. The scanner reads only the name `Gemfile.lock`, and loses the gems below a conflict marker.

use skep_shared::record::PackageSource;

use super::lock_file::{ParseResult, collect_packages, define_collector};
use crate::{CollectError, CollectedPackage, Collector};

pub static COLLECTOR: Collector = define_collector("rubygems", "rubygems-gemfile-lock", "bundler", |_, bytes| {
    collect_packages(bytes, parse_lock_file)
});

fn parse_lock_file(text: &str) -> ParseResult {
    let mut packages = Vec::new();
    let mut section = "";
    for line in text.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        if !line.starts_with(' ') {
            section = line;
        }
        let source = match section {
            "GEM" | "PLUGIN SOURCE" => None,
            "GIT" => Some(PackageSource::Git),
            "PATH" => Some(PackageSource::Path),
            _ => continue,
        };
        // A gem is indented by four spaces, and its dependencies by six.
        if let Some(gem) = line.strip_prefix("    ").filter(|gem| !gem.starts_with(' ')) {
            let (name, version) = gem
                .strip_suffix(')')
                .and_then(|gem| gem.split_once(" ("))
                .ok_or(CollectError::Malformed { format: "Bundler lock file syntax" })?;
            packages.push(CollectedPackage::with_source(name, version, source));
        }
    }
    Ok(packages)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn gems_have_the_source_of_their_section() {
        let expected = ["fern-gem@1.2.3-arm64-darwin", "fern-git@0.2.0 git", "fern-own@0.1.0 path"];
        assert_eq!(list_sample_packages("bundler/code/app/gems.locked"), expected);
    }

    #[test]
    fn gem_without_version_is_malformed() {
        assert!(is_malformed("/Gemfile.lock", "GEM\n  specs:\n    fern (1.\n"));
    }
}
