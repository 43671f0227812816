//! `${VAR}` and `~` in a server's settings, as the configuration of other clients has them.

use std::env;

use super::{error::McpError, server::McpServer};

impl McpServer {
    /// These settings with each `${VAR}`, `${VAR:-default}` and leading `~` replaced.
    pub(super) fn expanded(&self) -> Result<Self, McpError> {
        let mut server = self.clone();
        let mut cwd = server.cwd.take().map(|folder| folder.to_string_lossy().into_owned());
        let paths = server.command.iter_mut().chain(&mut server.args).chain(&mut cwd);
        for text in paths.chain(server.env.values_mut()) {
            *text = with_home(with_variables(text)?);
        }
        for text in server.url.iter_mut().chain(server.headers.values_mut()) {
            *text = with_variables(text)?;
        }
        Ok(Self { cwd: cwd.map(Into::into), ..server })
    }

    /// The names of the variables that these settings take values from.
    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        let texts = self.args.iter().chain(self.env.values()).chain(self.headers.values());
        let starts = texts.chain(&self.url).flat_map(|text| text.split("${").skip(1));
        starts.filter_map(|start| Some(reference(start)?.name))
    }
}

struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
    after: &'a str,
}

/// Reads what follows a `${`. A bare `$NAME` is left alone, since a password may hold one.
fn reference(start: &str) -> Option<Reference<'_>> {
    let (inside, after) = start.split_once('}')?;
    let inside = inside.strip_prefix("env:").unwrap_or(inside);
    let (name, default) =
        inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(Reference { name, default, after })
}

fn with_variables(text: &str) -> Result<String, McpError> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some(Reference { name, default, after }) = reference(piece) else {
            expanded.extend(["${", piece]);
            continue;
        };
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        let value = value.as_deref().or(default);
        let value =
            value.ok_or_else(|| McpError::Settings(format!("the variable {name} is not set")))?;
        expanded.extend([value, after]);
    }
    Ok(expanded)
}

fn with_home(text: String) -> String {
    let below = text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
    match below.zip(env::home_dir()) {
        Some((below, home)) => format!("{}{below}", home.display()),
        None => text,
    }
}
