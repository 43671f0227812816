//! A command that the person runs, and whose output the model is shown.

use std::process::Command;

use serde_json::json;
use tole_core::{CallReport, Decision, Durability, payload::Notice, text::clip};

use super::handle::Chat;
use crate::error::Error;

impl Chat {
    /// How much of such a command's output the model is shown.
    pub const COMMAND_OUTPUT_BYTES_MAX: usize = 16 << 10;

    /// The person's shell, set to run `line` in the workspace without the API key. Neither the gate
    /// nor the sandbox applies, so run it only for a line that a person typed, and then pass its
    /// output to [`note_command`](Self::note_command).
    pub fn shell(&self, line: &str) -> Command {
        let own = self.assistant().settings().environment().raw("SHELL");
        let own = own.filter(|shell| !shell.is_empty());
        let usual = if cfg!(windows) && own.is_none() { ["cmd", "/C"] } else { ["sh", "-c"] };
        let mut command = Command::new(own.unwrap_or(usual[0].into()));
        command.args([usual[1], line]).current_dir(self.session.workspace());
        for name in self.assistant().boundary().hidden() {
            command.env_remove(name);
        }
        command
    }

    /// Records the output of the person's command. The model sees it with the next message.
    pub fn note_command(&mut self, line: &str, output: &str) -> Result<(), Error> {
        let output = self.session.secrets().redact(output);
        // Output that was clipped as it came has a line in its middle.
        let output = clip(&output, Self::COMMAND_OUTPUT_BYTES_MAX + 64);
        let text = format!("The user ran this command:\n$ {line}\n{output}");
        Ok(self.session.write(Notice::Note { text }, Durability::Flushed)?)
    }

    /// Takes `line` through the gate, as a call to `run_command`, and notes its output if it ran.
    pub fn run_command(&mut self, line: &str) -> Result<CallReport, Error> {
        self.record_mode()?;
        let report = self.session.call("run_command", json!({ "command": line }), "chat")?;
        if report.decision == Some(Decision::Allowed) {
            self.note_command(line, &report.output)?;
        }
        Ok(report)
    }
}
