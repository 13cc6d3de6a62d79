//! Lexical operations on paths from scanned machines. Nothing here accesses a file system.
//!
//! A *normalized* path is a result of [`normalize_path`].

use std::borrow::Cow;

use foldhash::HashMap;

use crate::cache_layout::is_inside_cached_package;

/// Name prefixes of editors' directories. Each has variants, such as `.vscode-server`.
const EDITOR_DIRECTORY_PREFIXES: [&str; 3] = [".vscode", ".cursor", ".windsurf"];

/// Replaces `\` with `/` in `path`, and removes empty, `.` and resolvable `..` components. A network path keeps its
/// `//`.
pub fn normalize_path(path: &str) -> Cow<'_, str> {
    let is_plain = |component| !matches!(component, "" | "." | "..");
    if !path.contains('\\') && path.trim_prefix('/').split('/').all(is_plain) {
        return path.into();
    }
    let path = path.replace('\\', "/");
    let anchor = match path.bytes().take_while(|&byte| byte == b'/').count() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." if components.last().is_some_and(|&last| last != "..") => {
                components.pop();
            }
            ".." if !anchor.is_empty() => {}
            _ => components.push(component),
        }
    }
    if anchor.is_empty() && components.is_empty() {
        ".".into()
    } else {
        format!("{anchor}{}", components.join("/")).into()
    }
}

/// Returns `true` if `path` is at or under `root`, comparing entire components. Both must be normalized.
pub fn contains_path(root: &str, path: &str) -> bool {
    if root == "." {
        return !path.starts_with('/') && !has_drive_letter(path) && !contains_path("..", path);
    }
    path.strip_prefix(root.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Returns the prefix of the normalized `path` that ends with its first directory called `name`.
pub fn find_directory_named<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    if name.is_empty() {
        return None;
    }
    let separator_index = path.find(&format!("/{name}/"))?;
    Some(&path[..=separator_index + name.len()])
}

/// A set of normalized directories, indexed so that one pass over a path finds all that contain it.
#[derive(Default)]
pub struct PathTrie<'a> {
    /// Maps a node and a path component to the child node. Node 0 is the root.
    edges: HashMap<(usize, &'a str), usize>,
    directories_by_node: HashMap<usize, Vec<&'a str>>,
    has_current_directory: bool,
}

impl<'a> PathTrie<'a> {
    /// Returns each directory in the trie that [contains](contains_path) the normalized `path`.
    pub fn find_ancestors<'p>(&'p self, path: &'p str) -> impl Iterator<Item = &'a str> + 'p {
        let edges: &HashMap<(usize, &'p str), usize> = &self.edges;
        let nodes = path.split('/').scan(0, move |node, component| {
            *node = *edges.get(&(*node, component))?;
            Some(*node)
        });
        let current_directory = (self.has_current_directory && contains_path(".", path)).then_some(".");
        nodes.filter_map(|node| self.directories_by_node.get(&node)).flatten().copied().chain(current_directory)
    }

    pub fn contains_path(&self, path: &str) -> bool {
        self.find_ancestors(path).next().is_some()
    }
}

impl<'a, T: AsRef<str> + ?Sized> FromIterator<&'a T> for PathTrie<'a> {
    fn from_iter<I: IntoIterator<Item = &'a T>>(directories: I) -> Self {
        let mut trie = Self::default();
        for directory in directories.into_iter().map(T::as_ref) {
            if directory == "." {
                trie.has_current_directory = true;
                continue;
            }
            let last_node = directory.trim_end_matches('/').split('/').fold(0, |node, component| {
                let new_node = trie.edges.len() + 1;
                *trie.edges.entry((node, component)).or_insert(new_node)
            });
            trie.directories_by_node.entry(last_node).or_default().push(directory);
        }
        trie
    }
}

/// Returns the name of the account whose home directory contains `path`, except for root.
pub fn find_home_username(path: &str) -> Option<&str> {
    find_home_directory(path).filter(|home| *home != "/root")?.rsplit(['/', '\\']).next()
}

/// Returns the prefix of `path` that is a home directory in one of the conventional locations.
pub fn find_home_directory(path: &str) -> Option<&str> {
    let rest = if has_drive_letter(path) { &path[2..] } else { path.trim_start_matches("/System/Volumes/Data") };
    let mut components = rest.split(['/', '\\']);
    let home_len = match (components.next()?, components.next()?, components.next()) {
        ("", "root", _) => "/root".len(),
        (_, _, Some("" | "Shared" | "Public" | "linuxbrew")) => return None,
        ("", parent @ ("Users" | "home"), Some(name)) => parent.len() + name.len() + 2,
        _ => return None,
    };
    Some(&path[..path.len() - rest.len() + home_len])
}

fn has_drive_letter(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Selects the directories whose `extensions` subdirectory [`is_inside_package`] treats as containing packages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditorDirectories {
    /// Those of VS Code, Cursor and Windsurf.
    Known,
    /// Every directory whose name starts with `.`.
    AnyHidden,
}

impl EditorDirectories {
    fn matches_name(self, name: &str) -> bool {
        match self {
            Self::Known => EDITOR_DIRECTORY_PREFIXES.iter().any(|prefix| name.starts_with(prefix)),
            Self::AnyHidden => name.starts_with('.'),
        }
    }
}

/// Returns `true` if the directory with `components`, listed from the root, is an installed or cached package or is
/// inside one.
pub fn is_inside_package(components: &[&str], editors: EditorDirectories) -> bool {
    let is_in_package_directory =
        components.windows(2).any(|pair| matches!(pair, ["node_modules" | "site-packages" | "dist-packages", _]));
    is_in_package_directory
        || is_inside_cached_package(components)
        || components.windows(3).any(|triple| match *triple {
            [editor, "extensions", name] => editors.matches_name(editor) || is_extension_directory(name),
            [ruby_version, "gems", _] => ruby_version.starts_with(|character: char| character.is_ascii_digit()),
            _ => false,
        })
}

/// Returns `true` if `name` is `<publisher>.<name>-<version>`, as in every fork of VS Code. A platform may follow.
fn is_extension_directory(name: &str) -> bool {
    let is_version = |word: &str| word.split('.').count() == 3 && word.split('.').all(is_number);
    name.split_once('.').is_some_and(|(_publisher, rest)| rest.split('-').skip(1).any(is_version))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalization_is_lexical() {
        let cases = [
            ("./code/", "code"),
            ("", "."),
            ("/a//b/../c", "/a/c"),
            ("/..", "/"),
            ("a/../../b", "../b"),
            (r"C:\Users\a\", "C:/Users/a"),
            (r"\\host\share", "//host/share"),
        ];
        for (path, expected) in cases {
            assert_eq!(normalize_path(path), expected);
        }
    }

    #[test]
    fn root_contains_path_by_entire_components() {
        assert!(contains_path("/code", "/code/app") && contains_path("/code", "/code") && contains_path("/", "/code"));
        assert!(!contains_path("/code", "/code2/app") && !contains_path("/", "code"));
    }

    #[test]
    fn current_directory_contains_only_relative_paths_below_it() {
        assert!(contains_path(".", "app/go.sum") && contains_path(".", "..hidden"));
        assert!(!contains_path(".", "/app") && !contains_path(".", "C:/app") && !contains_path(".", "../app"));
    }

    #[test]
    fn trie_agrees_with_contains_path() {
        let paths = [".", "..", "../a", "/", "//", "//host/a", "/a", "/a/b", "/ab", "a", "a/b", "C:", "C:/a"];
        let directories: PathTrie = paths.into_iter().collect();
        for path in paths {
            let expected: Vec<_> =
                itertools::sorted(paths.into_iter().filter(|root| contains_path(root, path))).collect();
            assert_eq!(itertools::sorted(directories.find_ancestors(path)).collect::<Vec<_>>(), expected, "{path}");
        }
    }

    #[test]
    fn username_is_taken_from_home_directory() {
        assert_eq!(find_home_username("/Users/ana/code/go.sum"), Some("ana"));
        assert_eq!(find_home_username(r"C:\Users\bo\go.sum"), Some("bo"));
        assert_eq!(find_home_username("/Users/Shared/go.sum"), None);
        assert_eq!(find_home_username("/opt/home/cy/go.sum"), None);
    }
}
