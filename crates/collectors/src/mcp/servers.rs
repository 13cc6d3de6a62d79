//! Finds the server definitions in a configuration, in the schema of any client.
//!
//! A value of the wrong type is ignored, and never affects another server. Keys match in any letter case, as they do
//! for the scanner.

use itertools::Itertools;

use super::{command::split_commands, document::Node};

/// Where a file may define servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// The file has no other purpose, so its servers may also be under `servers` or at the top level.
    Dedicated,
    /// General settings, with the servers under one of [`CONTAINER_PATHS`].
    Settings,
    /// General settings that the scanner reads like a dedicated file.
    Gemini,
    /// General settings, with the servers under `extensions`.
    Goose,
}

/// The key paths of objects and arrays of servers. `*` matches any key.
const CONTAINER_PATHS: &[&[&str]] = &[
    &["mcpServers"],
    // Claude Code.
    &["projects", "*", "mcpServers"],
    // Codex.
    &["mcp_servers"],
    // VS Code: settings, workspaces and development containers.
    &["mcp", "servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
    // Zed.
    &["context_servers"],
    // OpenCode and Crush.
    &["mcp"],
    // Amp.
    &["amp.mcpServers"],
    // Continue's `config.json`.
    &["experimental", "modelContextProtocolServers"],
];

impl Layout {
    /// Returns `false` if `text`, which cannot be parsed, is certain to define no server.
    pub fn may_define_servers(self, text: &str) -> bool {
        let keywords: &[&str] = match self {
            Self::Dedicated => return true,
            Self::Settings | Self::Gemini => &["mcp", "context_servers", "modelContextProtocol"],
            Self::Goose => &["extensions"],
        };
        keywords.iter().any(|keyword| {
            text.as_bytes().windows(keyword.len()).any(|window| window.eq_ignore_ascii_case(keyword.as_bytes()))
        })
    }
}

pub struct Server {
    pub name: String,
    pub transport: Transport,
}

pub enum Transport {
    /// `command` is a program or a whole command line.
    Local {
        command: String,
        arguments: Vec<String>,
    },
    Remote {
        url: String,
    },
}

type Members<'a> = [(String, Node<'a>)];

pub fn list_servers(root: Node, layout: Layout) -> Vec<Server> {
    let members = root.list_members();
    let mut servers: Vec<Server> = CONTAINER_PATHS.iter().flat_map(|path| list_servers_at(&members, path)).collect();
    match layout {
        Layout::Settings => {}
        Layout::Goose => servers.extend(list_servers_at(&members, &["extensions"])),
        Layout::Dedicated | Layout::Gemini => {
            servers.extend(list_servers_at(&members, &["servers"]));
            // Beside a container, a top-level object with only a URL is more probably metadata than a server.
            let has_container = !servers.is_empty();
            let top_level_servers = parse_named_servers(members);
            servers.extend(
                top_level_servers
                    .filter(|server| !has_container || matches!(server.transport, Transport::Local { .. })),
            );
        }
    }
    servers
}

fn list_servers_at(members: &Members, path: &[&str]) -> Vec<Server> {
    let Some((first_key, remaining_path)) = path.split_first() else { return Vec::new() };
    let children = members.iter().filter(|(key, _)| *first_key == "*" || key.eq_ignore_ascii_case(first_key));
    children
        .flat_map(|&(_, child)| match remaining_path {
            [] => parse_container(child),
            _ => list_servers_at(&child.list_members(), remaining_path),
        })
        .collect()
}

fn parse_container(container: Node) -> Vec<Server> {
    let Some(elements) = container.list_elements() else {
        return parse_named_servers(container.list_members()).collect();
    };
    let parse_element = |(index, element): (usize, Node)| {
        let fields = element.list_members();
        let name = find_string(&fields, &["name"]).unwrap_or_else(|| format!("#{}", index + 1));
        Some(Server { name, transport: parse_transport(&fields)? })
    };
    elements.into_iter().enumerate().filter_map(parse_element).collect()
}

/// Of several members with the same key, clients use the last.
fn parse_named_servers(members: Vec<(String, Node)>) -> impl Iterator<Item = Server> {
    let effective_members = members.into_iter().rev().unique_by(|(name, _)| name.clone()).collect_vec();
    effective_members
        .into_iter()
        .rev()
        .filter_map(|(name, definition)| Some(Server { name, transport: parse_transport(&definition.list_members())? }))
}

fn parse_transport(fields: &Members) -> Option<Transport> {
    // Continue nests the definition under `transport`, and Zed under `command`.
    let parse_nested = |key, command_key| {
        let nested_fields = find_values(fields, key).next()?.list_members();
        parse_command(&nested_fields, command_key).or_else(|| parse_url(&nested_fields))
    };
    parse_command(fields, "command")
        .or_else(|| parse_command(fields, "cmd"))
        .or_else(|| parse_nested("command", "path"))
        .or_else(|| parse_url(fields))
        .or_else(|| parse_nested("transport", "command"))
}

fn parse_url(fields: &Members) -> Option<Transport> {
    find_string(fields, &["url", "serverUrl", "httpUrl", "uri"]).map(|url| Transport::Remote { url })
}

fn parse_command(fields: &Members, command_key: &str) -> Option<Transport> {
    let command_words = find_values(fields, command_key)
        .find_map(|command| command.parse_string().map(|line| vec![line]).or_else(|| parse_words(command)));
    let mut words = command_words?.into_iter();
    let command = words.next().filter(|command| !command.is_empty())?;
    let arguments = find_values(fields, "args").find_map(|arguments| {
        parse_words(arguments).or_else(|| Some(split_commands(&arguments.parse_string()?).concat()))
    });
    Some(Transport::Local { command, arguments: words.chain(arguments.unwrap_or_default()).collect() })
}

fn parse_words(array: Node) -> Option<Vec<String>> {
    // An element of another type keeps its position, since it may be an option's value.
    Some(array.list_elements()?.into_iter().map(|element| element.parse_scalar().unwrap_or_default()).collect())
}

/// Returns the values of `key`, the last one first.
fn find_values<'a>(fields: &Members<'a>, key: &str) -> impl Iterator<Item = Node<'a>> {
    fields.iter().rev().filter(move |(name, _)| name.eq_ignore_ascii_case(key)).map(|&(_, value)| value)
}

/// Returns the value of the first of `keys` that has a non-empty string.
fn find_string(fields: &Members, keys: &[&str]) -> Option<String> {
    keys.iter().filter_map(|key| find_values(fields, key).find_map(Node::parse_string)).find(|text| !text.is_empty())
}
