use std::{
    env,
    io::{self, IsTerminal, Read},
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use tole::{Chat, Input, Pick, Schema};
use tole_core::Prompt;

use super::{
    flow::values,
    turn::{OneTurn, ScriptFlags},
};
use crate::{
    error::{CliError, Result},
    flags::{Global, PickFlags, TurnFlags},
    output,
};

const SILENCE: Duration = Duration::from_secs(1);

/// Take one turn and print the answer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole run 'What does this project do?'
  git diff | tole run 'Write a commit message'
  tole run --file receipt.png --schema @receipt.json 'Read this receipt'
  tole run --last --allow 'write_file:docs/**' 'Now document it'")]
pub(super) struct Args {
    /// What to ask; piped input is added to it, and @PATH attaches a file
    prompt: Vec<String>,
    #[command(flatten)]
    pick: PickFlags,
    /// Attach a text file, a PDF, docx or xlsx, or an image
    #[arg(long, short, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Answer in JSON that fits this JSON Schema: its text, or @FILE
    #[arg(long, value_name = "JSON")]
    schema: Option<String>,
    #[command(flatten)]
    script: ScriptFlags,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.turn(global).map_err(|error| self.script.as_failed_turn(error))
    }

    fn turn(&self, global: &Global) -> Result {
        let one = OneTurn::new(self.script)?;
        let assistant = one.wire(self.flags.assistant(global)?);
        let schema = self.schema.as_deref().map(read_schema).transpose()?;
        let prompt = self.prompt.join(" ");
        let piped = piped_input()?;
        if prompt.trim().is_empty() && piped.trim().is_empty() && self.file.is_empty() {
            return Err(
                CliError::usage("the prompt is empty").hint("try: tole run 'your question'")
            );
        }
        let mut chat = Chat::draft(&assistant, self.pick.pick(Pick::Last)?)?;

        // A flag's path starts from the current folder, which need not be the workspace.
        let here = env::current_dir().ok().filter(|here| here != chat.session().workspace());
        let files = self.file.iter().map(|file| here.clone().unwrap_or_default().join(file));
        let input = files.fold(Input::scripted(prompt).followed_by(piped), Input::file);
        let input = schema.into_iter().fold(input, Input::schema);
        one.take(&mut chat, |chat| chat.send(input))
    }
}

fn read_schema(given: &str) -> Result<Schema> {
    Schema::new(values::read("--schema", given)?)
        .map_err(|error| CliError::usage(format!("--schema is not a JSON Schema: {error}")))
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
        return Err(CliError::usage(format!(
            "the piped input is larger than the limit of {limit} MiB"
        ))
        .hint("name the file in the prompt instead; the model reads it in pages"));
    }
    tole_os::decode_text(&bytes).map_err(|error| {
        CliError::usage(format!("cannot read the piped input: {error}; nothing was sent"))
            .hint("attach an image with --file, or convert text with `iconv -t UTF-8`")
    })
}
