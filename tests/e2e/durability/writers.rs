//! Many processes at once.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt, process::Command};

use serde_json::json;
use tole_mock::{Mock, Response};

use super::{messages, one_effect, paths, record, store_of};
use crate::support::{Ran, STORES, World};

#[test]
fn sixty_four_runs_share_a_store_that_does_not_exist_yet() {
    for store in STORES {
        let world = World::with_mock(store, Mock::start(|_| Response::text("Done.")));
        let names: Vec<_> = (0..64).map(|number| format!("s{number}")).collect();
        let start = |name: &String| world.tole(&["run", name, "--session", name]).spawn().unwrap();
        for child in names.iter().map(start).collect::<Vec<_>>() {
            assert_eq!(Ran::of(child).ok().stdout, "Done.\n");
        }
        for name in &names {
            assert_eq!(messages(&record(&world, name)), [name]);
        }
    }
}

#[test]
fn of_runs_that_race_for_one_new_name_only_one_creates_it() {
    for store in STORES {
        let world = World::with_mock(store, Mock::start(|_| Response::text("Done.")));
        let texts: Vec<_> = (0..8).map(|number| format!("m{number}")).collect();
        let start = |text: &String| world.tole(&["run", text, "--session", "s"]).spawn().unwrap();
        let runs: Vec<_> =
            texts.iter().map(start).collect::<Vec<_>>().into_iter().map(Ran::of).collect();
        assert!(runs.iter().all(|ran| matches!(ran.code, Some(0 | 1))), "{runs:?}");
        let done = texts.iter().zip(&runs).filter(|(_, ran)| ran.code == Some(0));
        let done: BTreeSet<_> = done.map(|(text, _)| &**text).collect();
        assert_eq!(store_of(&world).list().unwrap().len(), 1);
        assert_eq!(BTreeSet::from_iter(messages(&record(&world, "s"))), done);
    }
}

#[test]
fn a_second_writer_is_refused_readers_are_not_and_the_lock_dies_with_its_holder() {
    for store in STORES {
        let world = World::new(store, [Response::stall(), Response::text("Done.")]);
        let mut holder = world.tole(&["run", "First", "--session", "s"]).spawn().unwrap();
        world.mock.wait_for_requests(1);

        for rival in [&["run", "Second", "--session", "s"][..], &["resume", "s"], &["compact", "s"]]
        {
            world.run(rival).exits(1).says("another tole process is writing to it").says("hint");
        }
        world.run(&["rm", "s", "--yes"]).exits(1).says("in use");
        assert!(world.run(&["log", "s"]).ok().stdout.contains("First"));
        world.run(&["verify", "s"]).ok();

        holder.kill().unwrap();
        holder.wait().unwrap();
        assert_eq!(world.run(&["resume", "s"]).ok().stdout, "Done.\n");
        assert_eq!(messages(&record(&world, "s")), ["First"]);
    }
}

#[test]
fn under_an_open_umask_every_file_is_its_owners_alone() {
    for store in STORES {
        let edit = Response::call("write_file", json!({"path": "notes", "content": "new"}));
        let answer = move |request: &_| match super::progress(request) {
            (_, 0) => edit.clone(),
            _ => one_effect(request),
        };
        let world = World::with_mock(store, Mock::start(answer));
        world.write("notes", "old");
        let mut shell = Command::new("sh");
        world.enter(&mut shell);
        let script = r#"umask 022 && "$0" run Go --yes && "$0" search Go"#;
        assert!(
            shell.args(["-c", script, crate::support::binary()]).output().unwrap().status.success()
        );
        for path in paths(&world.home).into_iter().chain([world.home.clone()]) {
            let mode = path.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
        }
    }
}
