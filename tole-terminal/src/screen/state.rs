//! What is on the screen, and how each event changes it.

use std::{
    io::{self, Write},
    mem,
    time::{Duration, Instant},
};

use console::Term;
use tole_core::{Event, Outcome, text::headline};

use super::{
    calls,
    footer::{Footer, Frame, Size},
    input_rows,
    status::Status,
    tail::Tail,
};
use crate::{Markdown, Style, column::Column, safe, safe_line, tty, typing::Typing};

const LIVE_LINES: usize = 5;
/// After this long without a key, the person may have turned to something else.
const LONG_WAIT: Duration = Duration::from_secs(20);

/// What a [`Screen`](crate::Screen) does with the text of replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replies {
    /// It goes to standard output as it arrives: rendered on a terminal, plain in a pipe.
    Stream,
    /// Nothing goes to standard output.
    Hidden,
}

pub(crate) struct State {
    replies: Replies,
    pub(super) style: Style,
    /// Standard error is a terminal that can move its cursor.
    pub(super) has_footer: bool,
    open: Open,
    pub(super) status: Option<Status>,
    tail: Tail,
    footer: Footer,
    pub(super) ticking: bool,
    /// The diff of the call in progress was shown with its question.
    pub(super) previewed: bool,
    pub(crate) typing: Typing,
    /// A thread reads the keyboard into `typing`.
    pub(crate) listening: bool,
    /// When the work began, or the person last showed that they are there.
    pub(super) waiting_since: Option<Instant>,
    /// A message entered the turn, and the model has not been asked since.
    pub(super) unanswered: bool,
    pub(super) stdout_error: Option<io::Error>,
}

/// The text in whose middle the cursor stands.
enum Open {
    Nothing,
    Reasoning(Column),
    Reply(Box<Markdown>),
}

impl State {
    pub(super) fn new(replies: Replies) -> Self {
        let style = Style::stderr();
        Self {
            replies,
            style,
            has_footer: style.is_coloured() || (style.width().is_some() && tty::is_capable()),
            open: Open::Nothing,
            status: None,
            tail: Tail::default(),
            footer: Footer::default(),
            ticking: false,
            previewed: false,
            typing: Typing::default(),
            listening: false,
            waiting_since: None,
            unanswered: false,
            stdout_error: None,
        }
    }

    pub(super) fn show(&mut self, event: &Event) {
        self.waiting_since.get_or_insert_with(Instant::now);
        match event {
            Event::Generating => {
                self.unanswered = false;
                self.wait(Status::new("waiting for the model"));
            }
            Event::Summarizing => {
                self.say(&self.style.dim("Folding older turns into a summary."));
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
            Event::Cited { citations, .. } => {
                for (index, page) in citations.iter().enumerate() {
                    let title =
                        page.title.as_ref().map(|title| format!("{title} ")).unwrap_or_default();
                    let line = format!("[{}] {title}{}", index + 1, page.url);
                    self.say(&self.style.dim(&safe_line(&line)));
                }
            }
            Event::Steered { text, .. } => {
                self.unanswered = self.typing.steering.pop_front().is_some();
                self.say(&self.style.entered(text));
            }
            Event::ToolStarted { tool, title, .. } => {
                self.tail = Tail::default();
                self.wait(Status::new(safe_line(&headline(&format!("{tool} {title}"), 200))));
            }
            // The next tick draws it, so a flood of output is no flood of writes.
            Event::ToolProgress { text, .. } => return self.tail.push(text),
            Event::ToolFinished(report) => {
                self.rest();
                to_stderr(&calls::describe(report, &mem::take(&mut self.tail), self.style));
                if !mem::take(&mut self.previewed) {
                    to_stderr(&calls::diff(report, self.style).unwrap_or_default());
                }
                self.expect_more();
            }
            Event::BackgroundEnded { text, .. } => {
                let first_line = text.lines().next().unwrap_or_default();
                self.say(&self.style.dim(&safe_line(&headline(first_line, 400))));
            }
            Event::Warning { text } => {
                let status = self.status.take();
                self.warn(text);
                self.status = status;
            }
            Event::TurnEnded { outcome, .. } => {
                self.rest();
                if *outcome == Outcome::Cancelled {
                    self.waiting_since = None;
                }
            }
            _ => {}
        }
        self.draw_footer();
    }

    fn reply(&mut self, text: &str) {
        if self.replies == Replies::Hidden || text.is_empty() {
            return;
        }
        if !matches!(self.open, Open::Reply(_)) {
            let after_reasoning = matches!(self.open, Open::Reasoning(_));
            self.rest();
            if after_reasoning && self.style.is_coloured() {
                to_stderr("\n");
            }
            self.open = Open::Reply(Box::new(Markdown::new(Style::stdout())));
        }
        self.erase_footer();
        self.follow_resize();
        if let Open::Reply(markdown) = &mut self.open {
            let rendered = markdown.push(text);
            self.write_stdout(&rendered);
        }
        self.status = Some(Status::pause());
    }

    fn follow_resize(&mut self) {
        if let Open::Reply(markdown) = &mut self.open
            && markdown.width().is_some()
        {
            let rendered = markdown.resize(Term::stdout().size().1.into());
            self.write_stdout(&rendered);
        }
    }

    fn reason(&mut self, text: &str) {
        let mut text = safe(text).into_owned();
        if !matches!(self.open, Open::Reasoning(_)) {
            if text.trim().is_empty() {
                return;
            }
            self.rest();
            self.open = Open::Reasoning(Column::default());
            text = format!("thinking: {}", text.trim_start());
        }
        self.erase_footer();
        if let Open::Reasoning(column) = &mut self.open {
            let text = column.wrap(&text, self.style.width().unwrap_or(usize::MAX));
            to_stderr(&self.style.dim(&text));
        }
        self.status = Some(Status::pause());
    }

    pub(super) fn wait(&mut self, status: Status) {
        self.rest();
        self.status = Some(status);
    }

    /// Turns the spinner if the turn's next step is slow to begin, as when it takes a snapshot.
    pub(super) fn expect_more(&mut self) {
        self.status = self.listening.then(Status::pause);
    }

    pub(super) fn warn(&mut self, text: &str) {
        self.say(&format!("{} {}", self.style.yellow("warning:"), safe(text)));
    }

    pub(super) fn say(&mut self, line: &str) {
        self.rest();
        to_stderr(&format!("{line}\n"));
    }

    /// Leaves the cursor at the start of an empty line, with nothing moving.
    pub(crate) fn rest(&mut self) {
        self.status = None;
        self.erase_footer();
        self.follow_resize();
        match mem::replace(&mut self.open, Open::Nothing) {
            Open::Reasoning(column) if column.get(usize::MAX) != Some(0) => to_stderr("\n"),
            Open::Reply(markdown) => self.write_stdout(&markdown.finish()),
            _ => {}
        }
        if self.style.width().is_some() {
            // The window may have been resized.
            self.style = Style::stderr();
        }
    }

    pub(super) fn finish(&mut self) {
        self.rest();
        if self.has_waited_long() && self.has_footer {
            to_stderr(tty::BELL);
        }
        self.waiting_since = None;
    }

    fn has_waited_long(&self) -> bool {
        self.waiting_since.is_some_and(|since| since.elapsed() >= LONG_WAIT)
    }

    /// Notes that the person is at the keyboard.
    pub(crate) fn saw_person(&mut self) {
        self.waiting_since = self.waiting_since.map(|_| Instant::now());
    }

    /// Forgets a footer that another program has written over.
    pub(crate) fn forget_footer(&mut self) {
        self.footer = Footer::default();
    }

    fn erase_footer(&mut self) {
        if self.footer.is_drawn() {
            to_stderr(&self.footer.erase(size()));
        }
    }

    pub(crate) fn draw_footer(&mut self) {
        if !self.has_footer {
            return;
        }
        let size = size();
        if let Open::Reply(markdown) = &self.open
            && markdown.width().is_some_and(|width| width != size.columns)
        {
            self.erase_footer();
            self.follow_resize();
        }
        let column = match &self.open {
            Open::Nothing => Some(0),
            Open::Reasoning(column) => column.get(size.columns),
            Open::Reply(markdown) => markdown.column(),
        };
        if let Some(column) = column {
            let frame = self.frame(size.columns);
            to_stderr(&self.footer.draw(frame, column, size));
        }
    }

    fn frame(&self, width: usize) -> Frame {
        let mut frame = Frame::default();
        if let Some(status) = self.status.as_ref().and_then(Status::text) {
            let keys = if self.listening { " · Esc stops, or type to steer" } else { "" };
            // The hint gives way to a long title, unless there is room for both.
            let room = width.saturating_sub(console::measure_text_width(keys) + 1).max(48);
            let status = console::truncate_str(status.trim_end(), room, "…");
            let fits = console::measure_text_width(&format!("{status}{keys}")) < width;
            frame.rows.push(self.style.dim(&format!("{status}{}", if fits { keys } else { "" })));
            let (lines, _) = self.tail.last(LIVE_LINES);
            frame.rows.extend(lines.iter().map(|line| calls::output_row(line, self.style)));
        }
        if self.listening {
            input_rows::add(&mut frame, &self.typing, self.style, width);
        }
        frame
    }

    /// Whoever closed the pipe has stopped reading, so that alone is no error.
    pub(super) fn write_stdout(&mut self, text: &str) {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            self.stdout_error.get_or_insert(error);
        }
    }
}

fn size() -> Size {
    let (rows, columns) = Term::stderr().size();
    Size { rows: rows.into(), columns: columns.into() }
}

/// There is nowhere left to report a failure of this.
fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_wait_earns_the_bell() {
        let mut state = State::new(Replies::Hidden);
        state.waiting_since = Instant::now().checked_sub(LONG_WAIT);
        assert!(state.has_waited_long());
        state.saw_person();
        assert!(!state.has_waited_long());
    }
}
