//! Loads the files `samples/<group>/<case>/<path relative to a home>.sample`.

use std::{fs, path::Path};

use walkdir::WalkDir;

const HOME: &str = "/home/ana/";

pub struct Sample {
    /// The file's path in an imaginary home.
    pub path: String,
    pub content: Vec<u8>,
}

impl Sample {
    /// Creates the file below `home`, and returns its path.
    pub fn write_to(&self, home: &Path) -> String {
        let path = home.join(self.path.trim_prefix(HOME));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &self.content).unwrap();
        path.display().to_string()
    }

    /// Such a file describes other files, so it gives nothing on its own.
    pub fn gives_only_hints(&self) -> bool {
        ["/direct_url.json", "/.yarn-integrity", "/.yarn-state.yml", "/revision.rev"]
            .iter()
            .any(|file_name| self.path.ends_with(file_name))
    }
}

/// The samples are sorted, so that a seed gives the same mutations on every machine.
pub fn load_samples() -> Vec<Sample> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/collectors/samples");
    let entries = WalkDir::new(&root).sort_by_file_name().into_iter().map(Result::unwrap);
    let samples: Vec<Sample> = entries
        .filter_map(|entry| {
            let relative_path = entry.path().strip_prefix(&root).ok()?.to_str()?.strip_suffix(".sample")?;
            let path = format!("{HOME}{}", relative_path.splitn(3, '/').nth(2).unwrap());
            Some(Sample { path, content: fs::read(entry.path()).unwrap() })
        })
        .collect();
    assert!(!samples.is_empty(), "{} has no samples", root.display());
    samples
}
