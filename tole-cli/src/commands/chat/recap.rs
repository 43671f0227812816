//! What is shown on entering a session.

use tole::{Chat, Exchange};
use tole_core::{Session, Status, text::headline};
use tole_terminal::{Markdown, Screen, Style, safe, safe_line};

use crate::output;

const EXCHANGES: usize = 3;
const MESSAGE_LINES_MAX: usize = 4;
const REPLY_LINES_MAX: usize = 12;
/// A line of source may wrap, so its characters are limited too.
const CHARS_PER_LINE: usize = 100;

pub(super) fn greet(session: &Session, screen: &Screen) {
    let style = Style::stderr();
    let name = session.facts().name.clone().unwrap_or_else(|| session.handle());
    let model = safe_line(session.model().unwrap_or_default());
    let about = format!("· {model} · /help for commands, Ctrl-D to leave");
    screen.tell(&format!("{} {}", style.bold(&safe_line(&name)), style.dim(&about)));
}

/// The last few exchanges, and anything unfinished.
pub(super) fn show(chat: &Chat, screen: &Screen) {
    match chat.recap(EXCHANGES) {
        Ok(exchanges) => exchanges.iter().for_each(|exchange| screen.print(&recall(exchange))),
        Err(error) => output::warn(error.to_string()),
    }
    let unfinished = match chat.session().status() {
        Status::Idle => return,
        _ if chat.session().facts().has_unfinished_job() => {
            "This session belongs to an unfinished flow, which `tole resume` runs on."
        }
        Status::Waiting => "A call waits for your approval. /resume asks, or just write on.",
        Status::Failed => "The last turn failed. /resume tries again, or just write on.",
        _ => "The last turn was interrupted. /resume finishes it, or just write on.",
    };
    screen.tell(&format!("\n{}", Style::stderr().yellow(unfinished)));
}

fn recall(exchange: &Exchange) -> String {
    let style = Style::stdout();
    let mut lines = vec![String::new()];
    lines.extend(exchange.message.iter().map(|message| quote(message, style)));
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
    lines.join("\n") + "\n"
}

/// The start of a message, as it looked at the prompt.
pub(super) fn quote(message: &str, style: Style) -> String {
    let (start, cut) = start_of(message, MESSAGE_LINES_MAX);
    let start = safe(start).replace('\n', "\n  ");
    format!("{} {}{}", style.cyan(">"), style.bold(&start), if cut { " …" } else { "" })
}

/// The start of `text`, and whether there is more.
fn start_of(text: &str, lines_max: usize) -> (&str, bool) {
    let text = text.trim();
    let by_lines = text.match_indices('\n').nth(lines_max - 1).map(|(at, _)| at);
    let by_chars = text.char_indices().nth(lines_max * CHARS_PER_LINE).map(|(at, _)| at);
    let end = by_lines.into_iter().chain(by_chars).min();
    (&text[..end.unwrap_or(text.len())], end.is_some())
}
