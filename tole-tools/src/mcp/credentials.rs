//! Finding the credentials in a server's settings.

use std::env;

use url::Url;

use super::{oauth::TokenFile, server::McpServer};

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

impl McpServer {
    /// The variables that hold its credentials, to be kept from commands.
    pub fn secret_variables(&self) -> Vec<String> {
        let named = self.token_env.iter().chain(&self.client_secret_env).map(String::as_str);
        named
            .chain(self.variables().filter(|name| is_credential_name(name)))
            .map(str::to_owned)
            .collect()
    }

    /// Every credential in these settings: the values of `token_env` and `client_secret_env`, the
    /// tokens of a sign-in, the values of variables, headers, options and query parameters that are
    /// named like one, and the passwords in URLs.
    pub fn credentials(&self) -> Vec<String> {
        let server = self.expanded().unwrap_or_else(|_| self.clone());
        let mut found: Vec<_> = self.secret_variables().iter().flat_map(env::var).collect();
        found.extend(
            TokenFile::of(&server)
                .and_then(|file| file.read())
                .iter()
                .flat_map(|tokens| tokens.secrets()),
        );
        server.add_written_credentials(&mut found);
        let mut found: Vec<_> = found.iter().map(|value| value.trim().to_owned()).collect();
        found.retain(|value| !value.is_empty());
        found.sort();
        found.dedup();
        found
    }

    fn add_written_credentials(&self, found: &mut Vec<String>) {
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
