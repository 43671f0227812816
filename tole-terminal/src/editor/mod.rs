//! The line editor.

mod complete;
mod history;
mod paste;
mod typed;

use std::{
    collections::VecDeque,
    env, fmt, fs,
    io::{self, IsTerminal},
    mem,
    path::{Path, PathBuf},
    process::Command,
};

use complete::Completions;
use history::History;
use paste::Watcher;
use rustyline::{
    Behavior, CompletionType, Config, Event, EventHandler, error::ReadlineError,
    history::MemHistory,
};
use tole_core::{Cancel, SessionId};

use crate::{Screen, Style, safe, tty};

/// What the person entered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// Some text, ended with Enter.
    Line(Line),
    /// Ctrl-C.
    Interrupted,
    /// Ctrl-D, or the terminal has gone.
    End,
}

/// Entered text, and which of it was pasted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    text: String,
    begins_with_paste: bool,
    pastes: Vec<String>,
}

impl Line {
    /// Text of which nothing was pasted.
    pub fn typed(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The text, which may have several lines.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the first character was pasted, so that it must not be taken for a command's.
    pub fn begins_with_paste(&self) -> bool {
        self.begins_with_paste
    }

    /// The pastes that had several lines, such as code or a log.
    pub fn pasted_blocks(&self) -> impl Iterator<Item = &str> {
        self.pastes.iter().map(String::as_str).filter(|paste| paste.contains('\n'))
    }
}

/// Reads messages from the terminal on standard input, with history and Tab completion.
///
/// While it lives, keys typed during a turn are not echoed into the reply: they wait, and are the
/// next thing read. Dropping it restores the terminal.
pub struct Editor {
    inner: rustyline::Editor<Completions, MemHistory>,
    screen: Screen,
    watcher: Watcher,
    history: History,
    /// What was typed before an approval question, and set aside so as not to answer it.
    waiting: VecDeque<Line>,
    unfinished: Line,
}

impl Editor {
    /// An editor whose history is kept in `history_folder`, one private file for each session.
    pub fn new(screen: &Screen, history_folder: impl Into<PathBuf>) -> io::Result<Self> {
        let piped = !io::stdout().is_terminal();
        let config = Config::builder()
            .max_history_size(history::LINES_MAX)
            .map_err(io::Error::other)?
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .behavior(if piped { Behavior::PreferTerm } else { Behavior::Stdio })
            .build();
        let lines = MemHistory::with_config(&config);
        let mut inner = rustyline::Editor::with_history(config, lines).map_err(io::Error::other)?;
        let watcher = Watcher::default();
        inner.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(watcher.clone())));
        screen.keep_typing();
        tty::hold_keys();
        Ok(Self {
            inner,
            screen: screen.clone(),
            watcher,
            history: History::new(history_folder.into()),
            waiting: VecDeque::new(),
            unfinished: Line::default(),
        })
    }

    /// Keeps any line that holds `secret` out of the history.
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
        let prompt = ("> ", Style::stdout().paint("1;36", ">") + " ");
        self.waiting.extend(typed::replay(&self.screen.take_typing(), &mut self.unfinished));
        let line = if let Some(line) = self.waiting.pop_front() {
            self.screen.print(&format!("{}{}\n", prompt.1, safe(&line.text)));
            line
        } else {
            self.inner.set_helper(Some(Completions { commands, folder: folder.to_owned() }));
            let start = mem::take(&mut self.unfinished);
            self.watcher.start(&start);
            let read = self.inner.readline_with_initial(&prompt, (&start.text, ""));
            tty::hold_keys();
            match read {
                Ok(text) => self.history.recognize(self.watcher.finish(text)),
                Err(ReadlineError::Interrupted | ReadlineError::Signal(_)) => {
                    return Ok(Input::Interrupted);
                }
                Err(ReadlineError::Eof) => return Ok(Input::End),
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    // The rest of a paste would otherwise be read as keys, Enter among them.
                    if let Some(mut tty) = tty::Tty::open() {
                        tty.take_keys(&Cancel::new());
                    }
                    self.screen.tell("That was not UTF-8, so the line was dropped.");
                    return Ok(Input::Interrupted);
                }
                Err(ReadlineError::Io(error)) => return Err(error),
                Err(error) => return Err(io::Error::other(error)),
            }
        };
        if self.history.add(&line) {
            let _ = self.inner.add_history_entry(&line.text);
        }
        Ok(Input::Line(line))
    }

    /// Gives the terminal back in its usual modes while `work` runs, for another program.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let _lent = tty::Lent::new();
        work()
    }

    /// Opens `text` in `$VISUAL` or `$EDITOR`, and returns what was saved.
    pub fn compose(&mut self, text: &str) -> io::Result<String> {
        let named = ["VISUAL", "EDITOR"].into_iter().flat_map(env::var).find(|v| !v.is_empty());
        let program = named.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.into());
        let path = tempfile::Builder::new().prefix("tole-").suffix(".md").tempfile()?;
        let path = path.into_temp_path();
        fs::write(&path, text)?;
        // The variable may hold arguments too, so a shell reads it, as it does for git.
        let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
        if cfg!(windows) {
            command.arg("/C").args(program.split_whitespace());
        } else {
            command.args(["-c", &format!("{program} \"$1\""), "sh"]);
        }
        let status = self.lend(|| command.arg(&path).env_remove("TOLE_DATABASE_URL").status())?;
        if !status.success() {
            return Err(io::Error::other(format!("`{program}` failed ({status})")));
        }
        let saved = String::from_utf8_lossy(&fs::read(&path)?).replace("\r\n", "\n");
        Ok(saved.trim_start_matches('\u{feff}').trim_end().to_owned())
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
