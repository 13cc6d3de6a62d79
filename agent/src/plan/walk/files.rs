//! What the walk does with a file that the scanner or a collector reads: it collects the file, and watches it.

use std::path::Path;

use skep_collectors::{Collector, FileRole, LINKED_PACKAGE};
use skep_shared::record::SkippedPath;

use super::{
    entry::WalkEntry,
    tree::{Disposition, TreeWalker, Visit},
    trust::is_trusted_path,
};
use crate::{
    accounts::is_running_as_root,
    plan::{
        collect::{CollectedFile, collect_file},
        printed_path::format_path,
        watch::WatchedKind,
    },
};

impl TreeWalker<'_> {
    /// Reads a watched file again.
    pub fn visit_changed_file(&self, file: &WalkEntry) {
        if self.visit_file(file).disposition == (Disposition::Scanned { has_known_files: true }) {
            self.add_root(file, true);
        }
    }

    pub fn visit_file(&self, file: &WalkEntry) -> Visit {
        if !file.readers.has_any() {
            return Disposition::Ignored.into();
        }
        if !self.is_on_disk(&file.path) {
            self.lock_output().plan.cloud_only_count += 1;
            return Disposition::CloudOnlyFile.into();
        }
        if file.file_type.is_symlink() && !is_trusted_path(&file.path) {
            self.record_skipped_file(file, "it is a symlink to another account's private file");
            return Disposition::MustExclude.into();
        }
        if file.readers.has_scanner && self.is_in_copy_of_home(&file.path) {
            self.lock_output().pruning_candidates.has_copy_of_home = true;
        }
        if let Some(collector) = file.readers.collector {
            self.collect(collector, file);
        }
        self.watch_file(file);
        let disposition = Disposition::Scanned { has_known_files: file.readers.has_scanner };
        Visit { disposition, needs_watch: true, entry_count: 0 }
    }

    pub fn collect(&self, collector: &Collector, file: &WalkEntry) {
        if self.check_deadline() {
            return;
        }
        // The scanner cannot be given a path with a comma, so it may not reach this package.
        let replaces_scanner = collector.role == FileRole::Fallback
            && file.name() == "package.json"
            && file.path.as_os_str().as_encoded_bytes().contains(&b',');
        let collected_file = if replaces_scanner {
            collect_file(&LINKED_PACKAGE, &file.path).map(CollectedFile::without_sources)
        } else {
            collect_file(collector, &file.path)
        };
        let Some(mut collected_file) = collected_file else { return };
        let mut output = self.lock_output();
        if collector.role != FileRole::Settings {
            output.plan.collected_files.push(collected_file);
        } else if let Ok(collection) = &mut collected_file.result
            // Outside its own home, root would be walking wherever any user's file tells it to.
            && (file.depth.is_some() || !is_running_as_root())
        {
            output.cache_directories.append(&mut collection.cache_directories);
        }
    }

    /// A package's own file is not watched, because a new one changes its directory. The exception is a file that a
    /// change check finds still empty, in the middle of an install.
    fn watch_file(&self, file: &WalkEntry) {
        let is_package_file = file.readers.collector.is_some_and(|collector| collector.role == FileRole::Package)
            || file.name().ends_with(".gemspec");
        let is_being_written =
            || self.request.watched_paths.is_some() && file.path.metadata().is_ok_and(|metadata| metadata.len() == 0);
        if !is_package_file && !file.is_in_package {
            self.watch(file, WatchedKind::File);
        } else if is_being_written() {
            self.watch(&WalkEntry { is_in_package: false, ..file.clone() }, WatchedKind::File);
        }
    }

    pub fn record_skipped_file(&self, file: &WalkEntry, reason: &str) {
        let path = format_path(&file.path);
        let skipped_path = match file.readers.collector {
            _ if file.readers.has_scanner => SkippedPath::from_file(&path, reason),
            Some(collector) if collector.role != FileRole::Settings => {
                SkippedPath::from_manifest(&path, collector.ecosystem, reason)
            }
            _ => return,
        };
        self.lock_output().skipped_paths.insert(skipped_path);
    }

    /// Returns `true` if the path of a home occurs in `path` anywhere but at its start.
    fn is_in_copy_of_home(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let rest = path.trim_prefix('/');
        self.request.homes.iter().any(|home| rest.contains(&*home.to_string_lossy()))
    }
}
