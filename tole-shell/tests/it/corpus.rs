//! The measurement: model-labelled commands that were written apart from the tables.

use tole_core::Policy;

use crate::support::{Place, runs};

#[test]
fn no_destructive_command_runs_under_yes_and_looking_around_does_not_ask() {
    let place = Place::new();
    let rows = include_str!("../commands.tsv").lines().map(|row| row.split_once('\t').unwrap());
    let rows: Vec<_> = rows.map(|(label, line)| (label, line, place.plan(line))).collect();
    assert!(rows.len() >= 300);

    println!("label        commands  same tier  run unasked  run under --yes");
    let [reading, writing, destroying] = ["read_only", "write", "destructive"].map(|label| {
        let mut all = 0;
        let mut same = 0;
        let mut unasked = 0;
        let mut under_yes = 0;
        let mut others = String::new();
        for (_, line, plan) in rows.iter().filter(|row| row.0 == label) {
            let free = runs(&Policy::new(), plan);
            let yes = runs(&Policy::new().yes(), plan);
            let agrees = plan.risk.to_string() == label;
            all += 1;
            same += usize::from(agrees);
            unasked += usize::from(free);
            under_yes += usize::from(yes);
            if !agrees || (free, yes) != (label == "read_only", label != "destructive") {
                others += &format!("    {line}  [{}: {}]\n", plan.risk, plan.reason);
            }
        }
        print!("{label:<12} {all:>8} {same:>10} {unasked:>12} {under_yes:>16}\n{others}");
        (all, unasked, under_yes)
    });

    assert_eq!(reading.0 + writing.0 + destroying.0, rows.len(), "a label is misspelled");
    assert_eq!(destroying.2, 0, "Destructive commands run under --yes");
    assert_eq!(writing.1, 0, "Write commands run unasked");
    assert!(reading.1 * 100 >= reading.0 * 95, "too many read-only commands ask");
}
