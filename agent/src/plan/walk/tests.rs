//! Tests of the walk's plan. On macOS a file flag marks a cloud-only path or a data vault; here its name does.

use std::time::Duration;

use tempfile::TempDir;

use super::*;

fn detect_availability_by_name(path: &Path) -> Availability {
    if path.ends_with("Vault") {
        Availability::DataVault
    } else if path.ends_with("evicted") || path.ends_with("partly/package.json") {
        Availability::CloudOnly
    } else {
        Availability::OnDisk
    }
}

/// Plans the `baseline` scan of a home that has a Yarn lock file and a `package.json` in each of `directories`.
fn build_home_plan(directories: &[&str]) -> (TempDir, ScanPlan) {
    let home = tempfile::tempdir().unwrap();
    for directory in directories.iter().map(|directory| home.path().join(directory)) {
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("yarn.lock"), "# yarn lockfile v1\n\na@^1.0.0:\n  version \"1.0.0\"\n").unwrap();
        fs::write(directory.join("package.json"), "{}").unwrap();
        fs::write(directory.join(".uv.lock.icloud"), "").unwrap();
    }
    let plan = build_baseline_plan(&home);
    (home, plan)
}

fn build_baseline_plan(home: &TempDir) -> ScanPlan {
    let request = PlanRequest {
        profile: ScanProfile::Baseline,
        homes: vec![home.path().into()],
        optional_directories: Vec::new(),
        required_directories: Vec::new(),
        excluded_directories: Vec::new(),
        other_run_directories: Vec::new(),
        cache_directories: Vec::new(),
        timeout: Duration::from_mins(10),
        watched_paths: None,
    };
    build_plan_with(&request, detect_availability_by_name).unwrap()
}

fn list_relative_paths<P: AsRef<Path>>(home: &TempDir, paths: impl Iterator<Item = P>) -> Vec<String> {
    paths.map(|path| format_path(path.as_ref().strip_prefix(home.path()).unwrap())).collect()
}

#[test]
fn cloud_only_directory_is_counted_and_reached_by_no_root() {
    let (home, plan) = build_home_plan(&["Library/CloudStorage/Box/evicted", "Library/CloudStorage/Box/local"]);
    assert_eq!(
        list_relative_paths(&home, plan.roots.iter().map(|root| &root.path)),
        // The scanner skips `CloudStorage` when it walks `Library`.
        ["Library/CloudStorage/Box/local", "Library"]
    );
    // The directory, and the placeholder in the other directory.
    assert_eq!(plan.cloud_only_count, 2);
    assert_eq!(plan.not_covered, []);
}

#[test]
fn lock_file_beside_a_cloud_only_manifest_is_read_only_by_its_collector() {
    let (home, plan) = build_home_plan(&["Library/CloudStorage/Box/partly"]);
    assert!(plan.roots.iter().all(|root| !root.has_known_files), "{:?}", plan.roots);
    assert_eq!(
        list_relative_paths(&home, plan.collected_files.iter().map(|file| &file.path)),
        ["Library/CloudStorage/Box/partly/yarn.lock"]
    );
}

#[test]
fn data_vault_is_excluded_and_is_no_gap() {
    let (home, plan) = build_home_plan(&["Library/Vault"]);
    assert!(plan.roots.is_empty() && plan.collected_files.is_empty() && plan.not_covered.is_empty(), "{plan:?}");
    assert!(!plan.path_scope.contains_path(&format_path(&home.path().join("Library/Vault/yarn.lock"))));
}

#[test]
fn only_large_trees_without_manifests_are_pruned() {
    let (home, _) = build_home_plan(&[".tool/app"]);
    for (directory, file_count) in [(".tool/app", 50), (".tool/app/src/deep", 50), (".tool/app/docs", 2)] {
        fs::create_dir_all(home.path().join(directory)).unwrap();
        for index in 0..file_count {
            fs::write(home.path().join(format!("{directory}/{index}")), "").unwrap();
        }
    }
    let plan = build_baseline_plan(&home);
    let directories = plan.pruned_directories.iter().map(|directory| Path::new("/").join(directory));
    assert_eq!(list_relative_paths(&home, directories), [".tool/app/src"]);
}

#[test]
fn empty_cache_and_project_without_lock_file_are_watched() {
    let (home, _) = build_home_plan(&[]);
    for directory in [".local/share/pnpm", ".yarn/berry/cache", ".a/b/c/project/.git", ".a/b/other/empty"] {
        fs::create_dir_all(home.path().join(directory)).unwrap();
    }
    let plan = build_baseline_plan(&home);
    let mut watched_paths = list_relative_paths(&home, plan.watched_paths.iter().map(|watched| &watched.path));
    watched_paths.retain(|path| path.matches('/').count() >= 2);
    assert_eq!(watched_paths, [".a/b/c", ".a/b/c/project", ".local/share/pnpm", ".yarn/berry/cache"]);
}
