//! The binary on a real PostgreSQL server: kills, restarts, moves and other machines.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite", feature = "postgres"))]

use std::{
    net::TcpListener,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::server::{PASSWORD, Server};
use crate::support::{Ran, World, wait_until};
use serde_json::{Value, json};
use tole_mock::{Mock, Response};

fn on(server: &Server, mut world: World) -> World {
    world.env.push(("TOLE_DATABASE_URL".into(), server.url()));
    world
}

/// Answers a message by running it as a command, and a result with `Done.`.
fn obedient() -> Mock {
    Mock::start(|request: &Value| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().and_then(|text| text.lines().last()) {
            Some(command) if last["role"] == "user" => {
                Response::call("run_command", json!({"command": command}))
            }
            _ => Response::text("Done."),
        }
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_kill_at_any_instant_repeats_no_effect_and_another_home_finishes_the_turn() {
    let Some(server) = Server::start() else { return };
    let mut world = on(&server, World::with_mock("postgres", obedient()));
    let start = |world: &World, n: u32| {
        let command = format!("echo effect-{n} >> effects");
        world.tole(&["run", &command, "--session", "work", "--yes"]).spawn().unwrap()
    };
    let first = Ran::of(start(&world, 0)).ok();
    let told = server.psql("SELECT output FROM tool_calls");
    assert_eq!(world.read("effects").as_deref(), Some("effect-0\n"), "{first:?} {told:?}");
    let began = Instant::now();
    Ran::of(start(&world, 1)).ok();
    let whole = began.elapsed();

    let mut random = fastrand::Rng::with_seed(7);
    let mut resumed = 0;
    for n in 2..42 {
        let asked = world.mock.requests().len();
        let mut victim = start(&world, n);
        // Most of a run is spent before its first request, so half of the kills wait for that.
        let aimed = n % 2 == 0;
        if aimed {
            world.mock.wait_for_requests(asked + 1);
        }
        thread::sleep(whole.mul_f64(random.f64() * if aimed { 0.2 } else { 1.0 }));
        victim.kill().unwrap();
        victim.wait().unwrap();
        wait_until("the lock is free", || {
            server.psql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == ["0"]
        });

        world.home = world.root().join(format!("home-{n}"));
        resumed += usize::from(world.run(&["resume", "work", "--yes"]).ok().stdout == "Done.\n");
    }
    assert!(resumed > 0);
    world.run(&["verify", "work"]).ok();
    assert_eq!(server.psql("SELECT state FROM sessions"), ["idle"]);
    assert_eq!(world.mock.rejections(), [""; 0]);

    let effects = world.read("effects").unwrap();
    let requests = json!(world.mock.requests()).to_string();
    for n in 0..42 {
        let count = effects.lines().filter(|line| *line == format!("effect-{n}")).count();
        let calls = server
            .psql(&format!("SELECT status FROM tool_calls WHERE arguments LIKE '%effect-{n} %'"));
        match (&calls[..], count) {
            ([], 0) => assert!(!requests.contains(&format!("effect-{n} ")), "message {n} was lost"),
            ([status], 1) if status == "ok" => {}
            ([status], 0 | 1) if status == "unknown" => {}
            other => panic!("effect {n}: {other:?}"),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_turn_outlives_a_crash_of_the_server_and_keeps_others_out() {
    let Some(server) = Server::start() else { return };
    let world = on(&server, World::with_mock("postgres", obedient()));
    let command = "echo once >> effects; until test -e go; do sleep 0.05; done";
    let turn = world.tole(&["run", command, "--session", "work", "--yes"]).spawn().unwrap();
    wait_until("the command runs", || world.read("effects").is_some());
    assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "running");
    world.run(&["resume", "work"]).exits(1).says("in use");

    server.control("stop -m immediate");
    let down = world.run(&["log", "work"]).exits(1).says("cannot connect to database postgres on");
    assert!(!down.stderr.contains(PASSWORD));
    world.write("go", "");
    thread::sleep(Duration::from_millis(300));
    server.control("start");

    assert_eq!(Ran::of(turn).ok().stdout, "Done.\n");
    assert_eq!(world.read("effects").unwrap(), "once\n");
    assert_eq!(server.psql("SELECT status FROM tool_calls"), ["ok"]);
    world.run(&["verify", "work"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_session_moves_in_and_out_with_its_hashes_and_blobs() {
    let Some(server) = Server::start() else { return };
    let edit = Response::call("write_file", json!({"path": "notes.txt", "content": "new\n"}));
    let world = on(&server, World::new("jsonl", [edit, Response::text("Done at the café.")]));
    world.write("notes.txt", "old\n");
    world.run(&["run", "Rewrite it", "--session", "plan", "--yes"]).ok();
    let entries = world.entries("plan");

    for store in ["postgres", "sqlite", "postgres"] {
        world.run(&["move", "plan", "--to", store]).ok();
        let sessions = world.run(&["sessions", "--json"]).ok().json();
        assert_eq!((sessions.as_array().unwrap().len(), &sessions[0]["store"]), (1, &json!(store)));
        assert_eq!(world.entries("plan"), entries);
    }
    // On the server, and through the index of all stores.
    for store in ["postgres", "jsonl"] {
        let query = "SELECT tool, status, seq FROM tool_calls";
        let rows = world.run(&["sql", query, "--json", "--store", store]).ok().json();
        assert_eq!(
            rows,
            json!([{"tool": "write_file", "status": "ok", "seq": rows[0]["seq"].as_u64()}])
        );
        let hits = world.run(&["search", "CAFE", "--json", "--store", store]).ok().json();
        assert_eq!(hits[0]["snippet"], "Done at the café.");
        world.run(&["sql", "DELETE FROM blobs", "--store", store]).exits(1);
    }
    world.run(&["sql", "SELECT pg_backend_pid()", "--store", "postgres"]).ok();
    world.run(&["undo", "plan", "--yes"]).ok();
    assert_eq!(world.read("notes.txt").unwrap(), "old\n");

    world.run(&["rm", "plan", "--yes"]).ok();
    assert_eq!(server.psql("SELECT count(*) FROM entries"), ["0"]);
    assert_eq!(server.psql("SELECT moved_to FROM removals ORDER BY number"), ["sqlite", ""]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_is_in_no_message_and_no_record() {
    let Some(server) = Server::start() else { return };
    let mut world = World::with_mock("postgres", Mock::start(|_| Response::text("Noted.")));
    world.run(&["run", "Hi"]).exits(2).says("TOLE_DATABASE_URL");
    let wrong = server.url().replace("owner", "stranger");
    for (url, code, cause) in [(wrong, 1, "authentication failed"), (server.url() + "@", 2, "%40")]
    {
        world.env = vec![("TOLE_DATABASE_URL".into(), url)];
        let ran = world.run(&["run", "Hi"]).exits(code).says(cause);
        assert!(!format!("{ran:?} {:?}", world.run(&["doctor"])).contains(PASSWORD));
    }
    world.env = vec![("TOLE_DATABASE_URL".into(), server.url())];
    world.run(&["run", &format!("It is {PASSWORD}")]).ok();
    assert_eq!(
        server.psql("SELECT text FROM messages ORDER BY seq"),
        ["It is [redacted]", "Noted."]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_child_process_is_given_the_url() {
    let Some(server) = Server::start() else { return };
    let world = on(&server, World::with_mock("postgres", obedient()));
    let seen = world.root().join("seen");
    let config = world.home.join("config.toml");
    let key_command = format!("api_key_command = 'env > {}; echo some-key'", seen.display());
    std::fs::create_dir_all(&world.home).unwrap();
    std::fs::write(config, key_command).unwrap();
    let turn = world.tole(&["run", "env > seen", "--yes"]).env_remove("TOLE_API_KEY").spawn();
    Ran::of(turn.unwrap()).ok();
    for seen in [world.read("seen").unwrap(), std::fs::read_to_string(seen).unwrap()] {
        assert!(seen.contains("PATH=") && !seen.contains(PASSWORD), "{seen}");
    }
}

#[test]
fn a_server_that_is_down_keeps_nobody_from_local_sessions() {
    // It hangs up on everyone, and counts them.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://ada:{PASSWORD}@{}/team", listener.local_addr().unwrap());
    let (knock, knocks) = mpsc::channel();
    thread::spawn(move || listener.incoming().try_for_each(|_caller| knock.send(())));
    let mut world = World::with_mock("jsonl", Mock::start(|_| Response::text("Noted.")));
    world.env.push(("TOLE_DATABASE_URL".into(), url));
    let run = |line: &str| world.run(&line.split(' ').collect::<Vec<_>>());

    run("run Hi --session notes").ok().says("the server's sessions are left out");
    assert!(knocks.try_iter().count() > 0);
    for line in ["run Hi", "run Again --session notes", "log notes", "verify notes"] {
        assert!(!run(line).ok().stderr.contains("warning"), "{line}");
    }
    assert_eq!(knocks.try_iter().count(), 0);

    assert_eq!(run("search again --json").exits(1).json()[0]["snippet"], "Again");
    let counted = world.run(&["sql", "SELECT count(*) n FROM sessions", "--json"]);
    assert_eq!(counted.exits(1).says("a store is left out").json()[0]["n"], 2);
    world.write("old.json", r#"[{"role": "user", "content": "Old"}]"#);
    let lines = [
        "import old.json --name old",
        "rm old --yes",
        "run Hi --last",
        "fork notes --name copy",
        "rename copy other",
    ];
    for line in lines.into_iter().chain(["move other --to sqlite", "rm other --yes"]) {
        run(line).ok().says("cannot connect to database team");
    }
    run("run Hi --session notes --store postgres").ok().says("left out");
    assert_eq!(run("sessions --json").exits(1).json().as_array().unwrap().len(), 2);

    let lines = ["log theirs", "move notes --to postgres", "search Hi --store postgres"];
    for line in lines.into_iter().chain(["run Hi --session theirs --store postgres"]) {
        run(line).exits(1).says("error: cannot connect to database team");
    }
    assert!(run("doctor").exits(1).stdout.contains("FAIL postgres"));
}
