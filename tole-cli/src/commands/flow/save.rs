use std::path::PathBuf;

use serde_json::json;
use tole::{
    Assistant, Risk,
    schedule::{Schedule, Task, Timetable, When},
};
use tole_flow::Flow;
use tole_terminal::safe_line;

use crate::{
    commands::schedule::add::add,
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

/// Keep a copy of a flow, as a tool for chats and for `flow serve`
#[derive(clap::Args)]
#[command(after_help = "It prints the copy's folder. To remove the flow, delete that folder.")]
pub(super) struct Args {
    /// A pipeline.yaml, or its folder
    file: PathBuf,
    /// Replace a saved flow of the same name
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let flow = Flow::load(&self.file)?;
        let assistant = global.assistant()?;
        let folder = assistant.flows().folder();
        let name = flow.name();
        if folder.join(name).exists() && !self.force {
            return Err(CliError::usage(format!("a flow named `{name}` is saved already"))
                .hint("add --force to replace it"));
        }
        tole_os::create_private_dir(&folder)?;
        let copy = flow.save(&folder)?;
        output::line(safe_line(&copy.to_string_lossy()))?;
        output::note(format!("A chat now has it as a tool, and `tole flow run {name}` runs it."));
        offer_schedule(&assistant, &flow, copy)?;
        Ok(Exit::Done)
    }
}

/// Offers to run the saved copy at the times that the flow names, with no rights.
fn offer_schedule(assistant: &Assistant, flow: &Flow, copy: PathBuf) -> Result<()> {
    let name = flow.name();
    let schedules = assistant.schedules();
    let Some(cron) = flow.schedule().filter(|_| schedules.get(name).is_err()) else {
        return Ok(());
    };
    let mut when = When::default();
    when.cron = Some(cron.to_owned());
    let timetable = match Timetable::new(&when, schedules.now()) {
        Ok(timetable) => timetable,
        Err(error) => {
            output::warn(format!("its `schedule` cannot be used: {error}"));
            return Ok(());
        }
    };
    let times: Vec<_> =
        timetable.after(schedules.now()).take(3).map(|due| timetable.show(due)).collect();
    output::note(format!("It has a schedule, which is next due on {}.", times.join("; ")));
    let input = json!({});
    let needs_input = flow.check_input(&input).is_err();
    if needs_input || tole_terminal::confirm("Run it at those times?", Risk::Write) != Some(true) {
        let input = if needs_input { " --input JSON" } else { "" };
        output::note(format!(
            "To add it: tole schedule add {name} --cron '{cron}' --flow {name}{input}"
        ));
        return Ok(());
    }
    let task = Task::Flow { path: copy, input };
    add(assistant, &Schedule::new(name, timetable, task, assistant.new_workspace()?))
}
