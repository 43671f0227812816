use std::{
    path::{self, PathBuf},
    time::Duration,
};

use clap::ArgGroup;
use serde_json::{Value, json};
use tole::{
    Assistant,
    schedule::{Schedule, Task, Timetable, When, parse_duration},
};

use crate::{
    error::{Exit, Result},
    flags::ApprovalFlags,
    output,
};

/// Add a reminder, a prompt or a flow, once or recurring
///
/// A run may do unasked only what these flags allow, whatever config.toml allows. For anything else
/// it waits in `tole inbox`.
#[derive(clap::Args)]
#[command(group(ArgGroup::new("when").args(["at", "every", "cron"]).required(true).multiple(true)))]
#[command(group(ArgGroup::new("what").args(["remind", "prompt", "flow"]).required(true)))]
pub(super) struct Args {
    /// Its name
    name: String,
    /// Once, or first: '2027-03-05 09:00', 'friday 17:30', 8:00, 'in 20m'
    #[arg(long, value_name = "TIME", help_heading = "When")]
    at: Option<String>,
    /// Again and again: 30m, 2h, 1d, 2w, 1mo
    #[arg(long, value_name = "DURATION", help_heading = "When")]
    every: Option<String>,
    /// At the times of a cron expression: '0 9 * * 1-5'
    #[arg(long, value_name = "EXPRESSION", conflicts_with_all = ["at", "every"], help_heading = "When")]
    cron: Option<String>,
    /// The time zone, such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE", help_heading = "When")]
    tz: Option<String>,
    /// How long after its time a run may still start [default: 6h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "When")]
    late: Option<Duration>,
    /// Put this text in the inbox; no model is called
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "What")]
    remind: Option<String>,
    /// Send this message to the model
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "What")]
    prompt: Option<String>,
    /// Run this flow: a file, or the name of a saved one
    #[arg(long, value_name = "FILE", help_heading = "What")]
    flow: Option<PathBuf>,
    /// The flow's input
    #[arg(long, value_name = "JSON", requires = "flow", help_heading = "What")]
    #[arg(value_parser = |text: &str| text.parse::<Value>())]
    input: Option<Value>,
    /// Let all its commands reach the network, and not only git and gh
    #[arg(long, help_heading = "Runs")]
    network: bool,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "FOLDER", help_heading = "Runs")]
    workspace: Option<PathBuf>,
    /// The model to ask
    #[arg(long, short, help_heading = "Runs")]
    model: Option<String>,
    /// A named group of settings from config.toml
    #[arg(long, value_name = "NAME", help_heading = "Runs")]
    profile: Option<String>,
    /// The only tools to offer, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Runs")]
    tools: Option<Vec<String>>,
    /// How long a run may take [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = seconds_or_duration, help_heading = "Runs")]
    timeout: Option<Duration>,
    /// How many tokens a run may use [default: 500000]
    #[arg(long, value_name = "N", help_heading = "Runs")]
    max_tokens: Option<u64>,
    #[command(flatten)]
    approval: ApprovalFlags,
}

/// `tole run --timeout` takes seconds.
fn seconds_or_duration(text: &str) -> std::result::Result<Duration, tole::schedule::ScheduleError> {
    let unit = if text.parse::<u64>().is_ok() { "s" } else { "" };
    parse_duration(&format!("{text}{unit}"))
}

impl Args {
    pub(super) fn run(self, assistant: &Assistant) -> Result {
        let mut when = When::default();
        when.at = self.at;
        when.every = self.every;
        when.cron = self.cron;
        when.tz = self.tz;
        let timetable = Timetable::new(&when, assistant.schedules().now())?;
        let task = match (self.remind, self.flow) {
            (Some(text), _) => Task::Remind(text),
            (None, Some(file)) => {
                let flow = assistant.flows().load(&file)?;
                let input = self.input.unwrap_or(json!({}));
                flow.check_input(&input)?;
                Task::Flow { path: path::absolute(flow.path())?, input }
            }
            (None, None) => Task::Prompt(self.prompt.unwrap_or_default()),
        };
        let there = self.workspace.into_iter().fold(assistant.clone(), Assistant::workspace);
        let mut schedule = Schedule::new(self.name, timetable, task, there.new_workspace()?);
        schedule.policy = self.approval.policy();
        schedule.network = self.network;
        schedule.late_seconds = self.late.map_or(schedule.late_seconds, |late| late.as_secs());
        schedule.timeout_seconds = self.timeout.map_or(schedule.timeout_seconds, |t| t.as_secs());
        schedule.tokens_max = self.max_tokens.unwrap_or(schedule.tokens_max);
        schedule.profile =
            self.profile.or(assistant.settings().environment().get("TOLE_PROFILE")?);
        schedule.model = self.model;
        schedule.tools = self.tools;
        add(assistant, &schedule)?;
        Ok(Exit::Done)
    }
}

/// Adds it, and says when it is due and what stands in its way.
pub(crate) fn add(assistant: &Assistant, schedule: &Schedule) -> Result<()> {
    let first = assistant.schedules().create(schedule.clone())?;
    output::note(format!(
        "Added {}. It is due on {}.",
        schedule.name,
        schedule.timetable.show(first)
    ));
    assistant.schedules().gaps(schedule).iter().for_each(output::warn);
    Ok(())
}
