//! The parameters of the client's requests.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use tole_tools::McpServer;

use super::wire::{Answered, Fault};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    #[serde(rename = "protocolVersion")]
    _version: u64,
    pub(super) client_info: Option<Named>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
    #[serde(default)]
    value: String,
}

/// Of `session/new`, `session/load` and `session/resume`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Open {
    pub(super) session_id: Option<String>,
    pub(super) cwd: PathBuf,
    #[serde(default)]
    pub(super) mcp_servers: Vec<Server>,
}

#[derive(Deserialize)]
pub(super) struct Server {
    name: String,
    r#type: Option<String>,
    command: Option<String>,
    url: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Named>,
    #[serde(default)]
    headers: Vec<Named>,
}

#[derive(Deserialize)]
pub(super) struct List {
    pub(super) cwd: Option<PathBuf>,
    pub(super) cursor: Option<String>,
}

impl Open {
    /// The servers that the client names. A client cannot give one a tier, so its tools are Write
    /// at least.
    pub(super) fn servers(&self) -> Answered<BTreeMap<String, McpServer>> {
        if !self.cwd.is_absolute() {
            return Err(Fault::invalid_params("`cwd` must be an absolute path"));
        }
        let table = |pairs: &[Named]| {
            pairs.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect()
        };
        let convert = |named: &Server| {
            let mut server = McpServer::default();
            server.r#type.clone_from(&named.r#type);
            server.command.clone_from(&named.command);
            server.url.clone_from(&named.url);
            server.args.clone_from(&named.args);
            server.env = table(&named.env);
            server.headers = table(&named.headers);
            server.cwd = named.command.is_some().then(|| self.cwd.clone());
            (named.name.clone(), server)
        };
        Ok(self.mcp_servers.iter().map(convert).collect())
    }
}
