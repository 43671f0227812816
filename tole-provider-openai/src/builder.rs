//! Settings, and their checks.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use ureq::{
    Proxy,
    http::{HeaderMap, HeaderName, HeaderValue, header},
    tls::{PemItem, RootCerts, parse_pem},
};

use crate::{OpenAi, connection::Pool, endpoint::Endpoint, request::Tuning};

const OWN_FIELDS: [&str; 5] = ["messages", "tools", "functions", "model", "stream"];

/// Why the settings make no provider. No message holds a key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The base URL is not one of HTTP.
    #[error("the base URL is not valid: it must look like http://localhost:11434/v1 or https://…")]
    BaseUrl,
    /// A header, or the key, cannot be sent.
    #[error("the header {0:?} cannot be sent: its name or its value holds a forbidden character")]
    Header(String),
    /// The temperature is negative or not a number.
    #[error("the temperature must be 0 or more, and it is {0}")]
    Temperature(f64),
    /// An extra field would replace what the record says was asked.
    #[error("`extra_body` cannot set `{0}`")]
    ExtraField(String),
    /// The CA file is unreadable, or holds no certificate.
    #[error("cannot use the CA file {}: {cause}", path.display())]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
}

/// The settings of an [`OpenAi`].
#[derive(Clone)]
#[must_use]
pub struct OpenAiBuilder {
    base_url: String,
    tuning: Tuning,
    api_key: String,
    auth_header: String,
    headers: Vec<(String, String)>,
    ca_file: Option<PathBuf>,
    proxy: Option<Proxy>,
    idle_timeout: Duration,
    retries: u32,
}

impl OpenAi {
    /// Starts the settings for `model` on the server at `base_url`, which is the URL up to, or
    /// with, `/chat/completions`. Its query is kept.
    pub fn builder(base_url: impl Into<String>, model: impl Into<String>) -> OpenAiBuilder {
        OpenAiBuilder {
            base_url: base_url.into(),
            tuning: Tuning { model: model.into(), ..Tuning::default() },
            api_key: String::new(),
            auth_header: header::AUTHORIZATION.to_string(),
            headers: Vec::new(),
            ca_file: None,
            proxy: None,
            idle_timeout: Duration::from_secs(300),
            retries: 4,
        }
    }
}

impl OpenAiBuilder {
    /// Sends this key as a bearer token. An empty key is no key.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = key.into().trim().to_owned();
        self
    }

    /// Sends the bare key in this header instead, such as Azure's `api-key`.
    pub fn auth_header(mut self, name: impl Into<String>) -> Self {
        self.auth_header = name.into();
        self
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Trusts the certificates in this PEM file, in place of the platform's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// Sets the temperature, which is otherwise left to the server.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.tuning.temperature = Some(temperature);
        self
    }

    /// Limits the length of a reply, which is otherwise left to the server.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.tuning.max_tokens = Some(tokens);
        self
    }

    /// Sets how hard the model thinks, in the server's own word, such as `low` or `high`.
    pub fn reasoning_effort(mut self, effort: impl Into<String>) -> Self {
        self.tuning.reasoning_effort = Some(effort.into());
        self
    }

    /// Adds a field to every request, in place of any of that name.
    pub fn extra_field(mut self, name: impl Into<String>, value: serde_json::Value) -> Self {
        self.tuning.extra_body.insert(name.into(), value);
        self
    }

    /// How long the server may stay silent; five minutes by default. A server that sends nothing
    /// but signs of life gets six times as long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// How often a request is tried again after a failure that may pass; four times by default.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Uses the proxy that `ALL_PROXY`, `HTTPS_PROXY` or `HTTP_PROXY` names, except for loopback
    /// and the hosts in `NO_PROXY`.
    pub fn proxy_from_env(mut self) -> Self {
        self.proxy = Proxy::try_from_env();
        self
    }

    /// The credentials in the URL and the headers, for settings that may never be built.
    pub fn secrets(&self) -> Vec<String> {
        let Some(mut endpoint) = Endpoint::parse(&self.base_url) else { return Vec::new() };
        for (name, value) in &self.headers {
            endpoint.hide_if_secret(name, value);
        }
        for (name, value) in &self.tuning.extra_body {
            endpoint.hide_if_secret(name, value.as_str().unwrap_or_default());
        }
        endpoint.secrets
    }

    /// Checks the settings. Nothing is sent until the first request.
    pub fn build(self) -> Result<OpenAi, BuildError> {
        if let Some(bad) = self.tuning.temperature.filter(|t| !t.is_finite() || *t < 0.0) {
            return Err(BuildError::Temperature(bad));
        }
        if let Some(name) =
            OWN_FIELDS.iter().find(|name| self.tuning.extra_body.contains_key(**name))
        {
            return Err(BuildError::ExtraField((*name).to_owned()));
        }
        let mut endpoint = Endpoint::parse(&self.base_url).ok_or(BuildError::BaseUrl)?;
        endpoint.choose_proxy(self.proxy);
        endpoint.hide(&self.api_key);

        let mut headers = HeaderMap::new();
        if !self.api_key.is_empty() {
            let is_bearer = self.auth_header.eq_ignore_ascii_case(header::AUTHORIZATION.as_str());
            let scheme = if is_bearer { "Bearer " } else { "" };
            insert(&mut headers, &self.auth_header, &format!("{scheme}{}", self.api_key))?;
        }
        for (name, value) in &self.headers {
            insert(&mut headers, name, value)?;
            endpoint.hide_if_secret(name, value);
        }
        let roots = match self.ca_file {
            Some(path) => read_roots(&path).map_err(|cause| BuildError::CaFile { path, cause })?,
            None => RootCerts::PlatformVerifier,
        };
        let pool = Pool::new(headers, roots, endpoint.proxy.clone());
        Ok(OpenAi::new(endpoint, pool, self.tuning, self.idle_timeout, self.retries))
    }
}

impl fmt::Debug for OpenAiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiBuilder").field("model", &self.tuning.model).finish_non_exhaustive()
    }
}

fn insert(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), BuildError> {
    match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        (Ok(name), Ok(mut value)) if value.to_str().is_ok() => {
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok(())
        }
        _ => Err(BuildError::Header(name.to_owned())),
    }
}

fn read_roots(path: &Path) -> io::Result<RootCerts> {
    let pem = fs::read_to_string(path)?;
    let mut certificates = Vec::new();
    for item in parse_pem(pem.trim_start_matches('\u{feff}').as_bytes()) {
        if let PemItem::Certificate(certificate) = item.map_err(io::Error::other)? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(io::Error::other("it holds no PEM certificate"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
