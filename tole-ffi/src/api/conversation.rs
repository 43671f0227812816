use std::time::{Duration, Instant};

use tole::Command;
use tole_core::Output;

use super::types::{Answer, Config, Event, ToleError};
use crate::{config, convert};

/// An open session. Every method may be called from any thread.
pub struct Conversation(tole::Conversation);

impl Conversation {
    /// Opens or creates the session. Nothing runs until `send` or `resume`.
    pub fn open(config: Config) -> Result<Conversation, ToleError> {
        config::open(&config).map(Self)
    }

    /// The session's id.
    pub fn id(&self) -> String {
        self.0.id().to_string()
    }

    /// Starts a turn and returns at once. The message is safe from [`Event::Accepted`] on.
    pub fn send(&self, text: String) -> Result<(), ToleError> {
        Ok(self.0.send(text)?)
    }

    /// Sends a message into the turn in progress, or starts a turn if there is none.
    pub fn steer(&self, text: String) -> Result<(), ToleError> {
        Ok(self.0.steer(text)?)
    }

    /// Starts to finish an interrupted or failed turn. If there is none, it ends at once as done.
    pub fn resume(&self) -> Result<(), ToleError> {
        Ok(self.0.resume()?)
    }

    /// Starts a slash command, such as `/undo`. It ends with [`Event::Responded`].
    pub fn command(&self, line: String) -> Result<(), ToleError> {
        let command = Command::parse(&line).ok_or_else(|| ToleError::invalid("that is no command"));
        Ok(self.0.command(command?)?)
    }

    /// The next event, or `None` if there is none within the time.
    pub fn next_event(&self, timeout_ms: u32) -> Option<Event> {
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
        let next = || self.0.next(deadline.saturating_duration_since(Instant::now()));
        std::iter::from_fn(next).find_map(convert::update)
    }

    /// Passes on a person's answer to [`Event::Approval`]. A `reason` for a no goes to the model.
    pub fn answer(
        &self,
        call: String,
        answer: Answer,
        reason: Option<String>,
    ) -> Result<(), ToleError> {
        let answer = match answer {
            Answer::Yes => tole::Answer::Yes,
            Answer::Always => tole::Answer::Always,
            Answer::No => tole::Answer::No { reason },
        };
        Ok(self.0.answer(&call, answer)?)
    }

    /// Passes on a person's answer to [`Event::Confirm`].
    pub fn confirm(&self, id: String, yes: bool) -> Result<(), ToleError> {
        Ok(self.0.confirm(&id, yes)?)
    }

    /// Passes on the result of [`Event::RunTool`].
    pub fn tool_result(&self, call: String, ok: bool, output: String) -> Result<(), ToleError> {
        let output = if ok { Output::ok(output) } else { Output::error(output) };
        Ok(self.0.tool_result(&call, output)?)
    }

    /// Stops the turn in progress.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Stops any turn and releases the session. Dropping does the same.
    pub fn close(&self) {
        self.0.close();
    }
}
