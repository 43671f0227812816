//! The tool `schedule`.

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Output, Part, Permit, Plan, Preview, Risk, Rule, Tool, ToolContext, ToolError, ToolSpec,
};

use super::{
    definition::{Schedule, Task},
    manage::ScheduleInfo,
    moment::parse_duration,
    timetable::{Timetable, When},
};
use crate::assistant::Assistant;

const GIVES_RIGHTS: &str = "its runs would act with nobody there, and only a person can allow that";
const MAY_BE_PLANTED: &str =
    "this turn read a web page or a server's answer, which may be what asks for this";

pub(crate) struct ScheduleTool {
    spec: ToolSpec,
    assistant: Assistant,
}

#[derive(Clone, Copy, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Action {
    Add,
    #[serde(alias = "next")]
    List,
    Pause,
    Resume,
    #[serde(alias = "remove")]
    Rm,
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    #[serde(default)]
    name: String,
    #[serde(flatten)]
    when: When,
    remind: Option<String>,
    prompt: Option<String>,
    flow: Option<String>,
    late: Option<String>,
    #[serde(default)]
    allow: Vec<Rule>,
    #[serde(default)]
    deny: Vec<Rule>,
    #[serde(default)]
    yes: bool,
    #[serde(default)]
    network: bool,
}

impl ScheduleTool {
    pub(crate) fn new(assistant: Assistant) -> Self {
        // Every byte goes with every request, so what few calls need is taken but not announced.
        let text = json!({"type": "string"});
        let properties = json!({
            "action": text, "name": text, "at": text, "every": text, "cron": text, "tz": text,
            "remind": text, "prompt": text, "flow": text, "allow": {"type": "array", "items": text},
        });
        let description = "Reminders and later runs. action: add, list, pause, resume, rm. \
            at: fri 9:00, in 2h, a date. allow: a run's tools.";
        let schema = json!({"type": "object", "properties": properties, "required": ["action"]});
        Self { spec: ToolSpec::new("schedule", description, schema), assistant }
    }

    /// The runs get no right from the chat, but all its restrictions and its model.
    fn define(&self, given: Arguments, context: &ToolContext<'_>) -> Result<Schedule, ToolError> {
        let task = match (given.remind, given.prompt, given.flow) {
            (Some(text), None, None) => Task::Remind(text),
            (None, Some(text), None) => Task::Prompt(text),
            (None, None, Some(name)) => self.saved_flow(&name)?,
            _ => return Err(ToolError::new("Give one of remind, prompt and flow.")),
        };
        let now = self.assistant.schedules().now();
        let timetable = Timetable::new(&given.when, now).map_err(ToolError::new)?;
        let mut schedule = Schedule::new(given.name, timetable, task, context.workspace());
        if let Some(late) = given.late {
            schedule.late_seconds = parse_duration(&late).map_err(ToolError::new)?.as_secs();
        }
        let own = context.policy();
        schedule.policy.ask_from = own.ask_from;
        schedule.policy.deny = [own.deny, given.deny].concat();
        schedule.policy.allow = given.allow;
        schedule.policy.yes = given.yes;
        schedule.network = given.network;
        let settings = self.assistant.settings();
        schedule.profile.clone_from(&settings.values().profile);
        schedule.model.clone_from(&settings.overrides().model);
        schedule.tools.clone_from(&settings.overrides().tools);
        Ok(schedule)
    }

    fn saved_flow(&self, name: &str) -> Result<Task, ToolError> {
        #[cfg(feature = "flows")]
        if let Some(flow) = self.assistant.flows().saved().iter().find(|flow| flow.name() == name) {
            return Ok(Task::Flow { path: flow.path().to_owned(), input: json!({}) });
        }
        Err(ToolError::new(format!("There is no saved flow `{name}`.")))
    }

    fn preview(&self, schedule: &Schedule) -> String {
        let timetable = &schedule.timetable;
        let mut text = format!("{}\nWhen: {timetable}", schedule.task);
        if timetable.repeats() {
            for due in timetable.after(self.assistant.schedules().now()).take(3) {
                text += &format!("\n  {}", timetable.show(due));
            }
        }
        if !schedule.is_reminder() {
            let rights = schedule.rights().unwrap_or_else(|| "only reading".to_owned());
            text += &format!("\nIn: {}\nUnasked: {rights}", schedule.workspace.display());
        }
        text
    }
}

impl Tool for ScheduleTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let given: Arguments = self.spec.parse(&without_blanks(arguments))?;
        let action = given.action;
        let title = format!("{action} {}", given.name);
        let schedules = self.assistant.schedules();
        let schedule = match action {
            Action::List => return Ok(Plan::new(Risk::ReadOnly, "list", "it only reads")),
            Action::Add => {
                let schedule = self.define(given, context)?;
                schedules.check(&schedule).map_err(ToolError::new)?;
                schedule
            }
            _ => schedules.get(&given.name).map_err(ToolError::new)?.schedule,
        };
        let lets_run = matches!(action, Action::Add | Action::Resume);
        let part = if lets_run && schedule.rights().is_some() {
            Part::text(&title, Cover::Person).because(GIVES_RIGHTS)
        } else if context.has_read_untrusted() {
            Part::text(&title, Cover::Person).because(MAY_BE_PLANTED)
        } else {
            Part::text(&title, Cover::Yes)
        };
        // What runs is what was shown, also where a time such as "in 2h" has moved on since.
        let memo = serde_json::to_value(&schedule).map_err(ToolError::new)?;
        let plan = Plan::new(Risk::Write, title, "it changes what happens while you are away");
        Ok(plan.preview(Preview::Text(self.preview(&schedule))).part(part).memo(memo))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let given: Arguments = self.spec.parse(&without_blanks(permit.arguments()))?;
        let schedules = self.assistant.schedules();
        let done = match given.action {
            Action::List => {
                let listed = schedules.list().map_err(ToolError::new)?;
                let lines: Vec<_> =
                    listed.found.iter().map(describe).chain(listed.missing).collect();
                let text =
                    if lines.is_empty() { "There are none.".into() } else { lines.join("\n") };
                return Ok(Output::ok(text));
            }
            Action::Add => {
                let schedule: Schedule = self.spec.parse(permit.memo().unwrap_or(&Value::Null))?;
                let timetable = schedule.timetable.clone();
                let gaps = schedules.gaps(&schedule);
                let first = schedules.create(schedule).map_err(ToolError::new)?;
                gaps.iter().for_each(|gap| context.warn(gap));
                return Ok(Output::ok(format!("Scheduled. It is due {}.", timetable.show(first))));
            }
            Action::Pause => schedules.pause(&given.name),
            Action::Resume => schedules.resume(&given.name),
            Action::Rm => schedules.remove(&given.name),
        };
        done.map(|()| Output::ok("Done.")).map_err(ToolError::new)
    }
}

/// Some models fill in every argument, the unused ones with nothing.
fn without_blanks(arguments: &Value) -> Value {
    let mut arguments = arguments.clone();
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value != "");
    }
    arguments
}

fn describe(info: &ScheduleInfo) -> String {
    let Schedule { name, timetable, task, .. } = &info.schedule;
    let next = info.next.map(|due| format!(", next {}", timetable.show(due))).unwrap_or_default();
    format!("{name} ({}{next}): {timetable}; {task}", info.state)
}
