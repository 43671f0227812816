//! A sign-in, from the server's challenge to the tokens.

use std::{env, io};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use tole_core::{Cancel, Digest, text::headline};

use super::{
    callback::Callback,
    discovery::{self, Challenge, Issuer, Resource},
    endpoint::{LoginError, post, secure_url},
    tokens::{Client, TokenFile, Tokens},
};
use crate::mcp::{client::McpClient, error::McpError, server::McpServer};

/// The scope that asks for a refresh token.
const OFFLINE: &str = "offline_access";

impl McpClient {
    /// Signs the person in, and keeps the tokens. `open` is given the address that they must visit,
    /// and must not wait for that. Scopes of an earlier sign-in are asked for again, beside any that
    /// the server has demanded since.
    pub fn log_in(&self, open: &dyn Fn(&str), cancel: &Cancel) -> Result<(), LoginError> {
        let server = self.server.expanded()?;
        let file = TokenFile::of(&server).ok_or_else(|| {
            LoginError::Unusable(
                "it has no sign-in: it is a program, or its settings give it a token".into(),
            )
        })?;
        // This makes the server say what it wants.
        match self.tools(cancel) {
            Ok(_) | Err(McpError::Unauthorized(_) | McpError::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let challenge = Challenge::parse(&file.challenge());
        let resource = discovery::resource(&secure_url(&file.url)?, &challenge)?;
        let issuer = discovery::issuer(&resource)?;
        let earlier = file.read();
        if earlier.as_ref().is_some_and(|earlier| {
            earlier.issuer != issuer.issuer && server.client_id.as_ref() == Some(&earlier.client.id)
        }) {
            return Err(LoginError::Unusable(format!(
                "it has moved to the sign-in server {:.200}, and `client_id` belongs to another; log out first if that is right",
                issuer.issuer
            )));
        }
        let earlier_scopes =
            earlier.filter(|earlier| earlier.issuer == issuer.issuer).map(|earlier| earlier.scopes);
        let scopes = scopes(earlier_scopes.unwrap_or_default(), &challenge, &resource, &issuer);
        let callback = Callback::open(server.redirect_port)?;
        let tokens = Tokens {
            url: file.url.clone(),
            resource: resource.resource,
            issuer: issuer.issuer.clone(),
            token_endpoint: issuer.token_endpoint.clone(),
            client: client(&server, &issuer, &callback.url, &scopes)?,
            scopes,
            access_token: String::new(),
            refresh_token: None,
            expires_at: None,
        };
        Ok(file.save(&authorize(tokens, &issuer, &callback, open, cancel)?)?)
    }

    /// Deletes the tokens of its sign-in, and returns whether there were any.
    pub fn log_out(&self) -> io::Result<bool> {
        self.token_file().map_or(Ok(false), |file| file.remove())
    }

    /// Whether there are tokens of a sign-in. The server may no longer take them.
    pub fn is_signed_in(&self) -> bool {
        self.token_file().is_some_and(|file| file.read().is_some())
    }

    fn token_file(&self) -> Option<TokenFile> {
        TokenFile::of(&self.server.expanded().ok()?)
    }
}

fn scopes(
    mut scopes: Vec<String>,
    challenge: &Challenge,
    resource: &Resource,
    issuer: &Issuer,
) -> Vec<String> {
    let mut wanted: Vec<&str> = match &challenge.scope {
        Some(scope) => scope.split_whitespace().collect(),
        None => resource.scopes_supported.iter().flatten().map(String::as_str).collect(),
    };
    let offers_refresh = issuer.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE);
    wanted.extend((offers_refresh && !wanted.is_empty()).then_some(OFFLINE));
    for scope in wanted {
        if !scopes.iter().any(|known| known == scope) {
            scopes.push(scope.to_owned());
        }
    }
    scopes
}

/// A registration from the settings, or else a metadata document, or else a new registration.
fn client(
    server: &McpServer,
    issuer: &Issuer,
    redirect: &str,
    scopes: &[String],
) -> Result<Client, LoginError> {
    let methods = issuer.token_endpoint_auth_methods_supported.as_ref();
    let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|one| one == method));
    let with_secret = match takes("client_secret_post") && !takes("client_secret_basic") {
        true => "client_secret_post",
        false => "client_secret_basic",
    };
    if let Some(id) = server.client_id.clone() {
        let read = |name| {
            env::var(name).map_err(|_| {
                McpError::Settings("the variable that `client_secret_env` names is not set".into())
            })
        };
        let secret = server.client_secret_env.as_ref().map(read).transpose()?;
        return Ok(Client { id, secret, auth_method: with_secret.into() });
    }
    if let Some(id) = server
        .client_metadata_url
        .clone()
        .filter(|_| issuer.client_id_metadata_document_supported == Some(true))
    {
        return Ok(Client { id, secret: None, auth_method: "none".into() });
    }
    let endpoint = issuer.registration_endpoint.as_deref().ok_or_else(|| {
        LoginError::Unusable(format!(
            "its sign-in server takes no new clients; register tole at {:.200}, and set `client_id`",
            issuer.issuer
        ))
    })?;
    let asked_method = if methods.is_none() || takes("none") { "none" } else { with_secret };
    let mut request = json!({
        "client_name": "tole",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": asked_method,
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    let answer =
        post(&secure_url(endpoint)?, "application/json", None, request.to_string())?.success()?;
    let text = |key: &str| answer[key].as_str().map(str::to_owned);
    Ok(Client {
        id: text("client_id")
            .ok_or_else(|| LoginError::Refused("the registration gave no client_id".into()))?,
        secret: text("client_secret"),
        auth_method: text("token_endpoint_auth_method").unwrap_or(asked_method.into()),
    })
}

/// Sends the person to the sign-in server, and trades the code that they bring back.
fn authorize(
    tokens: Tokens,
    issuer: &Issuer,
    callback: &Callback,
    open: &dyn Fn(&str),
    cancel: &Cancel,
) -> Result<Tokens, LoginError> {
    let verifier = random_text()?;
    let state = random_text()?;
    let scope = tokens.scopes.join(" ");
    let mut url = secure_url(&issuer.authorization_endpoint)?;
    url.query_pairs_mut()
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", &tokens.client.id),
            ("redirect_uri", &callback.url),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Digest::of(&verifier).as_bytes())),
            ("code_challenge_method", "S256"),
            ("state", &state),
            ("resource", &tokens.resource),
        ])
        .extend_pairs((!scope.is_empty()).then_some(("scope", &scope)));
    open(url.as_str());

    let returned = callback.wait(&state, cancel)?;
    let is_from_issuer = match returned.get("iss") {
        Some(named) => *named == issuer.issuer,
        None => issuer.authorization_response_iss_parameter_supported != Some(true),
    };
    if !is_from_issuer {
        return Err(LoginError::Unusable(
            "the answer did not come from the sign-in server that was asked".into(),
        ));
    }
    let code = returned.get("code").ok_or_else(|| {
        let said = returned.get("error_description").or(returned.get("error"));
        LoginError::Refused(headline(said.map_or("no code came back", String::as_str), 300))
    })?;
    tokens.exchange(&[
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &callback.url),
        ("code_verifier", &verifier),
    ])
}

fn random_text() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|_| io::Error::other("the system gives no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
