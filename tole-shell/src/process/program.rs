//! Describing a child, and running it.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tole_core::{Cancel, Secrets, text::Clipper};

use super::{
    outcome::{Exit, Finished},
    reader::Reader,
    running::Running,
    tree::Tree,
};
use crate::{
    boundary::Boundary,
    sandbox::{self, Call, Confinement, Request, Sandbox},
};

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
    output_bytes_max: usize,
    follows_daemons: bool,
    request: Option<Request>,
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
            output_bytes_max: 1 << 20,
            follows_daemons: false,
            request: None,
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

    /// Restricts what it may read, write and reach, if the system [can](crate::sandbox_status).
    pub fn confine(self, confinement: Confinement) -> Self {
        Self { confinement, ..self }
    }

    /// Leaves the network open to a [`Confinement::ReadOnly`] child.
    pub fn keep_network(self) -> Self {
        self.request(Request { reader_needs_network: true, ..Request::default() })
    }

    /// Keeps this much of each output: half from its start, half from its end.
    pub fn output_bytes_max(self, output_bytes_max: usize) -> Self {
        Self { output_bytes_max, ..self }
    }

    /// Counts a descendant as its own even if that moves to a new session, as a daemon does.
    pub(crate) fn follow_daemons(self) -> Self {
        Self { follows_daemons: true, ..self }
    }

    /// Tells the sandbox what the command is, where that is more than its name and arguments say.
    pub(crate) fn request(self, request: Request) -> Self {
        Self { request: Some(request), ..self }
    }

    /// Hides no file from a [`Confinement::ReadOnly`] child, which spares the search for secret
    /// ones. It is for the host's own questions to git, whose output no model sees.
    #[doc(hidden)]
    pub fn trusted(self) -> Self {
        self.request(Request { is_trusted: true, ..Request::default() })
    }

    /// Runs it to its end. An error means that it did not start; a program that is not installed
    /// gives [`io::ErrorKind::NotFound`].
    pub fn run(
        &self,
        boundary: &Boundary,
        workspace: &Path,
        cancel: &Cancel,
    ) -> io::Result<Finished> {
        let (mut command, mut sandbox) = self.command(boundary, workspace)?;
        let captures = [(); 2].map(|()| Arc::new(Mutex::new(Clipper::new(self.output_bytes_max))));
        let read_into = |capture: &Arc<Mutex<Clipper>>| {
            let capture = Arc::clone(capture);
            Reader::start(move |bytes| capture.lock().push(bytes))
        };
        let (stdout_reader, stdout) = read_into(&captures[0])?;
        let (stderr_reader, stderr) = read_into(&captures[1])?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        if let Some(bytes) = self.stdin.clone() {
            let (pipe, mut writer) = io::pipe()?;
            command.stdin(pipe);
            // A child is free not to read its input.
            thread::Builder::new().spawn(move || drop(writer.write_all(&bytes)))?;
        }

        let mut running = self.launch(command, &mut sandbox)?;
        let exit = running.wait(self.timeout, cancel).unwrap_or(Exit::UNKNOWN);
        drop(running);
        stdout_reader.wait_for_end();
        stderr_reader.wait_for_end();
        let [stdout, stderr] = captures.map(|capture| capture.lock().clipped());
        Ok(Finished {
            exit,
            left_out_bytes: stdout.left_out_bytes + stderr.left_out_bytes,
            stdout: stdout.text,
            stderr: stderr.text,
            sandboxed: sandbox.is_some(),
        })
    }

    /// Starts a child whose output a person or a model will see. `secrets` first learns the values
    /// that it can reach. `sink` then gets both of its outputs, in the order written.
    pub(crate) fn start(
        &self,
        boundary: &Boundary,
        workspace: &Path,
        secrets: &Secrets,
        sink: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<Started> {
        let (mut command, mut sandbox) = self.command(boundary, workspace)?;
        match (&sandbox, &self.request) {
            (Some(sandbox), _) => sandbox.register_secrets(secrets),
            (None, Some(request)) => {
                sandbox::register_all_secrets(request, boundary, workspace, secrets);
            }
            (None, None) => {}
        }
        let (reader, writer) = Reader::start(sink)?;
        command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer);
        let running = self.launch(command, &mut sandbox)?;
        Ok(Started { running, reader, sandbox })
    }

    /// Starts it with all three streams piped, for a conversation. The timeout, the input and the
    /// settings for output do not apply.
    pub fn spawn(&self, boundary: &Boundary, workspace: &Path) -> io::Result<Running> {
        let (mut command, mut sandbox) = self.command(boundary, workspace)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.launch(command, &mut sandbox)
    }

    fn launch(&self, command: Command, sandbox: &mut Option<Sandbox>) -> io::Result<Running> {
        let git_guard = sandbox.as_mut().and_then(|sandbox| sandbox.git_guard.take());
        let tree = Tree::spawn(command, git_guard, self.follows_daemons)?;
        Ok(Running::new(tree, sandbox.is_some()))
    }

    fn command(
        &self,
        boundary: &Boundary,
        workspace: &Path,
    ) -> io::Result<(Command, Option<Sandbox>)> {
        let cwd = workspace.join(&self.cwd);
        if !cwd.is_dir() {
            let message = format!("the folder {} does not exist", cwd.display());
            return Err(io::Error::new(io::ErrorKind::NotADirectory, message));
        }
        let mut command = Command::new(&self.name);
        command.args(&self.args).current_dir(cwd).envs(UNATTENDED).env_remove("PWD");
        let request = self.request.clone().unwrap_or_else(|| {
            let words = [&self.name].into_iter().chain(&self.args);
            let words = words.map(|word| word.to_string_lossy().into_owned()).collect();
            Request { calls: vec![Call { words }], ..Request::default() }
        });
        let sandbox =
            Sandbox::confine(&mut command, self.confinement, &request, boundary, workspace)?;
        for name in boundary.hidden().chain(DROPPED) {
            command.env_remove(name);
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok((command, sandbox))
    }
}

/// A child from [`Program::start`].
pub(crate) struct Started {
    pub(crate) running: Running,
    pub(crate) reader: Reader,
    pub(crate) sandbox: Option<Sandbox>,
}
