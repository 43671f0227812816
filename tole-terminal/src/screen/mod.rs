//! A turn, as the person sees it.

mod approver;
mod calls;
mod footer;
mod input_rows;
mod question;
mod state;
mod status;
mod summary;
mod tail;
mod ticker;

use std::{fmt, io, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
pub use state::Replies;
use state::State;
use status::Status;
pub use summary::TurnSummary;
use ticker::keep_ticking;
use tole_core::{Approver, Event, Risk, Rule, text::headline};

use crate::{ask_afresh, confirm, safe_line};

/// Shows the events of a session. All but the replies goes to standard error. Clones share their
/// state.
#[derive(Clone)]
pub struct Screen(Arc<Mutex<State>>);

impl Screen {
    /// A screen on the process's standard streams.
    pub fn new(replies: Replies) -> Self {
        Self(Arc::new(Mutex::new(State::new(replies))))
    }

    /// Shows one event.
    pub fn show(&self, event: &Event) {
        let mut state = self.lock();
        state.show(event);
        keep_ticking(&self.0, &mut state);
    }

    /// Turns the spinner beside `label`. One that is turning already keeps its count of seconds.
    pub fn spin(&self, label: &str) {
        let mut state = self.lock();
        let label = safe_line(&headline(label, 200)).into_owned();
        state.waiting_since.get_or_insert_with(Instant::now);
        match &mut state.status {
            Some(status) => status.label = label,
            None => state.wait(Status::new(label)),
        }
        keep_ticking(&self.0, &mut state);
    }

    /// Ends the line and the spinner, and rings the bell if the wait was long. Call it after each
    /// turn, also after one that failed.
    pub fn finish(&self) {
        self.lock().finish();
    }

    /// An approver that asks at the terminal, and answers `Unattended` where there is none.
    /// `save` keeps the rules that the person wants for all later sessions.
    pub fn approver<F>(&self, save: F) -> impl Approver + use<F>
    where
        F: FnMut(&[Rule]) -> io::Result<()> + Send + 'static,
    {
        approver::TerminalApprover { state: Arc::clone(&self.0), save }
    }

    /// Ends whatever is in progress, and writes `text` to standard output as it is.
    pub fn print(&self, text: &str) {
        let mut state = self.lock();
        state.rest();
        state.write_stdout(text);
    }

    /// Ends whatever is in progress, and writes `line` and a line break to standard error.
    pub fn tell(&self, line: &str) {
        self.lock().say(line);
    }

    /// Shows a quiet remark.
    pub fn note(&self, text: &str) {
        let mut state = self.lock();
        let line = state.style.dim(&safe_line(text));
        state.say(&line);
    }

    /// Asks a yes-or-no question, also during a turn. `None` if there is no terminal.
    pub fn confirm(&self, question: &str) -> Option<bool> {
        // The lock keeps the spinner and the keyboard's reader off the question.
        let mut state = self.lock();
        state.rest();
        confirm(&safe_line(question), Risk::Write)
    }

    /// Asks for a line of text, also during a turn. `None` if there is no terminal, or on Ctrl-D.
    pub fn ask(&self, question: &str) -> Option<String> {
        let mut state = self.lock();
        state.rest();
        ask_afresh(question)
    }

    /// Shows the quiet line after a turn.
    pub fn show_summary(&self, summary: TurnSummary) {
        let mut state = self.lock();
        let line = state.style.dim(&summary.to_string());
        if !line.is_empty() {
            state.say(&line);
        }
    }

    /// Whether the turn ended before the model saw a message that was typed during it. It says so
    /// once.
    pub fn take_unanswered(&self) -> bool {
        std::mem::take(&mut self.lock().unanswered)
    }

    /// Fails if a write to standard output has failed since the last check, as on a full disk. A
    /// pipe that its reader has closed is no failure.
    pub fn check_output(&self) -> io::Result<()> {
        self.lock().stdout_error.take().map_or(Ok(()), Err)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").finish_non_exhaustive()
    }
}
