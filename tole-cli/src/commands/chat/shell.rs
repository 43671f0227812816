//! `!COMMAND`: the person's own command, whose output the model is shown.

use std::{
    env,
    io::{self, Read},
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use tole_core::{Decision, Durability, payload::Notice, text::clip};
use tole_terminal::{Screen, safe};

use super::Chat;
use crate::{
    failure::{Exit, Failure, Result},
    output,
    signals::Signals,
};

/// How much of the output the model is shown: half from its start, half from its end.
const OUTPUT_BYTES_MAX: usize = 16 << 10;
const POLL: Duration = Duration::from_millis(20);
/// How long output is awaited once the command has ended, from what it left in the background.
const LINGER: Duration = Duration::from_millis(200);

impl Chat {
    pub(super) fn run_own_command(&mut self, line: &str) -> Result<()> {
        if line.is_empty() {
            return Err(Failure::usage("write a command after the !, as in !git status"));
        }
        let mut command = shell(line);
        command.current_dir(self.session.workspace());
        for name in self.host.boundary().hidden() {
            command.env_remove(name);
        }
        let output = match &mut self.editor {
            Some(editor) => editor.lend(|| watch(command, &self.screen, &self.signals))?,
            // No person typed a piped line, so it goes through the gate.
            None => {
                let report =
                    self.session.call("run_command", json!({ "command": line }), "chat")?;
                if report.unattended {
                    self.trouble.get_or_insert(Exit::Unattended);
                }
                if report.decision != Some(Decision::Allowed) {
                    self.trouble.get_or_insert(Exit::Failed);
                    return Ok(());
                }
                self.show([safe(report.output.trim_end()).into_owned()]);
                clip(&report.output, OUTPUT_BYTES_MAX).into_owned()
            }
        };
        let text = format!("The user ran this command:\n$ {line}\n{output}");
        Ok(self.session.write(Notice::Note { text }, Durability::Flushed)?)
    }
}

fn shell(line: &str) -> Command {
    let own = env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let (usual, flag) = if cfg!(windows) && own.is_none() { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(own.unwrap_or(usual.into()));
    command.args([flag, line]);
    command
}

/// Runs `command` on the person's keyboard, shows its output as it comes, and returns that.
fn watch(mut command: Command, screen: &Screen, signals: &Signals) -> io::Result<String> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the pipe's other end open.
    drop(command);
    let (sender, pieces) = mpsc::sync_channel(4);
    thread::Builder::new().spawn(move || {
        let (mut bytes, mut decoder) = ([0; 8192], encoding_rs::UTF_8.new_decoder());
        while let Ok(count @ 1..) = reader.read(&mut bytes) {
            let mut text = String::with_capacity(3 * count + 16);
            let _ = decoder.decode_to_string(&bytes[..count], &mut text, false);
            // Once nobody listens it reads on, so that a job in the background is not killed.
            let _ = sender.send(text);
        }
    })?;
    let (mut kept, mut ended) = (Kept::default(), None);
    let status = loop {
        match pieces.recv_timeout(POLL) {
            Ok(piece) => {
                screen.print(&safe(&piece));
                kept.push(&piece);
            }
            Err(RecvTimeoutError::Disconnected) => break child.wait()?,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if signals.leaving() {
            child.kill()?;
        }
        if let Some(status) = child.try_wait()?
            && ended.get_or_insert_with(Instant::now).elapsed() > LINGER
        {
            break status;
        }
    };
    let mut text = kept.into_text();
    if !text.is_empty() && !text.ends_with('\n') {
        screen.print("\n");
        text.push('\n');
    }
    if !status.success() {
        output::note(status.to_string());
        text += &format!("[{status}]");
    }
    Ok(text)
}

/// The start and the end of an output of any length.
#[derive(Default)]
struct Kept {
    text: String,
    left_out_bytes: usize,
}

impl Kept {
    fn push(&mut self, piece: &str) {
        self.text += piece;
        if self.text.len() > OUTPUT_BYTES_MAX {
            let from = self.middle();
            let to = self.text.floor_char_boundary(self.text.len() - OUTPUT_BYTES_MAX / 2);
            self.left_out_bytes += self.text.drain(from..to.max(from)).as_str().len();
        }
    }

    fn middle(&self) -> usize {
        self.text.ceil_char_boundary(OUTPUT_BYTES_MAX / 2)
    }

    fn into_text(mut self) -> String {
        if self.left_out_bytes > 0 {
            let mark = format!("\n[{} bytes left out]\n", self.left_out_bytes);
            self.text.insert_str(self.middle(), &mark);
        }
        self.text
    }
}
