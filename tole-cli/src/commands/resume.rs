use std::io::{self, IsTerminal};

use tole_core::{Facts, SessionId, SessionInfo, Status, Store, Turn};

use super::turn::{OneTurn, as_failed_turn, to_json};
use crate::{
    failure::{Exit, Failure, Result},
    flags::{Global, TurnFlags},
    host::{self, Host},
    output,
};

const CHOICES_MAX: usize = 15;

/// Finish an interrupted or failed turn, or flow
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
    /// Print the result as `tole run --json` does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        self.resume(global).map_err(as_failed_turn)
    }

    fn resume(&self, global: &Global) -> Result {
        let mut host = Host::with_flags(global, self.flags.clone())?;
        let Some((store, id)) = self.choose(&host)? else { return self.nothing_to_finish(None) };
        let head = store.read(id)?.head().clone();
        let info = SessionInfo::new(id, store.kind(), &head);
        let facts = Facts::of(&head)?;
        // A flow that has ended gives its result again, unless a later turn is unfinished.
        let is_job = host::in_flow(&facts) || info.state == Status::Idle;
        if let Some(job) = facts.job.filter(|_| is_job) {
            return super::flow::resume(host, &info, &job.runner, self.json);
        }
        if info.state == Status::Idle {
            // Opening it to write is what tells of another writer, and repairs a torn tail.
            let warn = |event: &tole_core::Event| {
                if let tole_core::Event::Warning { text } = event {
                    output::warn(text);
                }
            };
            tole_core::Session::builder().on_event(warn).open(store, id)?;
            return self.nothing_to_finish(Some(id));
        }
        let one = OneTurn::new(self.json)?;
        let builder = host.assistant(&one.screen, &one.signals)?;
        let mut session = host.open(builder, host.stores.locate(&info)?.0, id)?;
        if session.status() == Status::Idle {
            return self.nothing_to_finish(Some(id));
        }
        one.take(&mut session, |session| session.resume().map(drop))
    }

    fn choose<'a>(&self, host: &'a Host) -> Result<Option<(&'a dyn Store, SessionId)>> {
        match &self.session {
            Some(wanted) => return Ok(Some(host.stores.find(wanted)?)),
            None if self.last => return Ok(Some(host.stores.last(&std::env::current_dir()?)?)),
            None => {}
        }
        let asks = !self.json && io::stdin().is_terminal();
        let listed = if asks {
            host.stores.list()
        } else {
            host.stores.in_folder(&std::env::current_dir()?)
        };
        let mut sessions = if listed.found.is_empty() {
            listed.whole()?
        } else {
            listed.missing.iter().for_each(output::warn);
            listed.found
        };
        sessions.retain(|s| {
            s.damage.is_none() && matches!(s.state, Status::Interrupted | Status::Failed)
        });
        sessions.truncate(CHOICES_MAX);
        let chosen = if asks && !sessions.is_empty() {
            let lines: Vec<_> = sessions.iter().map(describe).collect();
            tole_terminal::choose("Which session?", &lines)
                .ok_or_else(|| Failure::usage("no session was chosen"))?
        } else {
            0
        };
        Ok(sessions.get(chosen).map(|session| host.stores.locate(session)).transpose()?)
    }

    fn nothing_to_finish(&self, id: Option<SessionId>) -> Result {
        let which = id.map_or("--last".to_owned(), |id| format!("--session {}", id.short()));
        output::note(format!("There is nothing to finish. To go on talking: tole chat {which}"));
        if self.json {
            output::json(&to_json(id, &Turn::default()))?;
        }
        Ok(Exit::Done)
    }
}

fn describe(session: &SessionInfo) -> String {
    let name = session.name.clone().unwrap_or_else(|| session.id.short());
    let title = tole_core::text::headline(session.title.as_deref().unwrap_or_default(), 44);
    tole_terminal::safe_line(&format!("{name:<12} {:<11} {title}", session.state)).into()
}
