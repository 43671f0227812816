//! Real processes, real kills, and WALs cut as a power cut would leave them.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use serde_json::{Value, json};
use tole_core::{
    FnTool, Policy, Reply, Risk, Scribe, Session, SessionId, Status, StorageError, Store,
    payload::Notice,
};
use tole_store_sqlite::SqliteStore;

use crate::support::{assistant, connect, holds, new_store, one_turn, wal};

/// Runs the test of this name again in a process of its own, where [`childs_store`] is `store`.
fn child(test: &str, store: &SqliteStore, under: &[&str]) -> Command {
    let this = env::current_exe().unwrap();
    let mut words = under.iter().copied().chain(this.to_str());
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--exact", &format!("crashes::{test}"), "--nocapture"]);
    command.env("TOLE_TEST_DATABASE", store.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn childs_store() -> Option<SqliteStore> {
    env::var_os("TOLE_TEST_DATABASE").map(SqliteStore::new)
}

fn wait_for_parent() {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

fn wait_until_ready(child: &mut Child) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("ready")));
}

#[test]
fn sixty_four_processes_share_a_database_that_does_not_exist_yet() {
    if let Some(store) = childs_store() {
        wait_for_parent();
        store.list().unwrap();
        one_turn(&store, "hi");
        return;
    }
    let (_folder, store) = new_store();
    let name = "sixty_four_processes_share_a_database_that_does_not_exist_yet";
    let mut children: Vec<_> = (0..64).map(|_| child(name, &store, &[]).spawn().unwrap()).collect();
    children.iter_mut().for_each(wait_until_ready);
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    assert!(children.iter_mut().all(|child| child.wait().unwrap().success()));
    let states: Vec<_> = store.list().unwrap().iter().map(|info| (info.state, info.seq)).collect();
    assert_eq!(states, [(Status::Idle, 5); 64]);
}

#[test]
fn a_kill_frees_the_lock_keeps_what_was_written_and_leaves_no_draft() {
    if let Some(store) = childs_store() {
        let mut session = assistant([]).create(&store).unwrap();
        session
            .write(Notice::Renamed { name: "held".into() }, tole_core::Durability::Written)
            .unwrap();
        let mut scribe = Scribe::new(&store, SessionId::generate()).unwrap();
        for _ in 0..4 {
            scribe
                .write(SystemTime::now(), Notice::Note { text: "draft".repeat(200_000) })
                .unwrap();
        }
        return wait_for_parent();
    }
    let (folder, store) = new_store();
    let name = "a_kill_frees_the_lock_keeps_what_was_written_and_leaves_no_draft";
    let mut holder = child(name, &store, &[]).env("SQLITE_TMPDIR", folder.path()).spawn().unwrap();
    wait_until_ready(&mut holder);
    let id = store.named("held").unwrap().unwrap();
    assert!(matches!(store.open(id), Err(StorageError::InUse(_))));
    holder.kill().unwrap();
    holder.wait().unwrap();

    assert_eq!((store.open(id).unwrap().head().seq, store.list().unwrap().len()), (2, 1));
    assert!(!holds(folder.path(), "draftdraft"));
}

#[test]
fn only_a_flushed_commit_takes_a_flush() {
    if let Some(store) = childs_store() {
        let tool = env::var("TOLE_TEST_TOOL").unwrap();
        let calls = vec![Reply::call(tool, json!({})); 3];
        let mut session =
            assistant([calls, vec![Reply::text("ok")]].concat()).draft(&store).unwrap();
        session.send("go").unwrap();
        // Closing would add the flushes of a checkpoint.
        return std::mem::forget(session);
    }
    for (tool, expected) in [("look", 2), ("change", 5)] {
        let (folder, store) = new_store();
        one_turn(&store, "an earlier process");
        let trace = folder.path().join("trace");
        let strace = ["strace", "-f", "-y", "-e", "fsync,fdatasync", "-o", trace.to_str().unwrap()];
        let mut traced = child("only_a_flushed_commit_takes_a_flush", &store, &strace);
        let Ok(output) = traced.env("TOLE_TEST_TOOL", tool).output() else {
            return tole_mock::skip("strace is not installed");
        };
        assert!(output.status.success(), "{output:?}");
        let trace = fs::read_to_string(trace).unwrap();
        // SQLite adds one flush of the folder for each connection.
        let counts = (trace.matches("tole.db-wal>").count(), trace.matches("sync(").count());
        assert_eq!(counts, (expected, expected + 1), "{trace}");
    }
}

/// Which commits are flushed is counted above. This drops every suffix of the WAL, whole frames
/// and torn ones, and so covers every suffix of the unflushed commits.
#[test]
fn a_wal_cut_anywhere_resumes_without_repeating_an_effect() {
    const FRAME_BYTES: usize = 24 + 4096;
    let (_folder, store) = new_store();
    let effects = Arc::new(Mutex::new(Vec::new()));
    let path = wal(&store);
    let builder = |replies: Vec<Reply>| {
        let effects = effects.clone();
        let path = path.clone();
        let effect = FnTool::new("change", "", Risk::Write, move |n: Value, _| {
            effects.lock().unwrap().push((n, fs::metadata(&path).unwrap().len() as usize));
            Ok("done".to_owned())
        });
        assistant(replies).tool(effect).policy(Policy::new().yes())
    };
    let calls = Reply::call("look", json!({}))
        .and_call("change", json!({"n": 1}))
        .and_call("change", json!({"n": 2}));
    let mut session: Session = builder(vec![calls, Reply::text("ok")]).create(&store).unwrap();
    let created = fs::metadata(&path).unwrap().len() as usize;
    session.send("go").unwrap();
    let id = session.id();
    drop(session);
    let first_run = effects.lock().unwrap().split_off(0);
    let log = fs::read(&path).unwrap();
    assert_eq!(first_run.len(), 2);

    let mut unknown = 0;
    for cut in (created..=log.len()).step_by(FRAME_BYTES / 2) {
        let (_folder, after) = new_store();
        fs::copy(store.path(), after.path()).unwrap();
        fs::write(wal(&after), &log[..cut]).unwrap();
        builder(vec![Reply::text("ok")]).open(&after, id).unwrap().resume().unwrap();

        for (again, _) in effects.lock().unwrap().drain(..) {
            let had_run = first_run.iter().any(|(n, flushed)| *n == again && *flushed <= cut);
            assert!(!had_run, "{again} ran twice after a cut at {cut}");
        }
        assert_eq!(tole_core::verify(&after, id, None).unwrap().fault, None, "cut at {cut}");
        assert_eq!(after.list().unwrap()[0].state, Status::Idle, "cut at {cut}");
        let query = "SELECT 1 FROM tool_calls WHERE status = 'unknown'";
        unknown += usize::from(connect(&after).prepare(query).unwrap().exists([]).unwrap());
    }
    assert!(unknown > 0);
}
