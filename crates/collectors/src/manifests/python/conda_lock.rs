//! The PyPI packages in `pixi.lock` and `conda-lock.yml`. Conda's own packages are in another registry.
//!
//! Every version of both formats gives each PyPI package's archive on a line of its own, so only those lines are read.

use crate::{
    CollectedPackage, Collector,
    manifests::lock_file::{collect_packages, define_collector},
    syntax::python::parse_archive_location,
};

pub static COLLECTOR: Collector = define_collector("pypi", "conda-lock", "conda", |_, bytes| {
    collect_packages(bytes, |text| Ok(text.lines().filter_map(parse_line).collect()))
});

fn parse_line(line: &str) -> Option<CollectedPackage> {
    let entry = line.trim().trim_prefix("- ");
    let url = entry.strip_prefix("pypi:").or_else(|| entry.strip_prefix("url:"))?.trim().trim_matches(['"', '\'']);
    let is_conda_package = url.ends_with(".tar.bz2") || url.ends_with(".conda");
    if is_conda_package { None } else { parse_archive_location(url) }
}

#[cfg(test)]
mod tests {
    use crate::testing::list_packages;

    #[test]
    fn only_pypi_archives_are_packages() {
        let text = "version: 6\npackages:\n- conda: https://conda.example/ash-2.0-0.conda\n\
                    - pypi: https://files.example/fern_tool-1.2.3-py3-none-any.whl\n  name: fern-tool\n\
                    - name: moss\n  url: https://conda.example/moss-3.0-0.tar.bz2\n- pypi: ./\n";
        assert_eq!(list_packages("/app/pixi.lock", text), ["fern_tool@1.2.3"]);
    }
}
