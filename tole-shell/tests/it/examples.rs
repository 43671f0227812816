//! Judges each line of `examples.txt`, and runs none.

use tole_core::Policy;

use crate::support::{Place, allowing, runs};

#[test]
fn each_example_is_judged_as_its_heading_says() {
    if tole_shell::sandbox_status() == tole_shell::SandboxStatus::Unavailable {
        return tole_mock::skip("this system has no sandbox");
    }
    let place = Place::new();
    let wildcards = allowing(&["run_command", "run_command:*", "read_file", "write_file"]).yes();
    let mut heading = "";
    let mut wrong = Vec::new();
    for line in include_str!("examples.txt").lines() {
        if let Some(next) = line.strip_prefix("== ") {
            heading = next;
        } else if !line.is_empty() && !line.starts_with("# ") {
            let plan = place.plan(&line.replace('⏎', "\n"));
            let needs = match [Policy::new(), Policy::new().yes(), wildcards.clone()]
                .map(|policy| runs(&policy, &plan))
            {
                [true, true, true] => "runs unasked",
                [false, true, true] => "runs under --yes",
                [false, false, false] => "asks",
                _ => "needs a wildcard",
            };
            let found = format!("{}, {needs}", plan.risk);
            if found != heading {
                wrong.push(format!("{line}\n    is {found}, not {heading}: {}", plan.reason));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
