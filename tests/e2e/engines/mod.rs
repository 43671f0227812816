//! The emitted workers on their engines, with the PostgreSQL store. All are real but Inngest's server.
#![cfg(all(unix, feature = "jsonl", feature = "postgres"))]

mod cluster;

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::support::wait_until;
use cluster::Cluster;
use serde_json::{Value, json};
use tole_mock::{Mock, Response};

const RELAY: &str = r#"name: relay
input: {type: Parcel, required: [tag], optional: [hurry]}
nodes:
  - {id: pack, kind: external_call, description: Pack it., impl: 'extracted/post.py:act',
     inputs: {tag: pipeline.input.tag}, constants: {step: pack}}
  - id: weigh
    kind: llm_judge
    description: Weigh it.
    inputs: {tag: pipeline.input.tag}
    signature_spec:
      input_schema: {type: object, properties: {tag: {type: string}}}
      output_schema: {type: object, properties: {grams: {type: integer}}, required: [grams]}
      prompt: 'Weigh {{ tag }}'
  - {id: send, kind: external_call, description: Send it., impl: 'extracted/post.py:act',
     inputs: {tag: pipeline.input.tag}, constants: {step: send}}
  - {id: quick, kind: hitl_gate, description: Quick!, signal: quick, timeout: 2s,
     when: pipeline.input.hurry}
  - {id: sign, kind: hitl_gate, description: '"""; raise SystemExit {x} $(x)', signal: signed,
     output: {by: str}}
edges: [{from: pack, to: weigh}, {from: weigh, to: send}, {from: send, to: quick},
        {from: send, to: sign}]
exit_nodes: [pack, weigh, send, sign]
"#;
const POST: &str = "import os, time
def act(tag, step):
    assert 'TEMPORAL_ADDRESS' not in os.environ or tag == 'local'
    with open('effects', 'a') as effects:
        effects.write(f'{step} {tag}\\n')
    if (tag, step) == ('calling', 'send'):
        time.sleep(600)
    return step + ' é'
";
const JO: &str = r#"{"by": "Jo"}"#;

/// Three runs are on one worker when it dies: one asks the model, one is inside an external call,
/// and one waits at a gate.
fn runs_outlive_their_worker(runtime: &'static str) {
    let has_stalled = AtomicBool::new(false);
    let model = Mock::start(move |request| {
        match request.to_string().contains("Weigh thinking") && !has_stalled.swap(true, Relaxed) {
            true => Response::stall(),
            false => Response::text(r#"{"grams": 250}"#),
        }
    });
    let Some(cluster) = Cluster::start(runtime, model) else { return };
    let world = &cluster.world;
    world.write("relay/pipeline.yaml", RELAY);
    world.write("relay/extracted/post.py", POST);
    let input = r#"{"tag": "local"}"#;
    world.run(&["flow", "run", "relay", "--input", input, "--session", "here", "--yes"]).exits(4);
    let local = world.run(&["flow", "signal", "here", "signed", "--payload", JO, "--json"]).ok();
    let local = &local.json()["result"];
    assert_eq!((&local["weigh"], &local["sign"]), (&json!({"grams": 250}), &json!({"by": "Jo"})));

    let relay = cluster.emit("relay");
    let first = relay.worker("first");
    for run in ["parked", "thinking", "calling"] {
        relay.begin(run, &json!({"tag": run}));
    }
    relay.wait_for("parked", "/stop/signal", "signed");
    world.mock.wait_for_requests(4);
    wait_until("the call runs", || world.read("effects").unwrap().contains("send calling"));
    // This comes before its gate is reached, and is kept.
    relay.run(&["signal", "thinking", "signed", "--payload", JO]).ok();
    let _second = relay.worker("second");
    drop(first);

    relay.begin("late", &json!({"tag": "late", "hurry": true}));
    relay.run(&["signal", "parked", "signed", "--payload", r#"{"by": 7}"#]).ok();
    assert_eq!(relay.wait_for("parked", "/refused", "does not fit")["outcome"], "waiting");
    match runtime {
        "temporal" => cluster.temporal(&[
            "workflow",
            "signal",
            "-w",
            "relay.parked",
            "--name",
            "signed",
            "-i",
            JO,
        ]),
        _ => relay.run(&["signal", "parked", "signed", "--payload", JO]),
    }
    .ok();
    for run in ["parked", "thinking"] {
        assert_eq!(&relay.run(&["result", run]).ok().json()["result"], local, "{run}");
    }

    let unknown = relay.wait_for("calling", "/stop/reason", "unknown");
    assert_eq!(
        (&unknown["outcome"], &unknown["stop"]["step"]),
        (&json!("waiting"), &json!("send"))
    );
    relay.run(&["settle", "calling", "--result", r#""send é""#]).ok();
    relay.run(&["signal", "calling", "signed", "--payload", JO]).ok();
    assert_eq!(&relay.run(&["result", "calling"]).ok().json()["result"], local);

    // Nothing but the engine's timer has looked at this run.
    let late = relay.run(&["result", "late"]).exits(1).json();
    assert!(late["text"].as_str().unwrap().contains("`quick` failed: it timed out"), "{late}");

    relay.run(&["start", "late"]).exits(1).says("has this id already");
    relay.begin("empty", &json!({}));
    assert!(relay.run(&["result", "empty"]).exits(1).stdout.contains("lacks `tag`"));

    let effects = world.read("effects").unwrap();
    let mut effects: Vec<_> = effects.lines().collect();
    effects.sort_unstable();
    let tags = ["calling", "late", "local", "parked", "thinking"];
    assert_eq!(
        effects,
        ["pack", "send"].map(|step| tags.map(|tag| format!("{step} {tag}"))).concat()
    );
    let calls =
        cluster.postgres.psql("SELECT status, count(*) FROM tool_calls GROUP BY 1 ORDER BY 1");
    assert_eq!(calls, ["ok|7", "unknown|1"]);
    world.run(&["verify", "relay.calling"]).ok();
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn runs_outlive_their_worker_on_temporal() {
    runs_outlive_their_worker("temporal");
}

#[test]
#[ignore = "needs DBOS and PostgreSQL"]
fn runs_outlive_their_worker_on_dbos() {
    runs_outlive_their_worker("dbos");
}

#[test]
#[ignore = "needs DBOS and PostgreSQL"]
fn runs_outlive_their_worker_on_dbos_ts() {
    runs_outlive_their_worker("dbos-ts");
}

/// One run waits at a gate and one is inside a call when the worker dies, and workerd with it.
fn runs_outlive_a_worker_that_is_called(runtime: &'static str) {
    let model = Mock::start(|_| Response::text(r#"{"grams": 250}"#));
    let Some(cluster) = Cluster::start(runtime, model) else { return };
    let world = &cluster.world;
    world.write("relay/pipeline.yaml", RELAY);
    world.write("relay/extracted/post.py", POST);
    let relay = cluster.emit("relay");
    let mut engine = relay.engine();
    let worker = relay.worker("first");
    for run in ["parked", "calling"] {
        relay.begin(run, &json!({"tag": run}));
    }
    relay.wait_for("parked", "/stop/signal", "signed");
    wait_until("the call runs", || world.read("effects").unwrap().contains("send calling"));
    if runtime == "cloudflare" {
        for (port, path) in [(relay.worker_port, "advance"), (relay.engine_port, "runs")] {
            let mut stranger = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
            let request = format!(
                "POST /{path}/parked HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n"
            );
            std::io::Write::write_all(&mut stranger, request.as_bytes()).unwrap();
            let mut status = [0; 12];
            std::io::Read::read_exact(&mut stranger, &mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 401");
        }
        drop(engine);
        engine = relay.engine();
        let status = world.run(&["flow", "status", "relay.calling", "--json"]).ok().json();
        assert_eq!(status["state"], "running", "a dropped request interrupts nothing");
    }
    drop(worker);
    let _second = relay.worker("second");

    relay.begin("late", &json!({"tag": "late", "hurry": true}));
    relay
        .run(&["signal", "parked", "signed", "--payload", r#"{"by": "Jo", "n": 9007199254740993}"#])
        .ok();
    let parked = relay.run(&["result", "parked"]).ok().json();
    assert_eq!(parked["result"]["sign"], json!({"by": "Jo", "n": 9_007_199_254_740_993_u64}));
    relay.run(&["resume", "calling"]).ok();
    relay.wait_for("calling", "/stop/reason", "unknown");
    relay.run(&["settle", "calling", "--result", r#""by hand""#]).ok();
    relay.wait_for("calling", "/stop/signal", "signed");
    relay.run(&["signal", "calling", "signed", "--payload", JO]).ok();
    assert_eq!(relay.run(&["result", "calling"]).ok().json()["result"]["send"], "by hand");
    relay.run(&["result", "late"]).exits(1).prints("it timed out");
    drop(engine);

    let effects = world.read("effects").unwrap();
    let mut effects: Vec<_> = effects.lines().collect();
    effects.sort_unstable();
    let tags = ["calling", "late", "parked"];
    assert_eq!(
        effects,
        ["pack", "send"].map(|step| tags.map(|tag| format!("{step} {tag}"))).concat()
    );
}

#[test]
#[ignore = "needs workerd and PostgreSQL"]
fn runs_outlive_their_worker_on_cloudflare() {
    runs_outlive_a_worker_that_is_called("cloudflare");
}

#[test]
#[ignore = "needs Inngest's SDK and PostgreSQL"]
fn runs_outlive_their_worker_on_inngest() {
    runs_outlive_a_worker_that_is_called("inngest");
}

const TWO_CALLS: &str = "name: alpha
input: {type: T, required: [tag]}
nodes:
  - {id: ok, kind: hitl_gate, description: Go?, signal: reviewed}
  - {id: first, kind: external_call, description: One., impl: 'extracted/m.py:act',
     inputs: {tag: pipeline.input.tag}, constants: {step: first}}
  - {id: second, kind: external_call, description: Two., impl: 'extracted/m.py:act',
     inputs: {tag: pipeline.input.tag}, constants: {step: second}}
edges: [{from: ok, to: first}, {from: first, to: second}]
exit_nodes: [second]
";
const HOLD: &str = "import time
def act(tag, step):
    with open('effects', 'a') as effects:
        effects.write(f'{step} {tag}\\n')
    if (tag, step) == ('alpha', 'first'):
        time.sleep(600)
    return tag
";

/// Two flows each have a run named `march`. One finishes, and the other is cancelled in a call.
fn a_run_belongs_to_its_flow_and_stops_when_cancelled(runtime: &'static str) {
    let Some(cluster) = Cluster::start(runtime, editor()) else { return };
    let world = &cluster.world;
    let [alpha, beta] = ["alpha", "beta"].map(|name| {
        world.write(&format!("{name}/pipeline.yaml"), TWO_CALLS.replace("alpha", name));
        world.write(&format!("{name}/extracted/m.py"), HOLD);
        cluster.emit(name)
    });
    let _workers = [alpha.worker("alpha"), beta.worker("beta")];
    alpha.begin("march", &json!({"tag": "alpha"}));
    alpha.wait_for("march", "/stop/signal", "reviewed");
    beta.run(&["signal", "march", "reviewed"]).exits(1).says("beta has no run march");
    beta.begin("march", &json!({"tag": "beta"}));
    beta.run(&["signal", "march", "reviewed"]).ok();
    assert_eq!(beta.run(&["result", "march"]).ok().json()["result"], json!({"second": "beta"}));
    alpha.run(&["status", "march"]).exits(4);

    alpha.run(&["signal", "march", "reviewed"]).ok();
    wait_until("the call runs", || world.read("effects").unwrap().contains("first alpha"));
    cluster.cancel("alpha", "alpha.march");
    alpha.run(&["result", "march"]).exits(1);
    wait_until("tole has stopped", || {
        let status = world.run(&["flow", "status", "alpha.march", "--json"]).ok().json();
        status["state"] != "running" && status["stop"]["reason"] == "unknown"
    });
    assert_eq!(world.read("effects").unwrap(), "first beta\nsecond beta\nfirst alpha\n");
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn a_run_belongs_to_its_flow_and_stops_when_cancelled_on_temporal() {
    a_run_belongs_to_its_flow_and_stops_when_cancelled("temporal");
}

#[test]
#[ignore = "needs DBOS and PostgreSQL"]
fn a_run_belongs_to_its_flow_and_stops_when_cancelled_on_dbos() {
    a_run_belongs_to_its_flow_and_stops_when_cancelled("dbos");
}

#[test]
#[ignore = "needs DBOS and PostgreSQL"]
fn a_run_belongs_to_its_flow_and_stops_when_cancelled_on_dbos_ts() {
    a_run_belongs_to_its_flow_and_stops_when_cancelled("dbos-ts");
}

/// Sorts a commit by its first word, and opens the notes with a fixed line.
fn editor() -> Mock {
    Mock::start(|request: &Value| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let section = |name| Response::text(json!({"section": name}).to_string());
        match last["content"].as_str().unwrap().split_once("Commit: ") {
            Some((_, subject)) if subject.starts_with("Add") => section("Added"),
            Some((_, subject)) if subject.starts_with("Fix") => section("Fixed"),
            Some(_) => section("Internal"),
            None if last["role"] == "tool" => Response::text("Done."),
            None => Response::call("submit_result", json!({"result": "Now with CSV."})),
        }
    })
}

fn the_examples_give_what_they_give_locally(runtime: &'static str) {
    let Some(cluster) = Cluster::start(runtime, editor()) else { return };
    let world = &cluster.world;
    let yes = r#"{"approved": true}"#;
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/flows");
    crate::server::run(Command::new("cp").arg("-R").arg(examples.join(".")).arg(&world.work));
    for (flow, gate, file, line) in [
        ("reminders", Some("reviewed"), "outbox.txt", "Garage: invoice 103"),
        ("release-notes", None, "notes-1.2.0.md", "Now with CSV."),
    ] {
        let input = world.read(&format!("{flow}/input.json")).unwrap();
        let flags = ["--yes", "--json"];
        let mut local =
            world.run(&[&["flow", "run", flow, "-i", &input, "-s", flow][..], &flags].concat());
        if let Some(gate) = gate {
            local = world
                .run(&[&["flow", "signal", flow, gate, "--payload", yes][..], &flags].concat());
        }
        let local = local.ok().json();
        let written = world.read(file).unwrap();
        assert!(written.contains(line), "{written}");
        fs::remove_file(world.work.join(file)).unwrap();

        let deployment = cluster.emit(flow);
        let engine = deployment.engine();
        // An engine that calls its worker knows of one.
        let names = if engine.is_some() { &["a"][..] } else { &["a", "b"] };
        let _workers: Vec<_> =
            names.iter().map(|name| deployment.worker(&format!("{flow}-{name}"))).collect();
        deployment.run(&["start", flow, "--input", &input]).ok();
        if let Some(gate) = gate {
            deployment.run(&["signal", flow, gate, "--payload", yes]).ok();
        }
        assert_eq!(deployment.run(&["result", flow]).ok().json()["result"], local["result"]);
        assert_eq!(world.read(file), Some(written));
    }
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn the_examples_run_on_temporal() {
    the_examples_give_what_they_give_locally("temporal");
}

#[test]
#[ignore = "needs DBOS and PostgreSQL"]
fn the_examples_run_on_dbos() {
    the_examples_give_what_they_give_locally("dbos");
}

#[test]
#[ignore = "needs the TypeScript engines and PostgreSQL"]
fn the_examples_run_on_the_typescript_engines() {
    ["dbos-ts", "cloudflare", "inngest"]
        .into_iter()
        .for_each(the_examples_give_what_they_give_locally);
}
