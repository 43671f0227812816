use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use serde_json::json;
use tole::{
    Assistant,
    sessions::{Checkpoint, SinceCheckpoint},
};
use tole_terminal::{Style, safe_line};

use super::printing::{buffered, conclude, count};
use crate::{
    error::{CliError, Exit, Result},
    output,
};

/// Two million sessions.
const FILE_BYTES_MAX: u64 = 256 << 20;

/// Print every session's head, to keep elsewhere for `tole verify --checkpoint`
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole checkpoint > heads.txt
  tole verify --checkpoint heads.txt")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let checkpoint = assistant.sessions().checkpoint();
        let home = &assistant.settings().folders().data;
        if !home.exists() {
            output::warn(format!("there is no home at {}", home.display()));
        }
        let mut out = buffered();
        write!(out, "{}", checkpoint.found).and_then(|()| out.flush())?;
        conclude(checkpoint.missing)
    }
}

pub(super) fn verify(assistant: &Assistant, file: &Path, json: bool) -> Result {
    let unreadable = |error| CliError::usage(format!("cannot read {}: {error}", file.display()));
    let checkpoint: Checkpoint =
        read(file).map_err(unreadable)?.parse().map_err(CliError::usage)?;
    let style = Style::stdout();
    let mut reports = Vec::new();
    let mut broken = 0;
    for (id, since) in assistant.sessions().verify_since(&checkpoint)? {
        let (report, line) = match since {
            SinceCheckpoint::Broken(cause) => {
                broken += 1;
                let line = format!("{}  {}", style.red("broken"), safe_line(&cause));
                (json!({"session": id, "sound": false, "error": cause}), Some(line))
            }
            SinceCheckpoint::Erased(at) => {
                let line = format!("{}  at {}", style.yellow("erased"), safe_line(&at));
                (json!({"session": id, "sound": true, "erased_at": at}), Some(line))
            }
            _ => (json!({"session": id, "sound": true}), None),
        };
        reports.push(report);
        if let Some(line) = line.filter(|_| !json) {
            // The exit code is the answer, so a reader that has left does not stop the check.
            let _ = output::line(format!("{}  {line}", id.short()));
        }
    }
    let printed = if json { output::json(&reports) } else { Ok(()) };
    let checked = count(reports.len() as u64, "session", "sessions");
    if broken > 0 {
        let error = CliError::new(format!("{broken} of {checked} no longer hold what they did"));
        return Ok(error.hint("restore them from a backup").report(false));
    }
    printed?;
    output::note(format!("{checked} checked against the checkpoint, none broken"));
    Ok(Exit::Done)
}

fn read(file: &Path) -> io::Result<String> {
    let source: Box<dyn Read> =
        if file.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    if source.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES_MAX {
        return Err(io::Error::other("it is larger than the limit of 256 MiB"));
    }
    Ok(tole_os::decode_text(&bytes)?)
}
