//! Path comparison by whole components, with `\` treated as `/`.

/// Splits `path` into components, with `.` and `..` resolved. The first component of an absolute path is `/`.
pub fn split_normalized_path(path: &str) -> Vec<String> {
    let mut components: Vec<String> = Vec::new();
    if path.starts_with(['/', '\\']) {
        components.push("/".into());
    }
    for component in path.split(['/', '\\']) {
        match (component, components.last().map(String::as_str)) {
            ("" | ".", _) | ("..", Some("/")) => {}
            ("..", Some(parent)) if parent != ".." => {
                components.pop();
            }
            _ => components.push(component.into()),
        }
    }
    components
}

/// Returns `true` if `path` is `root` or is under it. The root `.` contains every path that does not start with `/`,
/// `..` or a drive letter.
pub fn is_path_under_root(root: &str, path: &str) -> bool {
    let root = split_normalized_path(root);
    let path = split_normalized_path(path);
    let is_anchored = path.first().is_some_and(|first| first == "/" || first == ".." || first.get(1..2) == Some(":"));
    if root.is_empty() { !is_anchored } else { path.starts_with(&root) }
}

/// Returns the component count of `pattern` if `path` is under it. A last component that ends in `*` matches by prefix.
pub fn match_directory_pattern(pattern: &str, path: &str) -> Option<usize> {
    let pattern = split_normalized_path(pattern);
    let path = split_normalized_path(path);
    let (name_pattern, parents) = pattern.split_last()?;
    let name = path.strip_prefix(parents)?.first()?;
    let is_match = name_pattern.strip_suffix('*').map_or(name == name_pattern, |prefix| name.starts_with(prefix));
    is_match.then_some(pattern.len())
}
