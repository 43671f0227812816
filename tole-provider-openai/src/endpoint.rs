//! Where requests go, and how to speak of that without giving away a secret.

use std::{cmp::Reverse, net::IpAddr};

use tole_core::{Digest, text::headline};
use ureq::{Proxy, http::Uri};

const CHAT_PATH: &str = "/chat/completions";
/// Anything shorter is a placeholder, and hiding it would garble ordinary words.
const SECRET_BYTES_MIN: usize = 4;
const QUOTE_CHARS_MAX: usize = 600;

pub(crate) struct Endpoint {
    pub(crate) chat: Uri,
    pub(crate) models: Uri,
    pub(crate) proxy: Option<Proxy>,
    /// The base URL without its credentials and query.
    pub(crate) shown: String,
    /// Stands for the server in the record, where replies say who made them.
    pub(crate) fingerprint: String,
    pub(crate) secrets: Vec<String>,
}

impl Endpoint {
    pub(crate) fn parse(base_url: &str) -> Option<Self> {
        let uri: Uri = base_url.trim().parse().ok()?;
        let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty())?;
        let (credentials, host) =
            authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        // A mistyped port would otherwise mean the default one.
        if host != authority.host() && authority.port_u16().is_none() {
            return None;
        }
        let path = uri.path().trim_end_matches('/');
        let path = path.strip_suffix(CHAT_PATH).unwrap_or(path);
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = |leaf| format!("{scheme}://{authority}{path}{leaf}{query}").parse().ok();
        let shown = format!("{scheme}://{host}{path}");
        let mut endpoint = Self {
            chat: url(CHAT_PATH)?,
            models: url("/models")?,
            proxy: None,
            fingerprint: Digest::of(&shown).to_string().chars().take(12).collect(),
            shown,
            secrets: Vec::new(),
        };
        endpoint.hide(credentials.split_once(':').unwrap_or_default().1);
        for pair in uri.query().unwrap_or_default().split('&') {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            endpoint.hide_if_secret(name, value);
        }
        Some(endpoint)
    }

    pub(crate) fn is_local(&self) -> bool {
        let host = self.chat.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
        host.rsplit('.').next() == Some("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
    }

    /// A proxy cannot reach this machine's loopback, so none is used for it.
    pub(crate) fn choose_proxy(&mut self, proxy: Option<Proxy>) {
        let is_local = self.is_local();
        self.hide(proxy.as_ref().and_then(Proxy::password).unwrap_or_default());
        self.proxy = proxy.filter(|proxy| !is_local && !proxy.is_no_proxy(&self.chat));
    }

    pub(crate) fn hide(&mut self, secret: &str) {
        if secret.len() >= SECRET_BYTES_MIN {
            self.secrets.push(secret.to_owned());
        }
    }

    /// Hides the value of a header or a parameter whose name suggests a credential.
    pub(crate) fn hide_if_secret(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let signs = ["auth", "code", "cookie", "key", "pass", "secret", "sig", "token"];
        if signs.iter().any(|sign| name.contains(sign)) {
            self.hide(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    /// Words from outside, made fit for a message: one short line with no secret in it.
    pub(crate) fn quote(&self, text: &str) -> String {
        // One secret may hold another, which must not break it up first.
        let mut secrets: Vec<_> = self.secrets.iter().collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let hidden = |text: String, secret: &String| text.replace(secret, "[hidden]");
        let text = secrets.into_iter().fold(text.to_owned(), hidden);
        headline(&text.replace(char::is_control, " "), QUOTE_CHARS_MAX)
    }

    /// The server, and the proxy on the way to it.
    pub(crate) fn route(&self) -> String {
        match &self.proxy {
            Some(proxy) => {
                format!("{} through the proxy {}:{}", self.shown, proxy.host(), proxy.port())
            }
            None => self.shown.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_completed_and_nothing_else_changes() {
        for (base, chat) in [
            ("https://h.test/v1//", "https://h.test/v1/chat/completions"),
            (" https://h.test\r\n", "https://h.test/chat/completions"),
            ("HTTP://[::1]:80/api/paas/v4", "http://[::1]:80/api/paas/v4/chat/completions"),
            ("https://h.test/v1/chat/completions/", "https://h.test/v1/chat/completions"),
            (
                "https://h.test/d/x?api-version=1",
                "https://h.test/d/x/chat/completions?api-version=1",
            ),
        ] {
            assert_eq!(Endpoint::parse(base).unwrap().chat, chat);
        }
        for bad in ["", "localhost:11434", "ftp://h.test", "http://", "http://h.test:8O80/v1"] {
            assert!(Endpoint::parse(bad).is_none(), "{bad}");
        }
    }

    #[test]
    fn a_proxy_is_skipped_for_loopback_and_named_without_its_password() {
        let route = |base| {
            let mut endpoint = Endpoint::parse(base).unwrap();
            endpoint.choose_proxy(Proxy::new("http://me:hunter22@proxy.test:3128").ok());
            endpoint.route()
        };
        for local in ["http://localhost:1", "http://127.0.0.2", "http://[::1]:1", "http://0.0.0.0"]
        {
            assert_eq!(route(local), local);
        }
        assert_eq!(
            route("https://you:letmein@h.test/v1?key=abcdef"),
            "https://h.test/v1 through the proxy proxy.test:3128"
        );
    }
}
