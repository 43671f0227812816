use std::io::{self, IsTerminal};

use tole::{Assistant, Chat, Pick};
use tole_core::{Facts, SessionId, SessionInfo, Status, Store, Turn};

use super::turn::{OneTurn, ScriptFlags};
use crate::{
    error::{CliError, Exit, Result},
    flags::{Global, TurnFlags, find_or_last},
    output,
};

const CHOICES_MAX: usize = 15;

/// Finish an interrupted, waiting or failed turn, or flow
#[derive(clap::Args)]
#[command(after_help = "\
A call that may have had its effect is never run again: it is reported as outcome unknown.

Examples:
  tole resume            Choose among the unfinished sessions
  tole resume notes      Finish the session named notes")]
pub(super) struct Args {
    /// A name, an id or a part of one [default: a list at a terminal, else this folder's newest]
    session: Option<String>,
    /// The newest session of this folder
    #[arg(long, conflicts_with = "session")]
    last: bool,
    /// For a flow: make up to this many external calls at once
    #[arg(long, value_name = "N")]
    parallel: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    script: ScriptFlags,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.resume(global).map_err(|error| self.script.as_failed_turn(error))
    }

    fn resume(&self, global: &Global) -> Result {
        let assistant = self.flags.assistant(global)?;
        let assistant = self.parallel.into_iter().fold(assistant, Assistant::flow_parallel);
        let Some((store, id)) = self.choose(&assistant)? else {
            return self.nothing_to_finish(None);
        };
        let finished = self.finish(assistant.clone(), store, id);
        // It may be a run that a schedule waits for.
        if assistant.schedules().needs_ticks() {
            assistant.schedules().catch_up()?;
        }
        finished
    }

    fn finish(&self, assistant: Assistant, store: &dyn Store, id: SessionId) -> Result {
        let head = store.read(id)?.head().clone();
        let info = SessionInfo::new(id, store.kind(), &head);
        let facts = Facts::of(&head)?;
        // A flow that has ended gives its result again, unless a later turn is unfinished.
        let is_job = facts.has_unfinished_job() || info.state == Status::Idle;
        if let Some(job) = facts.job.filter(|_| is_job) {
            return super::flow::resume(assistant, id, &job.runner, self.script.prints_json());
        }
        if info.state == Status::Idle {
            // Opening it to write is what tells of another writer, and repairs a torn tail.
            assistant.session_builder()?.open(store, id)?;
            return self.nothing_to_finish(Some(id));
        }
        let one = OneTurn::new(self.script)?;
        let mut chat = Chat::open(&one.wire(assistant), Pick::Existing(id.to_string()))?;
        if chat.session().status() == Status::Idle {
            return self.nothing_to_finish(Some(id));
        }
        one.take(&mut chat, Chat::resume)
    }

    fn choose<'a>(&self, assistant: &'a Assistant) -> Result<Option<(&'a dyn Store, SessionId)>> {
        if self.session.is_some() || self.last {
            return find_or_last(assistant, self.session.as_deref()).map(Some);
        }
        let asks = !self.script.prints_json() && io::stdin().is_terminal();
        let listed = if asks {
            assistant.sessions().list()
        } else {
            assistant.sessions().in_folder(&std::env::current_dir()?)
        };
        let mut sessions = if listed.found.is_empty() {
            listed.whole()?
        } else {
            listed.missing.iter().for_each(output::warn);
            listed.found
        };
        let is_unfinished = |session: &SessionInfo| match session.state {
            Status::Interrupted | Status::Failed => true,
            // A flow that waits is carried on by its signal.
            Status::Waiting => !is_flow(assistant, session),
            _ => false,
        };
        sessions.retain(|session| session.damage.is_none() && is_unfinished(session));
        sessions.truncate(CHOICES_MAX);
        let chosen = if asks && !sessions.is_empty() {
            let lines: Vec<_> = sessions.iter().map(describe).collect();
            tole_terminal::choose("Which session?", &lines)
                .ok_or_else(|| CliError::usage("no session was chosen"))?
        } else {
            0
        };
        Ok(sessions.get(chosen).map(|session| assistant.sessions().locate(session)).transpose()?)
    }

    fn nothing_to_finish(&self, id: Option<SessionId>) -> Result {
        let which = id.map_or("--last".to_owned(), |id| format!("--session {}", id.short()));
        output::note(format!("There is nothing to finish. To go on talking: tole chat {which}"));
        if self.script.prints_json() {
            output::json(&self.script.report(id, &Turn::default()))?;
        }
        Ok(Exit::Done)
    }
}

fn describe(session: &SessionInfo) -> String {
    let name = session.name.clone().unwrap_or_else(|| session.id.short());
    let title = tole_core::text::headline(session.title.as_deref().unwrap_or_default(), 44);
    tole_terminal::safe_line(&format!("{name:<12} {:<11} {title}", session.state)).into()
}

fn is_flow(assistant: &Assistant, session: &SessionInfo) -> bool {
    let read = |(store, id): (&dyn Store, _)| Facts::of(store.read(id).ok()?.head()).ok();
    let facts = assistant.sessions().locate(session).ok().and_then(read);
    facts.is_some_and(|facts| facts.has_unfinished_job())
}
