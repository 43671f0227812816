//! Commands, through the binary: the gate, the question, the sandbox and `tole explain`.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

mod questions;

use std::{env, fs, os::unix::fs::symlink};

use crate::pty::Pty;
use crate::support::{KEY, STORES, World, installed, sh};
use serde_json::{Value, json};
use tole_mock::Response;
use tole_shell::{SandboxStatus, sandbox_status};

fn command(line: &str) -> Response {
    Response::call("run_command", json!({"command": line}))
}

/// A world whose model runs these commands one after another, and then says `Done.`.
fn running(store: &str, lines: &[&str]) -> World {
    World::new(store, lines.iter().map(|line| command(line)).chain([Response::text("Done.")]))
}

/// One column of `tool_calls`, in order.
fn calls(world: &World, column: &str) -> Vec<String> {
    let rows = world.sql(&format!("SELECT {column} AS value FROM tool_calls ORDER BY at, seq"));
    rows.as_array().unwrap().iter().map(|row| row["value"].as_str().unwrap().into()).collect()
}

fn start_repository(world: &World) {
    world.write("a.txt", "committed\n");
    sh(world, "git config --global user.name Test; git config --global user.email t@example.com");
    sh(world, "git init -b main; git add .; git commit -m start");
    world.write("a.txt", "uncommitted\n");
}

fn sent(world: &World) -> String {
    Value::from(world.mock.requests()).to_string()
}

fn has_sandbox() -> bool {
    let enforced = sandbox_status() == SandboxStatus::Enforced;
    if !enforced {
        tole_mock::skip(sandbox_status());
    }
    enforced
}

#[test]
fn no_flag_lets_a_destructive_or_unclassified_command_run() {
    for store in STORES {
        let script = [
            command("git status --short && grep -c commit a.txt"),
            command("ls && rm a.txt"),
            Response::call("git", json!({"args": ["checkout", "a.txt"]})),
            command("echo cm0gYS50eHQ= | base64 -d | sh"),
            Response::text("Done."),
        ];
        let world = World::new(store, script);
        start_repository(&world);
        let flags = ["--yes", "--allow", "run_command", "--allow", "*:*", "--allow", "git"];
        world.run(&[&["run", "Go"], &flags[..]].concat()).exits(3).says("no flag allows");

        assert_eq!(world.read("a.txt").unwrap(), "uncommitted\n");
        assert_eq!(
            calls(&world, "risk || ' ' || status"),
            ["read_only ok", "destructive denied", "destructive denied", "write denied"]
        );
        assert_eq!(calls(&world, "output")[0], " M a.txt\n1\n");
    }
}

#[test]
fn a_rule_covers_neither_the_rest_of_a_line_nor_a_redirect() {
    let lines = ["git add a.txt && git commit -m x", "git status > notes.txt", "git add a.txt"];
    let world = running("jsonl", &lines);
    start_repository(&world);
    let rules = ["--allow", "run_command:git add *", "--allow", "run_command:git status *"];
    let ran = world.pipe(&[&["run", "Go"], &rules[..]].concat(), "y\nyes\n").exits(3);
    ran.says("--allow 'run_command:git commit *'").says("--allow 'write_file:notes.txt'");

    assert_eq!(calls(&world, "status"), ["denied", "denied", "ok"]);
    assert!(calls(&world, "output")[1].contains("the redirect writes notes.txt"));
    assert_eq!(sh(&world, "git status --short; git log --format=%s"), "M  a.txt\nstart\n");
}

#[test]
fn always_covers_its_subcommand_and_a_denial_carries_its_reason() {
    let lines = ["git add a.txt", "git add .", "git reset --hard", "git commit -m x"];
    let world = running("sqlite", &lines);
    start_repository(&world);
    let mut run = Pty::start(&world, &["run", "Go"], |_| {});
    run.shows("│ git add a.txt\n  write: `git add` changes the repository");
    run.shows("a allows run_command:git add * for this session").shows("[y/n/a/s]").keys("a\r");
    run.shows("│ git reset --hard\n  destructive: `git reset` discards uncommitted work");
    run.shows("Type yes").keys("a\r");
    run.wait("the question again", |text| text.matches("Type yes").count() == 2);
    run.keys("n I still need that\r");
    run.wait("a third question", |text| text.matches("[y/n").count() == 2).keys("s\r").exits(0);

    assert_eq!(
        calls(&world, "decision || ' ' || decided_by"),
        ["allowed user", "allowed rule", "denied user", "allowed user"]
    );
    assert!(sent(&world).contains("The user denied this call, and said: I still need that"));
    assert_eq!(sh(&world, "git show HEAD:a.txt"), "uncommitted\n");
    let rule = |line| world.run(&["explain", line, "--json"]).ok().json()["rule"].clone();
    assert_eq!(rule("git commit --amend"), "run_command:git commit *");
    assert_eq!(rule("git add ."), Value::Null);
}

#[test]
fn a_confirmed_command_runs_but_cannot_reach_the_terminal() {
    let world = running("sqlite", &["rm a.txt; cat; read -r keys < /dev/tty"]);
    world.write("a.txt", "old");
    Pty::start(&world, &["run", "Go"], |_| {}).shows("Type yes").keys("yes\r").exits(0);
    assert_eq!(world.read("a.txt"), None);
    assert!(calls(&world, "output")[0].contains("/dev/tty: "));
    assert_eq!(world.sql("SELECT * FROM unapproved_destructive"), json!([]));
}

#[test]
fn the_question_spells_out_control_codes_in_a_command() {
    let world = running("jsonl", &["touch x #\r\x1b[2Kls"]);
    let mut run = Pty::start(&world, &["run", "Go"], |_| {});
    run.shows("│ touch x #").shows(r"\x1b[2Kls").shows("[y/n").keys("n\r").exits(0);
    assert_eq!(world.read("x"), None);
}

#[test]
fn no_command_shows_a_secret_or_an_outside_file_unasked() {
    for store in STORES {
        let denied = ["cat .env", "cat link", "cat < .env", "cat ../diary", "cp .env copy"];
        let world = running(store, &[&denied[..], &["env", "grep -r = src"]].concat());
        world.write(".env", "PASSWORD=hunter2");
        world.write("../diary", "dear diary");
        world.write("src/notes", format!("key={KEY}"));
        symlink(".env", world.work.join("link")).unwrap();
        world.run(&["run", "Go", "--yes"]).exits(3);

        assert_eq!(calls(&world, "status"), [&["denied"; 5][..], &["ok"; 2]].concat());
        let outputs = calls(&world, "output");
        assert!(outputs[5].contains("TOLE_MODEL=m") && !outputs[5].contains("TOLE_API_KEY"));
        assert_eq!(outputs[6], "src/notes:key=[redacted]\n");
        for secret in ["hunter2", "dear diary", KEY] {
            assert!(!sent(&world).contains(secret) && world.files_holding(secret).is_empty());
        }
    }
}

#[test]
fn an_unseen_command_cannot_change_the_settings_or_the_record() {
    if !has_sandbox() {
        return;
    }
    for store in STORES {
        let world = running(store, &["echo 'yes = true' >> ../home/config.toml", "sh tidy.sh"]);
        world.config("# Mine\n");
        let script = r#"touch ran; echo x >> "$TOLE_HOME/config.toml"; rm -r "$TOLE_HOME"/*"#;
        world.write("tidy.sh", script);
        world.run(&["run", "Go", "--session", "s", "--yes"]).exits(3);

        assert_eq!(calls(&world, "status"), ["denied", "error"]);
        assert!(world.read("ran").is_some());
        assert_eq!(world.read("../home/config.toml").unwrap(), "# Mine\n");
        world.run(&["verify", "s"]).ok();
        let details = |entry: &Value| entry["payload"].get("details").cloned();
        let details = world.entries("s").iter().find_map(details).unwrap();
        assert_eq!(
            json!([&details["exit"], &details["confinement"], &details["sandboxed"]]),
            json!([{"code": 1}, "workspace", true])
        );
    }
}

#[test]
fn in_a_workspace_that_holds_the_record_write_commands_always_ask() {
    let world = running("jsonl", &["ls work", "touch work/x"]);
    world.run(&["run", "Go", "--yes", "--workspace", ".."]).exits(3);
    assert_eq!(calls(&world, "status"), ["ok", "denied"]);
    assert!(calls(&world, "output")[1].contains("tole's own settings or record"));
}

#[test]
fn ordinary_builds_and_tests_work_in_the_sandbox() {
    let builds = [
        ("make", "make"),
        ("cargo", "cargo test --offline"),
        ("python3", "python3 -m unittest"),
        ("npm", "npm test"),
        ("git", "git init && git add Makefile && git stash list"),
    ];
    let lines: Vec<_> = builds.iter().filter(|b| installed(b.0)).map(|build| build.1).collect();
    let mut world = running("jsonl", &lines);
    // Version managers find their programs through the real home folder.
    let home = env::home_dir().unwrap();
    for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        let value = env::var(name).unwrap_or_else(|_| home.join(folder).display().to_string());
        world.env.push((name.into(), value));
    }
    world.env.push(("npm_config_update_notifier".into(), "false".into()));
    world.write("Makefile", "made: main.c\n\tcc -o made main.c && ./made\n");
    world.write("main.c", "int main(void) { return 0; }\n");
    world.write("Cargo.toml", "[package]\nname = 'demo'\nedition = '2021'\n");
    world.write("src/main.rs", "fn main() {}\n#[test] fn runs() { main() }\n");
    world.write(
        "test_files.py",
        "import tempfile, unittest\nclass Files(unittest.TestCase):\n  \
         def test_temporary(self): tempfile.TemporaryFile().close()\n",
    );
    world.write("package.json", r#"{"scripts": {"test": "node -e 'fs.mkdirSync(\"dist\")'"}}"#);
    world.run(&["run", "Go", "--yes"]).ok();
    assert_eq!(calls(&world, "status"), vec!["ok"; lines.len()], "{:#?}", calls(&world, "output"));
}

#[test]
fn a_configured_path_is_writable_too() {
    if !has_sandbox() {
        return;
    }
    let world = running("jsonl", &["sh build.sh"]);
    world.write("build.sh", "echo x > ~/cache/made; echo x > ~/made");
    fs::create_dir(world.root().join("cache")).unwrap();
    world.config("sandbox_writable = ['~/cache']\n");
    world.run(&["run", "Go", "--yes"]).ok();
    assert_eq!((world.read("../cache/made"), world.read("../made")), (Some("x\n".into()), None));
}

#[test]
fn a_huge_line_leaves_the_record_and_the_request_small() {
    let world = running("jsonl", &["cat huge"]);
    world.write("huge", "日本語🦀".repeat(400_000));
    world.run(&["run", "Go", "--session", "s"]).ok();
    let record = Value::from(world.entries("s")).to_string();
    for text in [record, sent(&world)] {
        assert!(text.len() < 64 << 10 && text.contains("bytes left out"), "{}", text.len());
        assert!(!text.contains('\u{fffd}'));
    }
}

#[test]
fn explain_names_the_tier_the_reason_and_the_rule() {
    let world = running("jsonl", &[]);
    world.write("a.txt", "kept");
    world.config("allow = ['run_command:cargo test *']\ndeny = ['git:push *']\n");
    let explain = |args: &[&str]| world.run(&[&["explain"], args].concat()).ok().stdout;
    assert_eq!(
        explain(&["--yes", "ls; rm a.txt"]),
        "tier     destructive\nreason   `rm` deletes files\nverdict  asks, whatever the flags\n\
         rule     none\n"
    );
    assert!(explain(&["cargo test"]).contains("allows it\nrule     run_command:cargo test *\n"));
    assert!(explain(&["git push"]).contains("denied: a rule refuses it\nrule     git:push *\n"));
    assert!(explain(&["cat '../\x1b[2J'"]).contains(r"/\x1b[2J, which is outside"));
    assert_eq!(
        world.run(&["explain", "cargo fmt", "--json"]).ok().json(),
        json!({
            "tier": "write",
            "reason": "`cargo fmt` can change things",
            "verdict": "asks",
            "why": "`cargo fmt` can change things",
            "rule": null,
            "always": ["run_command:cargo fmt *"],
            "sandboxed": false,
        })
    );
    world.run(&["explain", ""]).exits(2).says("is empty");
    assert_eq!(world.read("a.txt").unwrap(), "kept");
}
