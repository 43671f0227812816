//! The same files through tole and through rote.

use std::fmt::Write;

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use super::{PYTHON, outside};
use crate::support::{World, installed};

/// Prints the waves of each file, or null for one that rote rejects.
const WAVES: &str = "
import json, sys, rote.ir
def waves(path):
    try:
        return [[node.id for node in wave] for wave in rote.ir.load_pipeline(path).execution_waves()]
    except Exception:
        return None
print(json.dumps([waves(path) for path in sys.argv[1:]]))
";

/// A small pipeline whose edges and references are random, so that some have a cycle or read a
/// later wave.
fn random_pipeline(rng: &mut fastrand::Rng) -> String {
    let mut ids = ["a", "b", "c", "d", "e", "F"];
    rng.shuffle(&mut ids);
    let ids = &ids[..rng.usize(2..=6)];
    let mut text = "name: random\ninput: {type: T, required: [x]}\nnodes:\n".to_owned();
    for id in ids {
        let source = match rng.u8(..12) {
            0 | 1 => format!("{}.output", rng.choice(ids).unwrap()),
            2 if rng.u8(..4) == 0 => "pipeline.input.undeclared".into(),
            _ => "pipeline.input.x".into(),
        };
        let rest = "kind: pure_function, description: D, impl: 'extracted/m.py:f'";
        writeln!(text, "  - {{id: {id}, {rest}, inputs: {{x: {source}}}}}").unwrap();
    }
    let edge = |_| {
        let from = rng.usize(..ids.len() - 1);
        let to =
            if rng.u8(..12) == 0 { rng.usize(..=from) } else { rng.usize(from + 1..ids.len()) };
        format!("{{from: {}, to: {}}}", ids[from], ids[to])
    };
    text + &format!("edges: [{}]\n", Vec::from_iter((0..ids.len()).map(edge)).join(", "))
}

#[test]
fn both_accept_the_same_graphs_and_find_the_same_waves() {
    if !installed(PYTHON) {
        return;
    }
    let world = World::new("jsonl", []);
    let mut rng = fastrand::Rng::with_seed(1);
    let files = Vec::from_iter((0..100).map(|number| format!("p{number}.yaml")));
    files.iter().for_each(|file| world.write(file, random_pipeline(&mut rng)));
    let args = Vec::from_iter(["-c", WAVES].into_iter().chain(files.iter().map(String::as_str)));
    let theirs = outside(&world, PYTHON, &args).ok().json();
    let theirs = theirs.as_array().unwrap();
    for (file, theirs) in files.iter().zip(theirs) {
        let ours = world.run(&["flow", "check", file, "--json"]).json();
        assert_eq!(&ours["waves"], theirs, "{}", world.read(file).unwrap());
    }
    let rejected = theirs.iter().filter(|waves| waves.is_null()).count();
    assert!((20..80).contains(&rejected), "{rejected} of 100 were rejected");
}

const PIPELINE: &str = r#"name: market
input: {type: Basket, required: [fruit], optional: [mark, absent]}
nodes:
  - {id: rows, kind: pure_function, description: Describe each., impl: 'extracted/m.py:row',
     fan_out: true, inputs: {name: pipeline.input.fruit}, constants: {unit: kg, sizes: [1, 2.5]}}
  - {id: odd, kind: pure_function, description: Odd values., impl: 'extracted/m.py:odd',
     inputs: {mark: pipeline.input.mark, absent: pipeline.input.absent, all: ' pipeline.input '}}
  - id: ripe
    kind: llm_judge
    description: Judge each.
    fan_out: true
    inputs: {row: rows.output, mark: odd.output.mark}
    signature_spec:
      client: openai
      model: m
      temperature: 0.5
      input_schema:
        type: object
        properties:
          tone: {type: string, default: kindly}
          row:
            type: object
            properties: {name: {type: string}, weight: {type: number}, sizes: {type: array, items: {type: number}}}
          mark: {type: string}
          none: {type: string}
      output_schema:
        type: object
        properties: {days: {type: integer}, why: {type: string}}
        required: [days, why]
        additionalProperties: false
      prompt: "Say {{tone}}: {{ row.name }}{{ mark }} {{ row }} [{{ none }}] {{ row.name | upper }} {% x %}"
  - {id: ok, kind: hitl_gate, description: Sign it., signal: signed}
  - {id: post, kind: external_call, description: Post it., impl: 'extracted/m.py:post',
     inputs: {verdicts: ripe.output, by: ok.output.name}, retry: {max: 1}}
edges: [{from: rows, to: ripe, fan_out: true}, {from: odd, to: ripe}, {from: ripe, to: ok}, {from: ok, to: post}]
exit_nodes: [post, odd, rows, ripe, ok]
"#;
const MODULE: &str = "
tries = []
def row(name, unit, sizes):
    return {'sizes': sizes, 'name': name, 'weight': len(name), 'unit': unit}
async def odd(all, mark, absent='left out'):
    return {'mark': mark, 'absent': absent, 'keys': tuple(sorted(all)), 'nested': [(1, None)]}
def post(verdicts, by):
    tries.append(1)
    if len(tries) == 1:
        raise ConnectionError('once')
    return f'{by}: {sum(verdict[\"days\"] for verdict in verdicts)} after {len(tries)} tries'
";
const INPUT: &str = r#"{"fruit": ["plum", "pêche 桃", "a \"{{ tone }}\""], "mark": "!"}"#;

/// What the model was asked, in an order that does not depend on timing.
fn questions(requests: &[Value]) -> Vec<String> {
    let fields = ["model", "messages", "temperature", "response_format"];
    let question = |request: &Value| {
        let mut question = json!(fields.map(|field| &request[field]));
        question.sort_all_objects();
        question.to_string()
    };
    let mut questions = Vec::from_iter(requests.iter().map(question));
    questions.sort();
    questions
}

#[test]
fn both_give_the_same_result_and_ask_the_model_the_same() {
    if !installed("rote") {
        return;
    }
    let model = Mock::start(|request| {
        let days = request["messages"][0]["content"].as_str().unwrap().len();
        Response::text(json!({"why": "soft", "days": days.to_string()}).to_string())
    });
    let mut world = World::with_mock("jsonl", model);
    world.write("pipeline.yaml", PIPELINE);
    world.write("extracted/m.py", MODULE);
    world.write("input.json", INPUT);
    let signed = r#"{"name": "Jo"}"#;
    world.run(&["flow", "run", ".", "--input", "@input.json", "--session", "s"]).exits(4);
    let ours = world.run(&["flow", "signal", "s", "signed", "--payload", signed, "--yes"]).ok();

    let settings = [
        ("ROTE_INFERENCE", "api"),
        ("OPENAI_API_KEY", "k"),
        ("ROTE_BASE_URL_RIPE", &world.mock.url()),
    ];
    world.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
    outside(&world, "rote", &["emit", "pipeline.yaml", "--runtime", "dbos", "--out", "o"]).ok();
    let signal = format!("signed={signed}");
    let theirs =
        outside(&world, "rote", &["run", "o", "--input", "input.json", "--signal", &signal]);

    assert_eq!(ours.json(), theirs.ok().json());
    assert!(ours.json()["post"].as_str().unwrap().ends_with("after 2 tries"));
    let requests = world.mock.requests();
    assert_eq!(questions(&requests[..3]), questions(&requests[3..]));

    // A plain script has no gate.
    let gate = "{id: ok, kind: hitl_gate, description: Sign it., signal: signed}";
    let stand_in = "{id: ok, kind: pure_function, description: Sign., impl: 'extracted/m.py:sign'}";
    world.write("pipeline.yaml", PIPELINE.replace(gate, stand_in));
    world.write("extracted/m.py", format!("{MODULE}def sign():\n    return {signed}\n"));
    world.run(&["flow", "emit", ".", "--runtime", "python", "--out", "ours"]).ok();
    outside(&world, "rote", &["emit", "pipeline.yaml", "--runtime", "python", "--out", "rotes"])
        .ok();
    for script in ["ours/main.py", "rotes/main.py"] {
        assert_eq!(outside(&world, PYTHON, &[script, INPUT]).ok().json(), ours.json(), "{script}");
    }
    assert_eq!(questions(&requests[..3]), questions(&world.mock.requests()[6..9]));
}
