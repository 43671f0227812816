//! One turn of very many steps.

use crate::{
    bench::{Bench, race, table},
    error::Result,
};

pub(crate) fn run(bench: &Bench) -> Result {
    table(
        "A long turn, on JSONL",
        "Steps | Log bytes a step | CPU ms | MB sent | CPU ms per MB sent",
    );
    for steps in [250, 500, 1000] {
        let job = bench.tole("jsonl")?.args(["run".to_owned(), format!("read {steps}")]);
        job.write("tole/config.toml", "max_steps = 2000")?;
        let sent = bench.requests_of(&job)?;
        if sent.len() != steps + 1 {
            return Err(format!("{} requests for {steps} steps", sent.len()).into());
        }
        let megabytes = sent.iter().map(String::len).sum::<usize>() as f64 / 1e6;
        let log = job.files("tole/sessions")?.pop().ok_or("tole wrote no log")?.metadata()?.len();
        let cpu_ms = race(&[job], 3)?[0].cpu_ms;
        let each = log as usize / steps;
        let rate = cpu_ms / megabytes;
        println!("| {steps} | {each} | {cpu_ms:.0} | {megabytes:.1} | {rate:.1} |");
    }
    Ok(())
}
