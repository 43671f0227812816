//! Which files are likely to hold credentials.

use std::path::Path;

const NAMES: &[&str] = &[
    ".dev.vars",
    ".env",
    ".envrc",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".vault-token",
    "_netrc",
    "credentials",
    "kubeconfig",
];
const EXTENSIONS: &[&str] = &[
    "env", "jks", "kdbx", "key", "keystore", "p12", "p8", "pem", "pfx", "ppk", "tfstate", "tfvars",
];
const STARTS: &[&str] =
    &[".env.", ".env-", ".env_", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "krb5cc_"];
/// These name a secret only as data: `secrets.rs` is code.
const DATA_STARTS: &[&str] =
    &["client_secret", "credentials.", "secret.", "secrets.", ".secrets.", "service-account"];
const DATA_EXTENSIONS: &[&str] = &["ini", "json", "properties", "toml", "txt", "yaml", "yml"];
const FOLDERS: &[&str] =
    &[".aws", ".azure", ".gnupg", ".kube", ".password-store", ".secrets", ".ssh"];
const IN_FOLDER: &[(&str, &str)] = &[(".docker", "config.json"), ("gh", "hosts.yml")];
/// A template or a public key, made to be shared.
const SHARED: &[&str] = &["dist", "example", "pub", "sample", "template"];

/// Whether a file is likely to hold credentials, going by its name and the folders above it.
///
/// ```
/// assert!(tole_shell::is_secret("api/.env.local".as_ref()));
/// assert!(!tole_shell::is_secret("api/.env.example".as_ref()));
/// ```
pub fn is_secret(path: &Path) -> bool {
    let names: Vec<_> = path.iter().map(|name| name.to_string_lossy().to_lowercase()).collect();
    let Some((name, folders)) = names.split_last() else { return false };
    if name.split('.').skip(1).any(|part| SHARED.contains(&part)) {
        return false;
    }
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    // A folder of source code may be called `credentials`, and a Python environment `.env`.
    let named = NAMES.contains(&name.as_str()) || EXTENSIONS.contains(&extension);
    named && !(path.is_absolute() && path.is_dir())
        || starts(STARTS)
        || starts(DATA_STARTS) && DATA_EXTENSIONS.contains(&extension)
        || names.iter().any(|name| FOLDERS.contains(&name.as_str()))
        || folders.last().is_some_and(|folder| IN_FOLDER.contains(&(folder, name)))
}
