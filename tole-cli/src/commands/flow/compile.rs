use std::{
    env, io,
    path::{Path, PathBuf},
};

use serde_json::json;
use tole::Assistant;
use tole_core::{Facts, Session, SessionBuilder, SessionId, SessionInfo, payload::ModelChoice};
use tole_flow::{Compiled, Compiler, Error, Kind, Outcome, Progress, Source, Stop, Tokens};
use tole_terminal::{Replies, Screen, Style, safe, safe_line};

use super::{emit, flags::RunFlags, progress, stops::describe, values};
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
    signals::Signals,
    wiring,
};

/// Turn a skill, or a conversation that did a job, into a flow
#[derive(clap::Args)]
#[command(after_help = "\
It exits 0 only if the flow passes its checks, tests and samples, and has no stub. A file that you
edited is never overwritten. `tole resume` goes on after a crash or a denial.

Examples:
  tole flow compile .agents/skills/expenses
  tole flow compile .agents/skills/expenses --update
  tole flow compile --from-session march --out flows/expenses")]
pub(super) struct Args {
    /// A SKILL.md, or its folder
    #[arg(required_unless_present = "from_session")]
    skill: Option<PathBuf>,
    /// A conversation in which the job was done; its calls and results are the sample data
    #[arg(long, value_name = "SESSION")]
    from_session: Option<String>,
    /// The input of a real run, whose names the flow must use: JSON or @FILE [default: the
    /// skill's sample-input.json]
    #[arg(long, value_name = "JSON")]
    sample_input: Option<String>,
    /// Start from the flow that is there, and change only what the source has changed
    #[arg(long)]
    update: bool,
    /// Where to write [default: flows/NAME, after the skill's folder or the conversation]
    #[arg(long, short, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// How often the model may mend its draft
    #[arg(long, value_name = "N", default_value_t = Compiler::REPAIRS)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=20))]
    repairs: u32,
    /// A name for the session that compiles
    #[arg(long, short, value_name = "SESSION")]
    session: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.compile(global).map_err(as_failed)
    }

    fn compile(self, global: &Global) -> Result {
        let assistant = self.flags.assistant(global)?;
        let mut source = Source::default();
        let mut name = String::new();
        if let Some(wanted) = &self.from_session {
            let (store, id) = assistant.sessions().find(wanted)?;
            let record = store.read(id)?;
            name = SessionInfo::new(id, store.kind(), record.head()).name.unwrap_or(id.short());
            source = Source::session(&*record)?;
        }
        if let Some(skill) = &self.skill {
            source = Source::skill(skill)?.and(source);
            name = skill_name(skill)?;
        }
        if let Some(input) = &self.sample_input {
            source = source.sample_input(values::read("--sample-input", input)?);
        }
        source.left_out().iter().for_each(output::warn);
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let folder = self.out.unwrap_or(assistant.new_workspace()?.join("flows").join(name));
        if let Some(name) = &self.session
            && assistant
                .sessions()
                .all()
                .iter()
                .any(|store| matches!(store.named(name), Ok(Some(_))))
        {
            return Err(CliError::usage(format!("there is a session named `{name}` already"))
                .hint("choose another name, or go on with that one with `tole resume`"));
        }
        let (command, builder) = CompileCommand::new(&assistant, self.json)?;
        let tools = assistant.toolbox().tools();
        let compiler = command.compiler.clone().repairs(self.repairs).update(self.update);
        let compiler = compiler.tools(tools.iter().map(|tool| tool.spec().clone()));
        let builder = self.session.iter().fold(builder, SessionBuilder::name);
        let session = builder.draft(assistant.sessions().for_new()?)?;
        command.work(session, |session| compiler.start(session, source, folder))
    }
}

/// `tole resume`, for a session that compiles.
pub(super) fn resume(assistant: Assistant, id: SessionId, json: bool) -> Result {
    let resume = || {
        let (store, id) = assistant.sessions().find(&id.to_string())?;
        let assistant = assistant.for_session(&Facts::of(store.read(id)?.head())?)?;
        let (command, builder) = CompileCommand::new(&assistant, json)?;
        let mut session = assistant.open_session(builder, store, id)?;
        assistant.record_model(&mut session, command.model.clone())?;
        command.work(session, |session| command.compiler.resume(session))
    };
    // Reported here, so that it does not get the fields of a failed turn.
    Ok(resume().unwrap_or_else(|error| as_failed(error).report(json)))
}

fn as_failed(error: CliError) -> CliError {
    error.with_json(json!({"session": null, "outcome": "failed"}))
}

fn skill_name(skill: &Path) -> Result<String> {
    let path = dunce::canonicalize(skill)?;
    let folder = if path.is_dir() { Some(&*path) } else { path.parent() };
    Ok(folder
        .and_then(Path::file_name)
        .map_or("skill".into(), |name| name.to_string_lossy().into()))
}

struct CompileCommand {
    compiler: Compiler,
    model: ModelChoice,
    screen: Screen,
    signals: Signals,
    json: bool,
}

impl CompileCommand {
    fn new(assistant: &Assistant, json: bool) -> Result<(Self, SessionBuilder)> {
        let screen = Screen::new(Replies::Hidden);
        let signals = Signals::watch()?;
        let (provider, model) = assistant.model(None)?;
        let model = model.unwrap_or_default();
        let show = progress::shown_on(&screen);
        let shown = screen.clone();
        let runner = assistant.flows().runner()?.provider(provider).on_progress(move |progress| {
            match progress {
                Progress::Retrying { cause, wait_ms: 0, .. } => {
                    let cause = safe_line(cause.lines().next().unwrap_or_default()).into_owned();
                    shown.tell(&format!("{} {cause}", Style::stderr().yellow("to repair:")));
                }
                _ => show(progress),
            }
        });
        let builder =
            wiring::at_terminal(assistant.clone(), &screen, &signals).session_builder()?;
        let builder = builder.model_choice(model.clone());
        Ok((Self { compiler: Compiler::new(runner), model, screen, signals, json }, builder))
    }

    fn work(
        &self,
        mut session: Session,
        act: impl FnOnce(&mut Session) -> std::result::Result<Compiled, Error>,
    ) -> Result {
        let compiled = self.signals.busy(|| act(&mut session));
        self.screen.finish();
        let compiled = compiled?;
        let handle = session.handle();
        let failed = |error: CliError| Err(error.with_json(json!(compiled)));
        let exit = match &compiled.stop {
            Some(stop @ (Stop::Approval { .. } | Stop::Interrupted)) => {
                self.screen.tell(&describe(stop, &handle, Style::stderr()));
                if *stop == Stop::Interrupted { Exit::Interrupted } else { Exit::Unattended }
            }
            Some(stop) => {
                return failed(
                    CliError::new(stop).hint(format!("`tole resume {handle}` goes on from here")),
                );
            }
            None => {
                let folder = compiled.folder.as_deref().map(from_here);
                if !self.json && (!compiled.up_to_date || compiled.outcome != Outcome::Done) {
                    print(&compiled, folder.as_deref())?;
                }
                folder.iter().for_each(|folder| emit::warn_of_edits(folder, &compiled.files));
                let folder = folder.map(|folder| folder.display().to_string());
                if compiled.outcome != Outcome::Done {
                    return failed(not_done(&compiled, folder, &handle));
                }
                let folder = folder.unwrap_or_default();
                output::note(match compiled.up_to_date {
                    true => format!("{folder} is up to date, so no model was asked."),
                    false => format!("Done. Read it, then run it with `tole flow run {folder}`."),
                });
                Exit::Done
            }
        };
        if self.json {
            output::json(&compiled)?;
        }
        Ok(exit)
    }
}

fn from_here(folder: &Path) -> PathBuf {
    let within = env::current_dir().ok().and_then(|here| folder.strip_prefix(here).ok());
    within.filter(|within| *within != Path::new("")).unwrap_or(folder).to_owned()
}

fn not_done(compiled: &Compiled, folder: Option<String>, handle: &str) -> CliError {
    let counts = [(compiled.problems.len(), "problem"), (compiled.stubs.len(), "stub")];
    let left: Vec<_> =
        counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| count(*n, what)).collect();
    let next = match folder {
        Some(folder) => format!("the draft is in {folder}: finish it by hand, or compile again"),
        None => "nothing was saved; try a stronger --model".to_owned(),
    };
    CliError::new(format!("the flow is not finished: it has {}", left.join(" and ")))
        .hint(next)
        .hint(format!("`tole log {handle}` shows each round"))
}

fn count(n: usize, what: &str) -> String {
    format!("{n} {what}{}", if n == 1 { "" } else { "s" })
}

fn print(compiled: &Compiled, folder: Option<&Path>) -> io::Result<()> {
    let Compiled { nodes, stubs, problems, .. } = compiled;
    let width = nodes.iter().map(|node| node.id.len()).max().unwrap_or(0);
    for node in nodes {
        let line = format!("{:<width$}  {:<13}  {}", node.id, node.kind, safe_line(&node.why));
        output::line(line.trim_end())?;
    }
    let of = |kinds: &[Kind]| {
        Vec::from_iter(nodes.iter().filter(|n| kinds.contains(&n.kind)).map(|n| n.id.clone()))
    };
    let models = of(&[Kind::LlmJudge, Kind::AgentLoop]);
    let calls = of(&[Kind::ExternalCall]);
    let row = |name: &str, text: String| output::line(format!("{name:<13}{}", safe(&text)));
    let names = |all: &[String]| if all.is_empty() { "none".into() } else { all.join(", ") };
    if !nodes.is_empty() {
        output::line("")?;
        row("Model calls", names(&models))?;
        row("Never run", names(&[calls, models].concat()))?;
        row("Stubs", names(stubs))?;
        let tests = count(compiled.tests_passed, "test");
        let samples = count(compiled.samples_passed, "sample");
        row(
            "Passed",
            format!("{tests} and {samples}, after {}", count(compiled.repairs as usize, "repair")),
        )?;
    }
    row("Tokens", tokens(compiled.tokens, !of(&[Kind::AgentLoop]).is_empty()))?;
    compiled.assumptions.iter().try_for_each(|assumption| row("Assumed", assumption.clone()))?;
    compiled.missing_calls.iter().try_for_each(|call| row("Lacks call", call.clone()))?;
    for problem in problems {
        row("Problem", problem.replace('\n', &format!("\n{:13}", "")))?;
    }
    folder.map_or(Ok(()), |folder| {
        output::line("").and_then(|()| emit::list(folder, &compiled.files))
    })
}

fn tokens(Tokens { source, compile, run, .. }: Tokens, has_loop: bool) -> String {
    let run = run.map(|run| match run {
        0 => "none for a run".to_owned(),
        _ if has_loop => format!("about {run} or more for a run"),
        _ => format!("about {run} for a run"),
    });
    let source = source.map(|source| format!("{source} in the source session"));
    let compile = match compile {
        0 => "the server reported none for compiling".to_owned(),
        _ => format!("{compile} to compile"),
    };
    Vec::from_iter([run, source, Some(compile)].into_iter().flatten()).join("; ")
}
