//! Runs the real binary in a scratch home and workspace, against a loopback model.
#![allow(dead_code, unreachable_pub)]

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;
use tole_mock::{Mock, Response};

/// The stores of a default build.
pub const STORES: [&str; 2] = ["jsonl", "sqlite"];
/// A made-up key, which every run is given.
pub const KEY: &str = "sk-made-up-4f9a1c77e2";

/// The binary under test. `TOLE_TEST_BIN` names another, such as an earlier release.
pub fn binary() -> &'static str {
    static CHOSEN: LazyLock<Option<String>> = LazyLock::new(|| env::var("TOLE_TEST_BIN").ok());
    CHOSEN.as_deref().unwrap_or(env!("CARGO_BIN_EXE_tole"))
}

pub struct World {
    pub mock: Mock,
    pub home: PathBuf,
    pub work: PathBuf,
    pub store: String,
    /// Further variables for every run.
    pub env: Vec<(String, String)>,
    root: TempDir,
}

impl World {
    /// A world whose model gives these replies in order.
    pub fn new(store: &str, script: impl IntoIterator<Item = Response>) -> Self {
        Self::with_mock(store, Mock::script(script))
    }

    pub fn with_mock(store: &str, mock: Mock) -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().canonicalize().unwrap();
        let home = path.join("home");
        let work = path.join("work");
        fs::create_dir(&work).unwrap();
        Self { mock, home, work, store: store.to_owned(), env: Vec::new(), root }
    }

    /// The folder above the home and the workspace. It is also `$HOME`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Gives `command` this world's workspace and an environment that holds nothing else.
    pub fn enter(&self, command: &mut Command) {
        command.current_dir(&self.work).env_clear();
        command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "SYSTEMROOT"));
        command
            .env("HOME", self.root())
            .env("TOLE_HOME", &self.home)
            .env("TOLE_STORE", &self.store);
        command
            .env("TOLE_BASE_URL", self.mock.url())
            .env("TOLE_MODEL", "m")
            .env("TOLE_API_KEY", KEY);
        command.envs(self.env.iter().cloned());
    }

    /// `tole ARGS`, with piped output and no terminal, even when the tests have one.
    pub fn tole(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        self.enter(&mut command);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        detach(&mut command);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.tole(args).spawn().unwrap())
    }

    /// Runs with `input` on stdin.
    pub fn pipe(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.tole(args).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        thread::spawn(move || stdin.write_all(&input));
        Ran::of(child)
    }

    /// The entries of a session, from `tole log --json`.
    pub fn entries(&self, session: &str) -> Vec<Value> {
        let log = self.run(&["log", session, "--json"]).ok().stdout;
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The rows of `tole sql --json`.
    pub fn sql(&self, query: &str) -> Value {
        self.run(&["sql", query, "--json"]).ok().json()
    }

    /// Writes a file of the workspace.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// A file of the workspace, or `None`.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.work.join(path)).ok()
    }

    pub fn config(&self, toml: impl AsRef<[u8]>) {
        fs::create_dir_all(&self.home).unwrap();
        fs::write(self.home.join("config.toml"), toml).unwrap();
    }

    /// The files under the home that hold `text`.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let mut todo = vec![self.home.clone()];
        let mut found = Vec::new();
        while let Some(path) = todo.pop() {
            if path.is_dir() {
                todo.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(text) {
                found.push(path);
            }
        }
        found
    }
}

/// Runs a script in the world, as the person would outside tole, and returns its output.
pub fn sh(world: &World, script: &str) -> String {
    let mut sh = Command::new("sh");
    world.enter(&mut sh);
    let output = sh.args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Takes the controlling terminal away, so that tole has nobody to ask. It also undoes what `nohup`
/// or a shell's `&` does to signals, which tole would inherit from the tests.
#[allow(unsafe_code)]
pub fn detach(command: &mut Command) {
    #[cfg(unix)]
    // SAFETY: these are plain system calls, which are safe between fork and exec.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(rustix::process::setsid().map(drop)?)
        });
    }
}

/// A finished run.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// Its standard output must hold `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Waits for something that must happen. The limit only keeps a failure from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Whether `program` is on the PATH. If not, the test is skipped, or in CI fails.
pub fn installed(program: &str) -> bool {
    tole_mock::program(program).is_some()
}
