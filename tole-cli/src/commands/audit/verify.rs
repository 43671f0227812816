use std::path::PathBuf;

use serde_json::{Value, json};
use tole::Assistant;
use tole::sessions::Check;
use tole_core::{Digest, SessionId, StorageError, Verification};
use tole_terminal::{Style, safe_line};

use super::printing::count;
use crate::{
    error::{CliError, Exit, Result},
    flags::find_or_last,
    hints::STALE_COPY_HINT,
    output,
};

/// Check the hash chain, and that no Destructive call ran without a person's yes
///
/// The chain shows any edit. A cut tail or a rewritten chain shows only against a head hash that
/// was kept elsewhere: give that as --head, or all of them as --checkpoint.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole verify
  tole verify work --json | jq -r .hash > work.head
  tole verify work --head \"$(cat work.head)\"")]
pub(crate) struct Args {
    /// A name, an id or a part of one [default: every session]
    #[arg(group = "one")]
    session: Option<String>,
    /// The session of this folder that was used last
    #[arg(long, group = "one")]
    last: bool,
    /// A head hash from an earlier check, which the chain must still hold
    #[arg(long, value_name = "HASH", requires = "one", value_parser = hash)]
    head: Option<Digest>,
    /// A file from `tole checkpoint`, or - for stdin: every session in it must still hold its head
    #[arg(long, value_name = "FILE", conflicts_with = "one")]
    checkpoint: Option<PathBuf>,
    /// Print {session, sound, entries, seq, hash, fault, torn_tail}; for every session, an array
    #[arg(long)]
    json: bool,
}

/// A hash that was kept in a file may have gained a byte order mark or a line break.
fn hash(text: &str) -> std::result::Result<Digest, tole_core::InvalidId> {
    text.trim_start_matches('\u{feff}').trim().parse()
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        if let Some(file) = &self.checkpoint {
            return super::checkpoint::verify(assistant, file, self.json);
        }
        if self.session.is_none() && !self.last {
            return self.all(assistant);
        }
        let (_, id) = find_or_last(assistant, self.session.as_deref())?;
        self.one(assistant, id)
    }

    fn one(&self, assistant: &Assistant, id: SessionId) -> Result {
        let checks = assistant.sessions().verify(id, self.head)?;
        checks.iter().for_each(warn_of_torn_tail);
        let Some(session) = checks.first() else { return Ok(Exit::Done) };
        match checks.iter().find(|check| !check.is_sound()) {
            Some(Check::Session { found: Verification { fault: Some(fault), .. }, .. }) => {
                let place = fault.place.clone();
                let damage = StorageError::Damaged { place, cause: fault.cause.clone() };
                Err(CliError::from(damage).with_json(report(session)))
            }
            Some(Check::StaleCopy(copy)) => Err(CliError::new(copy)
                .hint(STALE_COPY_HINT)
                .with_json(json!({"sound": false}))
                .with_json(report(session))),
            _ if self.json => Ok(output::json(&report(session)).map(|()| Exit::Done)?),
            _ => Ok(output::line(line(session)).map(|()| Exit::Done)?),
        }
    }

    fn all(&self, assistant: &Assistant) -> Result {
        let mut reports = Vec::new();
        let mut checked = 0;
        let mut failed = 0;
        let mut has_stale_copy = false;
        assistant.sessions().verify_all(|check| {
            checked += 1;
            failed += u64::from(!check.is_sound());
            has_stale_copy |= matches!(check, Check::StaleCopy(_));
            warn_of_torn_tail(&check);
            if self.json {
                reports.push(report(&check));
            } else {
                // The exit code is the answer, so a reader that has left does not stop the check.
                let _ = output::line(line(&check));
            }
        });
        let printed = if self.json { output::json(&reports) } else { Ok(()) };
        if failed > 0 {
            let error = CliError::new(format!("{failed} of {checked} checks failed"))
                .hint("`tole salvage SESSION` copies what is sound into a new session")
                .hints(has_stale_copy.then(|| STALE_COPY_HINT.into()));
            return Ok(error.report(false));
        }
        printed?;
        output::note(format!("{} checked, none damaged", count(checked, "session", "sessions")));
        Ok(Exit::Done)
    }
}

fn report(check: &Check) -> Value {
    match check {
        Check::Session { id, store, found } => {
            let Verification { entries, seq, hash, fault, torn_tail, .. } = found;
            json!({
                "session": id, "store": store, "sound": found.is_sound(), "entries": entries,
                "seq": seq, "hash": hash, "fault": fault, "torn_tail": torn_tail,
            })
        }
        Check::Unreadable { id, store, cause } => failed(*id, store, cause.clone()),
        Check::StaleCopy(copy) => failed(Some(copy.session), &copy.store, copy.to_string()),
    }
}

fn failed(id: Option<SessionId>, store: &str, cause: String) -> Value {
    json!({"session": id, "store": store, "sound": false, "error": cause})
}

fn line(check: &Check) -> String {
    let style = Style::stdout();
    match check {
        Check::Session { id, found: Verification { fault: Some(fault), .. }, .. } => {
            let place = safe_line(&fault.place);
            let cause = safe_line(&fault.cause);
            format!("{}  {}  at {place}: {cause}", id.short(), style.red("damaged"))
        }
        Check::Session { id, found, .. } => {
            let entries = count(found.entries, "entry", "entries");
            format!("{}  {}  {entries}, head {}", id.short(), style.green("ok"), found.hash)
        }
        Check::Unreadable { id, store, cause } => {
            let name = id.map_or(store.clone(), SessionId::short);
            format!("{name}  {}  {}", style.red("failed"), safe_line(cause))
        }
        Check::StaleCopy(copy) => {
            format!("{}  {}  {copy}", copy.session.short(), style.red("failed"))
        }
    }
}

fn warn_of_torn_tail(check: &Check) {
    if let Check::Session { id, found: Verification { torn_tail: Some(torn), .. }, .. } = check {
        output::warn(format!(
            "{} has a torn tail at {}: {}. Nothing in it was acknowledged, and the next writer \
             sets it aside",
            id.short(),
            torn.place,
            torn.cause
        ));
    }
}
