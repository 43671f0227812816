//! JSON on the command line.

use std::{
    fs::File,
    io::{self, Read},
};

use serde_json::Value;

use crate::error::{CliError, Result};

const BYTES_MAX: u64 = 32 << 20;

/// The value of `flag`: JSON itself, `@FILE`, or `-` for standard input.
pub(crate) fn read(flag: &str, argument: &str) -> Result<Value> {
    let mut bytes = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(BYTES_MAX + 1).read_to_end(&mut bytes);
    let taken = match argument.strip_prefix('@') {
        Some(path) => File::open(path).and_then(|mut file| take(&mut file)),
        None if argument == "-" => take(&mut io::stdin()),
        None => take(&mut argument.as_bytes()),
    };
    taken.map_err(|error| CliError::usage(format!("cannot read {flag} {argument}: {error}")))?;
    if bytes.len() as u64 > BYTES_MAX {
        return Err(CliError::usage(format!(
            "{flag} is over the limit of {} MiB",
            BYTES_MAX >> 20
        )));
    }
    let text = tole_os::decode_text(&bytes).map_err(|error| {
        CliError::usage(format!("cannot read {flag}: {error}")).hint("save it as UTF-8")
    })?;
    serde_json::from_str(&text).map_err(|error| {
        if argument.starts_with('@') {
            return CliError::usage(format!("{flag} {argument} is not JSON: {error}"));
        }
        CliError::usage(format!("{flag} is not JSON: {error}"))
            .hint(format!("write {flag} '{{\"name\": \"value\"}}', or {flag} @FILE to read a file"))
    })
}

/// Each `--signal NAME=JSON`, as a signal and its payload.
pub(super) fn read_signals(arguments: &[String]) -> Result<Vec<(String, Value)>> {
    let mut signals: Vec<(String, Value)> = Vec::new();
    for argument in arguments {
        let Some((name, payload)) = argument.split_once('=') else {
            return Err(CliError::usage(format!("--signal {argument} has no payload"))
                .hint("write --signal 'NAME={\"approved\": true}'"));
        };
        if signals.iter().any(|(other, _)| other == name) {
            return Err(CliError::usage(format!("--signal gives `{name}` twice")));
        }
        signals.push((name.to_owned(), read("--signal", payload)?));
    }
    Ok(signals)
}
