use super::list_cache_directories;
use crate::testing::collect_file;

fn list_directories(relative_path: &str, content: &str) -> Vec<String> {
    collect_file(&format!("/home/ana/{relative_path}"), content).unwrap().cache_directories
}

#[test]
fn each_settings_file_gives_its_cache_directories() {
    let cases: [(_, _, &[&str]); _] = [
        (".npmrc", "//registry.example/:_authToken=a\r\n;cache=/b\r\ncache = /x ; c\r\n", &["/x/_cacache", "/x/_npx"]),
        (".config/pnpm/rc", "store-dir=\"/x y\"", &["/x y/v3", "/x y/v10", "/x y/v11"]),
        (".config/pnpm/config.yaml", "storeDir: ~/x", &["~/x/v3", "~/x/v10", "~/x/v11"]),
        ("a/pnpm-workspace.yaml", "packages: [b]\nstoreDir: ${HOME}/x/v11", &["~/x/v11"]),
        ("a/pnpm-workspace.yaml", "# empty", &[]),
        ("a/node_modules/.modules.yaml", "skipped: []\nstoreDir: /x/v3\n", &["/x/v3"]),
        ("a/node_modules/.modules.yaml", "{\n  \"storeDir\": \"/x/v12\",\n  \"b\": 1\n}", &["/x/v12"]),
        (
            ".yarnrc",
            "cache-folder \"/x\"\n--install.cache-folder /y\nyarn-offline-mirror /z",
            &["/x/v6", "/y/v6", "/z"],
        ),
        (".yarnrc.yml", "cacheFolder: \"${CACHE:-/x}\"\nglobalFolder: /y", &["/x", "/y/cache"]),
        (".bunfig.toml", "[install.cache]\ndir = \"/x\"", &["/x"]),
        ("a/bunfig.toml", "[install]\ncache = \"/x\"", &["/x"]),
        ("a/bunfig.toml", "[install]\ncache = false", &[]),
        (
            ".config/uv/uv.toml",
            "cache-dir = \"/x\"",
            &["/x/archive-v0", "/x/sdists-v11/editable", "/x/sdists-v11/path"],
        ),
        (".npmrc", "prefix=/x", &["/x/lib/node_modules"]),
        (
            ".config/pypoetry/config.toml",
            "cache-dir = '/x'\n[virtualenvs]\npath = '/y'",
            &["/x/artifacts", "/x/virtualenvs", "/y"],
        ),
        (".config/pip/pip.conf", "[global]\ncache-dir = /x", &["/x/wheels"]),
        (".bashrc.d/tools.sh", "export UV_TOOL_DIR=/x/$(whoami)", &["/x/ana"]),
        (".exports", "export PIPX_HOME=/x", &["/x/venvs"]),
        (".config/environment.d/cache.conf", "BASE=/x y\nCARGO_HOME=${BASE}/z", &["/x y/z/registry"]),
        (".config/fish/conf.d/cache.fish", "set -l base /x; set -gx CARGO_HOME $base", &["/x/registry"]),
    ];
    for (path, content, expected) in cases {
        assert_eq!(list_directories(path, content), expected, "{path}");
    }
}

#[test]
fn relative_setting_is_resolved_against_its_file() {
    assert_eq!(list_directories("code/a/.yarnrc.yml", "cacheFolder: ../x"), ["/home/ana/code/x"]);
}

#[test]
fn shell_assignment_is_expanded() {
    let cases = [
        ("export CARGO_HOME=~/x # comment", "~/x"),
        ("CARGO_HOME=\"$HOME/x y\"; export CARGO_HOME", "~/x y"),
        ("BASE=/x\n[ -d /x ] && export A=1 \\\n CARGO_HOME=${BASE}/$USER", "/x/ana"),
        ("export CARGO_HOME=\"${BASE:-${HOME}/x}/y\"", "~/x/y"),
        ("export CARGO_HOME=$XDG_DATA_HOME/x", "~/.local/share/x"),
        ("echo it's\ndeclare -x CARGO_HOME='/x'", "/x"),
    ];
    for (script, expected) in cases {
        assert_eq!(list_directories(".zshrc", script), [format!("{expected}/registry")], "{script}");
    }
}

#[test]
fn assignment_in_every_branch_counts() {
    let script = "if a; then PNPM_HOME=/x; else PNPM_HOME=/y; fi";
    assert_eq!(list_directories(".profile", script), ["/x/store", "/y/store"]);
}

#[test]
fn value_that_is_not_a_literal_absolute_path_gives_nothing() {
    for value in ["/x/$(id -u)", "/x/`id -u`", "$UNKNOWN/x", "x", "", "${HOME%/*}/x"] {
        assert!(list_directories(".bashrc", &format!("export CARGO_HOME={value}")).is_empty(), "{value}");
    }
}

#[test]
fn exponential_expansion_gives_nothing() {
    let script = format!("A=/x\n{}CARGO_HOME=$A", "A=$A$A\n".repeat(100));
    assert!(list_directories(".bashrc", &script).is_empty());
}

#[test]
fn root_home_and_ancestors_are_not_cache_directories() {
    for value in ["/", "/x/..", "~", "~/..", "/home", "..", "."] {
        assert!(list_directories("a/.yarnrc.yml", &format!("cacheFolder: \"{value}\"")).is_empty(), "{value}");
    }
}

#[test]
fn settings_inside_a_package_are_ignored() {
    assert!(list_directories("a/node_modules/fern/.npmrc", "cache=/x").is_empty());
}

#[test]
fn process_environment_gives_cache_directories() {
    let variables = [("npm_config_cache", "/x"), ("NPM_CONFIG_CACHE", "/x"), ("BUN_INSTALL", "/y"), ("TOKEN", "/z")];
    let directories = list_cache_directories(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(directories, ["/x/_cacache", "/x/_npx", "/y/install/cache"]);
}
