//! A small repository to judge and run commands in.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use serde_json::Value;
use tempfile::TempDir;
use tole_core::{
    Answer, CallReport, MemoryStore, Plan, Policy, Question, Reply, ScriptedProvider, Session,
    Verdict,
};
use tole_shell::{Boundary, Gh, Git, RunCommand};

const FILES: &str = "README.md CHANGELOG.md Cargo.toml Cargo.lock package.json a.txt b.txt \
    data.csv build.log settings.ini src/main.rs src/lib.rs docs/guide.md ../outside/notes.txt \
    ../home/config.toml";

/// A scratch folder that holds the workspace `work`, tole's own `home`, and `outside`.
pub(crate) struct Place {
    pub(crate) work: PathBuf,
    pub(crate) boundary: Boundary,
    _root: TempDir,
}

impl Place {
    /// The workspace has an ignored `.env`, a link to it, and a link that leads out.
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().canonicalize().unwrap();
        let boundary = Boundary::new().protect(path.join("home"));
        let place = Self { work: path.join("work"), boundary, _root: root };
        fs::create_dir(&place.work).unwrap();
        FILES.split(' ').for_each(|file| place.put(file, "text\n"));
        place.put(".gitignore", ".env\nlinks\n");
        place.put(".env", "PASSWORD=hunter2\n");
        fs::create_dir(place.work.join("links")).unwrap();
        symlink("../.env", place.work.join("links/plain.txt")).unwrap();
        symlink("../../outside", place.work.join("links/out")).unwrap();
        for args in ["init -b main", "config user.name Test", "config user.email t@example.com"] {
            place.git(args);
        }
        for args in ["config commit.gpgsign false", "add .", "commit -m start"] {
            place.git(args);
        }
        place
    }

    pub(crate) fn put(&self, file: &str, text: &str) {
        let path = self.work.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn text(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.work.join(file)).ok()
    }

    pub(crate) fn git(&self, args: &str) {
        let mut git = Command::new("git");
        git.args(args.split(' ')).current_dir(&self.work).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git.output().unwrap();
        assert!(output.status.success(), "git {args}: {output:?}");
    }

    pub(crate) fn plan(&self, command: &str) -> Plan {
        RunCommand::new(self.boundary.clone()).judge(&self.work, command).unwrap()
    }

    /// One call through the gate, with nobody to ask.
    pub(crate) fn call(&self, policy: Policy, tool: &str, arguments: Value) -> CallReport {
        self.call_in(&self.work, policy, Answer::Unattended, Reply::call(tool, arguments))
    }

    pub(crate) fn call_in(
        &self,
        workspace: &Path,
        policy: Policy,
        answer: Answer,
        call: Reply,
    ) -> CallReport {
        let builder = Session::builder()
            .provider(ScriptedProvider::new([call, Reply::text("Done.")]))
            .approver(move |_: &Question| answer.clone())
            .tool(RunCommand::new(self.boundary.clone()))
            .tool(Git::new(self.boundary.clone()))
            .tool(Gh::new(self.boundary.clone()))
            .policy(policy)
            .workspace(workspace);
        builder.create(&MemoryStore::new()).unwrap().send("Go").unwrap().tool_calls.remove(0)
    }
}

pub(crate) fn runs(policy: &Policy, plan: &Plan) -> bool {
    matches!(policy.judge("run_command", plan, &[]), Verdict::Allow { .. })
}

pub(crate) fn allowing(rules: &[&str]) -> Policy {
    rules.iter().fold(Policy::new(), |policy, rule| policy.allow(rule.parse().unwrap()))
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is missing from: {text:.2000}");
}

/// Waits for something that must happen. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let happened = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        has_happened()
    });
    assert!(happened, "timed out waiting until {what}");
}

pub(crate) fn is_running(id: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
pub(crate) fn assert_ends(id: &str) {
    assert!(id.trim().parse::<u32>().is_ok(), "`{id}` is no process id");
    wait_until(&format!("process {id} ends"), || !is_running(id));
}
