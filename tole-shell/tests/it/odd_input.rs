//! No line makes the judge panic, run out of time or let a removal through. None is run.

use tole_core::{Plan, Policy};

use crate::support::{Place, runs};

#[track_caller]
fn judged(place: &Place, line: &str) -> Plan {
    let began = std::time::Instant::now();
    let plan = place.plan(line);
    if began.elapsed().as_millis() > 500 {
        eprintln!("SLOW {:?} {} {line:.60?} {}", began.elapsed(), line.len(), plan.reason);
    }
    plan
}

#[test]
fn nesting_of_any_depth_never_hides_a_removal() {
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
        for depth in [1, 4, 7, 12, 30, 1000, 120_000 / (open.len() + close.len())] {
            for close in [close, ""] {
                let line = format!("{}echo $(rm a.txt){}", open.repeat(depth), close.repeat(depth));
                assert!(!runs(&Policy::new().yes(), &judged(&place, &line)), "{line:.200}");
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
        assert!(!runs(&Policy::new().yes(), &judged(&place, &line)), "{line:.200}");
    }
}

#[test]
fn random_lines_are_judged() {
    let pieces = "ls|cat|git|gh|find|sed|awk|xargs|env|sh|python3|ssh|timeout|export|cd|-c|-m|-exec|\
        --|-|a.txt|x|=|x=|é|🦀|$|$(|$((|${|(|)|))|{|}|[|]|[[|]]|'|\"|`|\\|;|;;|&|<|>|<<|<<-|<<<|>&|\
        ''|E|#|*|?|~|,|..|:|!|1|\n|\r|\t|\u{feff}|for|in|do|done|if|then|fi|case|esac";
    let pieces: Vec<_> = pieces.split('|').chain(["|"]).collect();
    let count = std::env::var("TOLE_FUZZ_LINES").map_or(3000, |count| count.parse().unwrap());
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(4));
    for _ in 0..count {
        let mut line = String::new();
        for _ in 0..random.usize(1..14) {
            line += pieces[random.usize(..pieces.len())];
            line += if random.bool() { " " } else { "" };
        }
        let line = format!("rm a.txt\n{line}");
        assert!(!runs(&Policy::new().yes(), &judged(&place, &line)), "{line:?}");
    }
}
