//! Recognizes the configuration files of MCP clients by their paths. They include every file that the scanner reads.

use super::{document::Syntax, servers::Layout};
use crate::FilePath;

pub struct ConfigFile {
    pub syntax: Syntax,
    pub layout: Layout,
}

impl ConfigFile {
    pub fn from_path(path: FilePath) -> Option<Self> {
        let (syntax, layout) = match path.name {
            "mcp.json"
            | "mcp.jsonc"
            | ".mcp.json"
            | "mcp_config.json"
            | "mcp-config.json"
            | "mcp_settings.json"
            | "managed-mcp.json"
            | "cline_mcp_settings.json"
            | "claude_desktop_config.json" => (Syntax::Json, Layout::Dedicated),
            ".claude.json"
            | "gemini-extension.json"
            | "opencode.json"
            | "opencode.jsonc"
            | ".opencode.json"
            | "crush.json"
            | ".crush.json"
            | "devcontainer.json"
            | ".devcontainer.json" => (Syntax::Json, Layout::Settings),
            "settings.json" | "plugin.json" | "config.json" | "config.toml" | "config.yaml" => {
                classify_by_directory(path)?
            }
            name if name.ends_with(".code-workspace") => (Syntax::Json, Layout::Settings),
            name if path.directory.ends_with("/.continue/mcpServers") => match name.rsplit_once('.')? {
                (_, "json") => (Syntax::Json, Layout::Dedicated),
                (_, "yaml" | "yml") => (Syntax::Yaml, Layout::Dedicated),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { syntax, layout })
    }
}

/// Classifies a file whose name many unrelated programs use.
fn classify_by_directory(path: FilePath) -> Option<(Syntax, Layout)> {
    Some(match (path.ancestor_names(), path.name) {
        ([_, _, ".gemini"], "settings.json") => (Syntax::Json, Layout::Gemini),
        // VS Code and its forks share one layout below a directory that is named after the product.
        ([_, _, "User" | "Machine" | ".vscode"] | ["User", "profiles", _], "settings.json")
        | ([_, _, "zed" | ".zed" | "amp" | ".amp" | ".qwen"], "settings.json")
        | ([_, _, ".claude-plugin"], "plugin.json")
        | ([_, _, ".continue" | "opencode"], "config.json") => (Syntax::Json, Layout::Settings),
        ([_, _, ".continue"], "config.yaml") => (Syntax::Yaml, Layout::Settings),
        ([_, _, "goose"], "config.yaml") => (Syntax::Yaml, Layout::Goose),
        // `CODEX_HOME` is commonly a directory such as `.codex-work` or `.config/codex`.
        ([_, _, parent], "config.toml") if parent == "codex" || parent.starts_with(".codex") => {
            (Syntax::Toml, Layout::Settings)
        }
        _ => return None,
    })
}
