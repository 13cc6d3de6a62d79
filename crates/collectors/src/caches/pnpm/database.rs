//! `v11/index.db`, the SQLite index of a pnpm store. The collector opens the file itself.
//!
//! The database is untrusted: no expression in its schema is evaluated, and the time and the row count are limited.

use std::path::Path;

use rusqlite::Connection;

use super::{
    CURRENT_STORE_VERSION, entry, parse_store_version,
    snapshot::{MALFORMED, query_snapshot},
};
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize, caches::build_collection,
};

const MAX_ROW_COUNT: usize = 400_000;

/// `hidden` marks generated columns. A view or a virtual table has no root page.
const COUNT_STORED_COLUMNS: &str = "
    SELECT count(*) FROM pragma_table_xinfo('package_index') WHERE name IN ('key', 'data') AND hidden = 0
    AND EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'package_index' AND type = 'table' AND rootpage > 0)";

static DATABASE: Collector = Collector {
    ecosystem: "npm",
    source_type: "pnpm-store",
    package_manager: "pnpm",
    role: FileRole::Listing,
    input_size: InputSize::PathOnly,
    collect: collect_database,
};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    (path.name == "index.db" && parse_database_version(path)? >= CURRENT_STORE_VERSION).then_some(&DATABASE)
}

fn parse_database_version(path: FilePath) -> Option<u32> {
    let [store_directory] = path.ancestor_names();
    parse_store_version(store_directory)
}

fn collect_database(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    let result = match parse_database_version(path) {
        Some(CURRENT_STORE_VERSION) => query_snapshot(&format!("{}/{}", path.directory, path.name), list_packages),
        _ => Err(CollectError::UnknownVersion),
    };
    match result {
        Ok(packages) => Ok(build_collection(path, 1, packages)),
        Err(error) if is_in_store(path) => Err(error),
        Err(_) => Ok(Collection::default()),
    }
}

/// Distinguishes an unreadable store from another program's `vNN/index.db`.
fn is_in_store(path: FilePath) -> bool {
    let [root_name, _] = path.ancestor_names();
    root_name == "store" || path.directory.contains("pnpm") || Path::new(path.directory).join("files").is_dir()
}

fn list_packages(connection: &Connection) -> Result<Vec<CollectedPackage>, CollectError> {
    let count_rows = |sql| connection.query_one(sql, [], |row| row.get::<_, i64>(0)).map_err(|_| MALFORMED);
    if count_rows("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(Vec::new());
    }
    if count_rows(COUNT_STORED_COLUMNS)? != 2 {
        return Err(CollectError::UnknownVersion);
    }
    // `data` is most of the file, so it is loaded only for the few keys that do not identify their package.
    let mut select_keys = connection.prepare("SELECT key FROM package_index").map_err(|_| MALFORMED)?;
    let mut select_data = connection.prepare("SELECT data FROM package_index WHERE key = ?").map_err(|_| MALFORMED)?;
    let keys = select_keys.query_map([], |row| row.get::<_, String>(0)).map_err(|_| MALFORMED)?;

    let mut packages = Vec::new();
    for (row_index, key) in keys.enumerate() {
        if row_index >= MAX_ROW_COUNT {
            return Err(CollectError::LimitExceeded);
        }
        let key = key.map_err(|_| MALFORMED)?;
        packages.extend(entry::parse_key(&key).or_else(|| {
            let data: Vec<u8> = select_data.query_row([&key], |row| row.get(0)).unwrap_or_default();
            entry::parse_data(&key, &data)
        }));
    }
    Ok(packages)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, ffi::OsString, fs, os::unix::fs::symlink, process::Command};

    use rusqlite::config::DbConfig;
    use tempfile::TempDir;

    use super::*;
    use crate::testing::{collect_file, get_cache_root, list_packages};

    const SCHEMA: &str = "CREATE TABLE package_index (key TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID";

    struct Store {
        root: TempDir,
        database_path: String,
    }

    impl Store {
        fn create(version_directory: &str) -> Self {
            let root = TempDir::with_prefix("a ?#%41").unwrap();
            fs::create_dir_all(root.path().join(version_directory).join("files")).unwrap();
            let database_path = format!("{}/{version_directory}/index.db", root.path().display());
            Self { root, database_path }
        }

        fn open_writer(&self, schema: &str) -> Connection {
            let connection = Connection::open(&self.database_path).unwrap();
            connection
                .execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {schema}"))
                .unwrap();
            connection
        }

        /// Creates a store with one package, and returns the open connection, whose WAL contains the row.
        fn create_with_package() -> (Self, Connection) {
            let store = Self::create("v11");
            let writer = store.open_writer(SCHEMA);
            insert_entry(&writer, "sha512-AA\t@moss/fern@1.2.3", b"");
            (store, writer)
        }

        fn read_files(&self) -> BTreeMap<OsString, Option<Vec<u8>>> {
            let entries = fs::read_dir(self.root.path().join("v11")).unwrap().map(Result::unwrap);
            entries.map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect()
        }

        fn assert_read_without_modification(&self) {
            let files_before = self.read_files();
            assert_eq!(list_packages(&self.database_path, ""), ["@moss/fern@1.2.3"]);
            assert!(self.read_files() == files_before);
        }
    }

    fn insert_entry(connection: &Connection, key: &str, data: &[u8]) {
        connection.execute("INSERT INTO package_index VALUES (?, ?)", (key, data)).unwrap();
    }

    #[test]
    fn closed_database_is_read_without_modification() {
        let (store, writer) = Store::create_with_package();
        drop(writer);
        store.assert_read_without_modification();
    }

    #[test]
    fn wal_of_killed_writer_is_read_without_modification() {
        let (store, writer) = Store::create_with_package();
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        drop(writer);
        fs::remove_file(format!("{}-shm", store.database_path)).unwrap();
        store.assert_read_without_modification();
    }

    #[test]
    fn committed_rows_are_read_during_a_write_transaction() {
        let (store, writer) = Store::create_with_package();
        writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
        insert_entry(&writer, "sha512-BB\tash@1.0.0", b"");
        store.assert_read_without_modification();
    }

    #[test]
    fn read_is_repeated_after_a_concurrent_checkpoint() {
        let (store, writer) = Store::create_with_package();
        let packages = query_snapshot(&store.database_path, |reader| {
            let packages = super::list_packages(reader)?;
            if packages.len() == 1 {
                insert_entry(&writer, "sha512-BB\tash@1.0.0", b"");
                writer.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            }
            Ok(packages)
        });
        assert_eq!(packages.unwrap().len(), 2);
    }

    #[test]
    fn every_kind_of_entry_is_identified() {
        let store = Store::create("v11");
        let writer = store.open_writer(SCHEMA);
        insert_entry(&writer, "cargo-checksum-v1:0a1b", b"");
        insert_entry(&writer, "git+https://git.example/a\tbuilt", b"\x81\xa8manifest\x81\xa4name\xa3ash");
        insert_entry(&writer, "raw-archive\tsha256-AA\tcrate:fern-crate@1.2.3", b"");
        insert_entry(&writer, "raw-archive\tsha256-BB\tpython:fern_tool-1.2-py3-none-any.whl", b"");
        insert_entry(&writer, "sha512-AA\tfile:../elm-1.0.0.tgz", b"");
        let expected = ["ash@ git", "cargo:fern-crate@1.2.3", "pypi:fern_tool@1.2", "elm@1.0.0 tarball"];
        assert_eq!(list_packages(&store.database_path, ""), expected);
    }

    #[test]
    fn root_is_above_the_version_directory() {
        let (store, _writer) = Store::create_with_package();
        assert_eq!(Path::new(&get_cache_root(&store.database_path)), store.root.path());
    }

    #[test]
    fn fifo_or_symlink_as_journal_is_an_error() {
        for suffix in ["-wal", "-shm", "-journal"] {
            let (store, writer) = Store::create_with_package();
            drop(writer);
            let journal_path = format!("{}{suffix}", store.database_path);
            symlink(&store.database_path, &journal_path).unwrap();
            assert_eq!(collect_file(&store.database_path, ""), Err(CollectError::UnreadableDatabase));
            fs::remove_file(&journal_path).unwrap();
            assert!(Command::new("mkfifo").arg(&journal_path).status().unwrap().success());
            assert_eq!(collect_file(&store.database_path, ""), Err(CollectError::UnreadableDatabase));
        }
    }

    #[test]
    fn unexpected_schema_is_an_error() {
        let schemas = [
            "CREATE VIEW package_index AS WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r)
             SELECT max(n) AS key, 1 AS data FROM r",
            "CREATE TABLE package_index (data, key AS (hex(zeroblob(data))))",
            "CREATE VIRTUAL TABLE package_index USING fts5(key, data)",
            "CREATE TABLE packages (key, data)",
        ];
        for schema in schemas {
            let store = Store::create("v11");
            store.open_writer(schema);
            assert!(collect_file(&store.database_path, "").is_err(), "{schema}");
        }
    }

    #[test]
    fn truncated_database_is_an_error() {
        for len in [1, 600, 4096] {
            let (store, writer) = Store::create_with_package();
            drop(writer);
            fs::File::options().write(true).open(&store.database_path).unwrap().set_len(len).unwrap();
            assert!(collect_file(&store.database_path, "").is_err(), "{len}");
        }
    }

    #[test]
    fn later_store_version_is_an_error() {
        let store = Store::create("v12");
        assert_eq!(collect_file(&store.database_path, ""), Err(CollectError::UnknownVersion));
    }

    #[test]
    fn database_of_another_program_is_ignored() {
        assert_eq!(collect_file("/home/ana/notes/v12/index.db", ""), Ok(Collection::default()));
    }
}
