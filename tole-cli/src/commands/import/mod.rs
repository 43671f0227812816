mod files;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde_json::json;
use tole::Assistant;
use tole_core::SessionId;
use tole_import::{Error, Imported, Importer, Report};
use tole_terminal::safe_line;

use crate::bar::Bar;
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

const EXAMPLES: &str = "\
The format is told from the content: tole's own export, OpenAI messages, a session of pi, Claude
Code, Codex or Gemini CLI, or an export of ChatGPT, Claude.ai, opencode or llm. No imported call is ever run.

Examples:
  tole import rollout.jsonl --name old   Then `tole chat --session old` continues it
  tole import conversations.json         A session for each conversation
  tole import ~/.claude/projects         Every log in a folder
  gunzip -c work.jsonl.gz | tole import -";

/// Import tole's export or another tool's log
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Files and folders, or - for piped input
    #[arg(required = true)]
    path: Vec<PathBuf>,
    /// Name the session; further conversations of the file get NAME-2, NAME-3 and so on
    #[arg(long)]
    name: Option<String>,
    /// Print {session, format, sessions, skipped, lost}; for several files, {sessions, files, skipped_files}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        // An import needs no model, but the key that a command gives is a secret too.
        let _ = assistant.client(None);
        match &self.path[..] {
            [file] if !file.is_dir() => self.one(&assistant, file),
            _ if self.name.is_some() => Err(CliError::usage("--name goes with one file")),
            _ => self.several(&assistant),
        }
    }

    fn import(
        &self,
        assistant: &Assistant,
        path: &Path,
        erased: &[SessionId],
    ) -> Result<std::result::Result<Report, Error>> {
        let mut bar = Bar::new("Importing");
        let importer = Importer::new(assistant.sessions().for_new()?)
            .beside(&assistant.sessions().reachable())
            .secrets(assistant.settings().secrets().clone())
            .skip_erased(erased.iter().copied())
            .on_progress(move |progress| bar.show(progress.done_bytes, progress.total_bytes));
        let importer = self.name.iter().fold(importer, Importer::name);
        Ok(open(path).map_err(Error::Read).and_then(|file| importer.run(file)))
    }

    /// A folder holds more than logs, so a file in one that is no log is no failure.
    fn several(&self, assistant: &Assistant) -> Result {
        let mut sessions = Vec::new();
        let mut files = Vec::new();
        let mut skipped = Vec::new();
        let mut is_whole = true;
        // A folder is imported again and again, which must not undo `tole rm`.
        let mut erased = Vec::new();
        for store in assistant.sessions().reachable() {
            let removals = store.removals()?.into_iter();
            erased.extend(removals.filter(|gone| gone.moved_to.is_none()).map(|gone| gone.id));
        }
        for found in files::find(&self.path) {
            let (path, is_named, imported) = match found {
                Ok(file) => {
                    let erased = if file.is_named { &[] } else { &erased[..] };
                    (file.path.clone(), file.is_named, self.import(assistant, &file.path, erased)?)
                }
                Err((folder, error)) => (folder, true, Err(Error::Read(error))),
            };
            let shown = path.display().to_string();
            match imported {
                Ok(report) => {
                    for (what, count) in &report.lost {
                        is_whole = false;
                        output::warn(format!("{shown}: the import lacks {what}: {count}"));
                    }
                    let Report { format, skipped, lost, .. } = &report;
                    files.push(
                        json!({"path": shown, "format": format, "skipped": skipped, "lost": lost}),
                    );
                    sessions.extend(report.sessions);
                }
                Err(Error::Session(error @ tole_core::Error::Storage(_))) => {
                    return Err(error.into());
                }
                Err(error) => {
                    let is_log =
                        path.extension().is_some_and(|end| end == "json" || end == "jsonl")
                            && !matches!(error, Error::UnknownFormat | Error::Empty { .. });
                    is_whole &= !is_named && !is_log;
                    let cause = match error {
                        Error::UnknownFormat => "it is in no format that tole reads".to_owned(),
                        error => error.to_string(),
                    };
                    output::note(format!("Skipped {shown}: {cause}"));
                    skipped.push(json!({"path": shown, "cause": cause}));
                }
            }
        }
        let new = sessions.iter().filter(|session| session.is_new).count();
        if self.json {
            output::json(&json!({"sessions": sessions, "files": files, "skipped_files": skipped}))?;
        } else {
            let grown = sessions.iter().filter(|session| session.entries > 0).count() - new;
            let known = sessions.len() - new - grown;
            output::line(format!(
                "Sessions: {new} new, {grown} grown, {known} already here. Files: {} read, {} skipped.",
                files.len(),
                skipped.len()
            ))?;
        }
        Ok(if is_whole && !sessions.is_empty() { Exit::Done } else { Exit::Failed })
    }

    fn one(&self, assistant: &Assistant, file: &Path) -> Result {
        let report = self.import(assistant, file, &[])?.map_err(|error| explain(error, file))?;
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
        let path = file.display();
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
            } else if *entries > 0 {
                format!("Added {entries} entries to {id}{name}{title}")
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
        Error::Read(_) => failed.hint("give the path of a file or a folder, or - for piped input"),
        Error::Encoding { .. } | Error::TooLong { .. } => failed,
        Error::BadExport { .. } => {
            failed.hint("nothing was imported; make the export again with `tole export`")
        }
        _ => failed.hint("nothing was imported; `tole import --help` lists the formats"),
    }
}
