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

/// Write a flow as a plain Python program, or a worker that runs it on an engine
#[derive(clap::Args)]
#[command(after_help = "\
A file that you edited is never overwritten: the new version goes beside it, as NAME.new.

Examples:
  tole flow emit reminders --runtime temporal
  python3 reminders/runtime/temporal/worker.py serve")]
pub(super) struct Args {
    /// A pipeline.yaml, its folder, or the name of a saved flow
    file: PathBuf,
    /// Where it is to run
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
    DbosTs,
    Cloudflare,
    Inngest,
    Python,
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
            Engine::DbosTs => Runtime::DbosTs,
            Engine::Cloudflare => Runtime::Cloudflare,
            Engine::Inngest => Runtime::Inngest,
            Engine::Python => Runtime::Python,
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
        output::note(next_step(runtime, &folder));
        if !cfg!(feature = "postgres") && runtime != Runtime::Python {
            output::note("Its workers need a tole that is built with the feature `postgres`.");
        }
        Ok(Exit::Done)
    }
}

fn next_step(runtime: Runtime, folder: &Path) -> String {
    let folder = folder.display();
    let typescript =
        format!("Next: npm install --prefix {folder}; npx tsx {folder}/worker.ts serve");
    match runtime {
        Runtime::Python => format!(
            "Run it with: python3 {folder}/main.py 'INPUT'. It has no record, no gate and no \
             recovery: it makes every call unasked, and after a crash repeats them."
        ),
        Runtime::Temporal | Runtime::Dbos => format!(
            "Next: pip install -r {folder}/requirements.txt; python3 {folder}/worker.py serve"
        ),
        Runtime::Cloudflare => {
            format!(
                "{typescript}; and `npx wrangler dev` in that folder, both with TOLE_BRIDGE_TOKEN"
            )
        }
        _ => typescript,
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
