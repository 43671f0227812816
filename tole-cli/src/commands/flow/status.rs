use serde_json::json;
use tole_core::{Facts, Status, text::duration};
use tole_flow::{NodeState, NodeStatus, Outcome, RunStatus, Stop};
use tole_terminal::{Style, safe_line};

use super::{driver, stops};
use crate::{
    error::{Exit, Result},
    flags::Global,
    output,
};

/// Show each node's state, time and tokens
#[derive(clap::Args)]
#[command(after_help = "It only reads: it runs no step, and changes nothing.")]
pub(super) struct Args {
    /// The run: a name, an id or a part of one [default: this folder's newest session]
    session: Option<String>,
    /// Print {session, state, name, outcome, result, stop, nodes}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = global.assistant()?;
        let (store, id) = match &self.session {
            Some(wanted) => assistant.sessions().find(wanted)?,
            None => assistant.sessions().last(&std::env::current_dir()?)?,
        };
        let (state, status) = RunStatus::find(store, id)?;
        if self.json {
            let RunStatus { name, outcome, result, stop, nodes, .. } = status;
            output::json(&json!({
                "session": id, "state": state, "name": name, "outcome": outcome,
                "result": result, "stop": stop, "nodes": nodes,
            }))?;
        } else {
            let is_copy = Facts::of(store.read(id)?.head())?.job.is_none();
            let is_plain = |s: &String| s.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            print(&self.session.filter(is_plain).unwrap_or_else(|| id.short()), state, &status)?;
            if is_copy && status.outcome != Some(Outcome::Done) {
                output::warn("this is a copy of a run, so it cannot go on; only the original can");
            }
        }
        Ok(Exit::Done)
    }
}

fn print(handle: &str, state: Status, status: &RunStatus) -> Result<()> {
    let style = Style::stdout();
    let word = if status.outcome == Some(Outcome::Done) { "done" } else { state.as_str() };
    output::line(format!("{} ({}): {word}", style.bold(&status.name), safe_line(handle)))?;
    let width = status.nodes.iter().map(|node| node.id.len()).max().unwrap_or(0).max(4);
    let heads = format!(
        "{:width$}  {:13}  {:7}  {:>8}  {:>9}  {:>10}",
        "node", "kind", "state", "time", "tokens in", "tokens out"
    );
    output::line(style.dim(&heads))?;
    for NodeStatus { id, kind, state, duration_ms, usage, .. } in &status.nodes {
        let word = format!("{state:7}");
        let word = match state {
            NodeState::Done => style.green(&word),
            NodeState::Failed => style.red(&word),
            NodeState::Pending | NodeState::Skipped => style.dim(&word),
            _ => style.yellow(&word),
        };
        let is_timed = *duration_ms > 0 || *state == NodeState::Done;
        let time = if is_timed { duration(*duration_ms) } else { String::new() };
        let count = |tokens: u64| if tokens > 0 { tokens.to_string() } else { String::new() };
        let read = count(usage.input_tokens);
        let written = count(usage.output_tokens);
        let row = format!("{id:width$}  {kind:13}  {word}  {time:>8}  {read:>9}  {written:>10}");
        output::line(row.trim_end())?;
    }
    match &status.stop {
        Some(stop) => output::line(stops::describe(stop, handle, style))?,
        None if status.outcome.is_some() => driver::print_result(&status.result)?,
        None if state == Status::Interrupted => {
            output::line(stops::describe(&Stop::Interrupted, handle, style))?;
        }
        None => {}
    }
    Ok(())
}
