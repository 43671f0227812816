//! The loop that reads lines, typed or piped, and hands each to the chat.

use std::io::{self, BufRead, Read};

use tole::{Chat, Command, Input, Response};
use tole_core::{Decision, Outcome, Prompt, Turn};
use tole_terminal::{Editor, Line, Screen, Style, safe};

use super::{recap, responses, shell};
use crate::{
    commands::{inbox, turn},
    error::{CliError, Exit, Result},
    output,
    signals::Signals,
};

type Taken<T> = std::result::Result<T, tole::Error>;

pub(super) struct Frontend {
    chat: Chat,
    screen: Screen,
    signals: Signals,
    /// `None` if the input is piped.
    editor: Option<Editor>,
    /// Set once the chat is to end.
    ended: Option<Exit>,
    /// The first thing that went wrong without ending the chat. A script gets it as the exit code.
    trouble: Option<Exit>,
}

impl Frontend {
    pub(super) fn new(
        chat: Chat,
        screen: Screen,
        signals: Signals,
        editor: Option<Editor>,
    ) -> Self {
        Self { chat, screen, signals, editor, ended: None, trouble: None }
    }

    pub(super) fn converse(&mut self) -> Result {
        self.signals.stay_after_interrupt();
        self.greet(true);
        self.screen.tell("");
        let exit = loop {
            if let Some(exit) = self.ended {
                break exit;
            }
            let commands = Command::all(&self.chat).into_iter().map(|command| command.name);
            let Some(editor) = &mut self.editor else { break Exit::Done };
            match editor.read(commands.collect(), self.chat.session().workspace())? {
                tole_terminal::Input::Line(line) if line.text().trim().is_empty() => {}
                tole_terminal::Input::Line(line) => {
                    // Before, in case the turn is killed; after, in case it created the session.
                    self.save_history();
                    if let Err(error) = self.take(&line) {
                        error.report(false);
                    }
                    self.save_history();
                    self.screen.tell("");
                }
                tole_terminal::Input::Interrupted => output::note("Ctrl-D leaves."),
                _ => break Exit::Done,
            }
        };
        self.chat.stop_jobs();
        if self.chat.is_stored() {
            let handle = self.chat.session().handle();
            output::note(format!("To come back: tole chat --session {handle}"));
        }
        Ok(exit)
    }

    pub(super) fn follow_pipe(&mut self) -> Result {
        for number in 1.. {
            let Some(line) = read_line(number)? else { break };
            // Some programs end their lines with a CR alone.
            for text in line.split('\r').map(str::trim_end).filter(|text| !text.is_empty()) {
                let line = Line::typed(text);
                match self.take(&line) {
                    Ok(()) => {}
                    Err(error) if !is_message(&line) && error.exit == Exit::Usage => {
                        self.trouble.get_or_insert(error.report(false));
                    }
                    // The next lines would build on an answer that never came.
                    Err(error) => return Err(error.hint(format!("it stopped at line {number}"))),
                }
                if let Some(exit) = self.ended {
                    return Ok(self.trouble.filter(|_| exit == Exit::Done).unwrap_or(exit));
                }
            }
        }
        Ok(self.trouble.unwrap_or(Exit::Done))
    }

    fn take(&mut self, line: &Line) -> Result<()> {
        self.chat.assistant().sessions().note_chat(self.chat.session().id());
        let signals = self.signals.clone();
        let taken = signals.busy(|| match Command::parse(line.text()) {
            _ if is_message(line) => self.say(line),
            Some(command) => self.command(&command, line),
            None => self.run_own_command(line.text()[1..].trim()),
        });
        if signals.leaving() {
            self.ended = Some(Exit::Interrupted);
        }
        taken?;
        let written = self.screen.check_output();
        written.map_err(|error| CliError::new(format!("cannot write to standard output: {error}")))
    }

    fn input(&self, line: &Line) -> Input {
        if self.editor.is_some() { typed(line) } else { Input::scripted(line.text()) }
    }

    fn say(&mut self, line: &Line) -> Result<()> {
        let input = self.input(line);
        let turn = self.ask_model(|chat| chat.send(input).map(Response::Turn))?;
        self.respond(turn, "")
    }

    fn command(&mut self, command: &Command, line: &Line) -> Result<()> {
        let input = self.input(line);
        let previous = self.chat.is_stored().then(|| self.chat.session().handle());
        let run = |chat: &mut Chat| command.run_as(chat, input);
        let response = match &mut self.editor {
            _ if command.asks_model() => self.ask_model(run)?,
            Some(editor) if command.reads_key() => editor.lend(|| run(&mut self.chat))?,
            _ => run(&mut self.chat)?,
        };
        self.respond(response, &previous.unwrap_or_default())
    }

    /// `previous` names the session that the command began in, if that is stored.
    fn respond(&mut self, response: Response, previous: &str) -> Result<()> {
        match response {
            Response::Quit => self.ended = Some(Exit::Done),
            Response::Turn(turn) => self.conclude(&turn),
            Response::Edit(start) => self.edit(&start)?,
            Response::EditMemory(before) => self.edit_memory(&before)?,
            Response::Inbox(items) => {
                let assistant = self.chat.assistant();
                match &mut self.editor {
                    Some(editor) => editor.lend(|| inbox::go_through(assistant, &items, true))?,
                    None => inbox::go_through(assistant, &items, false)?,
                }
            }
            Response::Entered { needs_recap, .. } => {
                if !previous.is_empty() {
                    output::note(format!("To go back: /sessions {previous}"));
                }
                self.chat.assistant().sessions().note_chat(self.chat.session().id());
                self.greet(needs_recap);
            }
            response => responses::show(response, self.chat.session().id(), &self.screen)?,
        }
        Ok(())
    }

    fn ask_model(&mut self, work: impl FnOnce(&mut Chat) -> Taken<Response>) -> Result<Response> {
        let mut worked = self.listening(work);
        // Stopping a turn does not take back the messages that were sent into it.
        while self.screen.take_unanswered() && worked.is_ok() && !self.signals.leaving() {
            worked = self.listening(|chat| Ok(Response::Turn(chat.resume()?.unwrap_or_default())));
        }
        self.screen.finish();
        worked.map_err(|error| {
            if let tole::Error::Session(tole_core::Error::Storage(_)) = error {
                // A writer that has failed stays stopped until the session is opened anew.
                self.ended = Some(Exit::Failed);
                return error.into();
            }
            turn::with_next_step(error, self.chat.session(), &self.how_to_resume())
        })
    }

    /// Does `work`, and steers its turn with what the person types meanwhile.
    fn listening<T>(&mut self, work: impl FnOnce(&mut Chat) -> T) -> T {
        let Some(editor) = &mut self.editor else { return work(&mut self.chat) };
        let composer = self.chat.composer();
        let to_message =
            |line: &Line| is_message(line).then(|| composer.compose(&typed(line)).ok())?;
        let steering = self.chat.steering();
        editor.during_turn(&steering, &self.signals.cancel(), to_message, || work(&mut self.chat))
    }

    fn conclude(&mut self, turn: &Turn) {
        if turn.outcome == Outcome::Cancelled {
            output::note(format!("Interrupted; {}.", self.how_to_resume()));
        } else if let exit @ (Exit::Failed | Exit::Unattended) = turn::exit(turn) {
            self.trouble.get_or_insert(exit);
        }
        if self.editor.is_some() {
            self.screen.show_summary(responses::summary_line(&self.chat.summary()));
        }
    }

    fn how_to_resume(&self) -> String {
        match self.editor {
            Some(_) => "/resume goes on".to_owned(),
            None => format!("`tole resume {}` goes on", self.chat.session().handle()),
        }
    }

    fn run_own_command(&mut self, line: &str) -> Result<()> {
        if line.is_empty() {
            return Err(CliError::usage("write a command after the !, as in !git status"));
        }
        if let Some(editor) = &mut self.editor {
            let command = self.chat.shell(line);
            let secrets = self.chat.session().secrets();
            let output =
                editor.lend(|| shell::watch(command, secrets, &self.screen, &self.signals))?;
            return Ok(self.chat.note_command(line, &output)?);
        }
        // No person typed a piped line, so it goes through the gate.
        let report = self.chat.run_command(line)?;
        if report.decision == Some(Decision::Allowed) {
            self.screen.print(&format!("{}\n", safe(report.output.trim_end())));
        } else {
            self.trouble.get_or_insert(if report.unattended {
                Exit::Unattended
            } else {
                Exit::Failed
            });
        }
        Ok(())
    }

    fn edit_memory(&mut self, before: &str) -> Result<()> {
        let editor =
            self.editor.as_mut().ok_or_else(|| CliError::usage("/memory edit needs a terminal"))?;
        let after = editor.compose(before).map_err(crate::commands::memory::editor_failed)?;
        output::note(self.chat.edit_memory(before, &after)?);
        Ok(())
    }

    fn edit(&mut self, start: &str) -> Result<()> {
        let editor =
            self.editor.as_mut().ok_or_else(|| CliError::usage("/edit needs a terminal"))?;
        let text = editor.compose(start).map_err(|error| {
            CliError::new(format!("{error}; nothing was sent"))
                .hint("EDITOR names the editor to use")
        })?;
        if text.trim().is_empty() {
            output::note("The message is empty, so nothing was sent.");
            return Ok(());
        }
        self.screen.print(&(recap::quote(&text, Style::stdout()) + "\n"));
        self.say(&Line::typed(text))
    }

    fn greet(&mut self, needs_recap: bool) {
        let Some(editor) = &mut self.editor else { return };
        editor.hide(self.chat.session().secrets().clone());
        editor.load_history(self.chat.session().id());
        recap::greet(self.chat.session(), &self.screen);
        if needs_recap {
            recap::show(&self.chat, &self.screen);
        }
    }

    fn save_history(&mut self) {
        // A session that was never stored cannot be removed, so its file would stay for good.
        if let Some(editor) = self.editor.as_mut().filter(|_| self.chat.is_stored())
            && let Err(error) = editor.save_history(self.chat.session().id())
        {
            output::warn(format!("cannot keep the input history: {error}"));
        }
    }
}

fn is_message(line: &Line) -> bool {
    let is_command = Command::parse(line.text()).is_some() || line.text().starts_with('!');
    line.begins_with_paste() || !is_command
}

fn typed(line: &Line) -> Input {
    line.pasted_blocks().fold(Input::typed(line.text()), Input::pasted)
}

/// The next line of piped input.
fn read_line(number: u64) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let limit = Prompt::TEXT_BYTES_MAX as u64 + 2;
    if io::stdin().lock().take(limit).read_until(b'\n', &mut bytes)? == 0 {
        return Ok(None);
    }
    if bytes.len() as u64 == limit && !bytes.ends_with(b"\n") {
        let most = Prompt::TEXT_BYTES_MAX >> 20;
        return Err(CliError::usage(format!(
            "line {number} of the input is longer than {most} MiB"
        ))
        .hint("save it as a file, which the model reads in pages"));
    }
    // A stream of UTF-16 cannot be cut at a byte that looks like a line's end.
    let is_utf8 = !bytes.contains(&0);
    let text = tole_os::decode_text(&bytes).ok().filter(|_| is_utf8).ok_or_else(|| {
        CliError::usage(format!("line {number} of the input is not UTF-8 text"))
            .hint("convert it first, for example with `iconv -f UTF-16 -t UTF-8`")
    })?;
    Ok(Some(text))
}
