//! `flow emit --runtime python`.

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use super::{copy_examples, outside, write_flow};
use crate::support::{World, installed};

#[test]
fn the_example_with_a_judge_and_a_loop_gives_what_a_run_gives() {
    if !installed("python3") {
        return;
    }
    let model = Mock::start(|request: &Value| {
        let messages = request["messages"].as_array().unwrap();
        match messages.iter().filter(|message| message["role"] == "tool").count() {
            _ if request["tools"].is_null() => Response::text(r#"{"section": "Added"}"#),
            0 => Response::call("fits", json!({"payload": {"sentence": "Now with CSV."}})),
            1 => Response::call("submit_result", json!({"result": "Now with CSV."})),
            _ => Response::text("Done."),
        }
    });
    let world = World::with_mock("jsonl", model);
    copy_examples(&world);
    let input = world.read("release-notes/input.json").unwrap();
    let ours = world.run(&["flow", "run", "release-notes", "-i", &input, "--yes"]).ok().json();
    let notes = world.read("notes-1.2.0.md").unwrap();
    std::fs::remove_file(world.work.join("notes-1.2.0.md")).unwrap();

    let emit = ["flow", "emit", "release-notes", "--runtime", "python", "--out", "o"];
    world.run(&emit).ok().says("no record, no gate and no recovery");
    std::fs::remove_dir_all(world.work.join("release-notes")).unwrap();
    assert_eq!(outside(&world, "python3", &["o/main.py", &input]).ok().json(), ours);
    assert_eq!(world.read("notes-1.2.0.md"), Some(notes));
    let escaping = input.replace("1.2.0", "../1");
    outside(&world, "python3", &["o/main.py", &escaping]).exits(1).says("/version breaks `pattern");
    world.run(&["flow", "emit", "reminders", "--runtime", "python"]).exits(2).says("is a gate");
}

#[test]
fn a_pipelines_text_stays_data_and_conditions_skip_as_in_a_run() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let nodes = [
        r#"import pure_function impl: 'm.py:echo', constants: {x: "\"\"\"\nraise SystemExit(9) \\ \u2028 \0 é"}"#,
        "class pure_function impl: 'm.py:echo', inputs: {x: pipeline.input.go}",
        "steps pure_function impl: 'm.py:echo', when: class.output, constants: {x: [1.0, true, null]}",
        "run pure_function impl: 'm.py:echo', inputs: {x: steps.output}",
    ];
    write_flow(&world, &nodes, "def echo(x):\n    print('noise')\n    return x");
    world.run(&["flow", "emit", ".", "--runtime", "python", "--out", "o"]).ok();
    for go in [json!("No"), json!({"approved": "denied"}), json!([0]), json!(0)] {
        let input = json!({"go": go}).to_string();
        let ours = world.run(&["flow", "run", ".", "-i", &input]).ok().json();
        assert_eq!(outside(&world, "python3", &["o/main.py", &input]).ok().json(), ours);
    }
}
