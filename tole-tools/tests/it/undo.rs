use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    time::SystemTime,
};

use serde_json::json;
use tole_core::{
    Direction, Entries, Scribe, SessionId,
    payload::{Notice, Origin},
};
use tole_tools::{Undo, UndoAction, Undone};

use crate::{
    change::{edit, write},
    support::{Bench, assert_has},
};

fn plan(bench: &mut Bench) -> Option<Undo> {
    Undo::plan(bench.session().record()).unwrap()
}

fn undo(bench: &mut Bench) -> Undone {
    plan(bench).unwrap().apply(bench.session()).unwrap()
}

#[test]
fn a_turn_is_reverted_byte_for_byte_and_recorded() {
    let mut bench = Bench::new().say_yes();
    bench.put("edited", b"one\r\n\x99");
    bench.put("gone.sh", "script");
    fs::set_permissions(bench.path("gone.sh"), Permissions::from_mode(0o750)).unwrap();
    bench.link("link", "edited");
    bench.turn(&[
        ("edit_file", edit("edited", "one", "two")),
        ("edit_file", edit("edited", "two", "three")),
        ("write_file", write("new/deep/a", "a")),
        ("write_file", write("new/b", "b")),
        ("delete_file", json!({"path": "gone.sh"})),
        ("delete_file", json!({"path": "link"})),
    ]);
    bench.turn(&[("read_file", json!({"path": "edited"}))]);

    let shown = plan(&mut bench).unwrap();
    assert_eq!(shown.files()[3].action, UndoAction::Remove);
    assert_eq!(undo(&mut bench).restored, ["edited", "gone.sh", "link", "new/b", "new/deep/a"]);

    assert_eq!(fs::read(bench.path("edited")).unwrap(), b"one\r\n\x99");
    assert_eq!(bench.path("gone.sh").metadata().unwrap().mode() & 0o777, 0o750);
    assert_eq!(fs::read_link(bench.path("link")).unwrap().to_str(), Some("edited"));
    assert!(!bench.path("new").exists());
    assert_has(&bench.log(), r#""restored":["edited","gone.sh","#);
}

#[test]
fn each_undo_goes_back_one_more_turn() {
    let mut bench = Bench::new();
    bench.call("write_file", write("a", "1"));
    bench.call("write_file", write("a", "2"));
    bench.call("write_file", write("a", "2"));

    undo(&mut bench);
    assert_eq!(bench.text("a"), "1");
    undo(&mut bench);
    assert!(!bench.path("a").exists() && plan(&mut bench).is_none());
}

#[test]
fn a_file_that_was_changed_since_is_spared() {
    let mut bench = Bench::new();
    bench.turn(&["before", "during", "never"].map(|name| ("write_file", write(name, "model"))));
    bench.put("before", "mine");
    let shown = plan(&mut bench).unwrap();
    bench.put("during", "mine");

    let undone = shown.apply(bench.session()).unwrap();
    assert_eq!(
        (undone.spared.join(" "), undone.restored.join(" ")),
        ("before during".into(), "never".into())
    );
    assert_eq!((bench.text("before"), bench.text("during")), ("mine".into(), "mine".into()));
}

#[test]
fn a_deleted_file_is_not_restored_through_a_new_link() {
    let mut bench = Bench::new().say_yes();
    bench.put("dir/a", "x");
    bench.call("delete_file", json!({"path": "dir/a"}));
    fs::remove_dir(bench.path("dir")).unwrap();
    bench.link("dir", "..");
    assert_eq!(undo(&mut bench).spared, ["dir/a"]);
}

#[test]
fn an_undo_that_a_crash_cut_short_can_be_done_again() {
    let mut bench = Bench::new();
    bench.put("a", "old");
    bench.put("b", "old");
    bench.turn(
        &[("a", "1"), ("a", "2"), ("b", "1")].map(|(name, text)| ("write_file", write(name, text))),
    );
    bench.put("a", "old");

    assert_eq!(undo(&mut bench).restored, ["a", "b"]);
    assert_eq!(bench.text("b"), "old");
}

#[test]
fn a_call_that_a_crash_left_open_is_settled_and_then_undone() {
    let mut bench = Bench::new();
    bench.put("a", "old");
    bench.crash_in("write_file", write("a", "new"));
    bench.put("a", "new");

    undo(&mut bench);
    assert_eq!(bench.text("a"), "old");
    assert_has(&bench.log(), "Wrote a.");
}

#[test]
fn what_an_abandoned_branch_did_can_be_undone() {
    let mut bench = Bench::new();
    bench.call("write_file", write("a", "x"));
    bench.session().retry().unwrap();
    assert_eq!(undo(&mut bench).restored, ["a"]);
}

/// An imported file could otherwise name any path, and any bytes to put there.
#[test]
fn changes_from_before_the_session_began_are_not_undone() {
    let mut bench = Bench::new();
    bench.call("write_file", write("a", "x"));
    let id: SessionId = "01900000-0000-7000-8000-000000000001".parse().unwrap();
    let mut scribe = Scribe::new(&bench.store, id).unwrap();
    for entry in Entries::new(bench.session().record(), 0, Direction::Forward) {
        scribe.copy(entry.unwrap()).unwrap();
    }
    let (source, name, title, workspace) = Default::default();
    let begun = Notice::Begun {
        origin: Origin::Import,
        source,
        name,
        title,
        workspace,
        model: None,
        host: None,
        version: None,
    };
    scribe.write(SystemTime::now(), begun).unwrap();
    scribe.finish().unwrap();

    let copy = bench.builder().open(&bench.store, id).unwrap();
    assert!(Undo::plan(copy.record()).unwrap().is_none());
}
