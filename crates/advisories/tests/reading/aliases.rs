//! A package matches when the scanner reports its name or version inside another field.

use skep_shared::PackageVersion;

use crate::{MatchLevel, match_requested_package, parse_list};

#[test]
fn package_embedded_in_another_field_gives_a_row() {
    // The last four values are those of a record from the real scanner.
    for (list, ecosystem, name, version, requested_spec) in [
        ("npm:example-colors@4.1.1", "npm", "colors-cjs", "npm:example-colors@4.1.1", ""),
        ("npm:example-tar@1.0.3", "npm", "example-tar", "https://example.com/example-tar/-/example-tar-1.0.3.tgz", ""),
        ("npm:@example/ui@2.0.1", "npm", "ui-old", "npm:@example/ui@2.0.1", ""),
        ("pypi:example-llm@1.82.7", "mcp", "example-llm==1.82.7", "", ""),
        ("pypi:example-pix@2.0.1", "mcp", "example-pix==2.0.1", "", ""),
        ("pypi:example-ext@3.0.1", "mcp", "example-ext[proxy]", "", "example-ext[proxy]@3.0.1"),
        ("pypi:example-from@1.0.0", "mcp", "example-from[cli]", "", ""),
        ("pypi:example-ge@1.2.0", "mcp", "example-ge>=1.0", "", ""),
        ("npm:example-mcp@1.0.16", "mcp", "tool", "", "tool@npm:example-mcp@1.0.16"),
        ("npm:example-view@4.1.1", "npm", "example-view/4.1.1_react", "18.0.0", ""),
        ("npm:@example/grid@2.0.1", "npm", "@example/grid", "2.0.1_abcdefabcdef", ""),
    ] {
        let package = PackageVersion { ecosystem, name, version };
        assert!(match_requested_package(&parse_list(list), package, requested_spec) <= MatchLevel::Possible, "{list}");
    }
}
