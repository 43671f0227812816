//! The conversation: reading lines, and deciding what each one is.

mod attach;
mod help;
mod recap;
mod reports;
mod sessions;
mod shell;
mod slash;

use std::io::{self, BufRead, IsTerminal, Read};

use tole_core::{Error, Outcome, Prompt, Session};
use tole_terminal::{Editor, Input, Line, Replies, Screen};

use crate::{
    failure::{Exit, Failure, Result},
    flags::{Global, Pick, TurnFlags},
    host::{self, Host},
    output,
    signals::Signals,
};

/// Converse
#[derive(clap::Args)]
#[command(after_help = "\
In the chat, /help lists the commands and keys. With piped input, each line is a message.

Examples:
  tole chat                         Start a session
  tole chat --last                  Go on with this folder's newest
  tole chat --session notes         Go on with the session named notes, or start it
  tole chat --allow 'edit_file:**'  Let it edit without asking")]
pub(super) struct Args {
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    flags: TurnFlags,
}

struct Chat {
    global: Global,
    host: Host,
    session: Session,
    screen: Screen,
    signals: Signals,
    /// `None` if the input is piped.
    editor: Option<Editor>,
    /// Set once the chat is to end.
    ended: Option<Exit>,
    /// The first thing that went wrong without ending the chat. A script gets it as the exit code.
    trouble: Option<Exit>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let typed = io::stdin().is_terminal();
        let mut host = Host::with_flags(global, self.flags.clone())?;
        if host.settings.values.model.is_none() && typed {
            super::init::Args::default().run()?;
            host = Host::with_flags(global, self.flags)?;
        }
        let (screen, signals) = (Screen::new(Replies::Stream), Signals::watch()?);
        let builder = host.assistant(&screen, &signals)?;
        let session = sessions::first(&host, builder, &self.pick)?;
        // The flag was meant for this session, not for those that the chat may switch to.
        host.flags.workspace = None;
        let editor =
            typed.then(|| Editor::new(&screen, host.home().join("history"))).transpose()?;
        let global = global.clone();
        let mut chat =
            Chat { global, host, session, screen, signals, editor, ended: None, trouble: None };
        if typed { chat.converse() } else { chat.follow_pipe() }
    }
}

impl Chat {
    fn converse(&mut self) -> Result {
        self.signals.stay_after_interrupt();
        self.greet();
        self.recap();
        self.screen.tell("");
        let exit = loop {
            if let Some(exit) = self.ended {
                break exit;
            }
            let commands = self.completions();
            let Some(editor) = &mut self.editor else { break Exit::Done };
            match editor.read(commands, self.session.workspace())? {
                Input::Line(line) if line.text().trim().is_empty() => {}
                Input::Line(line) => {
                    // Before, in case the turn is killed; after, in case it created the session.
                    self.save_history();
                    if let Err(failure) = self.take(&line) {
                        failure.report(false);
                    }
                    self.save_history();
                    self.screen.tell("");
                }
                Input::Interrupted => output::note("Ctrl-D leaves."),
                _ => break Exit::Done,
            }
        };
        if self.store().is_ok() {
            output::note(format!("To come back: {}", self.way_back()));
        }
        Ok(exit)
    }

    fn follow_pipe(&mut self) -> Result {
        for number in 1.. {
            let Some(line) = read_line(number)? else { break };
            // Some programs end their lines with a CR alone.
            for text in line.split('\r').map(str::trim_end).filter(|text| !text.is_empty()) {
                let is_command = slash::parse(text).is_some() || text.starts_with('!');
                match self.take(&Line::typed(text)) {
                    Ok(()) => {}
                    Err(failure) if is_command && failure.exit == Exit::Usage => {
                        self.trouble.get_or_insert(failure.report(false));
                    }
                    // The next lines would build on an answer that never came.
                    Err(failure) => {
                        return Err(failure.hint(format!("it stopped at line {number}")));
                    }
                }
                if let Some(exit) = self.ended {
                    return Ok(self.trouble.filter(|_| exit == Exit::Done).unwrap_or(exit));
                }
            }
        }
        Ok(self.trouble.unwrap_or(Exit::Done))
    }

    fn take(&mut self, line: &Line) -> Result<()> {
        let (text, signals) = (line.text(), self.signals.clone());
        let taken = signals.busy(|| {
            if line.begins_with_paste() {
                self.say(line)
            } else if let Some((name, argument)) = slash::parse(text) {
                self.command(name, argument, line)
            } else if let Some(command) = text.strip_prefix('!') {
                self.run_own_command(command.trim())
            } else {
                self.say(line)
            }
        });
        if signals.leaving() {
            self.ended = Some(Exit::Interrupted);
        }
        taken?;
        self.screen
            .check_output()
            .map_err(|error| Failure::new(format!("cannot write to standard output: {error}")))
    }

    fn say(&mut self, line: &Line) -> Result<()> {
        let prompt = self.prompt(line.text(), line)?;
        self.turn(|session| session.send(prompt).map(drop))
    }

    fn turn(
        &mut self,
        work: impl FnOnce(&mut Session) -> std::result::Result<(), Error>,
    ) -> Result<()> {
        let mut worked = self.listening(work);
        // Stopping a turn does not take back the messages that were sent into it.
        while self.screen.take_unanswered() && worked.is_ok() && !self.signals.leaving() {
            worked = self.listening(|session| session.resume().map(drop));
        }
        self.screen.finish();
        let resume = match self.editor {
            Some(_) => "/resume".to_owned(),
            None => format!("`tole resume {}`", host::handle(&self.session)),
        };
        match worked {
            Ok(()) => {}
            Err(error @ Error::Storage(_)) => {
                // A writer that has failed stays stopped until the session is opened anew.
                self.ended = Some(Exit::Failed);
                return Err(error.into());
            }
            Err(error) => {
                return Err(super::turn::failure(
                    error,
                    &self.session,
                    &format!("{resume} goes on"),
                ));
            }
        }
        let turn = self.session.last_turn();
        if turn.outcome == Outcome::Cancelled {
            output::note(format!("Interrupted; {resume} goes on."));
        }
        if turn.tool_calls.iter().any(|call| call.unattended) {
            self.trouble.get_or_insert(Exit::Unattended);
        }
        Ok(())
    }

    /// Does `work`, and steers its turn with what the person types meanwhile.
    fn listening<T>(&mut self, work: impl FnOnce(&mut Session) -> T) -> T {
        let Some(editor) = &mut self.editor else { return work(&mut self.session) };
        let to_message = |line: &Line| {
            let is_command = slash::parse(line.text()).is_some() || line.text().starts_with('!');
            (line.begins_with_paste() || !is_command).then(|| host::prompt(line.text()))
        };
        let steering = self.session.steering();
        editor
            .during_turn(&steering, &self.signals.cancel(), to_message, || work(&mut self.session))
    }

    fn save_history(&mut self) {
        // A session that was never stored cannot be removed, so its file would stay for good.
        let stored = self.store().is_ok();
        if let Some(editor) = self.editor.as_mut().filter(|_| stored)
            && let Err(error) = editor.save_history(self.session.id())
        {
            output::warn(format!("cannot keep the input history: {error}"));
        }
    }

    fn way_back(&self) -> String {
        format!("tole chat --session {}", host::handle(&self.session))
    }

    /// Prints lines of a command's result, which must be safe already.
    fn show(&self, lines: impl IntoIterator<Item = String>) {
        self.screen.print(&lines.into_iter().map(|line| line + "\n").collect::<String>());
    }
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
        return Err(Failure::usage(format!(
            "line {number} of the input is longer than {most} MiB"
        ))
        .hint("save it as a file, which the model reads in pages"));
    }
    let text =
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            Failure::usage(format!("line {number} of the input is not UTF-8 text"))
                .hint("convert it first, for example with `iconv -f UTF-16 -t UTF-8`")
        })?;
    Ok(Some(text.trim_start_matches('\u{feff}').into()))
}
