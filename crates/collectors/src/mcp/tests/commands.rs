use serde_json::json;

use super::{assert_packages, collect_command, collect_file, describe_packages};
use crate::is_private_record;

const NPM: &str = "npm fern-pad 1.2.3";
const PYPI: &str = "pypi fern-tool 1.2.3";
const LABEL: &str = "unrecognized notes";

#[test]
fn npm_launchers_give_their_package() {
    assert_packages(&[
        ("npx -y fern-pad@1.2.3 /srv", NPM),
        ("/opt/node/bin/npx --registry https://registry.example --yes -- fern-pad@1.2.3", NPM),
        (r"`C:\Program Files\nodejs\npx.cmd` -y fern-pad@1.2.3", NPM),
        ("npm --loglevel silent exec --yes fern-pad@1.2.3", NPM),
        ("pnpm --silent dlx --allow-build esbuild fern-pad@1.2.3", NPM),
        ("pnpx fern-pad@1.2.3", NPM),
        ("yarn dlx -q fern-pad@1.2.3", NPM),
        ("bunx --bun fern-pad@1.2.3", NPM),
        ("bun x fern-pad@1.2.3", NPM),
        ("deno run -A --allow-net=a.example npm:fern-pad@1.2.3/cli", NPM),
        ("deno -A npm:fern-pad@1.2.3", NPM),
        ("pnpm exec fern-pad", "npm fern-pad"),
    ]);
}

#[test]
fn python_launchers_give_their_package() {
    assert_packages(&[
        ("uvx --python 3.12 fern-tool==1.2.3", PYPI),
        ("uvx -qp3.12 fern-tool@1.2.3", PYPI),
        ("uv --directory /srv tool run fern-tool==1.2.3", PYPI),
        ("pipx run --python python3.12 fern-tool==1.2.3", PYPI),
        ("python3.12 -u -X utf8 -m fern_tool", "pypi python:fern_tool"),
        ("python3 -m pipx run fern-tool==1.2.3", "pypi python:pipx, pypi fern-tool 1.2.3"),
    ]);
}

#[test]
fn container_engines_give_their_image() {
    assert_packages(&[
        ("docker run -i --rm -e TOKEN --memory 1g mcp/fern:1.2 stdio", "docker mcp/fern 1.2"),
        ("docker --context work container run -ie TOKEN localhost:5000/fern", "docker localhost:5000/fern"),
        ("podman run -it --secret db fern:2@sha256:ab12", "docker fern@sha256:ab12 2"),
        ("docker run -i node:26 npx -y fern-pad@1.2.3", "docker node 26, npm fern-pad 1.2.3"),
        ("docker exec -i fern serve", "docker notes"),
    ]);
}

#[test]
fn package_options_name_packages_and_the_operand_is_then_an_executable() {
    assert_packages(&[
        ("npx -p fern-pad@1.2.3 -p moss pad", "npm fern-pad 1.2.3, npm moss"),
        ("pnpm --package=fern-pad@1.2.3 dlx pad", NPM),
        ("npm exec pad --package fern-pad@1.2.3 -- --package other", NPM),
        ("uvx --from=fern-tool==1.2.3 tool", PYPI),
        ("uvx --with moss[a,b]>=1,<2,bark==2.0 fern-tool", "pypi moss, pypi bark 2.0, pypi fern-tool"),
        ("uv run --with fern-tool==1.2.3 server.py", PYPI),
        ("uvx --with fern-tool==1.2.3 python@3.12 server.py", PYPI),
        ("pipx run --spec fern-tool==1.2.3 tool", PYPI),
    ]);
}

#[test]
fn pinned_version_is_resolved_in_every_spelling() {
    assert_packages(&[
        ("npx pad@npm:fern-pad@1.2.3", NPM),
        ("npx fern-pad@=1.2.3", NPM),
        ("npx fern-pad@v1.2.3", NPM),
        ("npx @moss/fern@^1.2.3", "npm @moss/fern"),
        ("uvx fern-tool[cli]==1.2.3", PYPI),
        ("uvx fern-tool[cli]@1.2.3", PYPI),
        ("uvx fern-tool@1.2", "pypi fern-tool 1.2"),
        ("uvx `fern-tool (==1.2.3)`", PYPI),
        ("uvx `fern-tool == 1.2.3`", PYPI),
        ("uvx `fern-tool==1.2.3; python_version > '3'`", PYPI),
        ("uvx fern-tool==1.2.3,>1", PYPI),
        ("uvx fern-tool==1.*", "pypi fern-tool"),
    ]);
}

#[test]
fn launcher_is_found_behind_wrappers() {
    assert_packages(&[
        ("/usr/bin/env -i A=1 npx -y fern-pad@1.2.3", NPM),
        ("env -S `A=1 npx -y fern-pad@1.2.3`", NPM),
        ("cmd /c npx -y fern-pad@1.2.3", NPM),
        ("cmd.exe /C `npx -y fern-pad@1.2.3`", NPM),
        ("sudo -u docker npx fern-pad@1.2.3", NPM),
        ("mise exec bun -- bunx fern-pad@1.2.3", NPM),
        ("fnm exec --using=26 npx fern-pad@1.2.3", NPM),
        ("op run -- uvx fern-tool==1.2.3", PYPI),
    ]);
}

#[test]
fn launcher_is_found_in_shell_scripts() {
    assert_packages(&[
        ("bash -lc `source ~/.nvm/nvm.sh >/dev/null 2>&1 && A='b c' exec npx -y fern-pad@1.2.3`", NPM),
        ("sh -c `cd /srv;cat log|npx \\\n  \"fern-pad@1.2.3\"|tee log # npx moss`", NPM),
        ("zsh -c `echo npx moss; $(which npx) --otp $(cat a b) fern-pad@1.2.3`", NPM),
        ("bash -c `sh -c 'uvx \"fern-tool>=1\"'`", "pypi fern-tool"),
        ("bash -c `npm install -g fern-pad@1.2.3 moss && pad`", "npm fern-pad 1.2.3, npm moss"),
        ("`npx -y fern-pad@1.2.3 --shell /usr/bin/npm`", NPM),
        ("`/usr/bin/npx @moss/docker`", "npm @moss/docker"),
        ("`uvx --python 3.12` fern-tool==1.2.3", PYPI),
    ]);
}

#[test]
fn nested_launcher_gives_both_packages() {
    assert_packages(&[
        ("npx supergateway --stdio `npx -y fern-pad@1.2.3`", "npm supergateway, npm fern-pad 1.2.3"),
        ("npx gate `--server=uvx fern-tool==1.2.3`", "npm gate, pypi fern-tool 1.2.3"),
        ("uvx gate --pass-environment uvx mcp-fern", "pypi gate, pypi mcp-fern"),
        ("npx -p moss -c `uvx fern-tool==1.2.3`", "npm moss, pypi fern-tool 1.2.3"),
    ]);
}

#[test]
fn path_or_url_gets_its_source() {
    assert_packages(&[
        ("npx -y ./server", "unrecognized notes (path)"),
        ("npx github:moss/fern#main", "unrecognized notes (git)"),
        ("npx moss/fern", "npm moss/fern (git)"),
        ("npx fern-pad@https://files.example/fern.tgz", "npm fern-pad (tarball)"),
        ("uvx --from git+https://git.example/fern tool", "pypi notes (git)"),
        ("uvx --from `fern-tool @ git+https://git.example/fern` tool", "pypi fern-tool (git)"),
        ("uv --directory /srv run server.py", "pypi notes (path)"),
    ]);
}

#[test]
fn local_dependency_does_not_make_a_registry_package_local() {
    assert_packages(&[("uvx --with ./plugin notes", "pypi notes")]);
}

#[test]
fn command_without_a_package_is_reported_by_its_label() {
    assert_packages(&[
        ("node /srv/index.js --mode npm", LABEL),
        ("npm run start", LABEL),
        ("yarn start", LABEL),
        ("npx -y ${PACKAGE}", LABEL),
        ("server --prompt `please use npx for this`", LABEL),
    ]);
}

#[test]
fn package_named_like_its_server_replaces_the_scanners_uncertain_record() {
    for command_line in ["npx -y notes", "bash -c `npx -y notes`"] {
        let collection = collect_command(command_line);
        assert_eq!(describe_packages(&collection), "npm notes");
        assert!(is_private_record(&collection, "notes", "", ""));
    }
}

#[test]
fn scanners_label_record_is_dropped_only_if_it_repeats_a_package() {
    assert!(is_private_record(&collect_command("env uvx notes==1.2.3"), "notes", "", ""));
    assert!(!is_private_record(&collect_command("env uvx fern-tool==1.2.3"), "notes", "", ""));
}

#[test]
fn records_are_spelled_like_the_scanners() {
    for (command_line, expected) in [
        ("npx -y @moss/fern", ["@moss/fern", "", "mcp", ""]),
        ("npx Fern@latest", ["Fern", "", "mcp", "Fern@latest"]),
        ("npx pad@npm:@moss/fern@1.2.3", ["pad", "", "mcp", "pad@npm:@moss/fern@1.2.3"]),
        ("uvx fern[cli]==1.2.3", ["fern[cli]==1.2.3", "", "uv", ""]),
        ("pipx run fern@1.2.3", ["fern", "", "pipx", "fern@1.2.3"]),
        ("docker run r.example/fern:1.2", ["r.example/fern", "1.2", "docker", ""]),
    ] {
        let package = collect_command(command_line).packages.remove(0);
        let server = package.mcp_server.unwrap();
        assert_eq!([package.name, package.version, server.package_manager, server.requested_spec], expected);
    }
}

#[test]
fn command_over_a_limit_is_incomplete() {
    for script in
        ["npx a; ".repeat(1000), format!("npx {}", (0..1000).map(|n| format!("-p a{n} ")).collect::<String>())]
    {
        let config = json!({"notes": {"command": script}});
        assert!(collect_file("/home/ana/mcp.json", config.to_string()).unwrap().is_incomplete);
    }
}
