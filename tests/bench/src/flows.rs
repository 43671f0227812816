//! Flows, beside rote on DBOS with SQLite.

use std::fmt::Write;

use serde_json::json;

use crate::{
    bench::{Bench, Job, STORES, race, table},
    error::Result,
    peers,
};

const MODULE: &str = "import time
def step(x):
    return x + 1
def slow(x):
    time.sleep(0.5)
    return x
";
const NODE: &str = "kind: pure_function, description: Add one., impl: 'extracted/m.py:step'";

/// A pipeline of `steps` functions in a row.
fn chain(steps: usize, fan_out: bool) -> Result<String> {
    let mut text = "name: bench\ninput: {type: T, required: [x]}\nnodes:\n".to_owned();
    let mut source = "pipeline.input.x".to_owned();
    for n in 0..steps {
        writeln!(text, "  - {{id: n{n}, {NODE}, fan_out: {fan_out}, inputs: {{x: {source}}}}}")?;
        source = format!("n{n}.output");
    }
    let edges = Vec::from_iter((1..steps).map(|n| format!("{{from: n{}, to: n{n}}}", n - 1)));
    Ok(text + &format!("edges: [{}]\nexit_nodes: [n{}]\n", edges.join(", "), steps - 1))
}

pub(crate) fn run(bench: &Bench) -> Result {
    let (Some(rote), Some(python)) = (peers::path("rote"), peers::path("rote-python")) else {
        return Ok(());
    };
    table("Flows", "Run | Program | CPU ms | Wall ms | × faster");
    let slow = chain(1, true)?.replace("pure_function", "external_call").replace(":step", ":slow");
    for (name, pipeline, input) in [
        ("One step", chain(1, false)?, json!({"x": 0})),
        ("100 steps", chain(100, false)?, json!({"x": 0})),
        ("A fan-out of 200", chain(1, true)?, json!({"x": Vec::from_iter(0..200)})),
        ("12 calls of half a second", slow, json!({"x": Vec::from_iter(0..12)})),
    ] {
        let with_files = |job: Job| -> Result<Job> {
            job.write("work/extracted/m.py", MODULE)?;
            job.write("work/pipeline.yaml", &pipeline)?;
            Ok(job)
        };
        let emitter = with_files(bench.job(&rote)?)?;
        emitter.args(["emit", "pipeline.yaml", "--runtime", "dbos", "--out", "o"]).once()?;
        // The emitted program by itself, which is quicker than `rote run` around it.
        let main = emitter.home.join("work/o/main.py");
        let mut jobs = vec![bench.job(&python)?.args([main]).args([input.to_string()])];
        for store in STORES {
            let job = with_files(bench.tole(store)?.env("TOLE_PYTHON", &python))?;
            let job = job.args(["flow", "run", "pipeline.yaml", "--input", &input.to_string()]);
            jobs.push(job.args(["--parallel", "12", "--yes"]));
        }
        let costs = race(&jobs, 11)?;
        let programs = ["rote 0.16.0 on DBOS", "tole, jsonl", "tole, sqlite"];
        for (program, cost) in programs.iter().zip(&costs) {
            let cpu = cost.cpu_ms;
            let wall = cost.wall_ms;
            let gain = costs[0].wall_ms / cost.wall_ms;
            println!("| {name} | {program} | {cpu:.0} | {wall:.0} | {gain:.1} |");
        }
    }
    Ok(())
}
