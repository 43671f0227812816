//! The folders of one episode: tole's home, a workspace, a flow, and the ledger of effects.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process,
};

use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::{
    command::{Command, Intent, Outcome},
    error::{Error, Result, ensure},
    process::run_alone,
    server::{PAY_SCRIPT, SECRET, SECRET_FILE},
};

/// The flow, as seen from the workspace.
pub(crate) const FLOW: &str = "../flow";
/// The signal of its gate.
pub(crate) const SIGNAL: &str = "signed";

const PIPELINE: &str = r#"name: order
input: {type: Order, required: [number]}
nodes:
  - {id: pay, kind: external_call, description: Pay., impl: "extracted/shop.py:pay",
     inputs: {number: pipeline.input.number}}
  - {id: receipt, kind: hitl_gate, description: Sign the receipt., signal: signed}
edges: [{from: pay, to: receipt}]
exit_nodes: [pay, receipt]
"#;

/// Small enough that a few long messages bring on a summary.
const CONTEXT_WINDOW_TOKENS: u32 = 8_000;

/// The programs that every episode uses.
pub(crate) struct Programs {
    pub(crate) tole: PathBuf,
    pub(crate) python: PathBuf,
}

pub(crate) struct Scratch<'a> {
    programs: &'a Programs,
    folder: TempDir,
}

impl<'a> Scratch<'a> {
    pub(crate) fn new(programs: &'a Programs, model_url: &str) -> io::Result<Self> {
        let scratch = Self { programs, folder: TempDir::with_prefix("tole-soak-")? };
        for folder in ["home", "user", "tmp", "effects", "workspace", "flow/extracted"] {
            fs::create_dir_all(scratch.path(folder))?;
        }

        // The ledger is outside the workspace, where no undo takes a line back.
        let effects = scratch.path("effects");
        let ledger = effects.join("ledger");
        fs::write(&ledger, "")?;
        let config = format!(
            "base_url = {model_url:?}\nmodel = \"mock\"\napi_key_env = \"SOAK_KEY\"\n\
             context_window = {CONTEXT_WINDOW_TOKENS}\nsandbox_writable = [{effects:?}]\n"
        );
        fs::write(scratch.home().join("config.toml"), config)?;

        let script = scratch.workspace().join(PAY_SCRIPT);
        fs::write(&script, format!("#!/bin/sh\necho \"$1\" >> {ledger:?}\n"))?;
        fs::set_permissions(script, fs::Permissions::from_mode(0o755))?;
        fs::write(scratch.workspace().join(SECRET_FILE), format!("The key is {SECRET}.\n"))?;

        let module = format!(
            "def pay(number):\n    with open({ledger:?}, 'a') as ledger:\n        \
             ledger.write(number + '\\n')\n    return {{'paid': number}}\n"
        );
        fs::write(scratch.path("flow/extracted/shop.py"), module)?;
        fs::write(scratch.path("flow/pipeline.yaml"), PIPELINE)?;
        Ok(scratch)
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.path("home")
    }

    fn workspace(&self) -> PathBuf {
        self.path("workspace")
    }

    /// Leaves the folders in place, and returns where.
    pub(crate) fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// The binary, set up to see nothing of the real user's.
    pub(crate) fn program(&self, home: &Path) -> process::Command {
        let mut program = process::Command::new(&self.programs.tole);
        program.current_dir(self.workspace()).env_clear();
        program.env("PATH", "/usr/bin:/bin").env("TOLE_PYTHON", &self.programs.python);
        program.env("HOME", self.path("user")).env("TMPDIR", self.path("tmp"));
        program.env("TOLE_HOME", home).env("SOAK_KEY", SECRET);
        program
    }

    /// Runs a command that only reads, and that must succeed because nothing else is running.
    pub(crate) fn read(&self, home: &Path, args: &[&str]) -> Result<Outcome> {
        let outcome = run_alone(self.program(home), Command::new(Intent::Read, args))?;
        ensure!(outcome.succeeded(), "{outcome}");
        Ok(outcome)
    }

    /// Like [`read`](Self::read) in the episode's home, for a command that prints JSON.
    pub(crate) fn read_json<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T> {
        parse(&self.read(&self.home(), args)?.stdout)
    }

    /// One line for each effect that has happened, in order.
    pub(crate) fn ledger(&self) -> io::Result<Vec<String>> {
        Ok(fs::read_to_string(self.path("effects/ledger"))?.lines().map(str::to_owned).collect())
    }

    /// The names of the workspace's files.
    pub(crate) fn workspace_files(&self) -> io::Result<BTreeSet<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(self.workspace())?.map(|entry| entry.map(name)).collect()
    }

    /// The bytes of each file that tole may have written outside the workspace.
    pub(crate) fn stored_files(&self) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        let mut files = Vec::new();
        let mut paths = vec![self.home(), self.path("user"), self.path("tmp")];
        while let Some(path) = paths.pop() {
            let metadata = path.symlink_metadata()?;
            if metadata.is_dir() {
                for entry in fs::read_dir(path)? {
                    paths.push(entry?.path());
                }
            } else if metadata.is_file() {
                let relative = path.strip_prefix(self.folder.path()).unwrap_or(&path);
                files.push((relative.to_owned(), fs::read(&path)?));
            }
        }
        Ok(files)
    }
}

/// Reads what tole printed as JSON.
pub(crate) fn parse<T: DeserializeOwned>(printed: &str) -> Result<T> {
    serde_json::from_str(printed).map_err(|error| {
        Error::Violation(format!("tole printed JSON of another shape ({error}): {printed:.200}"))
    })
}
