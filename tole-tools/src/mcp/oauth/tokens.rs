//! The tokens of a sign-in: a private file for each server's name and address, and refreshing them.

use std::{fs, io, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use tole_core::{Digest, Secrets};
use tole_os::Lock;
use url::form_urlencoded;

use super::endpoint::{LoginError, post, secure_url};
use crate::mcp::{error::McpError, server::McpServer};

/// A token that expires sooner than this is refreshed before it is used.
const MARGIN_SECONDS: i64 = 30;

/// How tole is known to a sign-in server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// `none`, `client_secret_basic` or `client_secret_post`.
    pub(super) auth_method: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::mcp) struct Tokens {
    /// The MCP server that they are for.
    pub(super) url: String,
    pub(super) resource: String,
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) client: Client,
    /// What was asked for.
    pub(super) scopes: Vec<String>,
    pub(in crate::mcp) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// In seconds since 1970.
    pub(super) expires_at: Option<i64>,
}

impl Tokens {
    pub(in crate::mcp) fn secrets(&self) -> Vec<String> {
        let optional = self.refresh_token.iter().chain(&self.client.secret);
        optional.chain([&self.access_token]).cloned().collect()
    }

    /// Trades a code or a refresh token for new tokens.
    pub(super) fn exchange(mut self, grant: &[(&str, &str)]) -> Result<Self, LoginError> {
        let Client { id, secret, auth_method } = &self.client;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(grant).append_pair("resource", &self.resource);
        let mut authorization = None;
        match (secret, auth_method.as_str()) {
            (Some(secret), "client_secret_basic") => {
                let encode = |text: &str| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                };
                let pair = BASE64_STANDARD.encode(format!("{}:{}", encode(id), encode(secret)));
                authorization = Some(format!("Basic {pair}"));
            }
            (Some(secret), "client_secret_post") => {
                form.append_pair("client_id", id).append_pair("client_secret", secret);
            }
            _ => drop(form.append_pair("client_id", id)),
        }
        let url = secure_url(&self.token_endpoint)?;
        let answer = post(&url, "application/x-www-form-urlencoded", authorization, form.finish())?
            .success()?;
        let text =
            |key: &str| answer[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let no_token = || {
            LoginError::Refused(format!(
                "it gave no token: {:.200}",
                text("error").unwrap_or_default()
            ))
        };
        self.access_token = text("access_token").ok_or_else(no_token)?;
        self.refresh_token = text("refresh_token").or(self.refresh_token);
        self.expires_at =
            answer["expires_in"].as_i64().map(|seconds| now().saturating_add(seconds));
        Ok(self)
    }

    fn is_expiring(&self) -> bool {
        self.refresh_token.is_some()
            && self.expires_at.is_some_and(|at| at.saturating_sub(MARGIN_SECONDS) < now())
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[derive(Clone)]
pub(in crate::mcp) struct TokenFile {
    pub(super) url: String,
    path: PathBuf,
}

impl McpServer {
    /// Whether it is an HTTP server whose settings give it no token of their own.
    pub fn can_sign_in(&self) -> bool {
        let has_header = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        self.url.is_some() && self.data_dir.is_some() && self.token_env.is_none() && !has_header
    }
}

impl TokenFile {
    /// `server` has its variables expanded.
    pub(in crate::mcp) fn of(server: &McpServer) -> Option<Self> {
        let url = server.url.clone().filter(|_| server.can_sign_in())?;
        let path = server
            .data_dir
            .as_ref()?
            .join("mcp/tokens")
            .join(format!("{:.32}.json", Digest::of(format!("{} {url}", server.account))));
        Some(Self { url, path })
    }

    pub(in crate::mcp) fn read(&self) -> Option<Tokens> {
        let tokens: Tokens = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (tokens.url == self.url).then_some(tokens)
    }

    /// The token to send, refreshed if it is about to expire or is the one that was just `refused`.
    /// `None` if only a new sign-in can help.
    pub(in crate::mcp) fn access_token(
        &self,
        refused: Option<&str>,
        secrets: &Secrets,
    ) -> Result<Option<String>, McpError> {
        let is_usable =
            |tokens: &Tokens| !tokens.is_expiring() && refused != Some(&tokens.access_token);
        let tokens = match self.read() {
            Some(tokens) if !is_usable(&tokens) => match self.refresh(&tokens.access_token) {
                Ok(fresh) => fresh,
                // The server may take the old one yet, and otherwise says how to sign in.
                Err(LoginError::Refused(_)) => Some(tokens).filter(|_| refused.is_none()),
                Err(error) => {
                    return Err(McpError::Unreachable(format!(
                        "its token cannot be refreshed: {error}"
                    )));
                }
            },
            tokens => tokens,
        };
        tokens.iter().flat_map(Tokens::secrets).for_each(|secret| secrets.add(secret));
        Ok(tokens.map(|tokens| tokens.access_token))
    }

    /// A refresh token may be good for one use, so one process at a time refreshes.
    fn refresh(&self, stale: &str) -> Result<Option<Tokens>, LoginError> {
        let _lock = self.lock()?;
        let Some(tokens) = self.read() else { return Ok(None) };
        if tokens.access_token != stale {
            return Ok(Some(tokens));
        }
        let Some(refresh_token) = tokens.refresh_token.clone() else { return Ok(None) };
        let fresh = tokens
            .exchange(&[("grant_type", "refresh_token"), ("refresh_token", &refresh_token)])?;
        self.write(&fresh)?;
        Ok(Some(fresh))
    }

    pub(super) fn save(&self, tokens: &Tokens) -> io::Result<()> {
        let _lock = self.lock()?;
        self.write(tokens)?;
        tole_os::remove_file(&self.challenge_file())
    }

    /// Returns whether there were any.
    pub(super) fn remove(&self) -> io::Result<bool> {
        if !self.path.exists() {
            return Ok(false);
        }
        let _lock = self.lock()?;
        [&self.path, &self.challenge_file()]
            .into_iter()
            .try_for_each(|file| tole_os::remove_file(file))?;
        Ok(true)
    }

    /// Keeps what the server asked for, since only one of its tools may need that scope.
    pub(in crate::mcp) fn note_challenge(&self, header: &str) {
        if !header.is_empty() {
            let _ = tole_os::replace_file(&self.challenge_file(), header.as_bytes());
        }
    }

    pub(super) fn challenge(&self) -> String {
        fs::read_to_string(self.challenge_file()).unwrap_or_default()
    }

    fn challenge_file(&self) -> PathBuf {
        self.path.with_extension("challenge")
    }

    fn write(&self, tokens: &Tokens) -> io::Result<()> {
        tole_os::replace_file(&self.path, &serde_json::to_vec(tokens)?)
    }

    fn lock(&self) -> io::Result<Lock> {
        self.path.parent().map_or(Ok(()), tole_os::create_private_dir)?;
        Lock::acquire(&self.path.with_extension("lock"))
    }
}
