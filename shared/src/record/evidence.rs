//! Classifies the strength of an observation. Responders page on an installed package, and only warn on a lock file.

use super::PackageCache;
use crate::path::{EditorDirectories, is_inside_package, normalize_path};

/// A kind of evidence, the most urgent first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum EvidenceKind {
    /// The package's files are on disk.
    Installed,
    /// A tool is configured to fetch and run the package.
    Configured,
    /// A package manager has downloaded the package into its cache.
    Cached,
    /// A project's lock file lists the package.
    Locked,
    /// A lock file that was shipped inside another package lists the package.
    Bundled,
}

impl EvidenceKind {
    /// Classifies a record. An unknown `source_type` counts as installed, which is the conservative choice.
    pub fn classify(source_type: &str, source_file: &str) -> Self {
        match source_type {
            "mcp-config" | "skill-lock" => Self::Configured,
            "npm-lockfile"
            | "pnpm-lockfile"
            | "yarn-lockfile"
            | "bun-lockfile"
            | "go-sum"
            | "go-mod"
            | "rubygems-gemfile-lock"
            | "composer-lock"
            | "cargo-lock"
            | "conda-lock"
            | "deno-lock"
            | "uv-lock"
            | "poetry-lock"
            | "pdm-lock"
            | "pipfile-lock"
            | "pylock"
            | "pip-requirements" => Self::classify_lock_file(source_file),
            _ if PackageCache::detect(source_type, source_file).is_some() => Self::Cached,
            _ => Self::Installed,
        }
    }

    /// Evidence of a higher rank raises an alert for a row that is already open. The lowest rank is 1.
    ///
    /// Ranks are stored with the alerted rows, so a change to them needs a migration.
    pub fn rank(self) -> u32 {
        match self {
            Self::Installed | Self::Configured => 3,
            Self::Cached => 2,
            Self::Locked | Self::Bundled => 1,
        }
    }

    /// Returns `true` if nothing is installed from evidence of this kind in `source_file`, so that it opens no row. The
    /// `go.mod` and `go.sum` of a module in Go's cache are not inert, because `go install` builds from them.
    pub fn is_inert(self, source_file: &str) -> bool {
        let is_in_go_cache = || {
            let path = normalize_path(source_file);
            path.contains("/pkg/mod/") && (path.ends_with("/go.sum") || path.ends_with("/go.mod"))
        };
        self == Self::Bundled && !is_in_go_cache()
    }

    fn classify_lock_file(path: &str) -> Self {
        let components: Vec<&str> = path.split(['/', '\\']).collect();
        match &components[..] {
            [.., "node_modules", ".package-lock.json"] | [.., "node_modules", ".pnpm", "lock.yaml"] => Self::Installed,
            [directory @ .., _] if is_inside_package(directory, EditorDirectories::Known) => Self::Bundled,
            _ => Self::Locked,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kind_depends_on_source_type_and_path() {
        let cases = [
            ("npm-lockfile", "/app/package-lock.json", EvidenceKind::Locked),
            ("npm-lockfile", "/app/node_modules/.package-lock.json", EvidenceKind::Installed),
            ("yarn-lockfile", r"C:\app\node_modules\@a\b\yarn.lock", EvidenceKind::Bundled),
            ("go-sum", "/home/a/go/pkg/mod/example.com/x@v1.0.0/go.sum", EvidenceKind::Bundled),
            ("go-sum", "/home/a/code/pkg/mod/go.sum", EvidenceKind::Locked),
            ("rubygems-gemfile-lock", "/home/a/.gem/ruby/3.3.0/gems/x-1.0/Gemfile.lock", EvidenceKind::Bundled),
            ("rubygems-gemfile-lock", "/home/a/code/gems/x/Gemfile.lock", EvidenceKind::Locked),
            ("yarn-lockfile", "/venv/lib/site-packages/notebook/static/yarn.lock", EvidenceKind::Bundled),
            ("npm-lockfile", "/home/a/.vscode/extensions/a.b-1.0.0/package-lock.json", EvidenceKind::Bundled),
            ("npm-lockfile", "/home/a/.tool/extensions/a/package-lock.json", EvidenceKind::Locked),
            ("npm-lockfile", "/opt/fork/extensions/a.b-c-1.0.0-linux-x64/package-lock.json", EvidenceKind::Bundled),
            ("npm-lockfile", "/code/extensions/site.example/package-lock.json", EvidenceKind::Locked),
            ("yarn-lockfile", "/data/bun/fern@1.2.3@@@1/yarn.lock", EvidenceKind::Bundled),
            ("cargo-lock", "/rust/registry/src/x.example-1949cf8c6b5b557f/a-1.0.0/Cargo.lock", EvidenceKind::Bundled),
            ("cargo-lock", "/rust/git/checkouts/a-1949cf8c6b5b557f/0a1b2c3/Cargo.lock", EvidenceKind::Bundled),
            ("cargo-lock", "/code/registry/src/server/api/Cargo.lock", EvidenceKind::Locked),
            ("pip-requirements", "/home/a/.cache/uv/archive-v0/a1/fern/requirements.txt", EvidenceKind::Bundled),
            ("uv-lock", "/data/archive-v0/Zk3xQ9mPa1LrT7vB/fern/uv.lock", EvidenceKind::Bundled),
            ("uv-lock", "/data/archive-v0/k3xq9mpa1lrt7vbw2c8dn5fe/fern/uv.lock", EvidenceKind::Bundled),
            ("uv-lock", "/code/archive-v1/old-billing-service/uv.lock", EvidenceKind::Locked),
            ("npm-lockfile", "/code/archive-v1/Billing-Service-2023/package-lock.json", EvidenceKind::Locked),
            ("npm-cache", "/home/a/.npm/_cacache/index-v5/0a/1b/2c", EvidenceKind::Cached),
            ("pypi-dist-info", "/home/a/.cache/uv/archive-v0/a1/fern-1.0.dist-info/METADATA", EvidenceKind::Cached),
            ("mcp-config", "/app/.mcp.json", EvidenceKind::Configured),
            ("conda-meta", "/opt/conda/x.json", EvidenceKind::Installed),
        ];
        for (source_type, path, kind) in cases {
            assert_eq!(EvidenceKind::classify(source_type, path), kind, "{path}");
        }
    }
}
