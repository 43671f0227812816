//! The tools that a chat offers to its model.

use std::sync::Arc;

use tole_core::Tool;
use tole_tools::Toolbox;

use crate::{assistant::Assistant, error::Error, nearest::nearest, schedule::tool::ScheduleTool};

type Tools = Vec<Arc<dyn Tool>>;

/// Those that the setting `tools` leaves, and then the program's own.
pub(super) fn offered(assistant: &Assistant) -> Result<Tools, Error> {
    let mut tools = match &assistant.settings().values().tools {
        Some(names) => only(assistant, names)?,
        None if assistant.is_bare => Vec::new(),
        None => all(assistant, &assistant.toolbox())?,
    };
    tools.extend(assistant.own_tools.iter().cloned());
    if assistant.settings().values().tools.is_none() {
        warn_of_idle_rules(assistant, &tools);
    }
    #[cfg(not(feature = "mcp"))]
    for name in assistant.settings().values().mcp.keys() {
        assistant.host.warn(format!("the MCP server `{name}` needs the feature `mcp`"));
    }
    Ok(tools)
}

fn all(assistant: &Assistant, toolbox: &Toolbox) -> Result<Tools, Error> {
    let mut tools = toolbox.tools();
    if assistant.scheduled.is_none() {
        tools.push(Arc::new(ScheduleTool::new(assistant.clone())));
    }
    #[cfg(feature = "sqlite")]
    tools.extend(assistant.sessions().recall_tools());
    #[cfg(feature = "flows")]
    for flow in assistant.flows().saved() {
        tools.push(Arc::new(assistant.flows().tool(flow)?));
    }
    Ok(tools)
}

fn only(assistant: &Assistant, names: &[String]) -> Result<Tools, Error> {
    let mut names: Vec<_> =
        names.iter().map(|name| name.trim()).filter(|n| !n.is_empty()).collect();
    names.retain(|name| *name != "schedule" || assistant.scheduled.is_none());
    let fits = |name: &str, tool: &Arc<dyn Tool>| match name.strip_suffix('*') {
        Some(start) => tool.spec().name.starts_with(start),
        None => tool.spec().name == name,
    };
    let mut tools = all(assistant, &assistant.toolbox().only(names.iter().copied()))?;
    let is_known =
        |name: &str| tools.iter().chain(&assistant.own_tools).any(|tool| fits(name, tool));
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        let all = all(assistant, &assistant.toolbox())?;
        let known: Vec<_> = all.iter().map(|tool| tool.spec().name.clone()).collect();
        let nearest = nearest(name, known.iter().map(String::as_str));
        return Err(Error::UnknownTool { name: (*name).to_owned(), nearest, known });
    }
    tools.retain(|tool| {
        tool.spec().name == "find_tools" || names.iter().any(|name| fits(name, tool))
    });
    Ok(tools)
}

/// A mistyped allow rule shows in a question, but a mistyped deny rule would never show at all.
fn warn_of_idle_rules(assistant: &Assistant, tools: &Tools) {
    let names = || tools.iter().map(|tool| &*tool.spec().name);
    for rule in &assistant.settings().values().deny {
        let may_be_missing =
            rule.tool().contains('*') || ["gh", "git", "schedule"].contains(&rule.tool());
        if !may_be_missing && names().all(|name| name != rule.tool()) {
            let nearest = nearest(rule.tool(), names());
            let nearest =
                nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            assistant.host.warn(format!("the deny rule `{rule}` names none of the tools{nearest}"));
        }
    }
}
