//! Reading, listing and searching.

use std::{fs, process::Command};

use serde_json::json;
use tole_core::{Answer, CallStatus, Policy};

use crate::support::{Bench, KEY, assert_has, utf16};

const IGNORED: &str = "[Files that .gitignore or .ignore names were left out.]";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let mut bench = Bench::new();
    let saved =
        ["é\nb\n".into(), "é\r\nb\r\n".into(), "\u{feff}é\nb\n".into(), utf16("é\r\nb\r\n")];
    for bytes in saved {
        bench.put("a.txt", bytes);
        assert_eq!(bench.call("read_file", json!({"path": "a.txt"})).output, "é\nb\n");
    }
}

#[test]
fn a_long_file_comes_in_pages() {
    let mut bench = Bench::new();
    bench.put("a", (1..=2500).map(|n| format!("{n}\n")).collect::<String>());
    let mut read = |arguments| bench.call("read_file", arguments).output;

    assert!(
        read(json!({"path": "a"})).ends_with("2000\n[Lines 1-2000. For more, use offset 2001.]")
    );
    let middle = read(json!({"path": "a", "offset": 7, "limit": 2}));
    assert_eq!(middle, "7\n8\n[Lines 7-8. For more, use offset 9.]");
    assert_eq!(read(json!({"path": "a", "offset": 2500, "limit": 1})), "2500\n");
    assert_eq!(
        read(json!({"path": "a", "offset": 2501})),
        "There is no line 2501: the last is 2500."
    );
}

#[test]
fn a_huge_line_is_cut_between_characters() {
    let mut bench = Bench::new();
    bench.put("a", format!("x{}\nlast\n", "日本語🦀".repeat(1_400_000)));

    let first = bench.call("read_file", json!({"path": "a"})).output;
    assert!(first.len() < 50_000 && !first.contains('\u{fffd}'));
    assert!(first.ends_with("it is too long.]\n[Lines 1-1. For more, use offset 2.]"));
    assert_eq!(bench.call("read_file", json!({"path": "a", "offset": 2})).output, "last\n");
}

#[test]
fn what_is_not_a_text_file_gets_an_error_that_says_so() {
    let mut bench = Bench::new();
    bench.put("dir/image", b"\x7fELF\0\0");
    assert!(Command::new("mkfifo").arg(bench.path("pipe")).status().unwrap().success());
    for (arguments, expected) in [
        (json!({"path": "dir/image"}), "6 bytes of binary data"),
        (json!({"path": "dir"}), "it is a folder. Use list_files"),
        (json!({"path": "pipe"}), "not a regular file"),
        (json!({"path": "gone"}), "No such file"),
        (json!({"path": "a\0b"}), "no NUL"),
        (json!({"file": "a"}), "missing field `path`"),
    ] {
        let call = bench.call("read_file", arguments);
        assert_eq!(call.status, CallStatus::Error);
        assert_has(&call.output, expected);
    }
}

#[test]
fn guarded_files_need_approval_by_any_path() {
    let mut bench = Bench::new();
    for name in [".env", "../outside", ".tole/config.toml"] {
        bench.put(name, "hunter2");
    }
    bench.link("notes.txt", ".env");
    bench.link("up", "..");
    for path in [".env", "notes.txt", "../outside", "up/outside", "../absent", ".tole/config.toml"]
    {
        assert_eq!(bench.call("read_file", json!({"path": path})).status, CallStatus::Denied);
    }
    assert_eq!(bench.call("list_files", json!({"path": "up"})).status, CallStatus::Denied);
    let search = bench.call("search_files", json!({"path": "..", "pattern": "h"}));
    assert_eq!(search.status, CallStatus::Denied);
    assert!(!bench.log().contains("hunter2"));

    assert_eq!(bench.say_yes().call("read_file", json!({"path": ".env"})).output, "hunter2");
}

#[test]
fn a_link_that_is_moved_while_the_question_is_open_is_not_followed() {
    let mut bench = Bench::new();
    bench.put("../shown", "shown");
    bench.put(".env", "hunter2");
    bench.link("link", "../shown");
    let link = bench.path("link");
    bench.answer_with(move |_| {
        fs::remove_file(&link).unwrap();
        std::os::unix::fs::symlink(".env", &link).unwrap();
        Answer::Yes
    });
    assert_has(&bench.call("read_file", json!({"path": "link"})).output, "leads somewhere else");
}

#[test]
fn listing_honours_gitignore_and_globs() {
    let mut bench = Bench::new();
    bench.put(".gitignore", "target/\r\n");
    for name in ["a.rs", "src/b.rs", "src/c.md", "target/d.rs", ".git/HEAD"] {
        bench.put(name, "");
    }
    let mut list = |arguments| bench.call("list_files", arguments).output;

    assert_eq!(list(json!({})), ".gitignore\na.rs\nsrc/\nsrc/b.rs\nsrc/c.md");
    assert_eq!(list(json!({"pattern": "*.rs"})), "a.rs\nsrc/b.rs");
    assert_eq!(list(json!({"path": "src", "pattern": "src/*.md"})), "src/c.md");
    assert_eq!(list(json!({"path": "target"})), "target/d.rs");
    assert_eq!(list(json!({"pattern": "*.py"})), format!("No files found.\n{IGNORED}"));
    assert_has(&list(json!({"pattern": "[a"})), "unclosed");
}

#[test]
fn a_long_listing_keeps_the_names_nearest_the_top() {
    let mut bench = Bench::new();
    (0..600).for_each(|n| bench.put(&format!("a/{n}"), ""));
    bench.put("z.txt", "");
    let output = bench.call("list_files", json!({})).output;
    assert!(output.ends_with("z.txt\n[102 more are left out. Narrow path or pattern.]"));
}

#[test]
fn search_finds_lines_in_text_files_that_are_not_ignored() {
    let mut bench = Bench::new();
    bench.put(".gitignore", "*.log\n");
    bench.put("a.rs", "one\r\nfn main\r\n");
    bench.put("b.txt", utf16("fn main"));
    bench.put("c.log", "fn main");
    bench.put("d.bin", "\0\nfn main");
    bench.put("many", "x\n".repeat(300));
    let mut search = |arguments| bench.call("search_files", arguments).output;

    assert_eq!(search(json!({"pattern": "^fn \\w+$"})), "a.rs:2:fn main\nb.txt:1:fn main");
    assert_eq!(search(json!({"pattern": "fn", "glob": "*.rs"})), "a.rs:2:fn main");
    assert_eq!(search(json!({"pattern": "one", "path": "a.rs"})), "a.rs:1:one");
    assert_has(&search(json!({"pattern": "x"})), "many:200:x\n[More lines match.");
    assert_has(&search(json!({"pattern": "main("})), "Put \\ before");
}

#[test]
fn search_reveals_nothing_of_a_guarded_or_denied_file() {
    let policy = Policy::new().deny("read_file:private/**".parse().unwrap());
    let mut bench = Bench::with(policy, |toolbox, _| toolbox).say_yes();
    for name in [".env", "../outside", ".tole/config.toml", "private/diary"] {
        bench.put(name, "key=hunter2");
    }
    bench.link("innocent", ".env");
    bench.link("up", "..");
    let mut search = |arguments| bench.call("search_files", arguments).output;

    let nothing = "No matches.\n[Secret files not searched: 1.]";
    assert_eq!(search(json!({"pattern": "key=h"})), nothing);
    assert_eq!(search(json!({"pattern": "key=x"})), nothing);
    assert_eq!(search(json!({"pattern": "key", "path": "innocent"})), nothing);
}

#[test]
fn a_file_in_another_encoding_is_refused_by_name_and_read_on_request() {
    let mut bench = Bench::new();
    // The second is too large to be read whole.
    for padding in [0, 17 << 20] {
        for (bytes, encoding, text) in [
            (&b"caf\xe9\n"[..], "windows-1252", "café\n"),
            (b"\xc4\xe3\xba\xc3\n", "GBK", "你好\n"),
        ] {
            bench.put("a", [bytes, &vec![b'x'; padding]].concat());
            let refused = bench.call("read_file", json!({"path": "a"}));
            assert_eq!(refused.status, CallStatus::Error);
            assert_has(
                &refused.output,
                "not valid UTF-8 text, so it may be in a legacy encoding. If you know its encoding",
            );
            let read = bench.call("read_file", json!({"path": "a", "encoding": encoding}));
            assert!(read.output.starts_with(text), "{}", read.output);
        }
        bench.put("a", [&b"\xff\n"[..], &vec![b'x'; padding]].concat());
        assert_has(
            &bench.call("read_file", json!({"path": "a", "encoding": "gbk"})).output,
            "not valid GBK",
        );
    }
    assert_has(
        &bench.call("read_file", json!({"path": "a", "encoding": "x"})).output,
        "not an encoding",
    );
}

#[test]
fn a_secret_is_taken_out_before_a_line_is_cut() {
    let mut bench = Bench::new();
    bench.put("short", format!("{}{KEY}", "x".repeat(230)));
    assert_has(&bench.call("search_files", json!({"pattern": "x"})).output, "x[redacted]");
    for after in [100, 17 << 20] {
        bench.put("long", format!("{}{KEY}{}", "x".repeat((48 << 10) - 12), "x".repeat(after)));
        bench.call("read_file", json!({"path": "long"}));
    }
    assert!(!bench.log().contains("sk-"));
}

#[test]
fn listing_and_search_agree_with_git() {
    if tole_mock::program("git").is_none() {
        return;
    }
    let mut bench = Bench::new();
    let git = |bench: &Bench, args: &[&str]| {
        let ran = Command::new("git").args(args).current_dir(bench.path("")).output().unwrap();
        String::from_utf8(ran.stdout).unwrap()
    };
    bench.put("../.gitignore", "*\n");
    bench.put(".gitignore", "*.log\nbuild/\n");
    for name in ["a.rs", "src/b.rs", "src/c.log", "build/kept", "build/other"] {
        bench.put(name, "plum");
    }
    let outside_a_repository = bench.call("list_files", json!({"path": "src"})).output;
    assert_eq!(outside_a_repository, "src/b.rs");

    git(&bench, &["init"]);
    git(&bench, &["add", "--force", "build/kept"]);
    let listed = bench.call("list_files", json!({})).output;
    let files: Vec<_> = listed.lines().filter(|name| !name.ends_with('/')).collect();
    let by_git = git(&bench, &["ls-files", "--cached", "--others", "--exclude-standard"]);
    let mut by_git: Vec<_> = by_git.lines().collect();
    by_git.sort_unstable();
    assert_eq!(files, by_git);
    assert_eq!(files, [".gitignore", "a.rs", "build/kept", "src/b.rs"]);

    let mut search = |arguments| bench.call("search_files", arguments).output;
    assert_eq!(
        search(json!({"pattern": "plum"})),
        "a.rs:1:plum\nsrc/b.rs:1:plum\nbuild/kept:1:plum"
    );
    assert_eq!(
        search(json!({"pattern": "plum", "glob": "*.log"})),
        format!("No matches.\n{IGNORED}")
    );
}
