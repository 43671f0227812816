//! Background jobs and kept output, across processes.
#![cfg(all(target_os = "linux", feature = "jsonl", feature = "sqlite"))]

use std::fs;

use serde_json::json;
use tole_mock::Response;

use crate::support::{KEY, STORES, World, installed, wait_until};

fn run(command: &str) -> Response {
    Response::call("run_command", json!({"command": command}))
}

fn start(command: &str) -> Response {
    Response::call("run_command", json!({"command": command, "background": true}))
}

fn job(id: u32, action: &str) -> Response {
    Response::call("job", json!({"id": id, "action": action}))
}

fn done() -> Response {
    Response::text("Done.")
}

fn last_request(world: &World) -> String {
    world.mock.requests().pop().unwrap().to_string()
}

fn is_running(id: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", id.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_server_is_started_asked_for_a_page_read_and_stopped() {
    if !installed("python3") {
        return;
    }
    let script = [
        start("python3 -u -m http.server 0 --bind 127.0.0.1 | tee banner"),
        run("python3 visit.py"),
        job(1, "output"),
        job(1, "stop"),
        done(),
    ];
    let world = World::new("jsonl", script);
    world.write("page.txt", "Hello from the server");
    world.write("banner", "");
    world.write(
        "visit.py",
        "import re, time, urllib.request\n\
         while not (port := re.search(r'port (\\d+)', open('banner').read())): time.sleep(0.05)\n\
         print(urllib.request.urlopen(f'http://127.0.0.1:{port[1]}/page.txt').read().decode())\n",
    );
    let ran = world.run(&["run", "Serve", "--yes", "--json"]).ok().json();
    assert_eq!([0, 1, 2, 3].map(|n| &ran["tool_calls"][n]["status"]), ["ok"; 4]);
    let sent = last_request(&world);
    for text in ["Hello from the server", "GET /page.txt", "job 1 (running, ", "job 1 (stopped, "] {
        assert!(sent.contains(text), "{text}: {sent}");
    }
}

#[test]
fn after_a_kill_no_job_lives_on_and_it_is_reported_as_lost() {
    for store in STORES {
        let script = [
            start("sh serve"),
            run("touch waiting; sleep 600"),
            job(1, "output"),
            run("sleep 600 &"),
            done(),
        ];
        let world = World::new(store, script);
        world.write("serve", "echo listening\nsetsid sleep 600 &\necho $$ $! > ids\nsleep 600\n");
        let mut tole = world.tole(&["run", "Serve", "--session", "s", "--yes"]).spawn().unwrap();
        let has_started = || world.read("ids").is_some_and(|ids| ids.ends_with('\n'));
        wait_until("both commands run", || has_started() && world.read("waiting").is_some());
        let ids = world.read("ids").unwrap();
        assert!(ids.split(' ').all(is_running));
        tole.kill().unwrap();
        tole.wait().unwrap();
        wait_until("the job is gone", || !ids.split(' ').any(is_running));

        world.run(&["run", "Well?", "--session", "s", "--yes"]).ok();
        let sent = last_request(&world);
        for text in ["`job 1: sh serve` was lost", "[job 1 is not running]", "as job 2"] {
            assert!(sent.contains(text), "{text}: {sent}");
        }
        assert!(sent.contains(r"listening\n[bytes 0-10 of 10]"), "{sent}");
    }
}

#[test]
fn kept_output_is_read_by_a_later_process_and_erased_with_its_session() {
    for store in STORES {
        let page = Response::call("job", json!({"id": 1, "action": "output", "offset": 100_000}));
        let world = World::new(store, [run("sh long"), done(), page, done()]);
        world.write("long", format!("seq 20000; echo middle | tr a-j A-J; echo {KEY}; seq 20000"));
        world.run(&["run", "Print", "--session", "s", "--yes"]).ok();
        assert!(!last_request(&world).contains("mIDDlE"));

        world.run(&["run", "Read on", "--session", "s"]).ok();
        assert!(last_request(&world).contains("mIDDlE"));
        let output = world.home.join("output");
        assert!(!world.files_holding(KEY).iter().any(|file| file.starts_with(&output)));
        assert!(world.files_holding("\n10000\n").iter().any(|file| file.starts_with(&output)));
        world.run(&["rm", "s", "--yes"]).ok();
        assert!(world.files_holding("mIDDlE").is_empty());
    }
}
