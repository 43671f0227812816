use std::{
    io,
    path::{Path, PathBuf},
};

use serde_json::json;
use tole_flow::{Change, FileChange, Runtime};
use tole_terminal::safe_line;

use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
};

/// Write a worker that runs a flow on Temporal or DBOS
#[derive(clap::Args)]
#[command(after_help = "\
A file that you edited is never overwritten: the new version goes beside it, as NAME.new.

Examples:
  tole flow emit reminders --runtime temporal
  python3 reminders/runtime/temporal/worker.py serve")]
pub(super) struct Args {
    /// A pipeline.yaml, its folder, or the name of a saved flow
    file: PathBuf,
    /// The engine
    #[arg(long, ignore_case = true)]
    runtime: Engine,
    /// Where to write [default: runtime/RUNTIME beside the pipeline]
    #[arg(long, short, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print {folder, files}
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    Temporal,
    Dbos,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let flow = global.assistant()?.flows().load(&self.file)?;
        for problem in flow.warnings() {
            output::note(format!("{}:{problem}", flow.path().display()));
        }
        let runtime = match self.runtime {
            Engine::Temporal => Runtime::Temporal,
            Engine::Dbos => Runtime::Dbos,
        };
        let beside = || flow.path().with_file_name("runtime").join(runtime.to_string());
        let folder = self.out.unwrap_or_else(beside);
        let files = flow.emit(runtime, &folder)?;
        if self.json {
            output::json(&json!({"folder": folder.to_string_lossy(), "files": files}))?;
        } else {
            list(&folder, &files)?;
        }
        warn_of_edits(&folder, &files);
        let within = |name| folder.join(name).display().to_string();
        let requirements = within("requirements.txt");
        let worker = within("worker.py");
        output::note(format!("Next: pip install -r {requirements}; python3 {worker} serve"));
        if !cfg!(feature = "postgres") {
            output::note("Its workers need a tole that is built with the feature `postgres`.");
        }
        Ok(Exit::Done)
    }
}

pub(super) fn list(folder: &Path, files: &[FileChange]) -> io::Result<()> {
    files.iter().try_for_each(|FileChange { path, change, .. }| {
        output::line(format!("{change:<9}  {}", safe_line(&folder.join(path).to_string_lossy())))
    })
}

pub(super) fn warn_of_edits(folder: &Path, files: &[FileChange]) {
    for FileChange { path, .. } in files.iter().filter(|file| file.change == Change::Kept) {
        let new = format!("{path}.new");
        let is_written = |file: &FileChange| {
            file.path == new && !matches!(file.change, Change::Kept | Change::Removed)
        };
        let beside = files.iter().any(is_written).then(|| format!("; tole's version is in {new}"));
        let path = folder.join(path);
        let beside = beside.unwrap_or_default();
        output::warn(format!("{} was edited, and is left alone{beside}", path.display()));
    }
}
