//! A turn, as the person sees it.

mod approver;
mod calls;
mod status;

use std::{
    fmt,
    io::{self, Write},
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use status::{Status, TICK};
use tole_core::{Approver, Event, Rule, text::headline};

use crate::{Markdown, Style, safe, safe_line, tty};

/// What a [`Screen`] does with the text of replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replies {
    /// It goes to standard output as it arrives: rendered on a terminal, plain in a pipe.
    Stream,
    /// Nothing goes to standard output.
    Hidden,
}

/// Shows the events of a session. All but the replies goes to standard error. Clones share their
/// state, and a stream that has been closed is ignored.
#[derive(Clone)]
pub struct Screen(Arc<Mutex<State>>);

struct State {
    replies: Replies,
    err: Style,
    open: Open,
    status: Option<Status>,
    status_drawn: bool,
    ticking: bool,
    /// The diff of the call in progress was shown with its question.
    previewed: bool,
    /// Keys typed before a question, if an editor wants them afterwards.
    typing: Option<Vec<u8>>,
}

/// The text in whose middle the cursor stands.
enum Open {
    Nothing,
    Reasoning { line_ended: bool },
    Reply(Box<Markdown>),
}

impl Screen {
    /// A screen on the process's standard streams.
    pub fn new(replies: Replies) -> Self {
        Self(Arc::new(Mutex::new(State {
            replies,
            err: Style::stderr(),
            open: Open::Nothing,
            status: None,
            status_drawn: false,
            ticking: false,
            previewed: false,
            typing: None,
        })))
    }

    /// Shows one event.
    pub fn show(&self, event: &Event) {
        let mut state = self.lock();
        state.show(event);
        self.keep_ticking(&mut state);
    }

    /// Turns the spinner beside `label`. One that is turning already keeps its count of seconds.
    pub fn spin(&self, label: &str) {
        let mut state = self.lock();
        let label = safe_line(&headline(label, 200)).into_owned();
        match &mut state.status {
            Some(status) => status.label = label,
            None => state.wait(Status::new(label)),
        }
        self.keep_ticking(&mut state);
    }

    /// Ends the line and the spinner. Call it after each turn, also after one that failed.
    pub fn finish(&self) {
        self.lock().rest();
    }

    /// An approver that asks at the terminal, and answers `Unattended` where there is none.
    /// `save` keeps the rules that the person wants for all later sessions.
    pub fn approver<F>(&self, save: F) -> impl Approver + use<F>
    where
        F: FnMut(&[Rule]) -> io::Result<()> + Send + 'static,
    {
        approver::Asker { screen: self.clone(), save }
    }

    /// Ends whatever is in progress, and writes `text` to standard output as it is.
    pub fn print(&self, text: &str) {
        self.finish();
        to_stdout(text);
    }

    /// Ends whatever is in progress, and writes `line` and a line break to standard error.
    pub fn tell(&self, line: &str) {
        self.lock().say(line);
    }

    pub(crate) fn keep_typing(&self) {
        self.lock().typing.get_or_insert_default();
    }

    pub(crate) fn take_typing(&self) -> Vec<u8> {
        self.lock().typing.as_mut().map(mem::take).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep_ticking(&self, state: &mut State) {
        if state.ticking || !state.needs_ticks() {
            return;
        }
        let shared = Arc::downgrade(&self.0);
        let ticker = thread::Builder::new().name("spinner".into()).spawn(move || {
            loop {
                thread::sleep(TICK);
                if !shared.upgrade().is_some_and(|state| Self(state).lock().tick()) {
                    break;
                }
            }
        });
        state.ticking = ticker.is_ok();
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").finish_non_exhaustive()
    }
}

impl State {
    fn show(&mut self, event: &Event) {
        match event {
            Event::Generating => self.wait(Status::new("waiting for the model")),
            Event::Summarizing => {
                self.say(&self.err.dim("Folding older turns into a summary."));
                self.wait(Status::new("summarizing"));
            }
            Event::Text { text } => self.reply(text),
            Event::Reasoning { text } => self.reason(text),
            Event::Retrying { cause, wait_ms, .. } => {
                let void = matches!(self.open, Open::Reply(_));
                let what = if void { "the reply starts over" } else { "trying again" };
                let cause = cause.trim_end_matches('.');
                self.warn(&format!("{cause}; {what} in {} s", wait_ms.div_ceil(1000)));
                self.wait(Status::retry_in(Duration::from_millis(*wait_ms)));
            }
            Event::ToolStarted { tool, title, .. } => {
                self.wait(Status::new(safe_line(&headline(&format!("{tool} {title}"), 200))));
            }
            Event::ToolFinished(report) => {
                self.rest();
                to_stderr(&calls::describe(report, self.err));
                if !mem::take(&mut self.previewed) {
                    to_stderr(&calls::changes(report, self.err).unwrap_or_default());
                }
            }
            Event::Warning { text } => {
                let status = self.status.take();
                self.warn(text);
                self.status = status;
            }
            Event::TurnEnded { .. } => self.rest(),
            _ => {}
        }
    }

    fn reply(&mut self, text: &str) {
        if self.replies == Replies::Hidden || text.is_empty() {
            return;
        }
        if !matches!(self.open, Open::Reply(_)) {
            let after_reasoning = matches!(self.open, Open::Reasoning { .. });
            self.rest();
            if after_reasoning && self.err.is_coloured() {
                to_stderr("\n");
            }
            self.open = Open::Reply(Box::new(Markdown::new(Style::stdout())));
        }
        self.wipe_status();
        if let Open::Reply(markdown) = &mut self.open {
            to_stdout(&markdown.push(text));
        }
        self.status = Some(Status::pause());
    }

    fn reason(&mut self, mut text: &str) {
        if !matches!(self.open, Open::Reasoning { .. }) {
            text = text.trim_start();
            if text.is_empty() {
                return;
            }
            self.rest();
            to_stderr(&self.err.dim("thinking: "));
        }
        if !text.is_empty() {
            to_stderr(&self.err.dim(&safe(text)));
            self.open = Open::Reasoning { line_ended: text.ends_with('\n') };
        }
    }

    fn wait(&mut self, status: Status) {
        self.rest();
        self.status = Some(status);
    }

    fn warn(&mut self, text: &str) {
        self.say(&format!("{} {}", self.err.yellow("warning:"), safe(text)));
    }

    fn say(&mut self, line: &str) {
        self.rest();
        to_stderr(&format!("{line}\n"));
    }

    /// Leaves the cursor at the start of an empty line, with nothing moving.
    fn rest(&mut self) {
        self.status = None;
        self.wipe_status();
        match mem::replace(&mut self.open, Open::Nothing) {
            Open::Reasoning { line_ended: false } => to_stderr("\n"),
            Open::Reply(markdown) => to_stdout(&markdown.finish()),
            _ => {}
        }
        if self.err.width().is_some() {
            // The window may have been resized.
            self.err = Style::stderr();
        }
    }

    fn wipe_status(&mut self) {
        if mem::take(&mut self.status_drawn) {
            to_stderr(if matches!(self.open, Open::Reply(_)) { "\x1b[K" } else { "\r\x1b[K" });
        }
    }

    fn needs_ticks(&self) -> bool {
        self.status.is_some() && self.err.is_coloured()
    }

    /// Draws the next frame, and returns whether there will be another.
    fn tick(&mut self) -> bool {
        let room = match &self.open {
            Open::Nothing => Style::stderr().width().map(|width| width.saturating_sub(1)),
            Open::Reply(markdown) => markdown.room(),
            Open::Reasoning { .. } => None,
        };
        let text = self.status.as_ref().and_then(Status::text);
        if let (Some(text), Some(room @ 8..)) = (text, room) {
            let note = if tty::keys_wait() { " · what you type is kept" } else { "" };
            let in_reply = matches!(self.open, Open::Reply(_));
            let text = format!("{}{}{note}", if in_reply { " " } else { "" }, text.trim_end());
            let text = self.err.dim(&console::truncate_str(&text, room, "…"));
            to_stderr(&if in_reply {
                // The cursor returns to where the reply goes on.
                format!("{text}\x1b[K\x1b[{}D", console::measure_text_width(&text))
            } else {
                format!("\r{text}\x1b[K")
            });
            self.status_drawn = true;
        }
        self.ticking = self.needs_ticks();
        self.ticking
    }
}

// Whoever closed a stream has stopped reading it, and the turn is recorded all the same.
fn to_stdout(text: &str) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
