//! The scope record that the agent sends with a run. `docs/input.md` defines its fields.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    path::{is_path_under_root, match_directory_pattern},
    record::{get_array_field, get_string_field},
};

pub struct ModelScope {
    pub record: Value,
}

impl ModelScope {
    pub fn exited_normally(&self) -> bool {
        self.record["ended_by_itself"] == true
    }

    pub fn collect_covered_paths(&self) -> BTreeSet<&str> {
        get_array_field(&self.record, "covers").iter().filter_map(Value::as_str).collect()
    }

    pub fn lists_ecosystem(&self, ecosystem: &str) -> bool {
        get_array_field(&self.record, "ecosystems").iter().any(|listed| listed == ecosystem)
    }

    /// Returns `true` if this run, or a stream that has taken over from this run's stream, meant to cover `path`.
    pub fn includes_path(&self, path: &str) -> bool {
        is_path_included(&self.record, path)
            || get_array_field(&self.record, "covered_by_others").iter().any(|other| is_path_included(other, path))
    }

    /// Returns `true` if `path` is under an entry of `not_covered`.
    pub fn has_skipped_path(&self, path: &str) -> bool {
        get_array_field(&self.record, "not_covered")
            .iter()
            .any(|entry| is_path_under_root(&get_string_field(entry, "path"), path))
    }
}

/// Returns `true` if the nearest ancestor of `path` that `path_lists` names is in `covers` and not in `left_out`.
fn is_path_included(path_lists: &Value, path: &str) -> bool {
    let find_deepest_match = |field| {
        let patterns = get_array_field(path_lists, field).iter();
        patterns.filter_map(|pattern| match_directory_pattern(pattern.as_str().unwrap(), path)).max()
    };
    find_deepest_match("covers") > find_deepest_match("left_out")
}
