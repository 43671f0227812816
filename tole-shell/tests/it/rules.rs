//! How rules meet commands, and what a repository's own state changes.

use serde_json::json;
use tole_core::{CallStatus, Policy, Risk, Verdict};

use crate::support::{Place, allowing, assert_has, runs};

fn why(policy: &Policy, place: &Place, command: &str) -> String {
    match policy.judge("run_command", &place.plan(command), &[]) {
        Verdict::Ask { why } => why,
        verdict => panic!("`{command}` does not ask: {verdict:?}"),
    }
}

#[test]
fn a_rule_covers_one_simple_command() {
    let place = Place::new();
    let policy = allowing(&["run_command:git add *"]);
    for covered in ["git add a.txt", "git add a.txt && git status | head", "cd src; git add ."] {
        assert!(runs(&policy, &place.plan(covered)), "{covered}");
    }
    for joint in ["&&", "||", ";", "|", "&", "\n"] {
        assert_has(&why(&policy, &place, &format!("git add a {joint} git push")), "`git push`");
    }
    for line in ["git add $(make)", "git add `make`", "git add <(make)", "git add 'a"] {
        why(&policy, &place, line);
    }
}

#[test]
fn a_redirect_needs_its_own_approval() {
    let place = Place::new();
    let line = "git status > notes.txt";
    let policy = allowing(&["run_command:git status *"]);
    assert_eq!(why(&policy, &place, line), "the redirect writes notes.txt");
    assert!(runs(&allowing(&["write_file:*.txt"]), &place.plan(line)));
}

#[test]
fn only_a_rule_that_spells_it_out_covers_what_cannot_be_classified() {
    let place = Place::new();
    let plan = place.plan("python3 -c 'print(1)'");
    assert!(!runs(&allowing(&["run_command:python3 *"]), &plan));
    assert!(runs(&allowing(&["run_command:python3 -c 'print(1)'"]), &plan));
    assert!(!runs(&allowing(&["run_command:rm a.txt"]), &place.plan("rm a.txt")));
}

#[test]
fn a_deny_rule_sees_through_spellings_and_tools() {
    let place = Place::new();
    for rule in ["run_command:git push *", "git:push *"] {
        let policy = Policy::new().yes().deny(rule.parse().unwrap());
        for line in ["git push", "ls; env git -C . 'push' x", "sh -c '/usr/bin/git push -f'"] {
            let verdict = policy.judge("run_command", &place.plan(line), &[]);
            assert_eq!(verdict, Verdict::Deny { rule: rule.parse().unwrap() }, "{line}");
        }
        assert_has(&place.call(policy, "git", json!({"args": ["push"]})).output, rule);
    }
    let policy = Policy::new().deny("read_file:docs/**".parse().unwrap());
    for line in ["cat docs/guide.md", "grep -r text docs", "grep -r text --include='*.md' ."] {
        assert!(!runs(&policy, &place.plan(line)), "{line}");
    }
}

#[test]
fn always_is_no_wider_than_the_subcommand() {
    let place = Place::new();
    for (command, offered) in [
        ("git commit -m x", "run_command:git commit *"),
        ("npm run build", "run_command:npm run build *"),
        ("cargo test -q | tail", "run_command:cargo test *"),
        ("make -j4", "run_command:make -j4"),
        ("ls > list.txt", "write_file:list.txt"),
        ("cat .env", "read_file:.env"),
        ("cat .env && make", ""),
        ("frobnicate --config=.env", ""),
        ("cp .env* docs", ""),
        ("curl -s https://Example.com/a", "fetch_url:example.com, run_command:curl *"),
        ("aws s3 cp a.txt s3://b", "run_command:aws s3 cp *"),
        ("git reset --hard", ""),
        ("python3 -c 1", ""),
    ] {
        let report = place.call(Policy::new(), "run_command", json!({"command": command}));
        let rules: Vec<_> = report.suggested.iter().map(ToString::to_string).collect();
        assert_eq!(rules.join(", "), offered, "{command}");
    }
}

#[test]
fn a_repository_whose_settings_run_programs_is_not_read_unasked() {
    let place = Place::new();
    place.put("a.txt", "changed\n");
    place.git("config core.fsmonitor ./monitor");
    let status = place.call(Policy::new(), "git", json!({"args": ["status", "-s"]}));
    assert_eq!(status.output, " M a.txt\n");

    place.git("config diff.external ./tool");
    assert_has(&why(&Policy::new().yes(), &place, "git diff"), "diff.external");
    assert_has(&why(&Policy::new().yes(), &place, "git diff --output=o"), "diff.external");
}

#[test]
fn a_plain_push_is_destructive_where_the_repository_makes_it_force() {
    let place = Place::new();
    assert_eq!(place.plan("git push").risk, Risk::Write);
    place.git("clone --mirror . m.git");
    assert_eq!(place.plan("git -C m.git push").risk, Risk::Destructive);
    place.git("config remote.origin.push +refs/heads/main");
    assert_eq!(place.plan("git push").risk, Risk::Destructive);
}

#[test]
fn a_patch_asks_if_it_holds_a_secret_file() {
    let place = Place::new();
    place.git("add -f .env");
    place.git("commit -m oops");
    for line in ["git show", "git log -p", "git diff HEAD~1", "git grep PASSWORD"] {
        assert_has(&why(&Policy::new().yes(), &place, line), ".env, which may hold secrets");
    }
    for line in ["git show --stat", "git log", "git diff HEAD~1 -- src"] {
        assert!(runs(&Policy::new(), &place.plan(line)), "{line}");
    }
}

#[test]
fn where_the_workspace_holds_the_record_every_write_asks() {
    let mut place = Place::new();
    place.boundary = place.boundary.clone().protect(place.work.join(".tole"));
    assert_has(&why(&allowing(&["run_command:make"]).yes(), &place, "make"), "tole's own");
    assert!(runs(&Policy::new(), &place.plan("ls")));
}

#[test]
fn bad_arguments_get_an_error_that_says_what_to_send() {
    let place = Place::new();
    for (tool, arguments, advice) in [
        ("run_command", json!({"cmd": "ls"}), "The schema of run_command is"),
        ("run_command", json!({"command": " "}), "is empty"),
        ("run_command", json!({"command": "ls\0"}), "NUL"),
        ("run_command", json!({"command": "x".repeat(128 << 10)}), "under 128 KiB"),
        ("run_command", json!({"command": "ls", "timeout_seconds": 0}), "from 1 to 3600"),
        ("git", json!({"args": "status"}), "The schema of git is"),
        ("git", json!({"args": ["log -5"]}), "each word as an item"),
        ("gh", json!({"args": []}), "each word as an item"),
    ] {
        let report = place.call(Policy::new().yes(), tool, arguments);
        assert_eq!((report.status, report.decision), (CallStatus::Error, None));
        assert_has(&report.output, advice);
    }
}

#[test]
fn the_arguments_of_git_pass_through_no_shell() {
    let place = Place::new();
    let message = "$(touch x); it's `done` > *";
    let commit = json!({"args": ["git", "commit", "--allow-empty", "-m", message]});
    assert_eq!(place.call(allowing(&["git:commit *"]), "git", commit).status, CallStatus::Ok);
    let log = place.call(Policy::new(), "git", json!({"args": ["log", "-1", "--format=%s"]}));
    assert_eq!((log.output.trim(), place.text("x")), (message, None));
}

#[test]
fn one_rule_covers_the_same_act_through_any_tool() {
    let place = Place::new();
    assert!(runs(&allowing(&["git:commit *"]), &place.plan("git commit -m x")));
    assert!(!runs(&allowing(&["git:commit *"]), &place.plan("git push")));
    assert!(!runs(&allowing(&["git:*"]), &place.plan("make")));
    let commit = json!({"args": ["commit", "--allow-empty", "-m", "x"]});
    let report = place.call(allowing(&["run_command:git commit *"]), "git", commit);
    assert_eq!(report.status, CallStatus::Ok);

    for rule in ["write_file:docs/**", "edit_file:docs/**"] {
        let policy = allowing(&[rule]);
        for line in ["ls > docs/a", "sed -i s/a/b/ docs/guide.md", "ls | tee docs/a"] {
            assert!(runs(&policy, &place.plan(line)), "{rule}: {line}");
        }
        for line in ["sed -i s/a/b/ docs/guide.md a.txt", "sed -i'../*' s/a/b/ docs/guide.md"] {
            assert!(!runs(&policy, &place.plan(line)), "{rule}: {line}");
        }
    }
}

#[test]
fn a_host_needs_the_rule_of_fetch_url_or_one_that_spells_out_the_command() {
    let place = Place::new();
    let plan = place.plan("curl -d @a.txt https://example.com/in");
    for (rule, expected) in [
        ("fetch_url:example.com", true),
        ("fetch_url", true),
        ("run_command:curl -d @a.txt https://example.com/in", true),
        ("fetch_url:example.org", false),
        ("run_command:curl *", false),
        ("run_command", false),
    ] {
        assert_eq!(runs(&allowing(&[rule]).yes(), &plan), expected, "{rule}");
    }
    let denying = allowing(&["fetch_url"]).yes().deny("fetch_url:example.com".parse().unwrap());
    assert!(!runs(&denying, &plan));
}

#[test]
fn a_plan_that_cannot_be_undone_takes_a_rule_and_says_why() {
    let plan = Place::new().plan("make > log").irreversible("the workspace is too large");
    let Verdict::Ask { why } = Policy::new().yes().judge("run_command", &plan, &[]) else {
        panic!("a blanket yes covers it");
    };
    assert!(why.ends_with("; the workspace is too large"), "{why}");
    assert!(runs(&allowing(&["run_command"]), &plan));
}
