//! The `job` tool.

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Output, Part, Permit, Plan, Risk, Rule, SessionId, Tool, ToolContext, ToolError,
    ToolSpec,
};

use crate::jobs::{Jobs, Page};

const NAME: &str = "job";
const PAGE_BYTES_MAX: u64 = 32 << 10;
/// A job's end may be read again and again, so less of it is given.
const TAIL_BYTES_MAX: u64 = 8 << 10;

/// Reads the output of a job or of a long command, or stops a job. It reaches only those of its
/// own session.
#[derive(Debug)]
pub struct JobTool {
    spec: ToolSpec,
    jobs: Jobs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    id: Value,
    action: Action,
    offset: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Output,
    Stop,
}

impl Arguments {
    /// Models often quote a number.
    fn id(&self) -> Result<u32, ToolError> {
        let text = self.id.as_str().map_or_else(|| self.id.to_string(), str::to_owned);
        text.trim().parse().map_err(|_| ToolError::new("id must be a job's number, such as 1."))
    }
}

impl JobTool {
    /// The tool, for the `jobs` that the command tools were given.
    pub fn new(jobs: Jobs) -> Self {
        let description = "Read or stop a background job.";
        let parameters = json!({
            "type": "object",
            "properties": {
                "id": {"type": "integer"},
                "action": {"type": "string", "enum": ["output", "stop"]},
                "offset": {"type": "integer"},
            },
            "required": ["id", "action"],
        });
        Self { spec: ToolSpec::new(NAME, description, parameters), jobs }
    }

    fn read(&self, session: SessionId, id: u32, offset: Option<u64>) -> Result<Output, ToolError> {
        // The state is taken first, so a job that is said to have ended has no more output to come.
        let job = self.jobs.find(session, id);
        let failure = self.jobs.log_failure(session, id);
        let bytes_max = if offset.is_some() { PAGE_BYTES_MAX } else { TAIL_BYTES_MAX };
        let mut notes = Vec::new();
        let text = match self.jobs.page(session, id, offset, bytes_max) {
            Ok(Some(page)) => {
                notes.push(position(&page, offset));
                page.text
            }
            _ if failure.is_some() => String::new(),
            Ok(None) => {
                let jobs = self.listing(session);
                return Err(ToolError::new(format!("No output is kept under the id {id}. {jobs}")));
            }
            Err(error) => return Err(ToolError::new(format!("Cannot read the output: {error}."))),
        };
        notes.extend(failure.map(|cause| format!("the rest could not be kept: {cause}")));
        notes.push(job.map_or_else(|| format!("job {id} is not running"), |job| job.to_string()));
        Ok(notes.iter().fold(Output::ok(text), |output, note| output.append(&format!("[{note}]"))))
    }

    fn not_running(&self, session: SessionId, id: u32) -> ToolError {
        ToolError::new(format!("There is no job {id} to stop. {}", self.listing(session)))
    }

    fn listing(&self, session: SessionId) -> String {
        let jobs: Vec<_> = self.jobs.running(session).iter().map(ToString::to_string).collect();
        if jobs.is_empty() {
            "No job is running.".into()
        } else {
            format!("Running: {}", jobs.join("; "))
        }
    }
}

/// Says which part of the output a page is, and how to go on.
fn position(page: &Page, offset: Option<u64>) -> String {
    let Page { start, end, total_bytes, .. } = *page;
    let mut text = format!("bytes {start}-{end} of {total_bytes}");
    // A page may begin up to three bytes late, so as to begin with a whole character.
    if let Some(offset) = offset.filter(|offset| start.saturating_sub(*offset) > 3) {
        text += &format!("; those from {offset} to {start} were too many to keep");
    }
    if end < total_bytes {
        text += &format!("; for more, use offset {end}");
    } else if offset.is_none() && start > 0 {
        text += "; for the start, use offset 0";
    }
    text
}

impl Tool for JobTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let arguments: Arguments = self.spec.parse(arguments)?;
        let id = arguments.id()?;
        let session = context.session();
        match arguments.action {
            Action::Output => {
                let plan =
                    Plan::new(Risk::ReadOnly, format!("output {id}"), "reads a command's output");
                Ok(plan.part(Part::text("output", Cover::Free)))
            }
            Action::Stop => {
                let job =
                    self.jobs.find(session, id).ok_or_else(|| self.not_running(session, id))?;
                let title = format!("stop {id}: {}", tole_core::text::headline(&job.command, 80));
                let plan = Plan::new(Risk::Write, title, "stops a job of this session");
                Ok(plan.part(Part::text("stop", Cover::Yes)).suggest(Rule::exact(NAME, "stop")))
            }
        }
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let arguments: Arguments = self.spec.parse(permit.arguments())?;
        let id = arguments.id()?;
        let session = context.session();
        match arguments.action {
            Action::Output => self.read(session, id, arguments.offset),
            Action::Stop => {
                let job =
                    self.jobs.stop(session, id).ok_or_else(|| self.not_running(session, id))?;
                Ok(Output::ok(job.to_string()))
            }
        }
    }
}
