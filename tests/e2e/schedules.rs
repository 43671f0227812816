//! Schedules through the binary: kills, other commands, notices, timers and the terminal.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{
    fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Command, thread, time::Duration,
};

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::{
    pty::Pty,
    support::{Ran, STORES, World, installed, wait_until},
};

/// Adds a schedule that is due now, once.
fn add(world: &World, name: &str, rest: &[&str]) -> Ran {
    let now = jiff::Timestamp::now().to_string();
    world.run(&[&["schedule", "add", name, "--at", &now], rest].concat()).ok()
}

fn command(line: &str) -> Response {
    Response::call("run_command", json!({"command": line}))
}

fn inbox(world: &World) -> Value {
    world.run(&["inbox", "--json"]).ok().json()
}

fn rows(world: &World) -> Value {
    world.sql("SELECT schedule, status, delivered FROM occurrences ORDER BY schedule, due")
}

fn row(schedule: &str, status: &str, delivered: u8) -> Value {
    json!({"schedule": schedule, "status": status, "delivered": delivered})
}

#[test]
fn a_killed_run_is_resumed_by_the_next_tick_and_holds_up_no_other() {
    for store in STORES {
        let script = [command("echo x >> paid; sleep 60"), Response::text("All went well.")];
        let world = World::new(store, script);
        add(&world, "pay", &["--prompt", "Pay", "--yes"]).says("a timer will find no model");
        let mut first = world.tole(&["tick"]).spawn().unwrap();
        wait_until("the payment", || world.read("paid").is_some());
        add(&world, "tea", &["--remind", "Tea"]);
        world.run(&["tick"]).ok();
        assert_eq!(rows(&world), json!([row("pay", "running", 0), row("tea", "done", 0)]));
        world.run(&["schedule", "run", "pay"]).exits(1).says("only one runs at a time");

        first.kill().unwrap();
        first.wait().unwrap();
        // A timer has no TOLE_STORE.
        Ran::of(world.tole(&["tick"]).env_remove("TOLE_STORE").spawn().unwrap()).ok();
        assert_eq!(world.read("paid").unwrap(), "x\n");
        let item =
            inbox(&world).as_array().unwrap().iter().find(|i| i["schedule"] == "pay").cloned();
        let text = item.unwrap()["text"].as_str().unwrap().to_owned();
        assert!(
            text.starts_with("All went well.") && text.contains("1 with unknown outcome"),
            "{text}"
        );
        let approvals = world.sql("SELECT via, actor LIKE '_%@_%' AS named FROM approvals");
        assert_eq!(approvals, json!([{"via": "schedule:pay", "named": 1}]));
        world.run(&["inbox"]).ok().prints("Tea").prints("Receipt: 1 call");
        assert_eq!(inbox(&world), json!([]));
        world.run(&["verify"]).ok();
        let run = world.sql("SELECT session FROM occurrences WHERE schedule = 'pay'");
        let run = run[0]["session"].as_str().unwrap();
        world
            .run(&["rm", run, "--yes"])
            .ok()
            .prints("(schedule/pay), which a schedule links to it");
    }
}

#[test]
fn a_destructive_call_waits_in_the_inbox_for_a_person() {
    let delete = Response::call("delete_file", json!({"path": "a.txt"}));
    let world = World::new("sqlite", [delete, Response::text("Gone.")]);
    world.write("a.txt", "a");
    add(&world, "tidy", &["--prompt", "Tidy", "--yes", "--allow", "delete_file"]);
    world.run(&["tick"]).ok();
    world.run(&["inbox"]).ok().prints("waits for your approval of delete_file").says("tole resume");
    let run = inbox(&world)[0]["session"].as_str().unwrap().to_owned();
    world.run(&["resume", &run, "--yes"]).exits(3);
    assert_eq!(rows(&world), json!([row("tidy", "waiting", 0)]));

    let mut pty = Pty::start(&world, &["inbox"], |_| {});
    pty.shows("Go to the question of tidy");
    thread::sleep(Duration::from_millis(700));
    pty.keys("y\r").shows("Type yes");
    thread::sleep(Duration::from_millis(700));
    pty.keys("yes\r").shows("Receipt: 1 call (delete_file ×1); 1 file changed").exits(0);
    assert_eq!((world.read("a.txt"), inbox(&world)), (None, json!([])));
    let approvals = world.sql("SELECT decided_by, via FROM approvals");
    assert_eq!(approvals, json!([{"decided_by": "user", "via": "terminal"}]));
}

#[test]
fn commands_have_no_network_unless_it_is_given_and_git_always_has() {
    if !installed("curl") || !installed("git") {
        return;
    }
    for (flags, line, reaches) in [
        (&[][..], "curl -s", false),
        (&["--network"], "curl -s", true),
        (&[], "git ls-remote", true),
    ] {
        let site = Mock::script([]);
        let line = format!("{line} {}/page", site.url());
        let world = World::new("jsonl", [command(&line), Response::text("Done.")]);
        let rule = format!("run_command:{line}");
        add(&world, "s", &[&["--prompt", "Go", "--allow", &rule], flags].concat());
        world.run(&["tick"]).ok();
        assert_eq!(rows(&world), json!([row("s", "done", 0)]), "{}", inbox(&world));
        assert_eq!(site.connections() > 0, reaches, "{line} {flags:?}");
    }
}

#[test]
fn a_run_stops_at_its_time_limit() {
    let world = World::new("jsonl", [Response::stall()]);
    add(&world, "s", &["--prompt", "Go", "--timeout", "1"]);
    world.run(&["tick"]).ok();
    world.run(&["tick"]).ok();
    assert_eq!(rows(&world), json!([row("s", "failed", 0)]));
    world.run(&["inbox"]).ok().prints("time limit");
}

#[test]
fn a_failed_notice_is_retried_and_its_text_stays_text() {
    let world = World::new("jsonl", []);
    let work = world.work.display();
    world.config(format!("[notify]\ncommand = 'cd {work} && test -e up && cat >> notices'"));
    let text = "$(touch planted) \"50%\"\n\u{1b}[2J";
    add(&world, "s", &["--remind", text]);
    world.run(&["tick"]).ok().says("tried again");
    assert_eq!(rows(&world), json!([row("s", "done", 0)]));
    world.write("up", "");
    world.run(&["tick"]).ok();
    world.run(&["tick"]).ok();
    assert_eq!(rows(&world), json!([row("s", "done", 1)]));
    assert_eq!(world.read("notices").unwrap().parse::<Value>().unwrap(), inbox(&world)[0]);
    assert_eq!(inbox(&world)[0]["text"], text);
    assert!(!world.run(&["inbox"]).ok().stdout.contains('\u{1b}'));
}

#[test]
#[ignore = "needs ntfy"]
fn a_real_ntfy_server_gets_one_notice_once_it_is_up() {
    if !installed("ntfy") || !installed("curl") {
        return;
    }
    let world = World::new("jsonl", []);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let notices = world.work.join("notices");
    let table =
        format!("ntfy_url = 'http://{address}/me'\ncommand = 'cat >> {}'", notices.display());
    world.config(format!("[notify]\n{table}"));
    add(&world, "grüße", &["--remind", "Zahnärztin\r\nX-Priority: 5"]);
    world.run(&["tick"]).ok().says("ntfy");

    let mut server =
        Command::new("ntfy").args(["serve", "--listen-http", &address]).spawn().unwrap();
    wait_until("ntfy", || std::net::TcpStream::connect(&address).is_ok());
    world.run(&["tick"]).ok();
    world.run(&["tick"]).ok();
    let poll =
        Command::new("curl").arg("-s").arg(format!("http://{address}/me/json?poll=1")).output();
    server.kill().unwrap();
    server.wait().unwrap();
    let message: Value = serde_json::from_slice(&poll.unwrap().stdout).unwrap();
    assert_eq!(message["title"], "tole: grüße");
    assert_eq!(message["message"], "Zahnärztin X-Priority: 5");
    assert_eq!(world.read("notices").unwrap().lines().count(), 1);
    assert_eq!(rows(&world), json!([row("grüße", "done", 1)]));
}

#[test]
fn a_schedule_survives_a_move_and_no_copy_of_it_runs() {
    let world = World::new("jsonl", []);
    add(&world, "s", &["--remind", "Tea"]);
    world.run(&["rename", "schedule/s", "other"]).exits(2).says("keeps its name");
    world.run(&["fork", "schedule/s", "--name", "schedule/copy"]).ok();
    world.run(&["move", "schedule/s", "--to", "sqlite"]).ok();
    let export = world.run(&["export", "schedule/s", "--format", "jsonl"]).ok().stdout;
    fs::remove_file(world.home.join("schedules/agenda.json")).unwrap();
    world.run(&["tick"]).ok();
    assert_eq!(rows(&world), json!([row("s", "done", 0)]));

    let stranger = World::new("jsonl", []);
    stranger.pipe(&["import", "-"], export).ok();
    stranger.run(&["tick"]).ok();
    assert_eq!((rows(&stranger), inbox(&stranger)), (json!([]), json!([])));
    assert_eq!(stranger.run(&["schedule", "list", "--json"]).ok().json(), json!([]));

    world.run(&["rm", "schedule/s", "--yes"]).ok();
    world.run(&["tick"]).ok();
    assert_eq!(world.run(&["schedule", "list", "--json"]).ok().json(), json!([]));
}

#[test]
fn a_scheduled_flow_waits_at_its_gate() {
    let world = World::new("sqlite", []);
    let gate = "{id: ok, kind: hitl_gate, description: Sign it., signal: signed}";
    let head = "name: p\nconfig: {schedule: '0 9 * * 1'}\ninput: {type: T}";
    world.write("pipeline.yaml", format!("{head}\nnodes: [{gate}]\nedges: []\nexit_nodes: [ok]\n"));
    world.run(&["flow", "save", "."]).ok().says("tole schedule add p --cron '0 9 * * 1' --flow p");
    add(&world, "p", &["--flow", "p"]);
    world.run(&["tick"]).ok();
    let item = &inbox(&world)[0];
    assert_eq!(item["status"], "waiting");
    let run = item["session"].as_str().unwrap();
    world.run(&["flow", "signal", run, "signed", "--payload", "{\"by\": \"me\"}"]).ok();
    world.run(&["inbox"]).ok().prints("\"by\": \"me\"");
    assert_eq!(rows(&world), json!([row("p", "done", 0)]));
}

#[test]
fn an_idle_chat_ticks_and_tells_without_losing_what_is_typed() {
    let arguments = json!({"action": "add", "name": "tea", "at": "in 3s", "remind": "Kettle"});
    let world =
        World::new("jsonl", [Response::call("schedule", arguments), Response::text("Set.")]);
    let mut pty = Pty::chat(&world, &["--yes"]);
    pty.enter("Remind me", "Set.").keys("/inb").shows("tea: Kettle").shows("1 new in the inbox");
    pty.keys("ox\r").shows("  Kettle").prompt().leave();
    assert_eq!(inbox(&world), json!([]));
}

#[test]
fn the_cron_line_keeps_the_others_and_its_paths_stay_paths() {
    let mut world = World::new("jsonl", []);
    world.home = world.root().join("it's 100% $HOME");
    let table = world.work.join("table");
    let crontab =
        format!("#!/bin/sh\nif [ $1 = -l ]; then cat {0}; else cat > {0}; fi\n", table.display());
    world.write("bin/crontab", crontab);
    fs::set_permissions(world.work.join("bin/crontab"), fs::Permissions::from_mode(0o755)).unwrap();
    world.env.push(("PATH".into(), format!("{}/bin:/usr/bin:/bin", world.work.display())));
    world.write("table", "@daily backup\n");
    add(&world, "s", &["--remind", "Tea"]).says("no timer is installed");

    world.run(&["schedule", "install", "--with", "cron"]).ok().prints("* * * * * sh ");
    world.run(&["schedule", "install", "--with", "cron"]).ok();
    let lines = world.read("table").unwrap();
    let [other, own] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
    assert_eq!(other, "@daily backup");
    let line = own.trim_start_matches("* ").replace("\\%", "%");
    assert!(Command::new("/bin/sh").args(["-c", &line]).env_clear().status().unwrap().success());
    assert_eq!(rows(&world), json!([row("s", "done", 0)]));
    assert!(!add(&world, "t", &["--remind", "Tea"]).stderr.contains("no timer"));
    world.run(&["schedule", "install", "--remove"]).ok();
    assert_eq!(world.read("table").unwrap(), "@daily backup\n");

    let print = |kind| world.run(&["schedule", "install", "--with", kind, "--print"]).ok();
    print("systemd").prints("it's 100%% $$HOME\"");
    print("launchd").prints("it's 100% $HOME</string>");
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn two_machines_that_tick_one_server_run_each_due_time_once() {
    let Some(server) = crate::server::Server::start() else { return };
    let homes = [(); 2].map(|()| {
        let mut world = World::with_mock("postgres", Mock::start(|_| Response::text("Fine.")));
        world.env.push(("TOLE_DATABASE_URL".into(), server.url()));
        world
    });
    homes[0].run(&["schedule", "add", "s", "--every", "1s", "--prompt", "Look"]).ok();
    let asked = |world: &World| world.mock.requests().len();
    wait_until("a run on the second", || {
        homes[1].run(&["tick"]).ok();
        asked(&homes[1]) > 0
    });
    wait_until("five runs", || {
        let ticks = [0, 1, 0, 1].map(|home| homes[home].tole(&["tick"]).spawn().unwrap());
        ticks.into_iter().for_each(|tick| drop(Ran::of(tick).ok()));
        asked(&homes[0]) + asked(&homes[1]) >= 5
    });
    let done = server.psql("SELECT count(*) FROM occurrences WHERE status = 'done'");
    assert_eq!(done, [(asked(&homes[0]) + asked(&homes[1])).to_string()]);
    let seconds = "extract(epoch FROM max(due::timestamptz) - min(due::timestamptz))";
    assert_eq!(server.psql(&format!("SELECT count(*) = {seconds} + 1 FROM occurrences")), ["t"]);
    assert_eq!(inbox(&homes[0]), inbox(&homes[1]));
}
