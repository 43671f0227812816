//! The line editor.

mod complete;
mod history;
mod keyboard;
mod paste;

use std::{
    fmt,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use complete::Completions;
use history::History;
use keyboard::Keyboard;
use paste::Watcher;
use rustyline::{
    Behavior, CompletionType, Config, Event, EventHandler, ExternalPrinter, error::ReadlineError,
    history::MemHistory,
};
use tole_core::{Cancel, Prompt, SessionId, Steering};

use crate::{
    Screen, Style,
    line::{Input, Line},
    safe, tty,
};

/// How long after Esc a key still counts as pressed with Alt.
const ESCAPE_TIMEOUT_MS: u16 = 30;

const NEWS_INTERVAL: Duration = Duration::from_secs(1);

type Inner = rustyline::Editor<Completions, MemHistory>;

/// Reads messages from the terminal on standard input, with history and Tab completion.
///
/// While it lives, the terminal echoes no key by itself: keys go to [`during_turn`](Self::during_turn),
/// or wait for the next read. Dropping it restores the terminal.
pub struct Editor {
    inner: Inner,
    screen: Screen,
    watcher: Watcher,
    history: History,
    news: Option<Box<dyn FnMut() -> Option<String> + Send>>,
}

impl Editor {
    /// An editor whose history is kept in `history_folder`, one private file for each session.
    pub fn new(screen: &Screen, history_folder: impl Into<PathBuf>) -> io::Result<Self> {
        let piped = !io::stdout().is_terminal();
        let config = Config::builder()
            .max_history_size(history::LINES_MAX)
            .map_err(io::Error::other)?
            .keyseq_timeout(Some(ESCAPE_TIMEOUT_MS))
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .behavior(if piped { Behavior::PreferTerm } else { Behavior::Stdio })
            .build();
        let lines = MemHistory::with_config(&config);
        let mut inner = rustyline::Editor::with_history(config, lines).map_err(io::Error::other)?;
        let watcher = Watcher::default();
        inner.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(watcher.clone())));
        tty::hold_keys();
        Ok(Self {
            inner,
            screen: screen.clone(),
            watcher,
            history: History::new(history_folder.into()),
            news: None,
        })
    }

    /// While it waits for a line, asks `news` each second, and shows what it gives above the prompt.
    pub fn show_news(&mut self, news: impl FnMut() -> Option<String> + Send + 'static) {
        self.news = Some(Box::new(news));
    }

    /// Keeps any line that holds one of `secrets` out of the history.
    pub fn hide(&mut self, secrets: tole_core::Secrets) {
        self.history.hide(secrets);
    }

    /// Fills the history from the latest sessions, with the lines of `session` nearest to hand.
    pub fn load_history(&mut self, session: SessionId) {
        // History in memory cannot fail.
        let _ = self.inner.clear_history();
        for line in self.history.load(session) {
            let _ = self.inner.add_history_entry(line);
        }
    }

    /// Adds the lines read since the last call to the history file of `session`.
    pub fn save_history(&mut self, session: SessionId) -> io::Result<()> {
        self.history.save(session)
    }

    /// Reads the next message. Tab completes `commands`, and paths from `folder`.
    pub fn read(&mut self, commands: Vec<String>, folder: &Path) -> io::Result<Input> {
        keyboard::collect_typed_ahead(&self.screen);
        let waiting = self.screen.lock().typing.waiting.pop_front();
        let input = match waiting {
            Some(Input::Line(line)) => {
                self.screen.print(&(Style::stdout().entered(line.text()) + "\n"));
                Input::Line(line)
            }
            Some(other) => other,
            None => self.edit(Completions { commands, folder: folder.to_owned() })?,
        };
        if let Input::Line(line) = &input {
            self.remember(line);
        }
        Ok(input)
    }

    /// Does `work`, which runs a turn, and meanwhile shows what the person types.
    ///
    /// Esc fires `cancel`. Each line goes to `steering` as the message that `to_message` makes of
    /// it, on another thread. A line for which that returns `None`, such as a command, waits for
    /// [`read`](Self::read). So does one that came too late for the turn.
    pub fn during_turn<T>(
        &mut self,
        steering: &Steering,
        cancel: &Cancel,
        to_message: impl FnMut(&Line) -> Option<Prompt> + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let Some(tty) = tty::Tty::open() else { return work() };
        let keyboard = Keyboard { tty, screen: &self.screen, steering, cancel };
        let (done, sent) = thread::scope(|scope| {
            let reader = keyboard.spawn(scope, to_message);
            (work(), reader.stop())
        });
        sent.iter().for_each(|line| self.remember(line));
        done
    }

    fn with_news<T>(&mut self, read: impl FnOnce(&mut Inner) -> T) -> T {
        let Some(news) = &mut self.news else { return read(&mut self.inner) };
        let show = |text: String| Style::stdout().yellow(&safe(&text)) + "\n";
        news().into_iter().for_each(|text| self.screen.print(&show(text)));
        let Ok(mut printer) = self.inner.create_external_printer() else {
            return read(&mut self.inner);
        };
        let ended = Cancel::new();
        let watch = || {
            while !ended.wait(NEWS_INTERVAL) {
                // Whatever cannot be shown here is still in the inbox.
                let _ = news().map(|text| printer.print(show(text)));
            }
        };
        thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, watch);
            let line = read(&mut self.inner);
            ended.cancel();
            line
        })
    }

    fn edit(&mut self, completions: Completions) -> io::Result<Input> {
        self.inner.set_helper(Some(completions));
        let (start, cursor) = {
            let draft = &mut self.screen.lock().typing.draft;
            let cursor = draft.halves().0.len();
            (draft.take(), cursor)
        };
        self.watcher.start(&start);
        let prompt = ("> ", Style::stdout().prompt());
        let read = self
            .with_news(|inner| inner.readline_with_initial(&prompt, start.text.split_at(cursor)));
        tty::hold_keys();
        match read {
            Ok(text) => Ok(Input::Line(self.history.recognize(self.watcher.finish(text)))),
            Err(ReadlineError::Interrupted | ReadlineError::Signal(_)) => Ok(Input::Interrupted),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                // The rest of a paste would otherwise be read as keys, Enter among them.
                keyboard::discard_burst();
                self.screen.tell("That was not UTF-8, so the line was dropped.");
                Ok(Input::Interrupted)
            }
            Err(ReadlineError::Io(error)) => Err(error),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn remember(&mut self, line: &Line) {
        if self.history.add(line) {
            // History in memory cannot fail.
            let _ = self.inner.add_history_entry(&line.text);
        }
    }

    /// Gives the terminal back in its usual modes while `work` runs, for another program.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let _lent = tty::Lent::new();
        work()
    }

    /// Opens `text` in `$VISUAL` or `$EDITOR`, and returns what was saved.
    pub fn compose(&mut self, text: &str) -> io::Result<String> {
        self.lend(|| crate::external::edit_text(text))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        tty::restore_terminal();
    }
}

impl fmt::Debug for Editor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Editor").finish_non_exhaustive()
    }
}
