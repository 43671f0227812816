use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use super::write_flow;
use crate::support::{World, installed};

/// Its third answer differs in one field.
fn world() -> World {
    let asked = AtomicUsize::new(0);
    let model = Mock::start(move |_| {
        let total = if asked.fetch_add(1, Relaxed) == 2 { 7 } else { 6 };
        Response::text(format!("So: {}", json!({"total": total, "unit": "kg"}))).usage(900, 100)
    });
    let world = World::with_mock("sqlite", model);
    world.write("skill/SKILL.md", "Add up the weights.");
    world
}

fn figures(side: &Value) -> Value {
    json!(["successes", "turns", "tokens", "cost", "agreement"].map(|name| &side[name]))
}

#[test]
fn both_sides_are_measured_and_what_has_no_price_is_not_free() {
    if !installed("python3") {
        return;
    }
    let world = world();
    let add = "add pure_function impl: 'm.py:add', inputs: {all: pipeline.input.all}";
    write_flow(&world, &[add], "def add(all): return sum(all)");
    let eval = ["flow", "eval", ".", "-i", r#"{"all": [1, 2, 3]}"#];
    world.run(&eval).exits(2).says("add --skill PATH");
    let ran = world.run(&[&eval[..], &["--skill", "skill", "--trials", "4", "--json"]].concat());
    let report = ran.ok().json();
    assert_eq!(figures(&report["skill"]), json!([4, 1.0, 1000.0, null, 0.75]));
    assert_eq!(report["skill"]["field_agreement"], json!({"total": 0.75, "unit": 1.0}));
    assert_eq!(figures(&report["flow"]), json!([4, 0.0, 0.0, 0.0, 1.0]));
    assert!(world.mock.requests()[0].to_string().contains("Add up the weights."));

    let model = world.mock.requests()[0]["model"].clone();
    world.config(format!("[prices.{model}]\ninput = 1000\noutput = 1000"));
    world.run(&["run", "Add up", "--session", "march"]).ok();
    let table = world.run(&[&eval[..], &["--against", "march"]].concat()).ok();
    table
        .prints("Successes        1 of 1      3 of 3")
        .prints("Mean cost        1.0000      0.0000");
    assert_eq!(world.mock.requests().len(), 5);
}

#[test]
fn a_trial_passes_the_gate() {
    if !installed("python3") {
        return;
    }
    let world = world();
    write_flow(&world, &["send external_call impl: 'm.py:send'"], "def send(): open('sent', 'w')");
    let ran = world.run(&["flow", "eval", ".", "--skill", "skill", "--trials", "1", "--json"]).ok();
    assert_eq!((&ran.json()["flow"]["successes"], world.read("sent")), (&json!(0), None));
}
