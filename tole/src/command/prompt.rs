//! The prompts of MCP servers, as the commands `/SERVER:PROMPT`.

use serde_json::{Map, Value};
use tole_core::Prompt;
use tole_tools::McpPrompt;

use super::{error::CommandError, table::CommandHelp};
use crate::{
    attach::{input::Input, resource::attach},
    chat::handle::Chat,
    error::Error,
};

pub(super) fn all(chat: &Chat) -> Vec<CommandHelp> {
    let mut commands = Vec::new();
    for server in chat.assistant().toolbox().mcp_servers() {
        let listing = server.listing().unwrap_or_default();
        commands.extend(listing.prompts.iter().map(|prompt| CommandHelp {
            name: command_name(server.name(), prompt),
            argument: form(prompt),
            description: prompt.description.clone(),
            is_skill: true,
        }));
    }
    commands
}

/// The message that the command `name` stands for, if it is a prompt's.
pub(super) fn fill(chat: &Chat, name: &str, text: Option<&str>) -> Result<Option<Prompt>, Error> {
    for server in chat.assistant().toolbox().mcp_servers() {
        let listing = server.listing().unwrap_or_default();
        let Some(prompt) =
            listing.prompts.iter().find(|prompt| command_name(server.name(), prompt) == name)
        else {
            continue;
        };
        let text = text.unwrap_or_default();
        let arguments = arguments(prompt, text)
            .ok_or_else(|| CommandError::Form(format!("{name} {}", form(prompt))))?;
        let reply = server.client().prompt(&prompt.name, arguments, &chat.cancel_handle().token());
        let reply = reply.map_err(|error| Error::Mcp {
            server: server.name().into(),
            cause: server.explain(&error),
        })?;
        // The server wrote it, so it names no file.
        let message =
            chat.compose(&Input::scripted("").followed_by(format!("{name} {text}").trim_end()))?;
        return Ok(Some(attach(message, name, reply.content())));
    }
    Ok(None)
}

fn command_name(server: &str, prompt: &McpPrompt) -> String {
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    format!("/{}:{}", plain(server), plain(&prompt.name))
}

fn form(prompt: &McpPrompt) -> String {
    let word = |(name, is_required): &(String, bool)| {
        if *is_required { name.clone() } else { format!("[{name}]") }
    };
    prompt.arguments.iter().map(word).collect::<Vec<_>>().join(" ")
}

/// Words go to the arguments in order, unless they are `NAME=VALUE`, and the last takes the rest.
/// Returns `None` if a required one is missing.
fn arguments(prompt: &McpPrompt, text: &str) -> Option<Map<String, Value>> {
    let mut given = Map::new();
    let mut words = Vec::new();
    for word in
        shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
    {
        match word
            .split_once('=')
            .filter(|(name, _)| prompt.arguments.iter().any(|(known, _)| known == name))
        {
            Some((name, value)) => drop(given.insert(name.into(), value.into())),
            None => words.push(word),
        }
    }
    let open: Vec<_> =
        prompt.arguments.iter().filter(|(name, _)| !given.contains_key(name)).collect();
    for (position, (name, is_required)) in open.iter().enumerate() {
        match words.get(position) {
            Some(_) if position + 1 == open.len() => {
                given.insert(name.clone(), words[position..].join(" ").into())
            }
            Some(word) => given.insert(name.clone(), word.as_str().into()),
            None if *is_required => return None,
            None => break,
        };
    }
    Some(given)
}
