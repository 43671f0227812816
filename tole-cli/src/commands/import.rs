use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::json;
use tole_import::{Error, Imported, Importer, Progress, Report};
use tole_terminal::{Style, safe_line};

use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

const EXAMPLES: &str = "\
The format is told from the content: tole's own export, OpenAI messages, a session of pi, Claude
Code or Codex, or the conversations.json of a ChatGPT export. No imported call is ever run.

Examples:
  tole import rollout.jsonl --name old   Then `tole chat --session old` continues it
  tole import conversations.json         A session for each conversation
  gunzip -c work.jsonl.gz | tole import -";

const BAR_CELLS_MAX: usize = 30;

/// Import tole's export or another tool's log
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The file, or - for piped input
    file: PathBuf,
    /// Name the session; further conversations of the file get NAME-2, NAME-3 and so on
    #[arg(long)]
    name: Option<String>,
    /// Print {session, format, sessions, skipped, lost}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        // An import needs no model, but the key that a command gives is a secret too.
        let _ = assistant.client(None);
        let mut bar = Bar::new();
        let importer = Importer::new(assistant.sessions().for_new()?)
            .beside(&assistant.sessions().reachable())
            .secrets(assistant.settings().secrets().clone())
            .on_progress(move |progress| bar.show(progress));
        let importer = self.name.iter().fold(importer, Importer::name);
        let imported = open(&self.file).map_err(Error::Read).and_then(|file| importer.run(file));
        let report = imported.map_err(|error| explain(error, &self.file))?;

        let mut fields = json!(report);
        fields["session"] = json!(report.sessions.first().map(|first| first.id));
        let told = match self.json {
            false => self.tell(&report),
            true if report.lost.is_empty() => output::json(&fields),
            true => Ok(()),
        };
        if report.lost.is_empty() {
            told?;
            return Ok(Exit::Done);
        }
        let lost: Vec<_> =
            report.lost.iter().map(|(what, count)| format!("{what}: {count}")).collect();
        let path = self.file.display();
        Err(CliError::new(format!(
            "{path}: the import is not complete; it lacks {}",
            lost.join("; ")
        ))
        .hint("the rest was imported; keep the file, which still holds all of it")
        .with_json(fields))
    }

    fn tell(&self, report: &Report) -> io::Result<()> {
        for (what, count) in &report.skipped {
            output::note(format!("Skipped {what}: {count}"));
        }
        for Imported { id, name, title, entries, is_new, .. } in &report.sessions {
            let name = name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            let title = title.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
            let line = if *is_new {
                format!("Imported {id}{name}, {entries} entries from {}{title}", report.format)
            } else {
                format!("Already here as {id}{name}{title}")
            };
            output::line(safe_line(&line))?;
        }
        match report.sessions.as_slice() {
            [only] if self.name.is_some() && self.name != only.name => output::note(format!(
                "Its name is unchanged; `tole rename {} NAME` changes it.",
                only.id.short()
            )),
            [only] => {
                output::note(format!("Continue with `tole chat --session {}`.", only.id.short()))
            }
            _ => {}
        }
        Ok(())
    }
}

/// An import reads its file more than once, so a pipe is first copied to a private, nameless file.
fn open(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn io::Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ if fs::metadata(path)?.is_file() => return File::open(path),
        _ => Box::new(File::open(path)?),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy)?;
    Ok(copy)
}

fn explain(error: Error, path: &Path) -> CliError {
    let failed = CliError::new(format!("{}: {error}", path.display()));
    match error {
        Error::Session(error) => error.into(),
        Error::Read(_) => failed.hint("give the path of one file, or - for piped input"),
        Error::Encoding { .. } | Error::TooLong { .. } => failed,
        Error::BadExport { .. } => {
            failed.hint("nothing was imported; make the export again with `tole export`")
        }
        _ => failed.hint("nothing was imported; `tole import --help` lists the formats"),
    }
}

/// A progress bar on a terminal's stderr, which erases itself when dropped.
struct Bar {
    /// `None` without a terminal.
    cells: Option<usize>,
    percent: Option<u64>,
}

impl Bar {
    /// What stands around the cells.
    const FRAME: &str = "Importing [] 100% ";

    fn new() -> Self {
        let room = Style::stderr().width().and_then(|width| width.checked_sub(Self::FRAME.len()));
        Self { cells: room.map(|room| room.min(BAR_CELLS_MAX)), percent: None }
    }

    fn show(&mut self, progress: Progress) {
        let Some(cells) = self.cells else { return };
        let percent = progress.done_bytes.saturating_mul(100) / progress.total_bytes.max(1);
        if self.percent.replace(percent) != Some(percent) {
            let done = "#".repeat(cells * percent as usize / 100);
            let line = format!("\rImporting [{done:-<cells$}] {percent:>3}%");
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some(cells) = self.cells.filter(|_| self.percent.is_some()) {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(cells + Self::FRAME.len() - 1));
        }
    }
}
