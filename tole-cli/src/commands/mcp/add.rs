use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use tole::{Assistant, settings::ImportedServers};
use tole_tools::McpServer;

use super::server::config_unchanged;
use crate::{
    error::{CliError, Exit, Result},
    output,
};

/// Some clients keep their history in the same file as their servers.
const FILE_BYTES_MAX: u64 = 64 << 20;

/// Add a server to config.toml: a program, or an address
#[derive(clap::Args)]
pub(super) struct Add {
    /// Its name, which its tools' names begin with
    name: String,
    /// Its address, or after -- its command and arguments
    #[arg(required_unless_present = "url", value_name = "URL | -- COMMAND")]
    target: Vec<String>,
    /// Its address
    #[arg(long, conflicts_with = "target")]
    url: Option<String>,
    /// A variable for the program; '${VAR}' takes the value from yours
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    env: Vec<(String, String)>,
    /// A header to send
    #[arg(long, value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// The variable that holds a bearer token
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
}

/// Add the servers of another client's JSON, which has them under `mcpServers`
#[derive(clap::Args)]
pub(super) struct Import {
    /// The file, or - for stdin
    file: PathBuf,
}

fn pair(text: &str, between: char) -> std::result::Result<(String, String), String> {
    let (name, value) =
        text.split_once(between).ok_or_else(|| format!("it needs a `{between}`"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl Add {
    pub(super) fn run(self, assistant: &Assistant) -> Result {
        let mut server = match (self.url, &self.target[..]) {
            (Some(url), _) => McpServer::http(url),
            (None, [url]) if url.contains("://") => McpServer::http(url),
            (None, [command, args @ ..]) => McpServer::stdio(command, args),
            (None, []) => McpServer::default(),
        };
        server.env = self.env.into_iter().collect();
        server.headers = self.header.into_iter().collect();
        server.token_env = self.token_env;
        server.check().map_err(|error| CliError::usage(format!("nothing was added: {error}")))?;
        assistant
            .settings()
            .add_mcp_servers(&[(self.name.clone(), server)].into())
            .map_err(config_unchanged)?;
        output::note(format!("Added {}. `tole mcp list` tries it.", self.name));
        Ok(Exit::Done)
    }
}

impl Import {
    pub(super) fn run(self, assistant: &Assistant) -> Result {
        let unreadable =
            |error| CliError::usage(format!("cannot import {}: {error}", self.file.display()));
        let mut imported =
            self.read().and_then(|text| ImportedServers::parse(&text)).map_err(unreadable)?;
        imported.left_out.iter().for_each(output::warn);
        let is_usable = !imported.servers.is_empty();
        let known = &assistant.settings().values().mcp;
        for (name, _) in imported.servers.extract_if(.., |name, _| known.contains_key(name)) {
            output::warn(format!(
                "`{name}` is left as it is, since there is a server of that name"
            ));
        }
        assistant.settings().add_mcp_servers(&imported.servers).map_err(config_unchanged)?;
        imported.servers.keys().for_each(|name| output::note(format!("Added {name}.")));
        Ok(if is_usable { Exit::Done } else { Exit::Failed })
    }

    fn read(&self) -> io::Result<String> {
        let source: Box<dyn Read> = if self.file.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.file)?)
        };
        let mut bytes = Vec::new();
        if source.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES_MAX {
            return Err(io::Error::other("it is larger than the limit of 64 MiB"));
        }
        Ok(tole_os::decode_text(&bytes)?)
    }
}
