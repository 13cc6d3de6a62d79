//! MCP configurations: the packages, images and hosts from which a client runs its servers.
//!
//! A record is spelled as the scanner spells it wherever the scanner is right. No record contains an option's value, an
//! argument of the server, an environment value, a header, or more of a URL than its scheme and host.

mod command;
mod document;
mod files;
mod privacy;
mod records;
mod remote;
mod servers;
mod spec;
#[cfg(test)]
mod tests;

pub use self::privacy::is_private_record;
use self::{document::Node, files::ConfigFile};
use crate::{CollectError, Collection, Collector, FilePath, FileRole, InputSize, text::decode_text};

static COLLECTOR: Collector = Collector {
    ecosystem: "mcp",
    source_type: "mcp-config",
    package_manager: "mcp",
    role: FileRole::Listing,
    input_size: InputSize::Entire,
    collect,
};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    ConfigFile::from_path(path).map(|_| &COLLECTOR)
}

fn collect(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let Some(file) = ConfigFile::from_path(path) else { return Ok(Collection::default()) };
    let text = decode_text(bytes);
    let mut buffer = String::new();
    match Node::parse(&text, file.syntax, &mut buffer) {
        Ok(root) => Ok(records::build_collection(&servers::list_servers(root, file.layout))),
        Err(error) if file.layout.may_define_servers(&text) => Err(error),
        Err(_) => Ok(Collection::default()),
    }
}
