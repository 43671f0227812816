//! Slash commands, `!COMMAND` and `@path`.

use serde_json::json;
use tole_mock::Response;

use super::{counting_world, last_request, recorded, said};
use crate::{
    pty::Pty,
    support::{KEY, World},
};

#[test]
fn a_mistyped_command_is_not_sent_but_a_path_is() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("/hlep", "did you mean `/help`?").enter("/help", "/summarize");
    chat.enter("/undo everything", "takes nothing after it");
    chat.enter("/etc/hosts is what?", "reply 1").enter(" /tmp is full", "reply 2").leave();
    assert_eq!(said(&world), ["/etc/hosts is what?", " /tmp is full"]);
}

#[test]
fn a_chat_in_which_nothing_is_said_leaves_nothing() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("/tools", "read_file").enter("/fork", "nothing has been said").leave();
    assert_eq!(world.run(&["sessions", "--json"]).ok().json(), json!([]));
    assert!(!world.home.join("history").exists() && !chat.text().contains("come back"));
}

#[test]
fn sessions_are_named_forked_searched_and_switched() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("about quinces", "reply 1").enter("/name first", "first (");
    chat.enter("/fork second", "second · m").enter("only in the fork", "reply 2");
    assert!(last_request(&world).contains("about quinces"));
    chat.enter("/new first", "another name").enter("/new", "/sessions second");
    chat.enter("fresh", "reply 3");
    assert!(!last_request(&world).contains("about quinces"));
    chat.enter("/search quinces", " · user · ").enter("/sessions", "this one");
    chat.enter("/sessions first", "first · m").enter("back", "reply 4").leave();
    assert_eq!(said(&world), ["about quinces", "back"]);
}

#[test]
fn a_retry_can_go_to_another_model_or_profile() {
    let world = counting_world();
    world.config("[profiles.deep]\nmodel = \"large\"\n");
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("hi", "reply 1").enter("/model", "deep (profile: large)");
    chat.enter("/model other", "now other").enter("/retry", "reply 2");
    assert!(!last_request(&world).contains("reply 1"));
    chat.enter("/model deep", "now large").enter("/retry", "reply 3").leave();
    let models: Vec<_> = world.mock.requests().iter().map(|r| r["model"].clone()).collect();
    assert_eq!(models, ["m", "other", "large"]);
}

#[test]
fn a_summary_takes_the_place_of_older_turns_and_usage_counts_it() {
    let reply = |text: &str| Response::text(text).usage(100, 10);
    let world = World::new("jsonl", [reply("One."), reply("They spoke of fruit."), reply("Two.")]);
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("hi", "One.").enter("/summarize", "stands in").enter("more", "Two.");
    chat.enter("/usage", "This session: 300 tokens in (0 cached), 30 out").leave();
    assert!(
        last_request(&world).contains("spoke of fruit") && !last_request(&world).contains("One.")
    );
}

#[test]
fn cd_moves_the_tools_and_undo_reverts_them() {
    let write = Response::call("write_file", json!({"path": "a.txt", "content": "new"}));
    let world = World::new("jsonl", [write, Response::text("Done.")]);
    world.write("sub/a.txt", "old");
    let mut chat = Pty::chat(&world, &["--yes"]);
    chat.enter("/cd nowhere", "cannot work in").enter("/cd sub", "work/sub").enter("go", "Done.");
    assert_eq!(world.read("sub/a.txt").unwrap(), "new");
    chat.keys("/undo\r")
        .shows("[y/n]")
        .enter("y", "Restored a.txt")
        .enter("/undo", "There is no change to undo")
        .leave();
    assert_eq!(world.read("sub/a.txt").unwrap(), "old");
}

#[test]
fn export_never_overwrites_and_copy_reaches_the_terminal() {
    let world = World::new("jsonl", [Response::text("Run:\n```sh\nls\n```")]);
    world.write("taken.md", "mine");
    let mut chat = Pty::chat(&world, &["--session", "s"]);
    chat.enter("how?", "Run:").enter("/export", "Wrote").enter("/export taken.md", "another name");
    chat.enter("/copy code", "Copied").leave();
    assert!(world.read("s.md").unwrap().contains("how?"));
    assert_eq!(world.read("taken.md").unwrap(), "mine");
    assert!(cfg!(target_os = "macos") || chat.raw().contains("\x1b]52;c;bHM=\x07"));
}

#[test]
fn edit_sends_what_the_editor_saved_unless_it_failed() {
    let mut world = counting_world();
    world.write("editor", r#"grep -q start "$1" && printf ' and\r\n/more\r\n' >> "$1""#);
    world.env.push(("EDITOR".into(), "sh ./editor".into()));
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("/edit", "nothing was sent").enter("/edit start", "reply 1").leave();
    assert_eq!(said(&world), ["start and\n/more"]);
}

#[test]
fn a_skill_is_followed_by_its_name() {
    let world = counting_world();
    let skill = "---\nname: haiku\ndescription: Verse.\n---\nUse seventeen syllables.";
    world.write(".agents/skills/haiku/SKILL.md", skill);
    Pty::chat(&world, &[]).enter("/haiku on rain", "reply 1").leave();
    assert!(last_request(&world).contains("seventeen syllables"));
    assert_eq!(said(&world), ["on rain"]);
}

#[test]
fn an_own_command_is_shown_to_the_model_with_the_next_message() {
    let world = counting_world();
    let mut chat = Pty::chat(&world, &[]);
    chat.keys("!echo $((6*7))[$TOLE_API_KEY]; read x; echo got $x; seq 9000 | xargs; exit 3\r");
    chat.shows("42[]").enter("input", "exit status: 3");
    chat.keys("!echo $((7*7))th; sleep 60\r").shows("49th").keys("\x03").shows("SIGINT").prompt();
    assert!(world.mock.requests().is_empty());
    chat.enter("!stty -echo -icrnl; false", "exit status: 1");
    chat.enter("why?", "reply 1").leave();
    let request = last_request(&world);
    for part in ["42[]", "got input", "bytes left out", "8999 9000", "exit status: 3"] {
        assert!(request.contains(part), "{part}");
    }
    assert!(!request.contains(KEY) && !request.contains(" 4500 "));
}

#[test]
fn files_are_attached_and_stay_with_the_session() {
    let world = counting_world();
    world.write("a.txt", "\u{feff}plum");
    world.write("wide.txt", b"\xff\xfep\0e\0a\0r\0");
    world.write("dot.png", b"\x89PNG\r\n\x1a\n\xff");
    world.write("a.bin", b"\0\xff");
    world.write(".env", "TOKEN=hush");
    let mut chat = Pty::chat(&world, &[]);
    chat.enter("see @a.bin", "it is not text").keys("see @.env\r").shows("[y/n");
    chat.enter("n", "nobody agreed");
    chat.enter("@a.txt, @wide.txt (@dot.png) for me@x.y, @alice and @gone.txt", "reply 1");
    chat.shows("there is no file gone.txt");
    std::fs::remove_file(world.work.join("a.txt")).unwrap();
    chat.enter("again", "reply 2").leave();
    let request = last_request(&world);
    assert!(["plum", "pear", "data:image/png;base64,"].iter().all(|part| request.contains(part)));
    assert!(!request.contains("hush") && !request.contains('\u{feff}'));
    assert_eq!(recorded(&world, "user")[0]["attachments"].as_array().unwrap().len(), 3);
}
