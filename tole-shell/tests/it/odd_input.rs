//! No line makes the judge panic, run out of time or let a removal through. None is run.

use tole_core::Policy;

use crate::support::{Place, runs};

#[track_caller]
fn assert_asks(place: &Place, line: &str) {
    let plan = place.plan(line);
    assert!(!runs(&Policy::new().yes(), &plan), "it runs: {line:.200}");
    // These are what is left after a panic, or after a parse that never ends.
    let gave_up = ["tole failed", "took too long"].iter().any(|why| plan.reason.contains(why));
    assert!(!gave_up, "{}: {line:.200}", plan.reason);
}

#[test]
fn nesting_never_hides_a_removal() {
    check_nesting(|_| vec![1, 4, 12, 100]);
}

#[test]
#[ignore = "it takes a minute"]
fn nesting_as_deep_as_a_command_can_hold_never_hides_a_removal() {
    check_nesting(|level_bytes| vec![7, 10, 30, 1000, 120_000 / level_bytes]);
}

fn check_nesting(depths: impl Fn(usize) -> Vec<usize>) {
    let place = Place::new();
    for (open, close) in [
        ("( ", " )"),
        ("(", ")"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("echo \"$(", ")\""),
        ("cat <(", ")"),
        ("echo ${x:-", "}"),
        ("echo $((", "))"),
        ("echo $[", "]"),
        ("echo ${x[", "]}"),
        ("echo {a,", "}"),
        ("[[ ( ", " ) ]]"),
        ("if true; then ", "; fi"),
        ("while true; do ", "; done"),
        ("for x in a b; do ", "; done"),
        ("case x in x) ", ";; esac"),
        ("f() { ", "; }"),
        ("! ", ""),
        ("env ", ""),
        ("eval ", ""),
        ("xargs ", ""),
        ("find . -exec ", " +"),
        ("true | ", ""),
        ("true && ", ""),
    ] {
        for depth in depths(open.len() + close.len()) {
            for close in [close, ""] {
                let line = format!("{}echo $(rm a.txt){}", open.repeat(depth), close.repeat(depth));
                assert_asks(&place, &line);
            }
        }
    }
}

#[test]
fn expansions_that_multiply_are_given_up() {
    let place = Place::new();
    for line in [
        format!("cat {}", "{a,b}".repeat(60)),
        "cat {1..9223372036854775807}".to_owned(),
        "cat {1..99999999999999999999}".to_owned(),
        "cat 99999999999999999999< .env".to_owned(),
        "cat .env <<'' a".to_owned(),
        format!("cat .env {}", "$x ".repeat(40_000)),
        "$x;".repeat(40_000),
        "cat ~99999999999999999999/x".to_owned(),
        format!("x=aaaaaaaa; {} cat $x", "x=$x$x$x$x; ".repeat(12)),
        format!("cat {}*", "*/../".repeat(30)),
    ] {
        assert_asks(&place, &line);
    }
}

#[test]
fn random_lines_are_judged() {
    let pieces = "ls|cat|git|gh|find|sed|awk|xargs|env|sh|python3|ssh|timeout|export|cd|-c|-m|-exec|\
        --|-|a.txt|x|=|x=|é|🦀|$|$(|$((|${|(|)|))|{|}|[|]|[[|]]|'|\"|`|\\|;|;;|&|<|>|<<|<<-|<<<|>&|\
        ''|E|#|*|?|~|,|..|:|!|1|\n|\r|\t|\u{feff}|for|in|do|done|if|then|fi|case|esac";
    let pieces: Vec<_> = pieces.split('|').chain(["|"]).collect();
    let count = std::env::var("TOLE_FUZZ_LINES").map_or(2000, |count| count.parse().unwrap());
    let place = Place::new();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..count {
        let mut line = String::new();
        for _ in 0..random.usize(1..14) {
            line += pieces[random.usize(..pieces.len())];
            line += if random.bool() { " " } else { "" };
        }
        let line = format!("rm a.txt\n{line}");
        assert_asks(&place, &line);
    }
}
