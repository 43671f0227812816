//! `why`, `report`, `checkpoint` and `backup`.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::fs;

use serde_json::{Value, json};
use tole_mock::Response;

use crate::support::{STORES, World, binary, installed, sh, wait_until};

const HOSTILE: &str = "<script>alert(1)</script> | ![x](http://example.com/x.png)";

/// The session `work`: a file is written, changed by a command and not deleted.
fn worked(store: &str) -> World {
    let script = [
        Response::call("write_file", json!({"path": "a.txt", "content": "one\n"})).usage(1000, 100),
        Response::text(format!("**Done** {HOSTILE}")).usage(2000, 200),
        Response::call("run_command", json!({"command": "echo two >> a.txt"}))
            .and_call("delete_file", json!({"path": "a.txt"})),
        Response::text("Changed."),
        Response::stall(),
    ];
    let world = World::new(store, script);
    world.run(&["run", HOSTILE, "-s", "work", "--yes"]).ok();
    world.run(&["run", "Add a line", "-s", "work", "--allow", "run_command"]).exits(3);
    world
}

#[test]
fn why_names_each_change_of_that_file_and_of_no_other() {
    for store in STORES {
        let world = worked(store);
        world.run(&["fork", "work"]).ok();
        fs::remove_file(world.work.join("a.txt")).unwrap();
        let changes = world.run(&["why", "./a.txt", "--json"]).ok().json();
        let told =
            |one: &Value| json!([one["change"], one["tool"], one["decided_by"], one["request"]]);
        let expected = [
            json!(["modified", "run_command", "rule", "Add a line"]),
            json!(["created", "write_file", "policy", HOSTILE]),
        ];
        assert_eq!(changes.as_array().unwrap().iter().map(told).collect::<Vec<_>>(), expected);
        world
            .run(&["why", "a.txt"])
            .ok()
            .prints("run_command echo two >> a.txt")
            .prints(", terminal");
        for other in ["../a.txt", "docs/a.txt", "it's a.txt"] {
            assert_eq!(world.run(&["why", other, "--json"]).ok().json(), json!([]));
        }
    }
}

#[test]
fn a_report_puts_trouble_first_and_its_sql_runs() {
    for store in STORES {
        let world = worked(store);
        world.config("[prices.m]\ninput = 100\noutput = 1000\n");
        let text = world.run(&["report", "--since", "1d", "--format", "md"]).ok().stdout;
        let usage = world.run(&["usage", "--json"]).ok().json();
        let cost = format!("- cost: {:.2}\n", usage[0]["cost"].as_f64().unwrap());
        for part in
            ["- to look at: 1\n", "- commands: 1\n", "- files changed: 1\n", &cost, "### Denials"]
        {
            assert!(text.contains(part), "{part} in {text}");
        }
        assert!(text.find("delete").unwrap() < text.find("By model").unwrap());
        world.run(&["report", "--until", "2020-01", "-f", "md"]).ok().prints("- sessions: 0");

        let page = world.run(&["report"]).ok().prints("<rect width=\"100.0%\"").stdout;
        let session = world
            .run(&["export", "work", "-f", "html"])
            .ok()
            .prints("<strong>Done</strong>")
            .stdout;
        assert_eq!(session.matches(" card").count(), 3);
        for page in [&page, &session] {
            assert!(
                page.contains("&lt;script&gt;")
                    && !page.contains("<script")
                    && !page.contains("<img")
            );
        }
        let queries: Vec<_> = page.split("<summary>SQL</summary><pre>").skip(1).collect();
        assert_eq!(queries.len(), 12);
        for query in queries {
            world.sql(
                &query.split("</pre>").next().unwrap().replace("&lt;", "<").replace("&gt;", ">"),
            );
        }
    }
}

#[test]
fn a_report_knows_a_killed_call_an_erasure_and_the_workspace_of_the_time() {
    for store in STORES {
        let mut world = worked(store);
        let kill = Response::call("run_command", json!({"command": "touch began; sleep 60"}));
        world.mock = tole_mock::Mock::script([kill]);
        world.write("other/keep", "");
        let args = ["run", "Go", "-s", "work", "--yes", "--workspace", "other"];
        let mut running = world.tole(&args).spawn().unwrap();
        wait_until("the command", || world.work.join("other/began").exists());
        running.kill().unwrap();
        running.wait().unwrap();
        world.run(&["export", "work", "-f", "html"]).ok().prints("<b>1</b> outcome unknown");
        world.run(&["fork", "work", "--name", "copy", "--at", "3"]).ok();
        world.run(&["rm", "copy", "--yes"]).ok();

        let report = world.run(&["report", "-f", "md"]).ok().prints("- to look at: 3\n");
        let report = report.prints("### Unknown outcomes").prints("### Erased sessions").stdout;
        let changed = report.lines().find(|line| line.starts_with("| a.txt |")).unwrap();
        assert!(changed.contains("/work | 2 |"), "{changed}");
        world.run(&["report", "--since", "1d", "--until", "2d"]).exits(2).says("ends before");
    }
}

#[test]
fn a_page_keeps_the_memory_to_itself_and_rm_names_the_prompts_that_had_it() {
    let fact = "Lives at 12 Larch Row";
    let script = [
        Response::call("remember", json!({"text": fact})),
        Response::text("Noted."),
        Response::text("Hello."),
    ];
    let world = World::new("jsonl", script);
    world.run(&["run", "Note it", "-s", "first", "--yes"]).ok();
    world.write("lease.txt", "No quokkas are allowed.");
    world.run(&["run", "Hi @lease.txt", "-s", "later"]).ok();
    world.run(&["log", "later", "--full"]).ok().prints(fact);
    for format in ["md", "html"] {
        assert!(!world.run(&["export", "later", "-f", format]).ok().stdout.contains(fact));
    }
    world.run(&["search", "quokka"]).ok().prints("No quokkas");
    world.run(&["rm", "first", "--yes"]).ok().prints("(later)");
}

#[test]
fn a_checkpoint_shows_a_cut_tail_and_a_session_that_vanished() {
    let world = worked("jsonl");
    world.run(&["fork", "work", "--name", "erased"]).ok();
    world.run(&["fork", "work", "--name", "moved"]).ok();
    let heads = world.run(&["checkpoint"]).ok().stdout;
    world.write("heads", format!("\u{feff}{}\r\n", heads.replace('\n', "\r\n")));
    let verify = || world.run(&["verify", "--checkpoint", "heads"]);
    world.run(&["rm", "erased", "--yes"]).ok();
    world.run(&["move", "moved", "--to", "sqlite"]).ok();
    world.run(&["rename", "moved", "grown"]).ok();
    verify().ok().prints("erased").says("3 sessions");

    let id = world.sql("SELECT id FROM sessions WHERE name = 'work'")[0]["id"].clone();
    let log = world.home.join(format!("sessions/{}.jsonl", id.as_str().unwrap()));
    let text = fs::read_to_string(&log).unwrap();
    fs::write(&log, String::from_iter(text.split_inclusive('\n').take(3))).unwrap();
    world.run(&["verify"]).ok();
    verify().exits(1).prints("is sound up to");
    world.run(&["report"]).ok();
    fs::remove_file(&log).unwrap();
    verify().exits(1).prints("no record of a removal");

    world.write("heads", String::from_iter(heads.split_inclusive('\n').take(2)));
    verify().exits(2).says("its first line says otherwise");
}

#[test]
fn the_recipe_that_signs_a_checkpoint_works() {
    if !installed("ssh-keygen") {
        return;
    }
    let world = worked("sqlite");
    let recipes = include_str!("../../docs/audit.md").split("```sh\n");
    let recipe = recipes.into_iter().find(|block| block.contains("-Y sign")).unwrap();
    sh(&world, "mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519");
    let script = format!(
        "set -e\ntole() {{ {} \"$@\"; }}\n{}echo checked",
        binary(),
        recipe.split("```").next().unwrap()
    );
    assert!(sh(&world, &script).contains("checked"));
}

#[test]
fn a_backup_of_a_live_home_is_a_home() {
    for store in STORES {
        let mut world = worked(store);
        world.run(&["fork", "work", "--name", "erased"]).ok();
        world.run(&["rm", "erased", "--yes"]).ok();
        world
            .run(&[
                "schedule",
                "add",
                "tea",
                "--at",
                &jiff::Timestamp::now().to_string(),
                "--remind",
                "Tea",
            ])
            .ok();
        fs::write(world.home.join("memory.md"), "- Likes tea\n").unwrap();
        let mut live = world.tole(&["run", "Still going", "-s", "work"]).spawn().unwrap();
        wait_until("the request", || world.mock.requests().len() == 5);
        world.write("heads", world.run(&["checkpoint"]).ok().stdout);
        let abandoned = world.root().join(".tole-backup-killed");
        fs::create_dir_all(abandoned.join("home")).unwrap();
        world.run(&["backup", "../copy"]).ok().says("Copied 2 sessions");
        assert!(!abandoned.exists());
        world.run(&["backup", "../copy"]).exits(1).says("not empty");
        live.kill().unwrap();
        live.wait().unwrap();

        fs::remove_dir_all(&world.home).unwrap();
        world.home = world.root().join("copy");
        world.run(&["verify", "--checkpoint", "heads"]).ok();
        assert_eq!(world.sql("SELECT count(*) AS n FROM removals"), json!([{"n": 1}]));
        world.run(&["memory"]).ok().prints("Likes tea");
        world.run(&["tick"]).ok();
        world.run(&["inbox"]).ok().prints("Tea");
        world.run(&["log", "work"]).ok().prints("Still going");
    }
}

#[test]
fn sql_has_the_usual_functions_and_takes_no_name_for_a_string() {
    let world = worked("sqlite");
    let query = "SELECT median(value) AS m, sqrt(max(value)) AS s, sqrt(-1) AS n, \
        sum(('a' || value) REGEXP '^a[12]$') AS r FROM generate_series(1, 4)";
    assert_eq!(world.sql(query), json!([{"m": 2.5, "s": 2.0, "n": null, "r": 2}]));
    world.run(&["sql", "SELECT 1 FROM messages WHERE \"rol\" = 'user'"]).exits(1).says("rol");
    let begun = &world.entries("work")[0]["payload"];
    assert_eq!(begun["version"], env!("CARGO_PKG_VERSION"));
    let actor = world.sql("SELECT actor FROM approvals")[0]["actor"].to_string();
    assert!(actor.ends_with(&format!("@{}\"", begun["host"].as_str().unwrap())), "{actor}");
}
