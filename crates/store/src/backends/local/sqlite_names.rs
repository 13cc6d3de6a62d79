//! The name index in SQLite.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result, Row};
use skep_shared::{Text, naming::NameIndexEntry};

pub(super) fn find_missing_names(
    connection: &Connection,
    names: BTreeSet<NameIndexEntry>,
) -> Result<Vec<NameIndexEntry>> {
    // One transaction takes one lock for all the queries.
    let connection = connection.unchecked_transaction()?;
    let mut select = connection.prepare_cached("SELECT 1 FROM inventory_names WHERE folded = ? AND name = ?")?;
    let mut missing_names = Vec::new();
    for entry in names {
        if !select.exists([&*entry.search_key, &entry.index_name])? {
            missing_names.push(entry);
        }
    }
    Ok(missing_names)
}

pub(super) fn insert_names(connection: &Connection, names: &[NameIndexEntry]) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO inventory_names VALUES (?, ?)")?;
    for entry in names {
        insert.execute([&*entry.search_key, &entry.index_name])?;
    }
    Ok(())
}

pub(super) fn select_names(connection: &Connection, search_keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>> {
    let decode_entry = |row: &Row| {
        Ok(NameIndexEntry {
            search_key: row.get_ref(0)?.as_str()?.into(),
            index_name: row.get_ref(1)?.as_str()?.into(),
        })
    };
    let Some(search_keys) = search_keys else {
        return connection.prepare("SELECT * FROM inventory_names")?.query_map((), decode_entry)?.collect();
    };
    let mut select = connection.prepare_cached("SELECT * FROM inventory_names WHERE folded = ?")?;
    let mut names = Vec::new();
    for key in search_keys {
        names.extend(select.query_map([&*key], decode_entry)?.collect::<Result<Vec<_>>>()?);
    }
    Ok(names)
}

pub(super) fn delete_names(connection: &Connection, names: &BTreeSet<NameIndexEntry>) -> Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM inventory_names WHERE folded = ? AND name = ?")?;
    for entry in names {
        delete.execute([&*entry.search_key, &entry.index_name])?;
    }
    Ok(())
}
