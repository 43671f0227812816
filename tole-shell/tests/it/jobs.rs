//! Background jobs, and output that is too long for a result.

use std::{
    collections::VecDeque, fs, io::Read, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tole_core::{
    Answer, CallReport, CallStatus, Event, MemoryStore, Policy, Question, Reply, ScriptedProvider,
    Session,
};
use tole_shell::{Exit, JobTool, Jobs, RunCommand};

use crate::support::{Place, assert_ends, assert_has, is_running, wait_until};

const SECRET: &str = "sk-4f9a1c77e2";
const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// A session whose model makes the calls that the test hands it, and whose person says yes.
struct Driver {
    session: Session,
    jobs: Jobs,
    replies: Arc<Mutex<VecDeque<Reply>>>,
    events: Arc<Mutex<Vec<Event>>>,
    last_request: Arc<Mutex<String>>,
}

impl Driver {
    fn new(place: &Place) -> Self {
        Self::with_jobs(place, Jobs::with_data_dir(data_dir(place)))
    }

    fn with_jobs(place: &Place, jobs: Jobs) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::new()));
        let events = Arc::new(Mutex::new(Vec::new()));
        let last_request = Arc::new(Mutex::new(String::new()));
        let queue = Arc::clone(&replies);
        let seen = Arc::clone(&events);
        let sent = Arc::clone(&last_request);
        let model = ScriptedProvider::from_fn(move |request| {
            *sent.lock() =
                format!("{:?}", request.messages.iter().rev().take(3).collect::<Vec<_>>());
            Ok(queue.lock().pop_front().unwrap_or_else(|| Reply::text("Done.")))
        });
        let builder = Session::builder()
            .provider(model)
            .approver(|_: &Question| Answer::Yes)
            .on_event(move |event: &Event| seen.lock().push(event.clone()))
            .tool(RunCommand::new(place.boundary.clone()).jobs(jobs.clone()))
            .tool(JobTool::new(jobs.clone()))
            .policy(Policy::new())
            .secret(SECRET)
            .workspace(&place.work);
        let session = builder.create(&MemoryStore::new()).unwrap();
        Self { session, jobs, replies, events, last_request }
    }

    fn call(&mut self, tool: &str, arguments: Value) -> CallReport {
        self.replies.lock().push_back(Reply::call(tool, arguments));
        self.session.send("Go").unwrap().tool_calls.remove(0)
    }

    fn run(&mut self, command: &str) -> CallReport {
        self.call("run_command", json!({"command": command}))
    }

    fn start(&mut self, command: &str) -> CallReport {
        self.call("run_command", json!({"command": command, "background": true}))
    }

    fn read(&mut self, id: u32, offset: Option<u64>) -> String {
        self.call("job", json!({"id": id, "action": "output", "offset": offset})).output
    }

    fn whole(&self, id: Option<u32>) -> Option<String> {
        let mut text = String::new();
        self.jobs.output(self.session.id(), id).unwrap()?.read_to_string(&mut text).unwrap();
        Some(text)
    }

    fn wait_for_jobs(&self) {
        wait_until("the jobs end", || self.jobs.running(self.session.id()).is_empty());
    }
}

fn data_dir(place: &Place) -> PathBuf {
    place.work.with_file_name("home")
}

#[test]
fn output_is_shown_while_the_command_runs() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    let events = Arc::clone(&driver.events);
    let progress = || -> String {
        let events = events.lock();
        let pieces = events.iter().filter_map(|event| match event {
            Event::ToolProgress { text, .. } => Some(text.as_str()),
            _ => None,
        });
        pieces.collect()
    };
    let report = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the first line shows", || progress() == "first\n");
            place.put("go", "");
        });
        driver.run(&format!("echo first; {WAIT_FOR_GO}; echo FAILED; exit 1"))
    });
    assert_eq!(progress(), "first\nFAILED\n");
    assert_eq!((report.status, report.exit_code), (CallStatus::Error, Some(1)));
    assert!(report.duration_ms.is_some());
    assert_eq!(driver.whole(None).unwrap(), "first\nFAILED\n");
    assert!(!data_dir(&place).join("output").exists());
}

#[test]
fn a_job_is_read_while_it_runs_and_its_end_reaches_the_model() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    let started = driver.start(&format!("echo ready; {WAIT_FOR_GO}; echo bye; exit 3"));
    assert_eq!((started.status, started.exit_code), (CallStatus::Ok, None));
    assert_has(&started.output, "[it goes on in the background as job 1,");
    wait_until("it is ready", || driver.whole(Some(1)).unwrap() == "ready\n");
    assert!(driver.read(1, None).starts_with("ready\n[bytes 0-6 of 6]\n[job 1 (running, "));

    place.put("go", "");
    driver.wait_for_jobs();
    driver.session.send("Well?").unwrap();
    assert_has(&driver.last_request.lock(), "Ended in the background: job 1 (exit code 3, ");
    assert!(driver.session.facts().background.is_empty());
    assert!(driver.read(1, Some(6)).starts_with("bye\n[bytes 6-10 of 10]\n[job 1 (exit code 3, "));
}

#[test]
fn stopping_a_job_ends_all_that_it_started() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    let daemon = if cfg!(target_os = "linux") { "setsid" } else { "" };
    driver.start(&format!(
        "{daemon} sleep 600 & echo $! > a; (trap '' TERM; sleep 600) & echo $! > b"
    ));
    wait_until("both have started", || place.text("b").is_some_and(|id| id.ends_with('\n')));
    let ids = ["a", "b"].map(|file| place.text(file).unwrap());
    assert!(ids.iter().all(|id| is_running(id)));

    let stopped = driver.call("job", json!({"id": "1", "action": "stop"}));
    assert!(stopped.output.starts_with("job 1 (stopped, "), "{stopped:?}");
    ids.iter().for_each(|id| assert_ends(id));
}

#[test]
fn what_a_shell_leaves_running_is_a_job_that_ends_with_the_session() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    let mut other = Driver::with_jobs(&place, driver.jobs.clone());
    let report = driver.run("sleep 600 & echo $! > a; echo done");
    assert!(
        report.output.starts_with("done\n[what it left running goes on in the background as job 1")
    );
    other.run("sleep 600 & echo $! > b");
    let [first, second] = ["a", "b"].map(|file| place.text(file).unwrap());

    let stopped = driver.jobs.stop_all(driver.session.id());
    assert_eq!(
        stopped.iter().map(|job| (job.id, job.exit)).collect::<Vec<_>>(),
        [(1, Some(Exit::Cancelled))]
    );
    driver.session.settle().unwrap();
    assert!(driver.session.facts().background.is_empty());
    assert_ends(&first);
    assert!(is_running(&second));
    drop((driver, other));
    assert_ends(&second);
}

#[test]
fn a_job_has_a_time_limit_only_if_it_asks_for_one() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    driver.call(
        "run_command",
        json!({"command": "sleep 600", "background": true, "timeout_seconds": 2}),
    );
    driver.wait_for_jobs();
    assert_eq!(driver.jobs.list(driver.session.id())[0].exit, Some(Exit::TimedOut));
}

#[test]
fn a_session_runs_sixteen_jobs_at_most() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    for _ in 0..16 {
        driver.run("sleep 600 &");
    }
    assert_eq!(driver.start("sleep 600").output, "16 jobs are running. Stop one first.");
    assert_has(&driver.run("sleep 600 & echo $! > a").output, "what it left running was stopped");
    assert_ends(&place.text("a").unwrap());
}

#[test]
fn paging_gives_back_all_of_a_long_output_without_its_secrets() {
    let place = Place::new();
    let lines: String = (0..4000).map(|number| format!("{number} 日本語 {SECRET}\n")).collect();
    let text = format!("{lines}{}", "🦀é".repeat(15_000));
    place.put("long.txt", &text);
    let expected = text.replace(SECRET, "[redacted]");
    let mut driver = Driver::new(&place);

    let result = driver.run("cat long.txt").output;
    let (_, hint) = result.split_once("call job with id 1, action output and offset ").unwrap();
    let mut offset: usize = hint.trim_end_matches(']').parse().unwrap();
    let mut read = result[..offset].to_owned();
    while offset < expected.len() {
        let page = driver.read(1, Some(offset as u64));
        let (_, range) = page.split_once(&format!("[bytes {offset}-")).unwrap();
        let end: usize = range.split(' ').next().unwrap().parse().unwrap();
        read += &page[..end - offset];
        offset = end;
    }
    assert!(read == expected && driver.whole(None).unwrap() == expected);

    let folder = data_dir(&place).join(format!("output/{}", driver.session.id()));
    assert!(fs::read_to_string(folder.join("1/0")).unwrap() == expected);
    let mode = |path: &str| folder.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "1", "1/0"].map(mode), [0o700, 0o700, 0o600]);
    driver.jobs.erase(driver.session.id()).unwrap();
    assert!(!folder.exists());
}

#[test]
fn a_flood_keeps_its_start_and_its_end_on_disk() {
    let place = Place::new();
    let mut driver = Driver::new(&place);
    driver.run("echo start; yes 123456789 | head -c 50000000; echo end");
    let whole = driver.whole(Some(1)).unwrap();
    assert!(whole.starts_with("start\n") && whole.ends_with("9\nend\n"));
    assert!((17 << 20..=20 << 20).contains(&whole.len()), "{}", whole.len());
    assert_eq!(whole.matches(" bytes left out]\n").count(), 1);

    assert_has(&driver.read(1, Some(30_000_000)), "; those from 30000000 to 4");
    let end = driver.read(1, None);
    assert!(end.starts_with("123456789\n"), "{end}");
    assert_has(&end, "\nend\n[bytes 49991826-50000010 of 50000010; for the start, use offset 0]");
}

#[test]
fn output_that_cannot_be_kept_is_said_to_be_so() {
    let place = Place::new();
    place.put("../home/output", "a file in the folder's place");
    let mut driver = Driver::new(&place);
    let report = driver.run("seq 100000");
    assert_eq!(report.status, CallStatus::Ok);
    assert_has(&report.output, "100000\n[what was left out could not be kept: ");
    driver.run("sleep 600 &");
    assert_has(&driver.read(2, None), "[the rest could not be kept: ");
}

#[test]
fn a_bad_call_gets_a_clear_error_and_reaches_no_other_session() {
    let place = Place::new();
    let mut other = Driver::new(&place);
    other.run("echo private; sleep 600 &");
    let mut driver = Driver::with_jobs(&place, other.jobs.clone());
    for (arguments, expected) in [
        (
            json!({"id": 1, "action": "output"}),
            "No output is kept under the id 1. No job is running.",
        ),
        (json!({"id": 1, "action": "stop"}), "There is no job 1 to stop."),
        (json!({"id": "../1", "action": "output"}), "id must be a job's number"),
        (json!({"id": -1, "action": "stop"}), "id must be a job's number"),
        (json!({"id": 1, "action": "kill"}), "expected `output` or `stop`"),
    ] {
        let report = driver.call("job", arguments);
        assert_eq!(report.status, CallStatus::Error);
        assert_has(&report.output, expected);
    }
    assert!(other.read(1, Some(u64::MAX)).starts_with("[bytes 8-8 of 8]"));
}
