use std::{
    io::{self, IsTerminal, Read},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use tole_core::Prompt;

use super::turn::{OneTurn, as_failed_turn};
use crate::{
    failure::{Failure, Result},
    flags::{Global, Pick, TurnFlags},
    host::{self, Host},
    output,
};

const SILENCE: Duration = Duration::from_secs(1);

/// Take one turn and print the answer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole run 'What does this project do?'
  git diff | tole run 'Write a commit message'
  tole run --last --allow 'write_file:docs/**' 'Now document it'")]
pub(super) struct Args {
    /// What to ask; piped input is added to it
    prompt: Vec<String>,
    #[command(flatten)]
    pick: Pick,
    /// Print {session, outcome, answer, usage, tool_calls}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.turn(global).map_err(as_failed_turn)
    }

    fn turn(self, global: &Global) -> Result {
        let mut host = Host::with_flags(global, self.flags)?;
        let one = OneTurn::new(self.json)?;
        let builder = host.assistant(&one.screen, &one.signals)?;
        let parts = [self.prompt.join(" "), piped_input()?];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.trim().is_empty()).collect();
        if parts.is_empty() {
            return Err(Failure::usage("the prompt is empty").hint("try: tole run 'your question'"));
        }
        let mut session = host.session(builder, &self.pick)?;
        one.take(&mut session, |session| session.send(host::prompt(parts.join("\n\n"))).map(drop))
    }
}

fn piped_input() -> Result<String> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let (reading, done) = mpsc::channel::<()>();
    thread::Builder::new().spawn(move || {
        if done.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout) {
            output::note(
                "Waiting for piped input on stdin to end; if there is none, add </dev/null",
            );
        }
    })?;
    let mut bytes = Vec::new();
    io::stdin().take(Prompt::TEXT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    drop(reading);
    if bytes.len() > Prompt::TEXT_BYTES_MAX {
        let limit = Prompt::TEXT_BYTES_MAX >> 20;
        return Err(Failure::usage(format!(
            "the piped input is larger than the limit of {limit} MiB"
        ))
        .hint("name the file in the prompt instead; the model reads it in pages"));
    }
    let (text, _, replaced) = encoding_rs::UTF_8.decode(&bytes);
    if replaced {
        output::warn("the piped input is not all UTF-8; the other bytes were replaced");
    }
    Ok(text.into_owned())
}
