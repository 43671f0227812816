//! Undoing what commands did.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, SystemTime},
};

use serde_json::json;
use tole_core::{Answer, CallReport, CallStatus, Durability, Policy, Secrets, payload::Notice};
use tole_tools::{Boundary, Snapshots, SpareCause, Toolbox, TurnDiff, Undo, UndoError, Undone};

use crate::{
    change::write,
    support::{Bench, assert_has},
};

const REPOSITORY: &str = "git init -q . && printf 'build/\\n*.log\\n.tole/\\n' > .gitignore
    mkdir -p src/deep build empty && echo one > notes.txt && echo lib > src/lib.rs
    echo deep > src/deep/a && echo run > run.sh && chmod 750 run.sh && ln -s notes.txt link
    git add . && git commit -qm first
    echo uncommitted >> notes.txt && echo new > untracked && echo log > a.log && echo o > build/out";

/// Runs a script as the person would, outside tole.
fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{role}_NAME"), "A")
            .env(format!("GIT_{role}_EMAIL"), "a@example.com");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A workspace that `script` has filled, with a person who says yes.
fn bench(script: &str) -> Bench {
    let bench = Bench::with(Policy::new(), |toolbox, _| toolbox).say_yes();
    sh(&bench.path(""), script);
    bench
}

fn run(bench: &mut Bench, command: &str) -> CallReport {
    let report = bench.call("run_command", json!({ "command": command }));
    assert_eq!(report.status, CallStatus::Ok, "{command}: {}", report.output);
    report
}

/// Runs `script` from a file, so that nothing of it is visible in the command.
fn run_hidden(bench: &mut Bench, script: &str) -> CallReport {
    fs::write(bench.root.join("script.sh"), script).unwrap();
    run(bench, "sh -e ../script.sh")
}

fn changes(report: &CallReport) -> String {
    Vec::from_iter(report.changes.iter().map(|c| format!("{} {}", c.change, c.path))).join(", ")
}

fn store(bench: &Bench) -> Snapshots {
    Snapshots::new(bench.path(".tole"))
}

fn undo(bench: &mut Bench) -> Undone {
    Undo::plan(bench.session().record()).unwrap().unwrap().apply(bench.session()).unwrap()
}

fn redo(bench: &mut Bench) -> Option<Undone> {
    let store = store(bench);
    let plan = Undo::plan_redo(bench.session().record(), &store).unwrap()?;
    Some(plan.apply(bench.session()).unwrap())
}

/// The mode and the bytes of everything under a folder, apart from the folders named `except`.
fn tree(folder: &Path, except: &[&str]) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let metadata = entry.metadata().unwrap();
        let bytes = match fs::read_link(&path) {
            _ if except.iter().any(|name| path.ends_with(name)) => continue,
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if metadata.is_dir() => {
                found.extend(tree(&path, except));
                Vec::new()
            }
            Err(_) => fs::read(&path).unwrap(),
        };
        found.insert(path, (metadata.mode(), bytes));
    }
    found
}

/// Asserts what `script` is said to change, and that undo, redo and undo are exact.
#[track_caller]
fn check(bench: &mut Bench, script: &str, expected: &str) {
    let except: &[&str] = if expected.contains(".git/") { &[".tole"] } else { &[".tole", ".git"] };
    let before = tree(&bench.root.join("work"), except);
    assert_eq!(changes(&run_hidden(bench, script)), expected, "{script}");
    let after = tree(&bench.root.join("work"), except);
    assert_eq!(undo(bench).spared, [""; 0], "{script}");
    assert_eq!(tree(&bench.root.join("work"), except), before, "{script}");
    assert_eq!(redo(bench).unwrap().spared, [""; 0], "{script}");
    assert_eq!(tree(&bench.root.join("work"), except), after, "{script}");
    undo(bench);
    assert_eq!(tree(&bench.root.join("work"), except), before, "{script}");
}

const SCRIPTS: [(&str, &str); 13] = [
    ("echo new > notes.txt", "modified notes.txt"),
    ("sed -i s/lib/bil/ src/lib.rs", "modified src/lib.rs"),
    (
        "cp -p src/lib.rs ../was; echo bil > src/lib.rs; touch -r ../was src/lib.rs",
        "modified src/lib.rs",
    ),
    (
        "rm untracked a.log run.sh link",
        "deleted a.log, deleted link, deleted run.sh, deleted untracked",
    ),
    (
        "mv src moved",
        "created moved/deep/a, created moved/lib.rs, deleted src/deep/a, deleted src/lib.rs",
    ),
    ("chmod 600 run.sh; touch src/lib.rs", "modified run.sh"),
    ("rmdir empty; mkdir -p other/inner", "deleted empty/, created other/inner/"),
    ("ln -sf run.sh link; ln -f untracked notes.txt", "modified link, modified notes.txt"),
    (
        "rm notes.txt; mkdir notes.txt; echo x > notes.txt/x",
        "modified notes.txt, created notes.txt/x",
    ),
    ("rm -r src/deep; echo file > src/deep", "modified src/deep, deleted src/deep/a"),
    ("mv src/deep d; ln -s ../d src/deep", "created d/a, modified src/deep, deleted src/deep/a"),
    ("echo x > \"$(printf 'a\\377b')\"", "created a\u{fffd}b"),
    ("echo src/ > .gitignore; rm src/lib.rs", "modified .gitignore, deleted src/lib.rs"),
];

#[test]
fn whatever_a_script_does_to_a_repository_or_a_plain_folder_is_undone_exactly() {
    for setup in [REPOSITORY.to_owned(), format!("{REPOSITORY}; rm -rf .git")] {
        let mut bench = bench(&setup);
        for (script, expected) in SCRIPTS {
            check(&mut bench, script, expected);
        }
    }
}

#[test]
fn uncommitted_work_that_git_discards_comes_back() {
    let mut bench = bench(REPOSITORY);
    check(&mut bench, "git diff | git apply -R", "modified notes.txt");
    check(
        &mut bench,
        "git checkout -q . && git clean -qf",
        "modified notes.txt, deleted untracked",
    );
}

#[test]
fn a_repository_that_a_script_destroys_comes_back_with_its_history() {
    for packing in ["true", "git gc -q"] {
        let mut bench = bench(&format!("{REPOSITORY}; {packing}"));
        check(&mut bench, "rm -rf .git src/lib.rs", "deleted .git/, deleted src/lib.rs");
        check(&mut bench, "rm -rf .git; git init -q .", "modified .git/");
        check(&mut bench, "rm -rf .git/objects/*", "modified .git/");
        let state = sh(&bench.path(""), "git fsck && git log --format=%s && git status -s");
        assert_eq!(state, "first\n M notes.txt\n?? untracked\n");
    }
}

#[test]
fn a_new_repository_that_has_been_used_since_is_spared_whole() {
    let mut bench = bench("echo a > a");
    assert_eq!(changes(&run(&mut bench, "git init -q .")), "created .git/");
    std::thread::sleep(Duration::from_millis(20));
    sh(&bench.path(""), "git add a && git commit -qm mine");
    assert_eq!(undo(&mut bench).spared, [".git/"]);
    assert_eq!(sh(&bench.path(""), "git fsck && git log --format=%s"), "mine\n");
}

#[test]
fn only_what_git_cannot_give_back_is_copied() {
    let fill =
        "for n in $(seq 600); do echo clean-$n > file-$n; done; git add .; git commit -qm all";
    for (init, version) in [("", 2), ("", 4), ("--object-format=sha256", 2)] {
        let mut bench = bench(&format!(
            "git init -q {init} .; {fill}; git update-index --index-version {version}
             touch file-1; echo dirty > file-2"
        ));
        run_hidden(&mut bench, "true");
        let kept = tree(&bench.path(".tole/snapshots/objects"), &[]).into_values();
        let texts = Vec::from_iter(kept.filter_map(|(_, bytes)| String::from_utf8(bytes).ok()));
        assert!(texts.iter().any(|text| text == "dirty\n"));
        assert_eq!(texts.iter().find(|text| text.starts_with("clean-")), None);
        check(
            &mut bench,
            "rm file-1 file-2 file-599",
            "deleted file-1, deleted file-2, deleted file-599",
        );
    }
}

#[test]
fn converted_files_come_back_as_they_were_and_none_of_the_repositorys_programs_runs() {
    let mut bench = bench(
        r#"git init -q .; git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        printf '*.rot filter=rot\n*.txt text eol=crlf\n' > .gitattributes
        for n in $(seq 600); do : > file-$n; done
        echo plain > a.rot; printf 'a\r\nb\r\n' > dos.txt; printf 'a\r\nb\n' > mixed.txt
        git add . 2>/dev/null; git commit -qm all; sleep 0.02; git status -s
        for key in filter.rot.clean filter.rot.smudge core.fsmonitor; do git config $key "touch $PWD/../ran; cat"; done
        printf '#!/bin/sh\ntouch ../ran\n' > .git/hooks/post-index-change; chmod +x .git/hooks/post-index-change"#,
    );
    check(
        &mut bench,
        "rm a.rot dos.txt mixed.txt",
        "deleted a.rot, deleted dos.txt, deleted mixed.txt",
    );
    assert!(!bench.root.join("ran").exists());
}

#[test]
fn subfolders_worktrees_and_nested_repositories_are_covered() {
    let commit = "git add . && git commit -qm all";
    let setups = [
        format!("echo a > a; cd ..; git init -q .; {commit}"),
        "echo a > a; cd ..; git init -q .; echo '*' > .gitignore".to_owned(),
        format!(
            "cd ..; git init -q main; cd main; echo a > a; {commit}; git worktree add -q ../work"
        ),
    ];
    for setup in setups {
        let mut bench = bench(&format!("({setup}); mkdir -p sub; echo b > sub/b"));
        check(&mut bench, "rm a sub/b", "deleted a, deleted sub/b");
    }
    let mut bench =
        bench(&format!("{REPOSITORY}; git init -q inner; cd inner; echo a > a; {commit}"));
    check(&mut bench, "echo b > inner/a", "modified inner/a");
    check(&mut bench, "rm -rf inner", "deleted inner/.git/, deleted inner/a");
}

#[test]
fn an_ignored_folder_is_covered_where_the_command_names_it() {
    let mut bench = bench(REPOSITORY);
    assert_eq!(changes(&run(&mut bench, "echo new > build/out")), "modified build/out");
    assert_eq!(changes(&run(&mut bench, "rm -r build")), "deleted build/out");
    undo(&mut bench);
    undo(&mut bench);
    assert_eq!(bench.text("build/out"), "o\n");

    // Its files are not taken for new ones, which undo would remove.
    assert_eq!(changes(&run_hidden(&mut bench, "mv build moved")), "deleted build");
    assert_eq!(undo(&mut bench).without_copy, ["build"]);
    assert_eq!(bench.text("moved/out"), "o\n");
}

#[test]
fn a_file_in_the_temporary_folder_is_kept_before_it_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().canonicalize().unwrap().join("outside");
    let mut bench = bench(&format!("echo mine > {}", outside.display()));
    let report = run(&mut bench, &format!("echo new > {}", outside.display()));
    assert_eq!(changes(&report), format!("modified {}", outside.display()));
    undo(&mut bench);
    assert_eq!(fs::read_to_string(outside).unwrap(), "mine\n");
}

#[test]
fn a_turn_of_commands_and_file_tools_is_one_undo_and_spares_later_work() {
    let mut bench = bench("echo 0 > a; echo 0 > b");
    bench.turn(&[
        ("write_file", write("a", "1\n")),
        ("run_command", json!({"command": "sed -i s/[01]/2/ a b; mkdir d; touch d/c"})),
    ]);
    bench.put("b", "mine");
    bench.put("d/mine", "mine");
    let undone = undo(&mut bench);
    assert_eq!(undone.lines(), ["Restored a", "Removed d/c"]);
    assert_eq!(undone.warnings(), ["b was left alone: it has changed since"]);
    assert_eq!(["a", "b", "d/mine"].map(|name| bench.text(name)), ["0\n", "mine", "mine"]);
}

#[test]
fn undo_and_redo_walk_the_turns_in_both_directions() {
    let mut bench = bench("echo 0 > a");
    run(&mut bench, "echo 1 > a");
    bench.call("write_file", write("a", "2\n"));
    run(&mut bench, "touch gone; rm gone");
    let mut seen = String::new();
    for goes_back in [true, true, false, true, false, false, true] {
        if goes_back {
            undo(&mut bench)
        } else {
            redo(&mut bench).unwrap()
        };
        seen += bench.text("a").trim();
    }
    assert_eq!(seen, "1010121");
    bench.put("a", "mine");
    assert_eq!(redo(&mut bench).unwrap().spared, ["a"]);
    assert_eq!(redo(&mut bench), None);
}

#[test]
fn an_edit_made_while_the_question_is_open_is_in_the_snapshot() {
    let mut bench = bench(REPOSITORY);
    let file = bench.path("src/lib.rs");
    bench.answer_with(move |_| {
        fs::write(&file, "mine").unwrap();
        Answer::Yes
    });
    run_hidden(&mut bench, "rm src/lib.rs");
    undo(&mut bench);
    assert_eq!(bench.text("src/lib.rs"), "mine");
}

#[test]
fn after_a_crash_the_result_says_which_files_differ() {
    let mut bench = bench(REPOSITORY);
    bench.crash_in("run_command", json!({"command": "make"}));
    sh(&bench.path(""), "rm src/lib.rs; echo half > notes.txt");
    let report = bench.session().resume().unwrap().unwrap().tool_calls.remove(0);
    assert_eq!(report.status, CallStatus::Unknown);
    assert_has(&report.output, "notes.txt (modified), src/lib.rs (deleted)");
    assert_eq!(undo(&mut bench).restored, ["notes.txt", "src/lib.rs"]);
    assert_eq!(bench.text("notes.txt") + &bench.text("src/lib.rs"), "one\nuncommitted\nlib\n");
}

#[test]
fn what_changed_long_after_a_crash_is_spared() {
    let mut bench = bench("echo 0 > a; echo 0 > b");
    bench.crash_in("run_command", json!({"command": "make"}));
    sh(
        &bench.path(""),
        "rm a; echo mine > b; touch -t 202001010000 .tole/snapshots/running/*/heartbeat",
    );
    assert_eq!(undo(&mut bench).spared, ["b"]);
    assert_eq!(bench.text("a") + &bench.text("b"), "0\nmine\n");
}

#[test]
fn uncommitted_work_comes_back_even_if_a_power_cut_took_all_that_was_not_flushed() {
    let mut bench = bench(REPOSITORY);
    bench.crash_in("run_command", json!({"command": "make"}));
    sh(
        &bench.path(""),
        "rm notes.txt; cd .tole/snapshots; rm -r running sessions workspaces mirrors",
    );
    assert_eq!(undo(&mut bench).restored, ["notes.txt"]);
    assert_eq!(bench.text("notes.txt"), "one\nuncommitted\n");
}

#[test]
fn past_the_caps_a_blanket_yes_does_not_cover_a_command() {
    let mut bench = Bench::new();
    bench.put("a", "old");
    fs::File::create(bench.path("huge")).unwrap().set_len(600 << 20).unwrap();
    let report = bench.call("run_command", json!({"command": "echo new > a"}));
    assert_eq!(report.status, CallStatus::Denied);
    assert_has(&bench.questions()[0].why, "the workspace has more than 512 MiB");

    // What it names is kept all the same.
    let mut bench = bench.say_yes();
    run(&mut bench, "echo new > a");
    let plan = Undo::plan(bench.session().record()).unwrap().unwrap();
    assert_has(&plan.caveat().unwrap(), "run_command");
    plan.apply(bench.session()).unwrap();
    assert_eq!(bench.text("a"), "old");
}

#[test]
fn a_command_whose_snapshot_cannot_be_stored_needs_a_person() {
    let mut bench =
        Bench::with(Policy::new().yes(), |_, root| Toolbox::new(Boundary::new()).data_dir(root));
    fs::write(bench.root.join("snapshots"), "in the way").unwrap();
    let touch = json!({"command": "touch a"});
    assert_has(&bench.call("run_command", touch.clone()).output, "was not run");
    assert_eq!(bench.call("run_command", touch).status, CallStatus::Denied);
    assert!(!bench.path("a").exists());
    let mut bench = bench.say_yes();
    run(&mut bench, "touch a");
}

#[test]
fn undo_acts_in_a_copy_of_the_workspace_and_refuses_in_another_folder() {
    let mut bench = bench("echo 0 > a; mkdir ../other; echo other > ../other/a");
    run(&mut bench, "echo 1 > a");
    sh(&bench.path(""), "mkdir ../copy; cp a ../copy");
    let go_to = |bench: &mut Bench, folder: &str| {
        let workspace = bench.root.join(folder).display().to_string();
        bench.session().write(Notice::WorkspaceChanged { workspace }, Durability::Flushed).unwrap();
    };
    go_to(&mut bench, "other");
    let refused = Undo::plan(bench.session().record());
    assert!(matches!(refused, Err(UndoError::OtherWorkspace { .. })), "{refused:?}");
    go_to(&mut bench, "copy");
    undo(&mut bench);
    assert_eq!(["a", "../copy/a"].map(|name| bench.text(name)), ["1\n", "0\n"]);
}

#[test]
fn a_diff_shows_neither_a_secret_file_nor_a_known_secret() {
    let mut bench = bench("echo TOKEN=hunter2 > .env; printf 'key known-secret-1\\nold\\n' > a");
    run_hidden(&mut bench, "sed -i s/old/new/ a; cp .env copy; echo MORE=1 >> .env");
    let secrets = Secrets::new();
    secrets.add("known-secret-1");
    let store = store(&bench);
    let diff = TurnDiff::last(bench.session().record(), &store, &secrets).unwrap().unwrap();
    let hidden = "[it may hold secrets, so its content is not shown]\n";
    assert_eq!(
        Vec::from_iter(diff.files.into_iter().map(|file| file.diff)),
        [
            format!("--- .env\n+++ .env\n{hidden}"),
            "--- a\n+++ a\n@@ -1,2 +1,2 @@\n key [redacted]\n-old\n+new\n".to_owned(),
            format!("--- /dev/null\n+++ copy\n{hidden}"),
        ]
    );
    assert!(!bench.log().contains("hunter2"));
}

fn holds(bench: &Bench, text: &str) -> bool {
    tree(&bench.path(".tole"), &[]).values().any(|(_, bytes)| bytes == text.as_bytes())
}

#[test]
fn copies_are_private_and_go_with_the_last_session_that_needs_them() {
    let mut bench = bench("printf shared > a; printf own > b");
    run(&mut bench, "rm a b");
    let first = bench.session().id();
    let mut second = bench.builder().create(&bench.store).unwrap();
    bench.put("a", "shared");
    second.call("delete_file", json!({"path": "a"}), "").unwrap();
    let modes =
        tree(&bench.path(".tole/snapshots"), &[]).into_values().map(|(mode, _)| mode & 0o77);
    assert_eq!(modes.max(), Some(0));

    for _ in 0..2 {
        store(&bench).erase(first).unwrap();
    }
    assert_eq!([holds(&bench, "shared"), holds(&bench, "own")], [true, false]);
    let plan = Undo::plan(bench.session().record()).unwrap().unwrap();
    assert_eq!(plan.files()[1].cause, Some(SpareCause::NoCopy));
    store(&bench).erase(second.id()).unwrap();
    assert!(!holds(&bench, "shared"));
}

#[test]
fn copies_expire_after_thirty_days() {
    let mut bench = bench("printf old > a");
    run(&mut bench, "rm a");
    let age = |bench: &Bench, days: u64| {
        for path in tree(&bench.path(".tole/snapshots"), &[]).keys() {
            let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
            fs::File::open(path).unwrap().set_modified(then).unwrap();
        }
    };
    for (days, is_kept) in [(29, true), (31, false)] {
        age(&bench, days);
        run_hidden(&mut bench, "true");
        assert_eq!(holds(&bench, "old"), is_kept);
    }
}

#[test]
fn files_that_the_session_made_are_marked_until_they_are_deleted() {
    let mut bench = bench("true");
    run(&mut bench, "touch a");
    run(&mut bench, "rm a");
    let key = format!("made:{}", bench.path("a").display());
    assert_has(&bench.log(), &format!(r#""{key}":"1""#));
    assert_has(&bench.log(), &format!(r#""{key}":"""#));
}
