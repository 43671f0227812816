//! The settings of one server.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tole_core::Risk;

use super::error::McpError;

const TIMEOUT_SECONDS_DEFAULT: u64 = 60;
const TIMEOUT_SECONDS_MAX: u64 = 24 * 60 * 60;

/// How to reach an MCP server, and how far to trust it: a `[mcp.NAME]` table of `config.toml`.
/// It needs either `command` or `url`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServer {
    /// The program that speaks MCP on its standard input and output.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables to set for the program.
    pub env: BTreeMap<String, String>,
    /// The folder in which the program runs, if not the current one.
    pub cwd: Option<PathBuf>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// Headers to send to it.
    pub headers: BTreeMap<String, String>,
    /// The variable that holds a bearer token for it.
    pub token_env: Option<String>,
    /// How long a call may take: a minute by default.
    pub timeout_seconds: Option<u64>,
    /// The tier of its tools: Write by default. The server's own hints can only raise it.
    pub risk: Option<Risk>,
    /// The tiers of single tools, by the server's names for them.
    pub tools: BTreeMap<String, Risk>,
    /// The tools to leave out, by the server's names for them. `NAME*` stands for all that begin so.
    pub exclude: Vec<String>,
    /// The id under which tole is registered with its sign-in server, if it was beforehand.
    pub client_id: Option<String>,
    /// The variable that holds the secret of that registration.
    pub client_secret_env: Option<String>,
    /// The address of a document that describes this client, for a sign-in server that takes one.
    pub client_metadata_url: Option<String>,
    /// The port on loopback to which a sign-in returns, if the registration names one.
    pub redirect_port: Option<u16>,
    /// `stdio` or `http`, as other clients' settings say. `command` or `url` decides.
    pub r#type: Option<String>,
    /// It is not used.
    pub disabled: bool,
    /// The folder for its cached listing and its tokens. Without one, it has neither.
    #[serde(skip)]
    pub data_dir: Option<PathBuf>,
    /// Keeps its sign-in apart from that of another server at the same address.
    #[serde(skip)]
    pub account: String,
}

impl McpServer {
    /// A program to start.
    pub fn stdio(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self { command: Some(command.into()), args, ..Self::default() }
    }

    /// A server at an address.
    pub fn http(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// Fails if the settings cannot work. It starts nothing.
    pub fn check(&self) -> Result<(), McpError> {
        let bad = |cause: &str| Err(McpError::Settings(cause.to_owned()));
        if self.timeout_seconds.is_some_and(|s| !(1..=TIMEOUT_SECONDS_MAX).contains(&s)) {
            return bad(&format!("`timeout_seconds` must be from 1 to {TIMEOUT_SECONDS_MAX}"));
        }
        if self.r#type.as_deref() == Some("sse") {
            return bad(
                "tole does not speak the old SSE transport; use the server's address for streamable HTTP, which often ends in /mcp",
            );
        }
        match (&self.command, &self.url) {
            (Some(_), None) => Ok(()),
            (None, Some(url)) if url.contains("${") => Ok(()),
            (None, Some(url)) => match crate::http::parse_url(url) {
                Ok(_) => Ok(()),
                Err(cause) => bad(&format!("`url` is wrong: {cause}")),
            },
            _ => bad("give either `command` or `url`"),
        }
    }

    pub(super) fn excludes(&self, tool: &str) -> bool {
        let names = |name: &String| {
            name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start))
        };
        self.exclude.iter().any(names)
    }

    /// How long a call may take.
    pub fn timeout(&self) -> Duration {
        let seconds = self.timeout_seconds.unwrap_or(TIMEOUT_SECONDS_DEFAULT);
        Duration::from_secs(seconds.min(TIMEOUT_SECONDS_MAX))
    }
}

/// Arguments, variables, headers and the address are left out, as each may hold a key.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("command", &self.command).finish_non_exhaustive()
    }
}
