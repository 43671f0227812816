use tole_core::*;

/// `flags` holds `yes`, `+RULE` to allow and `-RULE` to deny.
#[track_caller]
fn check(flags: &[&str], parts: &[Part], expected: &str) {
    let policy = flags.iter().fold(Policy::new(), |policy, flag| match flag.split_at(1) {
        ("+", rule) => policy.allow(rule.parse().unwrap()),
        ("-", rule) => policy.deny(rule.parse().unwrap()),
        _ => policy.yes(),
    });
    let plan = parts.iter().cloned().fold(Plan::new(Risk::Write, "", ""), Plan::part);
    let verdict = match policy.judge("tool", &plan, &[]) {
        Verdict::Allow { .. } => "allow",
        Verdict::Deny { .. } | Verdict::DenyByMode { .. } => "deny",
        Verdict::Ask { .. } => "ask",
    };
    assert_eq!(verdict, expected, "{flags:?} on {parts:?}");
}

#[test]
fn path_patterns() {
    for (pattern, path, expected) in [
        ("docs/**", "docs/a/b.md", "allow"),
        ("./docs/**", "docs/a.md", "allow"),
        ("docs/**", "docs2/a.md", "ask"),
        ("docs/*", "docs/a/b.md", "ask"),
        ("*.md", "é.md", "allow"),
        ("*.md", "docs/a.md", "ask"),
        ("**/*.md", "a.md", "allow"),
        ("**/a.md", "docs/a.md", "allow"),
        ("**/a.md", "docs/ba.md", "ask"),
        ("**", "/etc/passwd", "ask"),
        ("/etc/**", "/etc/passwd", "allow"),
        (r"a\*", "ab", "ask"),
        (r"a\*", "a*", "allow"),
    ] {
        check(&[&format!("+tool:{pattern}")], &[Part::path(path, Cover::Yes)], expected);
    }
    check(&["yes", "-tool:**/.env"], &[Part::path("/srv/.env", Cover::Yes)], "deny");
}

#[test]
fn command_patterns() {
    for (pattern, command, expected) in [
        ("cargo test *", "cargo test -p a/b", "allow"),
        ("cargo test *", "cargo test", "allow"),
        ("cargo test *", "cargo testify", "ask"),
        ("cargo test", "cargo test --all", "ask"),
        ("*a*a*a*a*a*a*a*a*a*a*a*a*b", &"a".repeat(20_000), "ask"),
    ] {
        check(&[&format!("+tool:{pattern}")], &[Part::text(command, Cover::Yes)], expected);
    }
}

#[test]
fn each_cover_takes_a_stronger_allow_than_the_one_before() {
    let allows = ["yes", "+tool", "+tool:a*", "+tool:ab"];
    let covers = [Cover::Yes, Cover::Rule, Cover::Pattern, Cover::Exact, Cover::Person];
    for (needed, cover) in covers.into_iter().enumerate() {
        for (strength, allow) in allows.into_iter().enumerate() {
            let expected = if strength >= needed { "allow" } else { "ask" };
            check(&[allow], &[Part::text("ab", cover)], expected);
        }
    }
}

#[test]
fn every_part_must_be_covered_and_one_denied_part_is_enough() {
    let add = Part::text("git add a", Cover::Yes);
    let redirect = Part::path("notes.txt", Cover::Yes).of_tool("write_file");
    let parts = [add, redirect, Part::text("ls", Cover::Free), Part::text("alias", Cover::Alias)];
    check(&["+tool:git add *"], &parts, "ask");
    check(&["+tool:git add *", "+write_file:*.txt"], &parts, "allow");
    check(&["+tool"], &parts, "allow");
    check(&["yes", "+tool", "-write_file"], &parts, "deny");
    check(&["yes", "-tool:ls *"], &parts, "deny");
    check(&["yes", "-tool:alias"], &parts, "deny");
}

#[test]
fn a_write_call_asks_even_if_its_tool_lists_only_harmless_parts() {
    check(&[], &[Part::text("ls", Cover::Free)], "ask");
    check(&[], &[], "ask");
}

#[test]
fn text_that_is_no_rule_is_refused() {
    for text in ["", ":a", "tool:", "cargo test *", &format!("tool:{}", "a".repeat(5000))] {
        assert!(text.parse::<Rule>().is_err(), "{text}");
    }
}

#[test]
fn each_mode_allows_more_than_the_one_before_and_none_a_destructive_call() {
    let write = |path, cover| Part::path(path, cover).of_tool("write_file");
    let plan = |risk, part| Plan::new(risk, "", "").part(part);
    let edit = || plan(Risk::Write, write("src/a.rs", Cover::Yes));
    for (plan, expected) in [
        (plan(Risk::ReadOnly, Part::text("ls", Cover::Free)), "allow allow allow allow"),
        (edit(), "deny ask allow allow"),
        (plan(Risk::Write, write("/tmp/a", Cover::Yes)), "deny ask ask allow"),
        (plan(Risk::Write, Part::text("make", Cover::Yes)), "deny ask ask allow"),
        (plan(Risk::Write, write(".env", Cover::Exact)), "deny ask ask ask"),
        (edit().irreversible("there is no snapshot"), "deny ask ask ask"),
        (plan(Risk::Destructive, write("src/a.rs", Cover::Yes)), "deny ask ask ask"),
    ] {
        let verdicts = Mode::ALL.map(|mode| {
            let policy = Policy::new().yes().with_mode(mode);
            assert_eq!(policy.mode(), mode);
            match policy.judge("tool", &plan, &[]) {
                Verdict::Allow { .. } => "allow",
                Verdict::Deny { .. } | Verdict::DenyByMode { .. } => "deny",
                Verdict::Ask { .. } => "ask",
            }
        });
        assert_eq!(verdicts.join(" "), expected, "{plan:?}");
    }
}
