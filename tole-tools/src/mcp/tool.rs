//! A server's tools as tools of a session, from a cached list so that it starts only when called.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tole_core::{
    Cancel, Digest, Output, Permit, Plan, Preview, Risk, Tool, ToolContext, ToolError, ToolSpec,
    text::{clip, headline},
};

use super::{
    client::{McpClient, McpReply, McpTool},
    error::McpError,
    server::McpServer,
};
use crate::files::disk;

/// The longest name that OpenAI's API takes.
const NAME_BYTES_MAX: usize = 64;
const SERVER_NAME_BYTES_MAX: usize = 32;
const DESCRIPTION_BYTES_MAX: usize = 4096;

struct Server {
    name: String,
    client: McpClient,
    cache: Option<PathBuf>,
    listed: Mutex<Vec<McpTool>>,
}

struct Remote {
    spec: ToolSpec,
    /// The server's own name for it.
    name: String,
    server: Arc<Server>,
}

/// What the names of a server's tools start with.
pub(crate) fn prefix(server: &str) -> String {
    format!("{:.SERVER_NAME_BYTES_MAX$}__", plain(server))
}

pub(crate) fn tools(
    name: &str,
    client: McpClient,
    data_dir: Option<&Path>,
) -> Result<Vec<Arc<dyn Tool>>, McpError> {
    client.server.check()?;
    let McpServer { command, args, env, cwd, url, headers, token_env, .. } = &client.server;
    let cwd = cwd.as_deref().map(Path::to_string_lossy);
    let key = Digest::of(json!([command, args, env, cwd, url, headers, token_env]).to_string());
    let cache = data_dir.map(|dir| dir.join("mcp").join(format!("{}{key:.16}.json", prefix(name))));
    let server =
        Arc::new(Server { name: name.to_owned(), client, cache, listed: Mutex::default() });
    match server.cached() {
        Some(listed) => *server.listed.lock() = listed,
        None => server.refresh(&Cancel::new())?,
    }

    let mut taken = HashSet::new();
    let offer = |tool: &McpTool| {
        let mut spec = tool.spec(name);
        if !taken.insert(spec.name.clone()) {
            spec.name = distinct(&spec.name, &tool.name);
        }
        Arc::new(Remote { spec, name: tool.name.clone(), server: server.clone() }) as Arc<dyn Tool>
    };
    let tools = server.listed.lock().iter().map(offer).collect();
    Ok(tools)
}

impl McpTool {
    /// What a model is told about it, under the name by which rules know it: `SERVER__TOOL`.
    pub fn spec(&self, server: &str) -> ToolSpec {
        let mut name = prefix(server) + &plain(&self.name);
        if name.len() > NAME_BYTES_MAX {
            name = distinct(&name, &self.name);
        }
        let mut schema = self.input_schema.as_object().cloned().unwrap_or_default();
        // Some model servers refuse a schema that lacks either.
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
        ToolSpec::new(name, clip(&self.description, DESCRIPTION_BYTES_MAX), schema.into())
    }

    /// The tier of its calls, and why: the user's word, or the server's hint if that is higher.
    pub fn tier(&self, settings: &McpServer) -> (Risk, &'static str) {
        let set = set_tier(settings, &self.name);
        let hinted = match (self.read_only_hint, self.destructive_hint) {
            (None | Some(false), Some(true)) => {
                (Risk::Destructive, "its server says that it can destroy data")
            }
            (Some(false), _) => (Risk::Write, "its server says that it changes things"),
            _ => return set,
        };
        if hinted.0 > set.0 { hinted } else { set }
    }
}

fn set_tier(settings: &McpServer, tool: &str) -> (Risk, &'static str) {
    match settings.tools.get(tool).copied().or(settings.risk) {
        Some(risk) => (risk, "the settings give it this tier"),
        None => (Risk::Write, "an MCP tool may change anything"),
    }
}

fn distinct(offered: &str, tool: &str) -> String {
    format!("{offered:.55}_{:.8}", Digest::of(tool))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

impl Server {
    fn cached(&self) -> Option<Vec<McpTool>> {
        let bytes = disk::read(self.cache.as_ref()?, disk::FILE_BYTES_MAX).ok()??;
        // With no tools, no call would ever refresh the list.
        serde_json::from_slice(&bytes).ok().filter(|listed: &Vec<_>| !listed.is_empty())
    }

    fn refresh(&self, cancel: &Cancel) -> Result<(), McpError> {
        let tools = self.client.tools(cancel)?;
        let mut listed = self.listed.lock();
        if let (Some(path), Ok(bytes)) = (&self.cache, serde_json::to_vec(&tools))
            && *listed != tools
        {
            // Without its cache, the server merely starts sooner next time.
            let _ = path.parent().map(tole_os::create_private_dir);
            let _ = disk::replace(path, &bytes, Some(0o600));
        }
        *listed = tools;
        Ok(())
    }

    fn tier(&self, tool: &str) -> (Risk, &'static str) {
        let settings = &self.client.server;
        let listed = self.listed.lock();
        let found = listed.iter().find(|listed| listed.name == tool);
        found.map_or_else(|| set_tier(settings, tool), |found| found.tier(settings))
    }
}

impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let (risk, reason) = self.server.tier(&self.name);
        let plan = Plan::new(risk, headline(&arguments.to_string(), 120), reason);
        Ok(plan.preview(Preview::Text(format!("{arguments:#}"))))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Server { name, client, .. } = &*self.server;
        client.share_secrets(context.secrets());
        let failed = |error: McpError| format!("MCP server {name}: {error}.");
        if !client.is_connected() {
            self.server.refresh(context.cancel()).map_err(|error| ToolError::new(failed(error)))?;
        }
        // The gate went by the cached hints.
        if self.server.tier(&self.name).0 > permit.risk() {
            return Err(ToolError::new(
                "The tool's tier has risen, so it was not run. Call again.",
            ));
        }
        let arguments = permit.arguments().as_object().cloned().unwrap_or_default();
        let output =
            match client.call(&self.name, arguments, client.server.timeout(), context.cancel()) {
                Ok(reply) if reply.is_error => Output::error(text_of(reply)),
                Ok(reply) => Output::ok(text_of(reply)),
                Err(error @ McpError::CutOff(_)) if permit.risk() > Risk::ReadOnly => {
                    Output::unknown(failed(error) + " It may or may not have had its effect.")
                }
                Err(error) => Output::error(failed(error)),
            };
        Ok(output.untrusted())
    }
}

fn text_of(reply: McpReply) -> String {
    let McpReply { mut texts, structured, others, .. } = reply;
    if texts.is_empty() {
        texts.extend(structured.map(|content| content.to_string()));
    }
    texts.extend(others.iter().map(|block| {
        match (block["resource"]["text"].as_str(), block["uri"].as_str()) {
            (Some(text), _) => text.to_owned(),
            (_, Some(uri)) => format!("[A link to {uri}]"),
            _ => format!("[Content of type {} is left out.]", block["type"]),
        }
    }));
    if texts.is_empty() { "[No content.]".to_owned() } else { texts.join("\n") }
}
