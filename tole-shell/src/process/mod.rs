//! Running a child that cannot wait for a person, flood the memory or outlive its host.

mod capture;
mod running;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod tree;

use std::{
    ffi::{OsStr, OsString},
    fmt,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use running::Reader;
pub use running::Running;
use serde::{Deserialize, Serialize};
use tole_core::Cancel;
pub(crate) use tree::Tree;

use crate::{Boundary, Confinement, sandbox};

/// No pager, editor, prompt or colour. Git takes an editor's success as "keep the message".
const UNATTENDED: [(&str, &str); 14] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "false"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GH_TELEMETRY", "0"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
    ("VISUAL", "false"),
];
/// These would undo that, or make a command mean something other than what was judged.
const DROPPED: [&str; 13] = [
    "BASHOPTS",
    "BASH_ENV",
    "CDPATH",
    "CLICOLOR_FORCE",
    "GH_EDITOR",
    "GH_FORCE_TTY",
    "GH_PAGER",
    "GH_REPO",
    "GIT_SEQUENCE_EDITOR",
    "GLOBIGNORE",
    "MANPAGER",
    "POSIXLY_CORRECT",
    "SHELLOPTS",
];

/// A child to run. It has no terminal, pager or editor and none of the hidden variables, and it
/// dies with its host, even after `kill -9`.
///
/// ```
/// # #[cfg(unix)] {
/// use tole_core::Cancel;
/// use tole_shell::{Boundary, Confinement, Program};
///
/// let sort = Program::new("sort").stdin_bytes("b\na\n").confine(Confinement::ReadOnly);
/// let finished = sort.run(&Boundary::new(), ".".as_ref(), &Cancel::new())?;
/// assert!(finished.succeeded());
/// assert_eq!(finished.stdout, "a\nb\n");
/// # }
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    name: OsString,
    args: Vec<OsString>,
    cwd: PathBuf,
    env: Vec<(OsString, Option<OsString>)>,
    stdin: Option<Vec<u8>>,
    timeout: Duration,
    confinement: Confinement,
    merged: bool,
    output_bytes_max: usize,
    keep_background: bool,
}

/// Variables and input are left out, as they may hold credentials.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Program {
    /// A program, by its path or its name on the `PATH`. By default it runs in the workspace,
    /// unconfined, with empty input, for two minutes at most, and 1 MiB of each output is kept.
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        Self {
            name: name.as_ref().to_owned(),
            args: Vec::new(),
            cwd: PathBuf::new(),
            env: Vec::new(),
            stdin: None,
            timeout: Duration::from_secs(120),
            confinement: Confinement::None,
            merged: false,
            output_bytes_max: 1 << 20,
            keep_background: false,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Runs it in this folder, which may be relative to the workspace.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..self }
    }

    /// Sets a variable, even one that would not be inherited.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    /// Keeps a variable from this child.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    /// Gives it input.
    pub fn stdin_bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(bytes.into()), ..self }
    }

    /// Ends it after this long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Restricts where it may write, if the system [can](crate::sandbox_status).
    pub fn confine(self, confinement: Confinement) -> Self {
        Self { confinement, ..self }
    }

    /// Puts its error output into [`Finished::stdout`], in the order written.
    pub(crate) fn merge_output(self) -> Self {
        Self { merged: true, ..self }
    }

    /// Keeps this much of each output: half from its start, half from its end.
    pub fn output_bytes_max(self, output_bytes_max: usize) -> Self {
        Self { output_bytes_max, ..self }
    }

    /// Lets what it starts in the background run for as long as the [`Boundary`] lives.
    pub(crate) fn keep_background(self) -> Self {
        Self { keep_background: true, ..self }
    }

    /// Runs it to its end. An error means that it did not start; a program that is not installed
    /// gives [`io::ErrorKind::NotFound`].
    pub fn run(
        &self,
        boundary: &Boundary,
        workspace: &Path,
        cancel: &Cancel,
    ) -> io::Result<Finished> {
        let (mut command, sandboxed) = self.command(boundary, workspace)?;
        let capture = || {
            let (pipe, writer) = io::pipe()?;
            io::Result::Ok((Reader::start(pipe, self.output_bytes_max)?, writer))
        };
        let (stdout, writer) = capture()?;
        let (stderr, error_writer) = if self.merged {
            (None, writer.try_clone()?)
        } else {
            capture().map(|(reader, writer)| (Some(reader), writer))?
        };
        command.stdin(Stdio::null()).stdout(writer).stderr(error_writer);
        if let Some(bytes) = self.stdin.clone() {
            let (pipe, mut writer) = io::pipe()?;
            command.stdin(pipe);
            // A child is free not to read its input.
            thread::Builder::new().spawn(move || drop(writer.write_all(&bytes)))?;
        }
        let mut running = Running::new(Tree::spawn(command)?, sandboxed);
        // The status is lost only where the host ignores SIGCHLD.
        let exit = running.wait(self.timeout, cancel).unwrap_or(Exit::Code(-1));
        let tree = running.tree;
        let background = self.keep_background && matches!(exit, Exit::Code(_)) && tree.is_alive();
        if background {
            let kept = &mut boundary.leftovers().background;
            kept.retain(Tree::is_alive);
            kept.push(tree);
        } else {
            drop(tree);
        }
        let (stdout, stdout_left_out) = stdout.finish(background);
        let (stderr, stderr_left_out) = stderr.map(|r| r.finish(background)).unwrap_or_default();
        let left_out_bytes = stdout_left_out + stderr_left_out;
        Ok(Finished { exit, stdout, stderr, left_out_bytes, sandboxed, background })
    }

    /// Starts it with all three streams piped, for a conversation. The timeout, the input and the
    /// settings for output do not apply.
    pub fn spawn(&self, boundary: &Boundary, workspace: &Path) -> io::Result<Running> {
        let (mut command, sandboxed) = self.command(boundary, workspace)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(Running::new(Tree::spawn(command)?, sandboxed))
    }

    fn command(&self, boundary: &Boundary, workspace: &Path) -> io::Result<(Command, bool)> {
        let cwd = workspace.join(&self.cwd);
        if !cwd.is_dir() {
            let message = format!("the folder {} does not exist", cwd.display());
            return Err(io::Error::new(io::ErrorKind::NotADirectory, message));
        }
        let mut command = Command::new(&self.name);
        command.args(&self.args).current_dir(cwd).envs(UNATTENDED).env_remove("PWD");
        for name in boundary.hidden().chain(DROPPED) {
            command.env_remove(name);
        }
        let sandboxed = sandbox::confine(&mut command, self.confinement, boundary, workspace)?;
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok((command, sandboxed))
    }
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exit {
    /// By itself, with this code.
    Code(i32),
    /// By a signal that tole did not send.
    Signal(i32),
    /// It ran out of time.
    TimedOut,
    /// The turn was cancelled.
    Cancelled,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("interrupted"),
        }
    }
}

/// What a child left behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its output. Bytes that are not UTF-8 are replaced, and a line marks what was left out.
    pub stdout: String,
    /// Its error output, in the same way. Empty if the two were merged.
    pub stderr: String,
    /// How much of both was left out.
    pub left_out_bytes: u64,
    /// Whether it was held to its [`Confinement`].
    pub sandboxed: bool,
    /// Whether something that it started is still running.
    pub background: bool,
}

impl Finished {
    /// Whether it exited with code 0.
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}
