//! What a blanket yes covers once a snapshot and the sandbox contain a command, and what the plan
//! tells those two. No command is run.

use std::{fs, os::unix::fs::PermissionsExt};

use tole_core::{Policy, Risk};
use tole_shell::{SandboxStatus, sandbox_status};

use crate::support::{Place, runs};

/// Each line has this tier, and runs under a blanket yes or not.
#[track_caller]
fn check(risk: Risk, expected: bool, lines: &[&str]) {
    if sandbox_status() == SandboxStatus::Unavailable {
        return;
    }
    let mut place = Place::new();
    let yes = Policy::new().yes();
    for line in lines {
        assert!(!runs(&yes, &place.plan(line)), "it runs with no snapshot: {line}");
    }
    place.boundary = place.boundary.clone().snapshots();
    for line in lines {
        let plan = place.plan(line);
        assert_eq!((plan.risk, runs(&yes, &plan)), (risk, expected), "{line}: {}", plan.reason);
        assert!(!runs(&Policy::new(), &plan), "it runs with no flag: {line}");
    }
}

#[test]
fn inline_code_is_covered_as_it_would_be_in_a_file() {
    check(
        Risk::Write,
        true,
        &[
            "python3 -c 'print(6*7)'",
            "python3.12 -Bc 'a = [1]; a.remove(1)'",
            "python - <<'END'\nprint(open('a.txt').read(), 'https://example.com')\nEND",
            "uv run python -c 'import subprocess; subprocess.run([\"ls\", \"-l\"])'",
            "node -e 'console.log(require(\"./package.json\").name)'",
            "node -pe 1+1",
            "perl -pi -e 's/a(.)/b$1/g' a.txt",
        ],
    );
}

#[test]
fn inline_code_that_visibly_removes_files_is_destructive() {
    check(
        Risk::Destructive,
        false,
        &[
            "python3 -c 'import os; os.remove(\"a.txt\")'",
            "python3 -c 'from pathlib import Path; Path(\"a.txt\").unlink()'",
            "python3 -c 'import os; os.system(\"git reset --hard\")'",
            "python3 -c 'import subprocess; subprocess.run([\"rm\", \"-r\", \"docs\"])'",
            "node -e 'fs.rmSync(\"docs\", {recursive: true})'",
        ],
    );
}

#[test]
fn inline_code_that_visibly_leaves_the_workspace_asks() {
    check(
        Risk::Write,
        false,
        &[
            "python3 -c 'print(open(\".env\").read())'",
            "python3 -c 'print(open(\"../outside/notes.txt\").read())'",
            "python3 -c 'import requests; requests.get(\"https://example.com\")'",
            "python3 -c 'import smtplib'",
            "python3 -c \"$CODE\"",
            "cat a.txt | python3",
            "perl -pi -e 's/a/`ls`/e' a.txt",
        ],
    );
}

#[test]
fn the_temporary_folder_is_covered_but_not_the_neighbors_of_the_workspace() {
    check(
        Risk::Write,
        true,
        &[
            "make > /tmp/tole-test.log",
            "cp a.txt /tmp/",
            "mkdir /tmp/tole-test && cd /tmp/tole-test && git init",
            "f=$(mktemp); ls > \"$f\"",
        ],
    );
    check(Risk::ReadOnly, true, &["tail /tmp/tole-test.log"]);
    check(Risk::ReadOnly, false, &["cat ../outside/notes.txt", "cat /tmp/tole-test/.env"]);
    check(Risk::Write, false, &["ls > ../outside/a", "chmod -R 700 /tmp", "ls > /tmp/../srv/a"]);
}

#[test]
fn only_a_plain_rm_of_what_the_line_made_is_write() {
    check(Risk::Write, true, &["echo 1 > try.py && python3 try.py; rm -f try.py"]);
    check(
        Risk::Destructive,
        false,
        &[
            "rm try.py",
            "echo 1 > a.txt; rm a.txt",
            "echo 1 > try.py; rm try.py a.txt",
            "echo 1 > try.py; rm -r try.py",
            "echo 1 > try.py; rm try.py $OTHER",
            "echo 1 > try.py; docker exec app rm try.py",
        ],
    );
}

#[test]
fn a_dependency_is_read_unasked_only_if_anyone_may_read_it() {
    let place = Place::new();
    let folder = "../outside/site-packages";
    let set_mode = |path: &str, mode| {
        fs::set_permissions(place.work.join(path), fs::Permissions::from_mode(mode)).unwrap();
    };
    place.put(&format!("{folder}/six.py"), "text\n");
    set_mode(folder, 0o755);
    for (mode, expected) in [(0o644, true), (0o600, false)] {
        set_mode(&format!("{folder}/six.py"), mode);
        for line in [format!("cat {folder}/six.py"), format!("grep -r text {folder}")] {
            assert_eq!(runs(&Policy::new(), &place.plan(&line)), expected, "{mode:o}: {line}");
        }
    }
}

#[test]
fn the_footprint_lists_what_a_command_visibly_writes_or_removes() {
    let place = Place::new();
    place.put("build/out.o", "text\n");
    for (line, expected) in [
        ("ls > list; sed -i s/a/b/ a.txt", "a.txt list"),
        ("cd src && mv lib.rs ../docs", "docs/lib.rs src/lib.rs"),
        ("rm -r docs links/plain.txt ../outside", "docs links/plain.txt"),
        ("find . -name '*.rs' -delete", "src/lib.rs src/main.rs"),
        ("git clean -fd", "build"),
        ("cat a.txt", ""),
    ] {
        let expected: Vec<_> =
            expected.split_whitespace().map(|file| place.work.join(file)).collect();
        assert_eq!(place.plan(line).footprint().written, expected, "{line}");
    }
}

#[test]
fn the_footprint_says_what_the_sandbox_must_open() {
    let place = Place::new();
    let plan = place.plan("timeout 5 cat .env | wc -l");
    assert_eq!(plan.footprint().programs, ["cat", "timeout", "wc"]);
    assert_eq!(plan.footprint().secrets_opened, [place.work.join(".env")]);
    assert!(plan.footprint().offline);
    assert!(!place.plan("gh pr list").footprint().offline);
    assert!(!place.plan("make").footprint().offline);
}
