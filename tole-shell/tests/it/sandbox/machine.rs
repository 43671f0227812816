//! A scratch home with fake secrets, in a process of its own for each level and user.

use std::{
    env, fs, io,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::json;
use tole_core::{
    Answer, CallReport, Event, MemoryStore, Policy, Question, Reply, ScriptedProvider, Session,
};
use tole_shell::{
    Boundary, Jobs, RunCommand, SandboxLevel, SandboxStatus, sandbox_level, sandbox_status,
};

pub(super) const SSH_KEY: &str = "b3BlbnNzaC1rZXktdjEAAAAAfake0key0for0tests";
pub(super) const DOTENV_VALUE: &str = "dotenv-4f9a1c77e2";
pub(super) const VARIABLE_VALUE: &str = "variable-8d02b6e1c3";
pub(super) const NPM_TOKEN: &str = "npm-51c7e09ab4";
const ROOT: &str = "SANDBOX_TEST_ROOT";
const NOBODY: u32 = 65534;

/// A home folder that holds the workspace `work`, tole's own folder `.tole`, and `outside`.
pub(super) struct Machine {
    pub(super) home: PathBuf,
    pub(super) work: PathBuf,
    pub(super) boundary: Boundary,
    pub(super) jobs: Jobs,
    pub(super) level: SandboxLevel,
}

/// What came of some commands in one session.
#[derive(Debug, Default)]
pub(super) struct Ran {
    pub(super) calls: Vec<CallReport>,
    pub(super) questions: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) progress: String,
}

/// Runs the calling test again for each level and user, and `test` in each of those runs.
pub(super) fn everywhere(test: impl FnOnce(Machine)) {
    everywhere_in("/var/tmp", test);
}

pub(super) fn everywhere_in(parent: &str, test: impl FnOnce(Machine)) {
    if let Some(root) = env::var_os(ROOT) {
        return test(Machine::new(Path::new(&root)));
    }
    if sandbox_status() != SandboxStatus::Enforced {
        return tole_mock::skip(sandbox_status());
    }
    let name = thread::current().name().unwrap().to_owned();
    let is_root = rustix::process::geteuid().is_root();
    for user in [None].into_iter().chain(is_root.then_some(Some(NOBODY))) {
        for has_namespaces in [true, false] {
            let root = tempfile::tempdir_in(parent).unwrap();
            chown(root.path(), user, user).unwrap();
            let mut run = Command::new("/proc/self/exe");
            run.args(["--exact", &name, "--nocapture"]).current_dir("/").env_clear();
            run.env(ROOT, root.path()).env("HOME", root.path().join("home"));
            run.env("PATH", "/usr/local/bin:/usr/bin:/bin")
                .envs(env::var("CI").map(|ci| ("CI", ci)));
            run.env("AWS_SECRET_ACCESS_KEY", VARIABLE_VALUE).env("GH_TOKEN", "gh-77c1d0aa95");
            run.env("XDG_CACHE_HOME", root.path().join("home/caches"));
            if let Some(user) = user {
                run.uid(user).gid(user);
            }
            if !has_namespaces {
                forbid_namespaces(&mut run);
            }
            let output = run.output().unwrap();
            let text =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            let passed = output.status.success() && text.contains("1 passed");
            assert!(passed, "user {user:?}, namespaces {has_namespaces}:\n{text}");
        }
    }
}

/// Makes `unshare` fail, as it does in a container.
#[allow(unsafe_code)]
fn forbid_namespaces(command: &mut Command) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_unshare as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    command.env("SANDBOX_TEST_LANDLOCK", "1");
    // SAFETY: between fork and exec this only makes system calls, on data that it owns.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        });
    }
}

impl Machine {
    fn new(root: &Path) -> Self {
        let home = root.canonicalize().unwrap().join("home");
        let boundary = Boundary::new().protect(home.join(".tole")).snapshots();
        let machine = Self {
            work: home.join("work"),
            home,
            boundary,
            jobs: Jobs::new(),
            level: sandbox_level(),
        };
        fs::create_dir_all(&machine.work).unwrap();
        let unshare = Command::new("unshare").args(["-Urm", "true"]).output();
        if env::var_os("SANDBOX_TEST_LANDLOCK").is_some() {
            assert_eq!(machine.level, SandboxLevel::Landlock);
        } else if unshare.is_ok_and(|output| output.status.success()) {
            assert_eq!(machine.level, SandboxLevel::Namespaces);
        }
        let key = format!("-----BEGIN PRIVATE KEY-----\n{SSH_KEY}\n-----END PRIVATE KEY-----\n");
        machine.put("../.ssh/id_ed25519", &key);
        machine.put("../.npmrc", &format!("//localhost/:_authToken={NPM_TOKEN}\n"));
        machine.put("../.tole/config.toml", "model = 'private'\n");
        machine.put("../.gitconfig", "[user]\nname = Test\nemail = t@example.com\n");
        machine.put("../outside/notes.txt", "text\n");
        machine.put(".env", &format!("PORT=3000\nAPI_KEY={DOTENV_VALUE}\n"));
        machine.put(".gitignore", ".env\n");
        machine.put("a.txt", "text\n");
        machine.sh("git init -qb main && git add . && git commit -qm start");
        machine
    }

    pub(super) fn has_namespaces(&self) -> bool {
        self.level == SandboxLevel::Namespaces
    }

    pub(super) fn put(&self, file: &str, text: &str) {
        let path = self.work.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub(super) fn text(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.work.join(file)).ok()
    }

    /// Runs a script as the person would, outside tole.
    #[track_caller]
    pub(super) fn sh(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.work).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a line that nobody is asked about.
    #[track_caller]
    pub(super) fn unseen(&self, line: &str) -> CallReport {
        let mut ran = self.session(Policy::new().yes(), &[line]);
        assert!(ran.questions.is_empty(), "{line}: {:?}", ran.questions);
        ran.calls.remove(0)
    }

    /// Runs a script, into which the gate cannot look.
    #[track_caller]
    pub(super) fn script(&self, script: &str) -> CallReport {
        self.put("script", &format!("#!/bin/sh\n{script}\n"));
        self.unseen("./script")
    }

    #[track_caller]
    pub(super) fn assert_passes(&self, script: &str) {
        let call = self.script(&format!("set -e\n{script}"));
        assert_eq!(call.exit_code, Some(0), "{script}: {}", call.output);
    }

    #[track_caller]
    pub(super) fn assert_fails(&self, script: &str) {
        let call = self.script(script);
        assert!(call.exit_code > Some(0), "{script}: {}", call.output);
    }

    /// Runs lines in one session, with a person who says yes to every question.
    pub(super) fn session(&self, policy: Policy, lines: &[&str]) -> Ran {
        let ran = Arc::new(Mutex::new(Ran::default()));
        let calls = lines.iter().map(|line| Reply::call("run_command", json!({"command": line})));
        let asked = Arc::clone(&ran);
        let told = Arc::clone(&ran);
        let builder = Session::builder()
            .provider(ScriptedProvider::new(calls.chain([Reply::text("Done.")])))
            .approver(move |question: &Question| {
                asked.lock().questions.push(format!("{question:?}"));
                Answer::Yes
            })
            .on_event(move |event: &Event| match event {
                Event::Warning { text } => told.lock().warnings.push(text.clone()),
                Event::ToolProgress { text, .. } => told.lock().progress += text,
                _ => {}
            })
            .tool(RunCommand::new(self.boundary.clone()).jobs(self.jobs.clone()))
            .policy(policy)
            .workspace(&self.work);
        let calls = builder.create(&MemoryStore::new()).unwrap().send("Go").unwrap().tool_calls;
        Ran { calls, ..std::mem::take(&mut *ran.lock()) }
    }
}

/// Whether a program is there to test with. In CI it must be.
pub(super) fn has(check: &str) -> bool {
    let found = Command::new("sh").args(["-c", check]).output().unwrap().status.success();
    assert!(found || env::var_os("CI").is_none(), "`{check}` fails");
    found
}
