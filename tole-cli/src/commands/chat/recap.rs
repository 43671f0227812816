//! What is shown on entering a session.

use std::collections::HashSet;

use tole_core::{Branch, CallStatus, Payload, Risk, Session, Status, text::headline};
use tole_terminal::{Markdown, Style, safe, safe_line};

use super::Chat;
use crate::{failure::Result, host, output};

const EXCHANGES: usize = 3;
/// However long the session, no more entries than this are read.
const ENTRIES_MAX: usize = 400;
const MESSAGE_LINES_MAX: usize = 4;
const REPLY_LINES_MAX: usize = 12;
/// A line of source may wrap, so its characters are limited too.
const CHARS_PER_LINE: usize = 100;

/// A message and what came of it.
#[derive(Default)]
struct Exchange {
    message: Option<String>,
    reply: Option<String>,
    calls: usize,
    /// The tools of the calls whose outcome is unknown.
    unknown: Vec<String>,
}

impl Chat {
    pub(super) fn greet(&mut self) {
        self.hide_secrets();
        let Some(editor) = &mut self.editor else { return };
        editor.load_history(self.session.id());
        let style = Style::stderr();
        let name = self.session.facts().name.clone().unwrap_or_else(|| host::handle(&self.session));
        let model = safe_line(self.session.model().unwrap_or_default());
        let about = format!("· {model} · /help for commands, Ctrl-D to leave");
        self.screen.tell(&format!("{} {}", style.bold(&safe_line(&name)), style.dim(&about)));
    }

    /// The last few exchanges, and anything unfinished.
    pub(super) fn recap(&self) {
        if self.editor.is_none() {
            return;
        }
        match exchanges(&self.session) {
            Ok(exchanges) => exchanges.iter().rev().for_each(|exchange| self.recall(exchange)),
            Err(failure) => output::warn(failure.message),
        }
        let unfinished = match self.session.status() {
            Status::Idle => return,
            _ if host::in_flow(self.session.facts()) => {
                "This session belongs to an unfinished flow, which `tole resume` runs on."
            }
            Status::Failed => "The last turn failed. /resume tries again, or just write on.",
            _ => "The last turn was interrupted. /resume finishes it, or just write on.",
        };
        self.screen.tell(&format!("\n{}", Style::stderr().yellow(unfinished)));
    }

    fn recall(&self, exchange: &Exchange) {
        let style = Style::stdout();
        let mut lines = vec![String::new()];
        lines.extend(exchange.message.iter().flat_map(|message| quote(message, style)));
        match exchange.calls {
            0 => {}
            1 => lines.push(style.dim("1 tool call")),
            calls => lines.push(style.dim(&format!("{calls} tool calls"))),
        }
        lines.extend(exchange.unknown.iter().map(|tool| {
            let tool = safe_line(&headline(tool, 64)).into_owned();
            style.yellow(&format!("? {tool}: outcome unknown; check whether it took effect"))
        }));
        if let Some(reply) = &exchange.reply {
            let (start, cut) = start_of(reply, REPLY_LINES_MAX);
            lines.extend(Markdown::render(start, style).lines().map(str::to_owned));
            lines.extend(cut.then(|| style.dim("…")));
        }
        self.show(lines);
    }
}

/// The start of a message, as it looked at the prompt.
pub(super) fn quote(message: &str, style: Style) -> Vec<String> {
    let (start, cut) = start_of(message, MESSAGE_LINES_MAX);
    let start = safe(start).replace('\n', "\n  ");
    vec![format!("{} {}{}", style.cyan(">"), style.bold(&start), if cut { " …" } else { "" })]
}

/// The start of `text`, and whether there is more.
fn start_of(text: &str, lines_max: usize) -> (&str, bool) {
    let text = text.trim();
    let by_lines = text.match_indices('\n').nth(lines_max - 1).map(|(at, _)| at);
    let by_chars = text.char_indices().nth(lines_max * CHARS_PER_LINE).map(|(at, _)| at);
    let end = by_lines.into_iter().chain(by_chars).min();
    (&text[..end.unwrap_or(text.len())], end.is_some())
}

/// The last few, newest first.
fn exchanges(session: &Session) -> Result<Vec<Exchange>> {
    let (mut found, mut exchange) = (Vec::new(), Exchange::default());
    let mut answered = HashSet::new();
    for entry in Branch::new(session.record()).take(ENTRIES_MAX) {
        match entry?.read()? {
            Payload::User(user) => {
                found.push(Exchange { message: Some(user.text), ..std::mem::take(&mut exchange) });
                if found.len() == EXCHANGES {
                    break;
                }
            }
            Payload::Assistant(reply) => {
                exchange.calls += reply.calls.len();
                if exchange.reply.is_none() && !reply.text.trim().is_empty() {
                    exchange.reply = Some(reply.text);
                }
            }
            Payload::ToolResult(result) => {
                answered.insert(result.call);
                exchange
                    .unknown
                    .extend((result.status == CallStatus::Unknown).then_some(result.tool));
            }
            Payload::ToolStarted(started)
                if started.risk > Risk::ReadOnly && !answered.contains(&started.call) =>
            {
                exchange.unknown.push(started.tool);
            }
            _ => {}
        }
    }
    if found.is_empty() && (exchange.reply.is_some() || exchange.calls > 0) {
        found.push(exchange);
    }
    Ok(found)
}

pub(super) fn last_reply(session: &Session) -> Result<Option<String>> {
    Ok(exchanges(session)?.into_iter().find_map(|exchange| exchange.reply))
}
