use serde_json::json;

use super::{assert_packages, collect_command, collect_file, describe_packages};
use crate::is_private_record;

#[test]
fn option_values_and_server_arguments_are_not_reported() {
    assert_packages(&[
        ("npx --token hunter fern-pad", "npm fern-pad"),
        ("npx --//registry.example/:_authToken hunter@1.0.0 fern-pad", "npm fern-pad"),
        ("npx -password hunter fern-pad", "npm fern-pad"),
        ("npx fern-pad -p hunter --package hunter", "npm fern-pad"),
        ("uvx fern-tool --from hunter --with hunter", "pypi fern-tool"),
        ("docker run --secret-flag hunter fern", "docker fern"),
        ("python server.py -m hunter", "unrecognized notes"),
        ("env `A=b npx hunter` B=/bin/npx server hunter", "unrecognized notes"),
        ("server --api-key `npx hunter`", "unrecognized notes"),
    ]);
}

#[test]
fn operand_after_an_unknown_option_is_selected_by_its_form() {
    assert_packages(&[
        ("npx --new Xk29fQ81 fern-pad", "npm fern-pad"),
        ("npx --new fern-pad Xk29fQ81", "npm fern-pad"),
        ("npx --new hunter fern-pad@1.2.3", "npm fern-pad 1.2.3"),
        ("npx --new @moss/fern hunter", "npm @moss/fern"),
        ("npx --new fern-pad", "npm fern-pad"),
        ("npx --new fern-pad --api-key hunter -p Xk29fQ81", "npm fern-pad"),
        ("npx --skip-auth fern-pad Xk29fQ81", "npm fern-pad"),
        ("uvx --new hunter --from fern-tool==1.2.3 tool", "pypi fern-tool 1.2.3"),
        ("pnpm --new hunter dlx fern-pad", "npm fern-pad"),
        ("docker run --new user:hunter r.example/fern", "docker r.example/fern"),
    ]);
}

#[test]
fn ambiguous_operand_is_withheld_and_makes_the_file_incomplete() {
    for command_line in ["npx --new moss fern", "npx --new Xk29fQ81", "npx --token fern", "server --runner npx hunter"]
    {
        let collection = collect_command(command_line);
        assert_eq!(describe_packages(&collection), "unrecognized notes", "{command_line}");
        assert!(collection.is_incomplete, "{command_line}");
    }
}

#[test]
fn credentials_in_a_spec_are_not_reported() {
    for command_line in [
        "npx ci:hunter@git.example/fern",
        "npx fern@git+https://ci:hunter@git.example/fern",
        "npx pad@npm:fern@https://files.example/hunter",
        "npx moss/fern#hunter",
        "uvx --with https://files.example/a.whl?key=a,hunter fern",
        "uvx `fern @ https://files.example/hunter/fern.whl`",
        "docker run ci:hunter@r.example/fern",
    ] {
        let packages = collect_command(command_line).packages;
        assert!(!format!("{packages:?}").contains("hunter"), "{command_line}");
    }
}

#[test]
fn remote_server_is_reduced_to_its_origin() {
    let config = json!({"servers": {
        "a": {"url": "HTTPS://ci:hunter@A.example:443/hunter?key=hunter", "headers": {"key": "hunter"}},
        "b": {"httpUrl": "http://[::1]:80#hunter"},
        "c": {"url": "https://c.example&key=hunter/sse"},
    }});
    let collection = collect_file("/home/ana/mcp.json", config.to_string()).unwrap();
    assert_eq!(describe_packages(&collection), "remote A.example:443, remote [::1]:80");
    assert!(is_private_record(&collection, "c", "", "https://c.example&key=hunter"));
}

#[test]
fn scanner_record_made_from_a_private_argument_is_private() {
    for (command_line, [name, version, requested_spec]) in [
        ("npx --token Hunter fern", ["hunter", "", ""]),
        ("npx --token hun@ter fern", ["hun", "", "hun@ter"]),
        ("uvx --python 3.12 fern", ["3.12", "", ""]),
        ("uvx --from=fern tool", ["tool", "", ""]),
        ("python server.py -m hunter", ["python:hunter", "", ""]),
        ("docker run --dns ci:hunter@host fern", ["ci@host", "hunter", ""]),
        ("docker run --dns ${USER}:hunter fern", ["notes", "hunter", ""]),
    ] {
        assert!(is_private_record(&collect_command(command_line), name, version, requested_spec), "{command_line}");
    }
}

#[test]
fn scanner_record_of_a_package_is_not_private() {
    let collection = collect_command("npx -y fern-pad@1.2.3 --root /srv/moss --channel latest");
    assert!(!is_private_record(&collection, "fern-pad", "", "fern-pad@1.2.3"));
    assert!(!is_private_record(&collection, "moss", "", "moss@latest"));
}
