//! Slash commands in an editor.

use serde_json::{Value, json};
use tole::{Chat, Command, CommandHelp, Response, Turn};

use super::{content::Message, updates::fenced, view::View};
use crate::commands::chat::responses::describe;

/// An editor does these by itself, and its session must stay the one that it opened.
const LEFT_OUT: [&str; 7] = ["/new", "/sessions", "/fork", "/cd", "/copy", "/edit", "/quit"];

fn offered(chat: &Chat) -> impl Iterator<Item = CommandHelp> {
    Command::all(chat).into_iter().filter(|command| !LEFT_OUT.contains(&&*command.name))
}

pub(super) fn announcement(chat: &Chat) -> Value {
    let describe = |command: CommandHelp| {
        let input = (!command.argument.is_empty()).then(|| json!({"hint": command.argument}));
        let name = command.name.trim_start_matches('/');
        json!({"name": name, "description": command.description, "input": input})
    };
    json!({"availableCommands": offered(chat).map(describe).collect::<Vec<_>>()})
}

/// Gives the turn, if the command took one.
pub(super) fn run(
    command: &Command,
    message: Message,
    chat: &mut Chat,
    view: &View,
) -> Result<Option<Turn>, tole::Error> {
    if LEFT_OUT.contains(&command.name()) {
        view.say(&format!("`{}` is only in `tole chat`.", command.name()));
        return Ok(None);
    }
    let (response, notes) = view.noting(|| command.run_as(chat, message.input));
    let (language, lines) = match response? {
        Response::Turn(turn) => return Ok(Some(turn)),
        Response::Diff(diff) => ("diff", diff.files.into_iter().map(|file| file.diff).collect()),
        Response::Inbox(items) => {
            chat.assistant().schedules().mark_read(&items)?;
            let lines = items
                .iter()
                .map(|item| format!("{} ({}): {}\n", item.schedule, item.status, item.text));
            ("", lines.collect())
        }
        response => ("", lines(response, chat)),
    };
    let lines = [notes, lines].concat();
    view.say(&if lines.is_empty() {
        "There is nothing to show.".into()
    } else {
        fenced(language, &lines.join("\n"))
    });
    Ok(None)
}

fn lines(response: Response, chat: &Chat) -> Vec<String> {
    match response {
        Response::Note(text) | Response::Output(text) => vec![text],
        Response::Jobs(jobs) => jobs,
        Response::Help(_) => offered(chat)
            .map(|one| {
                format!("{:<23} {}", format!("{} {}", one.name, one.argument), one.description)
            })
            .collect(),
        Response::Name { name, id } => {
            vec![format!("{} ({id})", name.as_deref().unwrap_or("no name"))]
        }
        Response::Models { current, profiles, others } => {
            let profiles =
                profiles.into_iter().map(|(name, model)| format!("{name} (profile: {model})"));
            [format!("{current} (in use)")].into_iter().chain(profiles).chain(others).collect()
        }
        Response::Mode(mode) => vec![format!("{mode}: {}", describe(mode))],
        Response::Status(status) => vec![
            format!("session    {}", chat.session().handle()),
            format!("model      {}", status.model),
            format!("mode       {}", status.mode),
            format!("sandbox    {}", status.sandbox),
            format!("workspace  {}", status.workspace.display()),
        ],
        Response::Undone(undone) => {
            let spared = undone.spared.iter().map(|path| format!("Left {path} as it is"));
            undone.lines().into_iter().chain(spared).collect()
        }
        #[cfg(feature = "sqlite")]
        Response::Hits(hits) => hits
            .iter()
            .map(|hit| format!("{} {:.10} {}", hit.session.short(), hit.at, hit.snippet))
            .collect(),
        Response::Facts(facts) => facts.into_iter().map(|fact| fact.text).collect(),
        Response::EditMemory(_) => vec!["Run `tole memory edit` in a terminal.".into()],
        Response::Usage { session, .. } => {
            vec![format!("{} tokens in, {} out", session.input_tokens, session.output_tokens)]
        }
        Response::Tools(tools) => tools.into_iter().map(|tool| tool.name).collect(),
        Response::Rules { policy, session } => {
            let denied = policy.deny.iter().map(|rule| format!("deny  {rule}"));
            denied
                .chain(policy.allow.iter().chain(&session).map(|rule| format!("allow {rule}")))
                .collect()
        }
        _ => Vec::new(),
    }
}
