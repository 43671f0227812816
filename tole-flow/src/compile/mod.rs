//! Compiling a skill or a conversation into a flow: draft, review, try, repair, save.
//!
//! Like a run, a compilation resumes by starting over and taking each reply and each call's
//! result from the record.

mod draft;
mod report;
mod review;
mod rounds;
mod samples;
mod save;
mod source;
mod trial;

use std::{
    path::{self, Path},
    sync::Arc,
};

pub use report::{Compiled, CompiledNode, Tokens};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use source::Source;
use tole_core::{
    Branch, Cancel, Digest, Durability, Json, Payload, Session, ToolSpec,
    payload::{self, JobStatus, Notice},
};
use tole_shell::Confinement;

use crate::{
    Error, Outcome, Runner, Stop,
    generated::Files,
    history::{History, read_blob},
    record::Note,
    run::{Desk, lasting_cancel},
    runner::require_unused,
};

const OWNER: &str = "compile";
const BEGUN: &str = "compile_begun";

/// Has a model write a flow, and proves what can be proved of it without touching the world.
///
/// It asks the runner's model, and uses its Python. Running the model's code (`try_draft`) and
/// writing the files (`save_draft`) are Write calls, on which the session's gate decides.
///
/// ```no_run
/// # fn example(runner: tole_flow::Runner, mut session: tole_core::Session) -> Result<(), tole_flow::Error> {
/// use tole_flow::{Compiler, Source};
///
/// let source = Source::skill("skills/expenses")?;
/// let compiled = Compiler::new(runner).start(&mut session, source, "flows/expenses")?;
/// println!("{:?}, with the stubs {:?}", compiled.outcome, compiled.stubs);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Compiler {
    runner: Runner,
    repairs: u32,
    tools: Vec<ToolSpec>,
}

/// All that a compilation is given. The record keeps it.
#[derive(Serialize, Deserialize)]
struct Brief {
    guide: String,
    source: Source,
    /// Absolute.
    folder: String,
    /// Whether the folder held a pipeline.
    is_occupied: bool,
    /// The person's files there, which take the place of the model's.
    edited: Files,
    tools: Vec<ToolSpec>,
    repairs: u32,
}

#[derive(Serialize, Deserialize)]
struct Begun {
    text: String,
    blobs: [Digest; 1],
}

/// The arguments of both gated calls.
#[derive(Serialize, Deserialize)]
struct Job {
    folder: String,
    files: Files,
}

impl Job {
    fn schema() -> Value {
        json!({"type": "object", "required": ["folder", "files"]})
    }
}

impl Compiler {
    /// The [`Job::runner`](payload::Job::runner) of the sessions that [`resume`](Self::resume)
    /// takes.
    pub const RUNNER: &str = "compile";
    /// How often a draft is repaired, unless [`repairs`](Self::repairs) says otherwise.
    pub const REPAIRS: u32 = 3;

    /// A compiler whose flows may use no tool.
    pub fn new(runner: Runner) -> Self {
        Self { runner, repairs: Self::REPAIRS, tools: Vec::new() }
    }

    /// How often the model may mend its draft.
    pub fn repairs(self, repairs: u32) -> Self {
        Self { repairs, ..self }
    }

    /// The tools that a flow may name. That of an MCP server is called `SERVER__TOOL`.
    pub fn tools(self, tools: impl IntoIterator<Item = ToolSpec>) -> Self {
        let brief = |tool: ToolSpec| {
            let description = tole_core::text::headline(&tool.description, 300);
            ToolSpec::new(tool.name, description, tool.parameters)
        };
        Self { tools: tools.into_iter().map(brief).collect(), ..self }
    }

    /// Compiles `source` into `folder`, on a session that has not been used. If the model or
    /// Python is missing, nothing is written.
    pub fn start(
        &self,
        session: &mut Session,
        source: Source,
        folder: impl AsRef<Path>,
    ) -> Result<Compiled, Error> {
        require_unused(session)?;
        (self.runner.models)(None).map_err(Error::NoModel)?;
        let mut python = self.runner.worker(&Arc::default(), Path::new("."), Confinement::ReadOnly);
        python.outlines(&Cancel::new()).map_err(Error::Refused)?;
        let folder = folder.as_ref();
        let folder = path::absolute(folder).map_err(|cause| Error::file("find", folder, cause))?;
        let not_text = || Error::Refused(format!("the path {} is not UTF-8", folder.display()));
        let brief = Brief {
            guide: include_str!("guide.md").into(),
            source,
            folder: folder.to_str().ok_or_else(not_text)?.into(),
            is_occupied: folder.join(crate::flow::FILE_NAME).exists(),
            edited: draft::edited_files(&folder)?,
            tools: self.tools.clone(),
            repairs: self.repairs,
        };
        let blobs = [session.put_blob(json!(brief).to_string().as_bytes())?];
        let begun = Begun { text: format!("compiling into {}", brief.folder), blobs };
        let json = Json::new(&begun).expect("text and a hash serialize");
        session.write(Payload::Other { kind: BEGUN.into(), json }, Durability::Written)?;
        self.drive(session, &brief)
    }

    /// Goes on after a crash, a denial or a failure of the model. No reply is asked for twice. Of a
    /// compilation that reached its end, it only reports.
    pub fn resume(&self, session: &mut Session) -> Result<Compiled, Error> {
        let unfit = || Error::Refused("the session is not a compilation".into());
        session.facts().job.as_ref().filter(|job| job.runner == Self::RUNNER).ok_or_else(unfit)?;
        let is_begun =
            |entry: &Result<tole_core::Entry, _>| !matches!(entry, Ok(e) if e.kind != BEGUN);
        let entry = Branch::new(session.record()).find(is_begun).ok_or_else(unfit)??;
        let Begun { blobs: [brief], .. } = entry.payload.parse().map_err(|_| unfit())?;
        let brief = read_blob(session.record(), &brief)?;
        let Some(Ok(report)) = History::read(session.record())?.rest else {
            return self.drive(session, &brief);
        };
        let compiled = serde_json::from_value(report).map_err(|_| unfit())?;
        if session.facts().job.as_ref().is_some_and(|job| job.status == JobStatus::Running) {
            set_job(session, &brief, status(&compiled))?;
        }
        Ok(compiled)
    }

    fn drive(&self, session: &mut Session, brief: &Brief) -> Result<Compiled, Error> {
        let provider = (self.runner.models)(None).map_err(Error::NoModel)?;
        session.add_tool(trial::TryDraft::new(&self.runner));
        session.add_tool(save::SaveDraft::new(self.runner.full_boundary()));
        set_job(session, brief, JobStatus::Running)?;
        let (history, mut compiled) =
            (History::read(session.record())?, Compiled::new(session.id()));
        let (stop, _stopping) = lasting_cancel(&session.cancel_handle());
        let desk =
            Desk { history: &history, session: session.into(), stop: &stop, runner: &self.runner };
        compiled.stop = rounds::run(&desk, &*provider, brief, &mut compiled)?;
        compiled.outcome = match &compiled.stop {
            Some(stop) => stop.outcome(),
            None if compiled.is_sound() => Outcome::Done,
            None => Outcome::Failed,
        };
        compiled.tokens.source = brief.source.tokens;
        compiled.tokens.compile = session.facts().totals.total_tokens();
        match compiled.stop.clone() {
            Some(stop) => Note::Stopped { stop }.write(session)?,
            None => Note::Done { result: json!(compiled) }.write(session)?,
        }
        set_job(session, brief, status(&compiled))?;
        Ok(compiled)
    }
}

fn status(compiled: &Compiled) -> JobStatus {
    match compiled.outcome {
        _ if compiled.stop == Some(Stop::Interrupted) => JobStatus::Running,
        Outcome::Done => JobStatus::Done,
        Outcome::Waiting => JobStatus::Waiting,
        Outcome::Failed => JobStatus::Failed,
    }
}

fn set_job(session: &mut Session, brief: &Brief, status: JobStatus) -> Result<(), Error> {
    let folder = Path::new(&brief.folder);
    let title =
        format!("compile {}", folder.strip_prefix(session.workspace()).unwrap_or(folder).display());
    let job = payload::Job::new(Compiler::RUNNER, title, status);
    Ok(session.write(Notice::Job(job), Durability::Flushed)?)
}
