//! Adding MCP servers to `config.toml`, and reading them from the JSON of other clients.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tole_tools::McpServer;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{file, resolved::Settings};

/// What other clients call a field, and tole's name for it. Their lists of tools to approve unasked
/// are not among them: a file from elsewhere grants nothing.
const FIELDS: [(&str, &str); 11] = [
    ("args", "args"),
    ("command", "command"),
    ("cwd", "cwd"),
    ("disabled", "disabled"),
    ("env", "env"),
    ("excludeTools", "exclude"),
    ("headers", "headers"),
    ("httpUrl", "url"),
    ("serverUrl", "url"),
    ("type", "type"),
    ("url", "url"),
];

/// The servers in another client's settings.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ImportedServers {
    /// Those that tole can use.
    pub servers: BTreeMap<String, McpServer>,
    /// A sentence for each server or field that was left out.
    pub left_out: Vec<String>,
}

impl ImportedServers {
    /// Reads `{"mcpServers": {…}}`, or the `servers` of VS Code, with or without the outer braces.
    pub fn parse(text: &str) -> io::Result<Self> {
        let parsed = text
            .parse::<Value>()
            .or_else(|error| format!("{{{text}}}").parse().map_err(|_| error))
            .map_err(|error| {
                io::Error::other(format!(
                    "it is not plain JSON ({error}); take out comments, trailing commas and any ``` lines"
                ))
            })?;
        let tables = ["/mcpServers", "/servers", "/mcp/servers"].map(|place| parsed.pointer(place));
        let table = tables.into_iter().flatten().next().unwrap_or(&parsed).as_object();
        let mut imported = Self::default();
        for (name, fields) in table.into_iter().flatten() {
            match fields.as_object().map(|fields| imported.read_server(name, fields)) {
                Some(Ok(server)) => drop(imported.servers.insert(name.clone(), server)),
                Some(Err(cause)) => {
                    imported.left_out.push(format!("`{name}` is left out: {cause}"))
                }
                None => {}
            }
        }
        if imported.servers.is_empty() && imported.left_out.is_empty() {
            return Err(io::Error::other("it has no servers under `mcpServers`"));
        }
        Ok(imported)
    }

    fn read_server(
        &mut self,
        name: &str,
        fields: &Map<String, Value>,
    ) -> Result<McpServer, String> {
        let mut known = Map::new();
        let mut unknown = Vec::new();
        for (key, value) in fields {
            match FIELDS.iter().find(|(theirs, _)| theirs == key) {
                Some((_, ours)) => drop(known.insert((*ours).to_owned(), with_text_values(value))),
                None => unknown.push(key.as_str()),
            }
        }
        // The parser's own message may quote a key.
        let server = McpServer::deserialize(Value::from(known))
            .map_err(|_| "a field has the wrong type".to_owned())?;
        server.check().map_err(|error| error.to_string())?;
        if !unknown.is_empty() {
            self.left_out
                .push(format!("these fields of `{name}` are left out: {}", unknown.join(", ")));
        }
        Ok(server)
    }
}

/// A port among the arguments or the variables is often written as a number.
fn with_text_values(value: &Value) -> Value {
    let text =
        |item: &Value| Value::from(item.as_str().map_or_else(|| item.to_string(), str::to_owned));
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, item)| (key.clone(), text(item))).collect()
        }
        other => other.clone(),
    }
}

impl Settings {
    /// Adds these servers to `config.toml`, for later sessions. None is added if a name is taken.
    pub fn add_mcp_servers(&self, servers: &BTreeMap<String, McpServer>) -> io::Result<()> {
        file::edit(&self.folders().config_file(), |document| {
            let all = servers_in(document)?;
            for (name, server) in servers {
                if all.contains_key(name) {
                    return Err(io::Error::other(format!("there is a server `{name}` already")));
                }
                let written = server
                    .serialize(toml_edit::ser::ValueSerializer::new())
                    .map_err(io::Error::other)?;
                let mut table = Item::from(written).into_table().unwrap_or_default();
                table.retain(|_, item| !is_default(item));
                all.insert(name, table.into());
            }
            Ok(())
        })
    }

    /// Takes a server out of `config.toml`.
    pub fn remove_mcp_server(&self, name: &str) -> io::Result<()> {
        file::edit(&self.folders().config_file(), |document| {
            match servers_in(document)?.remove(name) {
                Some(_) => Ok(()),
                None => Err(io::Error::other(format!("it has no table [mcp.{name}]"))),
            }
        })
    }
}

fn servers_in(document: &mut DocumentMut) -> io::Result<&mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    let servers = document.entry("mcp").or_insert(empty.into()).as_table_like_mut();
    servers.ok_or_else(|| io::Error::other("`mcp` is not a table"))
}

fn is_default(item: &Item) -> bool {
    item.as_bool() == Some(false)
        || item.as_array().is_some_and(|items| items.is_empty())
        || item.as_table_like().is_some_and(|table| table.is_empty())
}
