use serde_json::{Value, json};
use tole_core::{Digest, SessionId, StorageError, Store, Verification, verify};
use tole_terminal::{Style, safe_line};

use super::count;
use crate::{
    failure::{Exit, Failure, Result},
    host::Host,
    output,
};

/// Check the hash chain, and that no Destructive call ran without a person's yes
///
/// The chain shows any edit. A cut tail or a rewritten chain shows only against a head hash that
/// was kept elsewhere: give that as --head.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole verify
  tole verify work --json | jq -r .hash > work.head
  tole verify work --head \"$(cat work.head)\"")]
pub(crate) struct Args {
    /// A name, an id or a part of one [default: every session]
    #[arg(group = "one")]
    session: Option<String>,
    /// The newest session of this folder
    #[arg(long, group = "one")]
    last: bool,
    /// A head hash from an earlier check, which the chain must still hold
    #[arg(long, value_name = "HASH", requires = "one", value_parser = hash)]
    head: Option<Digest>,
    /// Print {session, sound, entries, seq, hash, fault, torn_tail}; for every session, an array
    #[arg(long)]
    json: bool,
}

/// A hash that was kept in a file may have gained a byte order mark or a line break.
fn hash(text: &str) -> std::result::Result<Digest, tole_core::InvalidId> {
    text.trim_start_matches('\u{feff}').trim().parse()
}

impl Args {
    pub(crate) fn run(self, host: &Host) -> Result {
        match &self.session {
            Some(wanted) => self.one(host.stores.find(wanted)?),
            None if self.last => self.one(host.stores.last()?),
            None => self.all(host),
        }
    }

    fn one(&self, (store, id): (&dyn Store, SessionId)) -> Result {
        let found = verify(store, id, self.head)?;
        let report = report(store, id, &found);
        warn_of_torn_tail(id, &found);
        if let Some(fault) = found.fault {
            let damage = StorageError::Damaged { place: fault.place, cause: fault.cause };
            return Err(Failure::from(damage).with_json(report));
        }
        if self.json {
            output::json(&report)?
        } else {
            output::line(line(id, &found))?
        }
        Ok(Exit::Done)
    }

    fn all(&self, host: &Host) -> Result {
        let (mut reports, mut checked, mut failed) = (Vec::new(), 0, 0);
        let mut tell = |sound: bool, report: Value, line: String| {
            checked += 1;
            failed += u64::from(!sound);
            if self.json {
                reports.push(report);
            } else {
                // The exit code is the answer, so a reader that has left does not stop the check.
                let _ = output::line(line);
            }
        };
        for store in host.stores.all() {
            let unreadable = |id: Option<SessionId>, error: StorageError| {
                let (kind, cause) = (store.kind(), error.to_string());
                let name = id.map_or(kind.to_owned(), SessionId::short);
                let line =
                    format!("{name}  {}  {}", Style::stdout().red("failed"), safe_line(&cause));
                (json!({"session": id, "store": kind, "sound": false, "error": cause}), line)
            };
            let mut sessions = store.list().unwrap_or_else(|error| {
                let (report, line) = unreadable(None, error);
                tell(false, report, line);
                Vec::new()
            });
            sessions.sort_by_key(|info| info.id);
            for id in sessions.into_iter().map(|info| info.id) {
                match verify(store, id, None) {
                    Ok(found) => {
                        warn_of_torn_tail(id, &found);
                        tell(found.is_sound(), report(store, id, &found), line(id, &found));
                    }
                    // It was removed since it was listed.
                    Err(StorageError::NotFound(_)) => {}
                    Err(error) => {
                        let (report, line) = unreadable(Some(id), error);
                        tell(false, report, line);
                    }
                }
            }
        }
        let printed = if self.json { output::json(&reports) } else { Ok(()) };
        if failed > 0 {
            let failure = Failure::new(format!("{failed} of {checked} checks failed"))
                .hint("`tole salvage SESSION` copies what is sound into a new session");
            return Ok(failure.report(false));
        }
        printed?;
        output::note(format!("{} checked, none damaged", count(checked, "session", "sessions")));
        Ok(Exit::Done)
    }
}

fn report(store: &dyn Store, id: SessionId, found: &Verification) -> Value {
    let Verification { entries, seq, hash, fault, torn_tail, .. } = found;
    json!({
        "session": id, "store": store.kind(), "sound": found.is_sound(), "entries": entries,
        "seq": seq, "hash": hash, "fault": fault, "torn_tail": torn_tail,
    })
}

fn line(id: SessionId, found: &Verification) -> String {
    let (style, id) = (Style::stdout(), id.short());
    match &found.fault {
        None => {
            let entries = count(found.entries, "entry", "entries");
            format!("{id}  {}  {entries}, head {}", style.green("ok"), found.hash)
        }
        Some(fault) => {
            let (place, cause) = (safe_line(&fault.place), safe_line(&fault.cause));
            format!("{id}  {}  at {place}: {cause}", style.red("damaged"))
        }
    }
}

fn warn_of_torn_tail(id: SessionId, found: &Verification) {
    if let Some(torn) = &found.torn_tail {
        output::warn(format!(
            "{} has a torn tail at {}: {}. Nothing in it was acknowledged, and the next writer \
             sets it aside",
            id.short(),
            torn.place,
            torn.cause
        ));
    }
}
