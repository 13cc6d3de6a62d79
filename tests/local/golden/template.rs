//! The names in `infra/template.yaml`. CloudFormation replaces a resource whose logical id changes.

use skep_test_support::get_repository_path;

use super::Snapshot;

#[test]
fn template_names_are_unchanged() {
    let template = std::fs::read_to_string(get_repository_path("infra/template.yaml")).unwrap();
    let mut snapshot = Snapshot::default();
    let mut section = "";
    for line in template.lines() {
        let Some((key, _)) = line.split_once(':') else { continue };
        let name = key.trim_start();
        if !name.chars().all(char::is_alphanumeric) {
            continue;
        }
        match key.len() - name.len() {
            0 => section = name,
            2 if ["Parameters", "Resources", "Outputs"].contains(&section) => snapshot.add_lines(section, [name]),
            _ => {}
        }
    }
    snapshot.assert_matches("template.txt");
}
