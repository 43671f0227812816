//! Which calls changed a file, who asked for them, and who allowed them.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::Serialize;
use tole_core::{
    CallId, DecidedBy, Payload, Record, Seq, SessionId,
    payload::{Approval, Notice},
};

use super::{handle::Index, sql::literal};
use crate::{copies::current_copy, error::Error, partial::Partial, timeline::each_intact};

/// One change to a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blame {
    /// The session.
    pub session: SessionId,
    /// The seq of the call's result.
    pub seq: Seq,
    /// Its time.
    pub at: String,
    /// `created`, `modified` or `deleted`.
    pub change: String,
    /// The call's tool.
    pub tool: String,
    /// What the call worked on, in a line.
    pub title: String,
    /// Who allowed it.
    pub decided_by: Option<DecidedBy>,
    /// Their login and host, if that was recorded.
    pub actor: Option<String>,
    /// Where they did so, if that was recorded.
    pub via: Option<String>,
    /// The message that led to it, or the host's words for a call of its own.
    pub request: String,
}

/// The path as it was recorded and the change, by the seq of the result.
type Candidates = BTreeMap<Seq, Vec<(String, String)>>;

impl Index {
    /// The calls that changed the file at the absolute `path`, newest first.
    pub fn why(&self, path: &Path) -> Result<Partial<Vec<Blame>>, Error> {
        // A recorded path starts from the workspace of its time, which only the session tells.
        let whole = literal(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        let query = format!(
            "SELECT session, seq, path, change FROM file_changes
             WHERE substr({whole}, -length(path)) = replace(path, '\\', '/')
                OR substr({whole}, -length(path)) = path"
        );
        let mut sessions = BTreeMap::<SessionId, Candidates>::new();
        let read = self.sql()?.query(&query)?.each_row(|cells| {
            let text = |place: usize| cells[place].as_str().unwrap_or_default().to_owned();
            if let (Ok(id), Some(seq)) = (text(0).parse(), cells[1].as_u64()) {
                sessions.entry(id).or_default().entry(seq).or_default().push((text(2), text(3)));
            }
            Ok(())
        });
        let mut missing = match read {
            Err(Error::Incomplete(missing)) => missing,
            read => read.map(|()| Vec::new())?,
        };
        let stores: Vec<_> = self.stores.iter().map(|store| &**store).collect();
        let mut found = Vec::new();
        for (id, candidates) in sessions {
            let Some(store) = current_copy(&stores, id) else { continue };
            let record = store.read(id).map_err(Error::from);
            let traced =
                record.and_then(|record| trace(&*record, id, path, &candidates, &mut found));
            missing.extend(
                traced.err().map(|error| format!("a part of session {id} is left out: {error}")),
            );
        }
        found.sort_by(|one, other| (&other.at, other.seq).cmp(&(&one.at, one.seq)));
        Ok(Partial { found, missing })
    }
}

fn trace(
    record: &dyn Record,
    session: SessionId,
    path: &Path,
    candidates: &Candidates,
    found: &mut Vec<Blame>,
) -> Result<(), Error> {
    let mut workspace = String::new();
    let mut message = String::new();
    let mut answered = String::new();
    let mut labels = HashMap::<CallId, String>::new();
    let mut open = HashMap::<CallId, (Option<Approval>, String)>::new();
    each_intact(record, |entry| {
        match entry.read()? {
            Payload::Notice(
                Notice::Begun { workspace: Some(folder), .. }
                | Notice::WorkspaceChanged { workspace: folder },
            ) => workspace = folder,
            Payload::User(user) => message = user.text,
            Payload::Assistant(_) => answered.clone_from(&message),
            Payload::HostCall(host) => {
                labels.extend(host.calls.into_iter().map(|call| (call.id, host.label.clone())));
            }
            Payload::Approval(approval) => {
                let call = approval.call.clone();
                open.entry(call).or_default().0 = Some(approval);
            }
            Payload::ToolStarted(started) => {
                open.entry(started.call).or_default().1 = started.title
            }
            Payload::ToolResult(result) => {
                let (approval, title) = open.remove(&result.call).unwrap_or_default();
                let label = labels.remove(&result.call);
                let mut changes = candidates.get(&entry.seq).into_iter().flatten();
                if let Some((_, change)) =
                    changes.find(|(own, _)| Path::new(&workspace).join(own) == path)
                {
                    found.push(Blame {
                        session,
                        seq: entry.seq,
                        at: entry.at,
                        change: change.clone(),
                        tool: result.tool,
                        title,
                        decided_by: approval.as_ref().map(|approval| approval.decided_by),
                        actor: approval.as_ref().and_then(|approval| approval.actor.clone()),
                        via: approval.and_then(|approval| approval.via),
                        request: label.unwrap_or_else(|| answered.clone()),
                    });
                }
            }
            _ => {}
        }
        Ok(())
    })
}
