//! The values in a secret file, for redaction.
//!
//! A redacted value vanishes from the whole session, so ordinary settings such as `localhost` are
//! left out. No value spans lines.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use serde_json::Value;

use super::variables::{is_secret_name, url_password};

/// A longer value is redacted in parts, since a stream is held back by the length of the longest.
const VALUE_BYTES_MAX: usize = 2048;
/// A shorter value is redacted only together with its name.
const VALUE_BYTES_MIN: usize = 8;
const FILE_BYTES_MAX: u64 = 1 << 20;
const FOLDER_DEPTH_MAX: u32 = 3;
const FOLDER_ENTRIES_MAX: usize = 200;
/// Parts of a secret folder that hold no credential.
const PUBLIC: &[&str] = &["allowed_signers", "authorized_keys", "cache", "known_hosts", "logs"];
const PLACEHOLDERS: &[&str] = &[
    "changeme",
    "database",
    "development",
    "disabled",
    "localhost",
    "password",
    "postgres",
    "production",
    "required",
];
/// Files of settings that only sometimes hold a credential.
const SETTINGS: &[&str] =
    &[".npmrc", ".yarnrc.yml", "gradle.properties", "pip.conf", "settings.xml", "uv.toml"];

/// Whether a file that is named like a secret holds none, as a bundle of certificates does.
pub(super) fn is_harmless(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(".pem") {
        let is_public =
            |text: &str| text.contains("CERTIFICATE--") || text.contains("PUBLIC KEY--");
        return read(path).is_some_and(|text| is_public(&text) && !text.contains("PRIVATE KEY"));
    }
    let has_credential = |line: &str| {
        let lowered = line.to_ascii_lowercase();
        let words = ["_auth", "token", "passw", "secret", "key", "authident"];
        // `${NAME}` refers to a variable, which is hidden by itself.
        words.iter().any(|word| lowered.contains(word)) && !line.contains("${")
            || line.contains("://") && line.contains('@') && !line.starts_with('@')
            || url_password(line).is_some()
    };
    SETTINGS.contains(&&*name) && read(path).is_some_and(|text| !text.lines().any(has_credential))
}

/// Adds the values in a file, or in the files of a folder, to `values`.
pub(super) fn of_path(path: &Path, values: &mut Vec<String>) {
    visit(path, FOLDER_DEPTH_MAX, values);
}

fn visit(path: &Path, depth_left: u32, values: &mut Vec<String>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(".pub") || PUBLIC.contains(&name.trim_end_matches(".old")) {
        return;
    }
    if let Some(text) = read(path) {
        of_text(&name, &text, values);
    } else if let Some(depth_left) = depth_left.checked_sub(1) {
        for entry in fs::read_dir(path).into_iter().flatten().flatten().take(FOLDER_ENTRIES_MAX) {
            visit(&entry.path(), depth_left, values);
        }
    }
}

/// The start of a regular file that holds text.
fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    file.take(FILE_BYTES_MAX).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

fn of_text(file_name: &str, text: &str, values: &mut Vec<String>) {
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        return of_json("", &json, values);
    }
    let is_key_file = file_name.starts_with("id_")
        || [".key", ".p8", ".pem", ".ppk"].iter().any(|end| file_name.ends_with(end));
    let mut in_private_key = false;
    for line in text.lines().map(str::trim) {
        if line.contains("-----") && !line.contains("\\n") {
            in_private_key = line.contains("BEGIN") && line.contains("PRIVATE");
            // A key may have been joined into one line.
            let parts = line.split("-----").flat_map(str::split_whitespace);
            parts.filter(|part| looks_random(part)).for_each(|part| push(part, values));
        } else if in_private_key || is_key_file {
            push(line, values);
        } else if file_name == ".pgpass" {
            of_setting("password", line.rsplit(':').next().unwrap_or(line), values);
        } else {
            of_line(line, values);
        }
    }
}

fn of_json(key: &str, json: &Value, values: &mut Vec<String>) {
    match json {
        // State files are full of ids that look random and are no secret.
        Value::String(text) if is_secret_name(key) || url_password(text).is_some() => {
            of_setting(key, text, values);
        }
        Value::Array(items) => items.iter().for_each(|item| of_json(key, item, values)),
        Value::Object(fields) => fields.iter().for_each(|(key, item)| of_json(key, item, values)),
        _ => {}
    }
}

fn of_line(line: &str, values: &mut Vec<String>) {
    let is_comment = line.starts_with(['#', ';']);
    let line = line.trim_start_matches(['#', ';', ' ']);
    let line = line.strip_prefix("export ").unwrap_or(line);
    let element = line.strip_prefix('<').and_then(|rest| rest.split_once('>'));
    // Base64 ends with `=`, and is no name with an empty value.
    let is_base64 = line.len() > 32 && !line.trim_end_matches('=').contains('=');
    let assignment = line.split_once('=').filter(|(key, _)| !key.contains(": ") && !is_base64);
    if let Some((tag, rest)) = element {
        of_setting(tag, rest.split('<').next().unwrap_or(rest), values);
    } else if let Some((key, value)) = assignment.or_else(|| line.split_once(": ")) {
        let value = unquote(value.trim());
        let count = values.len();
        of_setting(key.trim(), value, values);
        // A value that is too short or too ordinary to redact everywhere goes with its name.
        let is_doubtful = is_secret_name(key.trim())
            || value.len() >= 12 && !value.contains("://") && !value.contains(' ');
        if values.len() == count && is_doubtful && !value.is_empty() && is_literal(value) {
            push(line, values);
        }
    } else if is_comment || line.starts_with('[') || line.ends_with(':') {
        // A remark or a heading.
    } else if line.contains(char::is_whitespace) {
        let words: Vec<_> = line.split_whitespace().collect();
        for pair in words.windows(2).filter(|pair| pair[0] == "password") {
            of_setting(pair[0], pair[1], values);
        }
    } else {
        of_setting("secret", line, values);
    }
}

fn unquote(value: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| {
        let rest = value.strip_prefix(quote)?;
        Some(rest.rsplit_once(quote).map_or(rest, |(inside, _)| inside))
    });
    quoted.unwrap_or_else(|| value.split(" #").next().unwrap_or(value).trim_end())
}

/// Adds the value of a variable or a setting, if its name or its look says that it is secret.
pub(super) fn of_setting(name: &str, value: &str, values: &mut Vec<String>) {
    if let Some(password) = url_password(value) {
        let is_distinct = password.len() >= VALUE_BYTES_MIN && is_literal(password);
        push(&if is_distinct { password.to_owned() } else { format!(":{password}@") }, values);
    } else if is_literal(value) && (is_secret_name(name) || looks_random(value)) {
        let lines = value.lines().flat_map(|line| line.split("\\n"));
        lines.filter(|line| !line.starts_with("-----")).for_each(|line| push(line.trim(), values));
    }
}

/// Whether it is the secret itself, and not a stand-in, a reference or a file's path.
fn is_literal(value: &str) -> bool {
    let is_path = value.starts_with("./")
        || value.starts_with("~/")
        || value.starts_with('/') && Path::new(value).parent().is_some_and(Path::is_dir);
    let is_reference = value.starts_with("${") || value.starts_with("$(");
    let is_switch = ["0", "1", "true", "false"].contains(&value);
    !(is_path || is_reference || is_switch || PLACEHOLDERS.contains(&&*value.to_ascii_lowercase()))
}

/// Whether it has a long unbroken run of letters and digits, as a token does and a name does not.
fn looks_random(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+');
    runs.any(|run| run.len() >= 20 || run.len() >= 12 && has_digit_and_letter(run))
}

fn has_digit_and_letter(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

fn push(mut value: &str, values: &mut Vec<String>) {
    while value.len() >= VALUE_BYTES_MIN {
        let (part, rest) = value.split_at(value.floor_char_boundary(VALUE_BYTES_MAX));
        values.push(part.to_owned());
        value = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(file_name: &str, text: &str, expected: &[&str]) {
        let mut values = Vec::new();
        of_text(file_name, text, &mut values);
        assert_eq!(values, expected);
    }

    #[test]
    fn ordinary_settings_are_not_secret() {
        let text = "# Local settings\nNODE_ENV=development\nPORT=3000\nDB_PASSWORD=postgres\n\
            API=https://api.example.com/v1\nTOKEN=${OTHER}\nKEY=\nuse flake\n";
        check(".env", text, &[]);
    }

    #[test]
    fn values_are_found_in_each_format() {
        check(".env", "export API_KEY=\"two words\" # note\r\n", &["two words"]);
        check(".env", "PASSWORD=hunter2\nX=a1b2c3d4e5f6", &["PASSWORD=hunter2", "a1b2c3d4e5f6"]);
        check(".env", "DB=postgres://me:swordfish@db/app", &["swordfish"]);
        check(".env", "REGION=ap-southeast-1", &["REGION=ap-southeast-1"]);
        check(".netrc", "machine a login me password swordfish", &["swordfish"]);
        check(".npmrc", "//host/:_authToken=swordfish", &["swordfish"]);
        check(".pgpass", "db:5432:app:me:swordfish", &["swordfish"]);
        check(".vault-token", "swordfish\n", &["swordfish"]);
        check("credentials", "[default]\naws_secret_access_key = swordfish", &["swordfish"]);
        check("hosts.yml", "example.com:\n  oauth_token: swordfish==", &["swordfish=="]);
        check("config.json", r#"{"auths":{"a":{"auth":"swordfish"}}}"#, &["swordfish"]);
        check("settings.xml", "<password>swordfish</password>", &["swordfish"]);
        let key =
            "-----BEGIN PRIVATE KEY-----\nfirst+line\nsecond/line=\n-----END PRIVATE KEY-----";
        check("deploy", key, &["first+line", "second/line="]);
    }
}
