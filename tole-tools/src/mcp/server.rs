//! The settings of one server.

use std::{collections::BTreeMap, env, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tole_core::Risk;

use url::Url;

use super::error::McpError;

const TIMEOUT_SECONDS_DEFAULT: u64 = 60;
const TIMEOUT_SECONDS_MAX: u64 = 24 * 60 * 60;
const CREDENTIAL_WORDS: [&str; 9] =
    ["auth", "authorization", "bearer", "cookie", "jwt", "pass", "pat", "pwd", "sig"];
const CREDENTIAL_ENDINGS: [&str; 9] = [
    "credential",
    "credentials",
    "key",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "signature",
    "token",
];
const PLACE_WORDS: [&str; 10] =
    ["dir", "endpoint", "env", "file", "method", "mode", "path", "type", "uri", "url"];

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
        match (&self.command, &self.url) {
            (Some(_), None) => Ok(()),
            (None, Some(url)) => match crate::http::parse_url(url) {
                Ok(_) => Ok(()),
                Err(cause) => bad(&format!("`url` is wrong: {cause}")),
            },
            _ => bad("give either `command` or `url`"),
        }
    }

    /// Every credential in these settings: the value of `token_env`, the values of variables,
    /// headers, options and query parameters that are named like one, and the passwords in URLs.
    pub fn credentials(&self) -> Vec<String> {
        let mut found: Vec<_> = self.token_env.iter().flat_map(env::var).collect();
        let pairs = self.env.iter().chain(&self.headers);
        let pairs = pairs.map(|(name, value)| (name.as_str(), value.as_str()));
        // `--token=X`, `KEY=X` and `Authorization: X`, or `--token X`.
        let joined = self.args.iter().filter_map(|arg| arg.split_once(['=', ':']));
        let apart = self.args.iter().zip(self.args.iter().skip(1));
        let apart = apart.filter(|(name, value)| {
            name.starts_with('-') && !name.contains('=') && !value.starts_with('-')
        });
        let apart = apart.map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in pairs.chain(joined).chain(apart) {
            found.extend(credentials_in_url(value));
            if is_credential_name(name) && !value.starts_with(['/', '~']) {
                found.push(value.to_owned());
                // A server may repeat the token without its scheme, or one cookie of several.
                let words = value.split([' ', ';']).skip(usize::from(!value.contains('=')));
                found.extend(words.map(str::to_owned));
                if name.eq_ignore_ascii_case("cookie") {
                    let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
                    found.extend(cookies.map(|(_, value)| value.to_owned()));
                }
            }
        }
        found.extend(self.url.iter().chain(&self.args).flat_map(|text| credentials_in_url(text)));
        let mut found: Vec<_> = found.iter().map(|value| value.trim().to_owned()).collect();
        found.retain(|value| !value.is_empty());
        found.sort();
        found.dedup();
        found
    }

    /// How long a call may take.
    pub fn timeout(&self) -> Duration {
        let seconds = self.timeout_seconds.unwrap_or(TIMEOUT_SECONDS_DEFAULT);
        Duration::from_secs(seconds.min(TIMEOUT_SECONDS_MAX))
    }
}

/// `TOKEN_FILE` and `AUTH_URL` say where a credential is, and hiding that would garble paths.
fn is_credential_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let is_credential = |word: &&str| {
        CREDENTIAL_WORDS.contains(word) || CREDENTIAL_ENDINGS.iter().any(|end| word.ends_with(end))
    };
    words.iter().any(is_credential) && !words.last().is_some_and(|last| PLACE_WORDS.contains(last))
}

/// Each as it is written, and as the server decodes it.
fn credentials_in_url(text: &str) -> Vec<String> {
    let Ok(url) = Url::parse(text) else { return Vec::new() };
    let query = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let keys = query.filter(|(name, _)| is_credential_name(name) || *name == "code");
    // A user name without a password is a token.
    let written = keys.map(|(_, value)| value).chain([url.password().unwrap_or(url.username())]);
    let both = |value: &str| {
        let pair = format!("={}", value.replace('+', "%2B").replace('&', "%26"));
        let decoded = url::form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value);
        [value.to_owned(), decoded.collect()]
    };
    written.flat_map(both).collect()
}

/// Arguments, variables, headers and the address are left out, as each may hold a key.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("command", &self.command).finish_non_exhaustive()
    }
}
