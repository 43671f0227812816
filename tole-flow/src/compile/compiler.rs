//! Starting and resuming a compilation.

use std::{
    path::{self, Path},
    sync::Arc,
};

use serde_json::json;
use tole_core::{
    Cancel, Durability, Session, ToolSpec,
    payload::{self, JobStatus, Notice},
};

use super::{
    brief::{Brief, RemoteTools, remote_name},
    draft,
    provenance::Previous,
    report::Compiled,
    rounds, save,
    source::Source,
    trial,
};
use crate::{
    Error, Outcome, Runner, Stop,
    history::History,
    record::{RunEntry, require_unused},
    run::{Servers, StepContext, Unfinished},
    services::Services,
};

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
    services: Services,
    repairs: u32,
    tools: Vec<ToolSpec>,
    updates: bool,
}

impl Compiler {
    /// The [`Job::runner`](payload::Job::runner) of the sessions that [`resume`](Self::resume)
    /// takes.
    pub const RUNNER: &str = "compile";
    /// How often a draft is repaired, unless [`repairs`](Self::repairs) says otherwise.
    pub const REPAIRS: u32 = 3;

    /// A compiler whose flows may use no tool.
    pub fn new(runner: Runner) -> Self {
        Self {
            services: runner.services,
            repairs: Self::REPAIRS,
            tools: Vec::new(),
            updates: false,
        }
    }

    /// How often the model may mend its draft.
    pub fn repairs(self, repairs: u32) -> Self {
        Self { repairs, ..self }
    }

    /// Whether to start from the flow that is in the folder. The model is then told what has changed
    /// in the source, and is not asked at all if nothing has.
    pub fn update(self, updates: bool) -> Self {
        Self { updates, ..self }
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
        self.services.model(None)?;
        self.services.reader(&Arc::default()).outlines(&Cancel::new()).map_err(Error::NoPython)?;
        let folder = folder.as_ref();
        let folder = path::absolute(folder).map_err(|cause| Error::file("find", folder, cause))?;
        let not_text = || Error::Refused(format!("the path {} is not UTF-8", folder.display()));
        if source.sample_input.as_ref().is_some_and(|input| !input.is_object()) {
            return Err(Error::Refused("the sample input must be a JSON object".into()));
        }
        let previous = self.updates.then(|| Previous::read(&folder, &source.all_sections()));
        let brief = Brief {
            previous: previous.transpose()?,
            remote: self.remote_tools(session),
            guide: include_str!("guide.md").into(),
            source,
            folder: folder.to_str().ok_or_else(not_text)?.into(),
            is_occupied: folder.join(crate::sources::FILE_NAME).exists(),
            edited: draft::edited_files(&folder)?,
            tools: self.tools.clone(),
            repairs: self.repairs,
        };
        let blobs = [session.put_blob(json!(brief).to_string().as_bytes())?];
        RunEntry::CompileBegun { blobs }.write(session)?;
        // The model is sent the record's copy, which holds no key.
        let brief = History::read(session.record())?.sources(session.record())?;
        self.drive(session, &brief)
    }

    /// A server that does not answer has no tools on offer either.
    fn remote_tools(&self, session: &Session) -> RemoteTools {
        let servers =
            Servers::new(&self.services, session.secrets(), &session.cancel_handle().token());
        let mut remote = RemoteTools::new();
        for server in self.services.servers.keys() {
            let tools = servers.schemas(server).unwrap_or_default().into_iter();
            remote.extend(tools.map(|(tool, schemas)| (remote_name(server, &tool), schemas)));
        }
        remote
    }

    /// Goes on after a crash, a denial or a failure of the model. No reply is asked for twice. Of a
    /// compilation that reached its end, it only reports.
    pub fn resume(&self, session: &mut Session) -> Result<Compiled, Error> {
        let unfit = || Error::Refused("the session is not a compilation".into());
        session.facts().job.as_ref().filter(|job| job.runner == Self::RUNNER).ok_or_else(unfit)?;
        let history = History::read(session.record())?;
        let brief = history.sources(session.record())?;
        let Some(Ok(report)) = history.end else {
            return self.drive(session, &brief);
        };
        let compiled = serde_json::from_value(report).map_err(|_| unfit())?;
        if session.facts().job.as_ref().is_some_and(|job| job.status == JobStatus::Running) {
            set_job(session, &brief, status(&compiled))?;
        }
        Ok(compiled)
    }

    fn drive(&self, session: &mut Session, brief: &Brief) -> Result<Compiled, Error> {
        let services = &self.services;
        let provider = services.model(None)?;
        let cancel = &session.cancel_handle().token();
        let unfinished = &Unfinished::default();
        session.add_tool(trial::TryDraft::new(services, &brief.remote, unfinished));
        session.add_tool(save::SaveDraft::new(services.full_boundary()));
        set_job(session, brief, JobStatus::Running)?;
        let history = &History::read(session.record())?;
        let mut compiled = Compiled::new(session.id());
        let context = StepContext::new(history, session, cancel, services, unfinished);
        compiled.stop = rounds::run(&context, &*provider, brief, &mut compiled)?;
        compiled.outcome = match &compiled.stop {
            Some(stop) => stop.outcome(),
            None if compiled.is_sound() => Outcome::Done,
            None => Outcome::Failed,
        };
        compiled.tokens.source = brief.source.tokens;
        compiled.tokens.compile = session.facts().totals.total_tokens();
        match compiled.stop.clone() {
            Some(stop) => RunEntry::Stopped { stop }.write(session)?,
            None => RunEntry::Done { result: json!(compiled) }.write(session)?,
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
