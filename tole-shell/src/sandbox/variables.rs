//! Which variables are likely to hold credentials.

use std::env;

/// A name that has one of these words is secret.
const WORDS: &[&str] =
    &["AUTH", "AUTHORIZATION", "COOKIE", "CREDS", "DSN", "KEY", "KEYS", "PASS", "PAT", "WEBHOOK"];
/// So is one that has a word with one of these endings, as `PGPASSWORD` does.
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "TOKEN",
];
/// A name that ends with one of these words says where a secret is, or how it is used.
const LAST_WORDS: &[&str] = &["DIR", "FILE", "HELPER", "PATH", "PROVIDER", "SOCK", "TYPE"];

/// Whether a variable, or a key in a file of settings, is named like a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let is_secret =
        |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    (words.iter().any(is_secret) || name.ends_with("_PWD"))
        && !words.last().is_some_and(|last| LAST_WORDS.contains(last))
        && !name.starts_with("GIT_CONFIG_KEY_")
}

/// The password in an address such as `postgres://user:password@host`.
pub(super) fn url_password(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("://")?;
    let (user, _) = rest.split(['/', ' ']).next()?.rsplit_once('@')?;
    user.split_once(':').map(|(_, password)| password).filter(|password| !password.is_empty())
}

/// The names and values of this process's secret variables.
pub(super) fn secret_variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        })
        .filter(|(name, value)| is_secret_name(name) || url_password(value).is_some())
}

/// A proxy's address may hold a password, but without it no program reaches the network.
pub(super) fn is_proxy(name: &str) -> bool {
    name.to_ascii_uppercase().ends_with("_PROXY")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "AWS_SECRET_ACCESS_KEY GITHUB_TOKEN PGPASSWORD MYSQL_PWD stripe_key \
            SENTRY_DSN DB_PASS npm_config__authToken";
        let plain = "PATH PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 KEYBOARD \
            TOKENIZERS_PARALLELISM SSL_KEY_FILE XAUTHORITY";
        secret.split(' ').for_each(|name| assert!(is_secret_name(name), "{name}"));
        plain.split(' ').for_each(|name| assert!(!is_secret_name(name), "{name}"));
    }
}
