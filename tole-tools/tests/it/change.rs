//! Writing, editing and deleting.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use tole_core::{Answer, CallStatus, Policy, Preview, Risk};

use crate::support::{Bench, assert_has, utf16};

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

#[track_caller]
fn check(
    before: impl AsRef<[u8]>,
    tool: &str,
    arguments: Value,
    after: impl AsRef<[u8]>,
) -> String {
    let mut bench = Bench::new();
    bench.put("a", before);
    let output = bench.call(tool, arguments).output;
    let found = fs::read(bench.path("a")).unwrap();
    assert_eq!(
        found.escape_ascii().to_string(),
        after.as_ref().escape_ascii().to_string(),
        "{output}"
    );
    output
}

#[test]
fn line_ends_are_kept() {
    check("a\r\nb\r\n", "edit_file", edit("a", "a\nb", "a\nx\nb"), "a\r\nx\r\nb\r\n");
    check("a\nb\n", "edit_file", edit("a", "a\r\nb", "a\r\nx"), "a\nx\n");
    check("a\r\nb\nc\r\n", "edit_file", edit("a", "c", "d"), "a\r\nb\nd\r\n");
    check("a\r\nb\r\n", "edit_file", edit("a", "\nb", ""), "a\r\n");
    check("a\r\n", "write_file", write("a", "x\ny\n"), "x\r\ny\r\n");
}

#[test]
fn a_byte_order_mark_is_kept_once() {
    check("\u{feff}a\n", "edit_file", edit("a", "a", "b"), "\u{feff}b\n");
    check("\u{feff}a\n", "edit_file", edit("a", "\u{feff}a", "\u{feff}b"), "\u{feff}b\n");
    check("\u{feff}a\n", "write_file", write("a", "b\n"), "\u{feff}b\n");
    check(utf16("é\r\n"), "edit_file", edit("a", "é", "🦀\nb"), utf16("🦀\r\nb\r\n"));
}

#[test]
fn bytes_that_are_not_utf8_are_kept_or_the_change_is_refused() {
    let old = b"one\nAcme\x99\n";
    check(old, "edit_file", edit("a", "one", "two"), b"two\nAcme\x99\n");
    assert_has(&check(old, "edit_file", edit("a", "one", "é"), old), "must be ASCII");
    assert_has(&check(old, "write_file", write("a", "Acme\u{fffd}"), old), "not UTF-8");
}

#[test]
fn an_edit_needs_exactly_one_match_unless_it_is_for_all() {
    assert_has(&check("a a", "edit_file", edit("a", "a", "b"), "a a"), "occurs 2 times");
    assert_has(&check("aaa", "edit_file", edit("a", "aa", "b"), "aaa"), "occurs 2 times");
    assert_has(&check("a", "edit_file", edit("a", "", "b"), "a"), "old_text is empty");
    assert_has(
        &check("x\n\tif a\n", "edit_file", edit("a", "  if a", ""), "x\n\tif a\n"),
        "line 2",
    );
    let spaced = "a \nb\u{a0}c";
    assert_has(&check(spaced, "edit_file", edit("a", "a\nb c", ""), spaced), "only in white space");
    let mut all = edit("a", "a", "aa");
    all["replace_all"] = true.into();
    check("a\r\na", "edit_file", all.clone(), "aa\r\naa");
    all["new_text"] = "b".repeat(100_000).into();
    assert_has(&check("a".repeat(1000), "edit_file", all, "a".repeat(1000)), "would grow past");
}

proptest! {
    #![proptest_config(Config {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn an_edit_of_a_windows_file_is_the_same_edit_with_other_line_ends(
        text in "[ab日\n]{0,20}", old in "[ab\n]{1,2}", new in "[c\n]{0,3}",
    ) {
        let text = format!("{text}{old}\n");
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let all = json!({"path": "a", "old_text": old, "new_text": new, "replace_all": true});
        check(windows(&text), "edit_file", all, windows(&text.replace(&old, &new)));
    }
}

#[test]
fn a_change_replaces_the_file_whole_and_keeps_its_mode_and_links() {
    let mut bench = Bench::new();
    bench.put("real.sh", "old");
    fs::set_permissions(bench.path("real.sh"), Permissions::from_mode(0o751)).unwrap();
    bench.link("link.sh", "real.sh");
    let reader = fs::File::open(bench.path("real.sh")).unwrap();

    assert_eq!(bench.call("edit_file", edit("link.sh", "old", "new")).output, "Edited real.sh.");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!(bench.text("real.sh"), "new");
    assert!(bench.path("link.sh").is_symlink());
    assert_eq!(bench.path("real.sh").metadata().unwrap().mode() & 0o7777, 0o751);

    fs::hard_link(bench.path("real.sh"), bench.path("twin.sh")).unwrap();
    bench.call("write_file", write("real.sh", "x"));
    assert_eq!(bench.text("twin.sh"), "x");
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 4, "with tole's own folder");
}

#[test]
fn the_question_and_the_result_show_the_diff() {
    let mut bench = Bench::with(Policy::new(), |toolbox, _| toolbox).say_yes();
    bench.put("docs/a", "one\ntwo\n");
    let call = bench.call("edit_file", edit("docs/a", "two", "2"));

    let diff = "--- docs/a\n+++ docs/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n";
    let question = &bench.questions()[0];
    assert_eq!(question.preview, Some(Preview::Diff(diff.into())));
    assert_eq!(question.always, ["edit_file:docs/*".parse().unwrap()]);
    assert_eq!(call.details, Some(json!({"diff": diff})));
}

#[test]
fn a_file_that_changed_since_it_was_read_must_be_read_again() {
    let mut bench = Bench::new();
    bench.put("a", "one");
    bench.call("read_file", json!({"path": "a"}));
    bench.put("a", "one, and mine");
    bench.reopen();

    assert_has(&bench.call("write_file", write("./a", "two")).output, "Read it again");
    assert_has(&bench.call("edit_file", edit("a", "one", "two")).output, "Read it again");
    assert_eq!(bench.text("a"), "one, and mine");

    bench.call("read_file", json!({"path": "a"}));
    bench.turn(&[("edit_file", edit("a", "one", "two")), ("edit_file", edit("a", "two", "3"))]);
    assert_eq!(bench.text("a"), "3, and mine");
}

#[test]
fn a_file_that_changes_while_the_question_is_open_is_left_alone() {
    for (tool, arguments) in
        [("write_file", write("a", "two")), ("delete_file", json!({"path": "a"}))]
    {
        let mut bench = Bench::with(Policy::new(), |toolbox, _| toolbox);
        bench.put("a", "one");
        let path = bench.path("a");
        bench.answer_with(move |_| fs::write(&path, "mine").map(|()| Answer::Yes).unwrap());
        assert_has(&bench.call(tool, arguments).output, "changed while the call waited");
        assert_eq!(bench.text("a"), "mine");
    }
}

#[test]
fn an_edit_cannot_probe_a_file_that_the_model_may_not_read() {
    let policy = Policy::new().yes().deny("read_file:denied".parse().unwrap());
    let mut bench = Bench::with(policy, |toolbox, _| toolbox);
    for path in [".env", "../outside", "denied"] {
        bench.put(path, "hunter2");
        let [right, wrong] =
            ["hun", "x"].map(|guess| bench.call("edit_file", edit(path, guess, "")));
        assert_eq!((right.status, right.output), (CallStatus::Denied, wrong.output));
    }
    let log = bench.log();
    assert!(!log.contains("hunter2") && !log.contains("not found"));
}

#[test]
fn a_blanket_yes_does_not_reach_guarded_places() {
    let mut bench = Bench::new();
    bench.link("out", "../made");
    for path in [".git/hooks/pre-commit", "out", "../made", ".env"] {
        assert_eq!(bench.call("write_file", write(path, "x")).status, CallStatus::Denied);
        assert!(!bench.path(path).exists());
    }
    let mut bench = bench.say_yes();
    assert_has(&bench.call("write_file", write(".tole/config.toml", "x")).output, "tole's own");
    assert!(!bench.path(".tole").exists());
    assert_eq!(bench.call("write_file", write(".env", "x")).details, None);
}

#[test]
fn denying_writes_to_a_path_denies_edits_too() {
    let policy = Policy::new().yes().deny("write_file:*.lock".parse().unwrap());
    let mut bench = Bench::with(policy, |toolbox, _| toolbox);
    bench.put("a.lock", "one");
    assert_eq!(bench.call("edit_file", edit("a.lock", "one", "two")).status, CallStatus::Denied);
}

#[test]
fn deleting_needs_a_person_and_removes_a_link_not_its_target() {
    let mut bench = Bench::new();
    bench.put("dir/real", "x");
    bench.link("link", "dir/real");
    let call = bench.call("delete_file", json!({"path": "link"}));
    assert_eq!((call.risk, call.status), (Some(Risk::Destructive), CallStatus::Denied));

    let mut bench = bench.say_yes();
    assert_eq!(bench.call("delete_file", json!({"path": "link"})).output, "Deleted link.");
    assert!(!bench.path("link").is_symlink() && bench.path("dir/real").exists());
    assert_has(&bench.call("delete_file", json!({"path": "dir"})).output, "it is a folder");
}

#[test]
fn after_a_crash_the_file_tells_what_became_of_the_call() {
    for (found, status) in
        [("old", CallStatus::Skipped), ("new", CallStatus::Ok), ("other", CallStatus::Unknown)]
    {
        let mut bench = Bench::new();
        bench.put("a", "old");
        bench.crash_in("write_file", write("a", "new"));
        bench.put("a", found);
        assert_eq!(bench.session().resume().unwrap().unwrap().tool_calls[0].status, status);
        assert_eq!(bench.text("a"), found);
    }
}
