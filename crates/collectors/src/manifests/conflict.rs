//! Splits a file with git conflict markers into the two files that it would be if either side were accepted.
//!
//! The common ancestor's section, which the `diff3` style adds, belongs to neither side.

use std::borrow::Cow;

use crate::CollectError;

const START_MARKER: &str = "<<<<<<<";
const UNBALANCED_MARKERS: CollectError = CollectError::Malformed { format: "merge conflict syntax" };

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Common,
    Ours,
    Ancestor,
    Theirs,
}

/// Returns both sides of `text`, or `text` alone if it has no conflict.
pub fn split_sides(text: &str) -> Result<Vec<Cow<'_, str>>, CollectError> {
    if !text.contains(START_MARKER) {
        return Ok(vec![text.into()]);
    }
    let (mut ours, mut theirs) = (String::new(), String::new());
    let mut section = Section::Common;
    let mut opening_length = 0;
    for line in text.split_inclusive('\n') {
        match (section, parse_marker(line)) {
            (Section::Common, Some(('<', length))) => (section, opening_length) = (Section::Ours, length),
            // A recursive merge nests conflicts with longer markers in the ancestor's section.
            (Section::Ancestor, Some((_, length))) if length != opening_length => {}
            (Section::Ours, Some(('|', _))) => section = Section::Ancestor,
            (Section::Ours | Section::Ancestor, Some(('=', _))) => section = Section::Theirs,
            (Section::Theirs, Some(('>', _))) => section = Section::Common,
            (Section::Common, _) => {
                ours.push_str(line);
                theirs.push_str(line);
            }
            (_, Some(_)) => return Err(UNBALANCED_MARKERS),
            (Section::Ours, None) => ours.push_str(line),
            (Section::Theirs, None) => theirs.push_str(line),
            (Section::Ancestor, None) => {}
        }
    }
    if section == Section::Common { Ok(vec![ours.into(), theirs.into()]) } else { Err(UNBALANCED_MARKERS) }
}

/// Returns the character and the length of the conflict marker that `line` starts with.
fn parse_marker(line: &str) -> Option<(char, usize)> {
    let character = line.chars().next().filter(|character| matches!(character, '<' | '|' | '=' | '>'))?;
    let label = line.trim_start_matches(character);
    let length = line.len() - label.len();
    (length >= START_MARKER.len() && label.chars().next().is_none_or(char::is_whitespace))
        .then_some((character, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_has_the_common_lines() {
        let text = "a\r\n<<<<<<< HEAD\r\nb\r\n=======\r\nc\r\n>>>>>>> topic\r\nd";
        assert_eq!(split_sides(text).unwrap(), ["a\r\nb\r\nd", "a\r\nc\r\nd"]);
    }

    #[test]
    fn ancestor_section_is_omitted_with_its_nested_conflicts() {
        let ancestor = "||||||| base\n<<<<<<<<< one\nx\n=========\ny\n>>>>>>>>> two\n";
        let text = format!("<<<<<<< HEAD\nb\n{ancestor}=======\nc\n>>>>>>> topic\n");
        assert_eq!(split_sides(&text).unwrap(), ["b\n", "c\n"]);
    }

    #[test]
    fn unbalanced_markers_are_an_error() {
        for text in ["<<<<<<< a\nb\n=======\n", "<<<<<<< a\n<<<<<<< a\n=======\n>>>>>>> b\n"] {
            assert_eq!(split_sides(text), Err(UNBALANCED_MARKERS));
        }
    }
}
