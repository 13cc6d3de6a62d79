//! Formats package URLs. An ecosystem with no type in the purl specification gets `pkg:generic/<ecosystem>/<name>`.

use packageurl::PackageUrl;
use skep_shared::{Launcher, PackageVersion, Qualifier, naming};

/// Returns the purl of the published package, after resolving an npm alias. Returns `None` if the name is empty.
pub fn format_purl(package: PackageVersion<&str>, qualifier: &Qualifier, requested_spec: &str) -> Option<String> {
    let ecosystem = naming::normalize_ecosystem(package.ecosystem);
    let (name, version) =
        naming::resolve_published_name(package.with_registry_name(qualifier), qualifier.launcher, requested_spec);
    let is_valid_split =
        |&(namespace, name): &(&str, &str)| !namespace.split('/').any(str::is_empty) && !name.is_empty();
    let (prefix, last_segment) = name.rsplit_once('/').filter(is_valid_split).unwrap_or(("", name));
    let publisher_and_name = name.split_once(['.', ':']).filter(is_valid_split);
    let (purl_type, namespace, name) = match (&*ecosystem, publisher_and_name) {
        ("npm", _) if prefix.is_empty() || prefix.starts_with('@') => ("npm", prefix, last_segment),
        ("pypi", _) => ("pypi", "", name),
        ("go", _) => ("golang", prefix, last_segment),
        ("rubygems", _) => ("gem", "", name),
        ("packagist", _) if !prefix.is_empty() => ("composer", prefix, last_segment),
        ("homebrew", _) => ("brew", prefix, last_segment),
        ("editor-extension", Some((publisher, name))) => ("vscode-extension", publisher, name),
        ("browser-extension", _) if is_chrome_extension_id(name) => ("chrome-extension", "", name),
        ("maven", _) => {
            name.split_once(':').map_or(("generic", "maven", name), |(group, artifact)| ("maven", group, artifact))
        }
        (purl_type @ ("cargo" | "nuget" | "conda"), _) => (purl_type, "", name),
        ("mcp", _) => match infer_server_registry(package.name, qualifier, requested_spec) {
            Some(Launcher::Npm) if prefix.is_empty() || prefix.starts_with('@') => ("npm", prefix, last_segment),
            Some(Launcher::Pypi) if is_valid_pypi_name(name) => ("pypi", "", name),
            _ => ("generic", "mcp", name),
        },
        (other, _) => ("generic", other, name),
    };
    let (version, platform) = PackageVersion { ecosystem: &*ecosystem, name, version }.split_platform();

    // `packageurl` lower-cases npm and Go names, which are case-sensitive. It preserves a generic name.
    let encoding_type = if matches!(purl_type, "npm" | "golang") { "generic" } else { purl_type };
    let mut purl = PackageUrl::new(encoding_type, name).ok()?;
    if !namespace.is_empty() {
        purl.with_namespace(namespace).ok()?;
    }
    if !version.is_empty() {
        purl.with_version(version).ok()?;
    }
    if !platform.is_empty() {
        purl.add_qualifier("platform", platform).ok()?;
    }
    Some(purl.to_string().replacen(encoding_type, purl_type, 1))
}

/// Returns the launcher of an MCP server. If the record has none, infers it from syntax that only one registry uses.
fn infer_server_registry(name: &str, qualifier: &Qualifier, requested_spec: &str) -> Option<Launcher> {
    match qualifier.launcher {
        None | Some(Launcher::Unrecognized) if name.starts_with('@') => Some(Launcher::Npm),
        None | Some(Launcher::Unrecognized) if name.contains("==") || requested_spec.contains("==") => {
            Some(Launcher::Pypi)
        }
        launcher => launcher,
    }
}

fn is_valid_pypi_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_chrome_extension_id(id: &str) -> bool {
    id.len() == 32 && id.bytes().all(|byte| matches!(byte, b'a'..=b'p'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ecosystem_has_its_own_type_or_is_generic() {
        let chrome = "abcdefghabcdefghabcdefghabcdefgh";
        for (ecosystem, name, version, requested_spec, expected) in [
            ("npm", "@a/b", "1.0.0+x", "", "pkg:npm/%40a/b@1.0.0%2Bx"),
            ("npm", "old", "npm:@a/b@1.0.0", "", "pkg:npm/%40a/b@1.0.0"),
            ("npm", "b", "1.0.0(peer@2.0.0)", "", "pkg:npm/b@1.0.0"),
            ("npm", "JSONStream", "1.0.0", "", "pkg:npm/JSONStream@1.0.0"),
            ("go", "h.example/Acme/Log", "v1.0.0", "", "pkg:golang/h.example/Acme/Log@v1.0.0"),
            ("mcp", "https://h.example", "", "https://h.example?a==", "pkg:generic/mcp/https:%2F%2Fh.example"),
            ("pypi", "A_b", "2.0rc1", "", "pkg:pypi/a-b@2.0rc1"),
            ("go", "h.example/x/v2", "v2.0.0", "", "pkg:golang/h.example/x/v2@v2.0.0"),
            ("rubygems", "a_b", "1.16.0-arm64-darwin", "", "pkg:gem/a_b@1.16.0?platform=arm64-darwin"),
            ("packagist", "a/b", "dev-main", "", "pkg:composer/a/b@dev-main"),
            ("homebrew", "ssl@3", "3.3.1_1", "", "pkg:brew/ssl%403@3.3.1_1"),
            ("editor-extension", "a.b.c", "1.0.0", "", "pkg:vscode-extension/a/b.c@1.0.0"),
            ("browser-extension", chrome, "3.2", "", &format!("pkg:chrome-extension/{chrome}@3.2")),
            ("browser-extension", "a@b.example", "1", "", "pkg:generic/browser-extension/a%40b.example@1"),
            ("mcp", "@a/b", "", "@a/b@1.2.3", "pkg:npm/%40a/b@1.2.3"),
            ("mcp", "b[cli]==1.0", "", "", "pkg:pypi/b@1.0"),
            ("mcp", "b", "", "b@latest", "pkg:generic/mcp/b"),
            ("agent-skill", "a/b", "", "github:a/b", "pkg:generic/agent-skill/a%2Fb"),
        ] {
            assert_eq!(
                format_purl(PackageVersion { ecosystem, name, version }, &Qualifier::default(), requested_spec)
                    .unwrap(),
                expected
            );
        }
    }

    #[test]
    fn server_has_the_purl_of_its_launchers_registry() {
        for (launcher, name, requested_spec, expected) in [
            (Launcher::Npm, "fern", "fern@1.2.3", "pkg:npm/fern@1.2.3"),
            (Launcher::Pypi, "fern", "fern@1.2.3", "pkg:pypi/fern@1.2.3"),
            (Launcher::Unrecognized, "fern", "", "pkg:generic/mcp/fern"),
            (Launcher::Remote, "fern drive", "https://drive.example", "pkg:generic/mcp/drive.example"),
        ] {
            let qualifier = Qualifier { launcher: Some(launcher), package_name: None };
            assert_eq!(
                format_purl(PackageVersion { ecosystem: "mcp", name, version: "" }, &qualifier, requested_spec)
                    .unwrap(),
                expected
            );
        }
    }
}
