//! `@SERVER:URI`: a resource of an MCP server, as an attachment.

use tole_core::{Cover, Part, Plan, Policy, Prompt, Risk, Rule, Verdict};
use tole_tools::McpContent;

use super::error::AttachCause;
use crate::assistant::Assistant;

/// The server and the URI, if `name` starts with the name of a server.
pub(super) fn split<'a>(assistant: &Assistant, name: &'a str) -> Option<(&'a str, &'a str)> {
    let (server, uri) = name.split_once(':').filter(|(_, uri)| !uri.is_empty())?;
    assistant.settings().values().mcp.get(server).filter(|settings| !settings.disabled)?;
    Some((server, uri))
}

/// `gate` holds for a name that no person typed.
pub(super) fn read(
    assistant: &Assistant,
    server: &str,
    uri: &str,
    gate: Option<(&Policy, &[Rule])>,
) -> Result<McpContent, AttachCause> {
    let server = assistant.toolbox().mcp_server(server).ok_or(AttachCause::NotAFile)?;
    let plan = Plan::new(Risk::ReadOnly, "", "").part(Part::text(uri, Cover::Free));
    let verdict = gate.map(|(policy, rules)| policy.judge(&server.resource_tool(), &plan, rules));
    if !matches!(verdict, None | Some(Verdict::Allow { .. })) {
        return Err(AttachCause::NotAllowed);
    }
    let reply =
        server.client().resource(uri, &assistant.host.cancel.clone().unwrap_or_default().token());
    Ok(reply.map_err(|error| AttachCause::Server(server.explain(&error)))?.content())
}

pub(crate) fn attach(prompt: Prompt, name: &str, content: McpContent) -> Prompt {
    let prompt = prompt.attach_text(name, content.text);
    let images = content.images.into_iter();
    images.fold(prompt, |prompt, image| prompt.attach_image(name, &image.media_type, image.bytes))
}
