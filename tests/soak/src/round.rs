//! A round that has been played, and what its commands may have done to each other.
//!
//! The soak does not know in which order concurrent commands took effect, nor how far a killed or
//! failed one got. So these questions answer yes whenever some order makes it so.

use std::collections::BTreeSet;

use crate::{
    command::{Command, Exit, Intent, Outcome},
    marker::{Marker, markers_in},
    snapshot::{Session, Snapshot},
};

/// What earlier rounds, and this one, have made legal or illegal for the rest of the episode.
#[derive(Default)]
pub(crate) struct History {
    /// Text that was removed, and that nobody has brought back since.
    pub(crate) erased: BTreeSet<Marker>,
    /// Sessions that an unfinished move may have left in both stores.
    pub(crate) half_moved: BTreeSet<String>,
    /// Everything that was given to `import`. A backup restores a session to an earlier state, in
    /// which a call has yet to run.
    pub(crate) imported: String,
    /// Order numbers that a second run may have been started for, because the first lost its name.
    pub(crate) reordered: BTreeSet<Marker>,
}

impl History {
    /// Takes in a round, before it is judged.
    pub(crate) fn update(&mut self, round: &Round<'_>) {
        let present = round.after.markers();
        if round.has(|intent| *intent == Intent::Remove) && !round.has_interrupted_copy() {
            self.erased.extend(round.before.markers().difference(&present).cloned());
        }
        let renames = round.has(|intent| matches!(intent, Intent::Rename(_) | Intent::Remove));
        for outcome in round.outcomes {
            let command = &outcome.command;
            match &command.intent {
                Intent::Move(_) if !outcome.succeeded() => {
                    let ids = round.after.sessions.keys();
                    self.half_moved
                        .extend(ids.filter(|id| round.may_address(command, id)).cloned());
                }
                Intent::Import => {
                    self.imported += &command.stdin;
                    self.erased = &self.erased - &markers_in(&command.stdin);
                }
                Intent::RunFlow(order) => {
                    self.erased.remove(order);
                    if renames {
                        self.reordered.insert(order.clone());
                    }
                }
                _ => {}
            }
        }
        self.half_moved.retain(|id| round.after.copies(id) > 1);
    }
}

pub(crate) struct Round<'a> {
    pub(crate) before: &'a Snapshot,
    pub(crate) outcomes: &'a [Outcome],
    pub(crate) after: &'a Snapshot,
}

impl Round<'_> {
    pub(crate) fn has(&self, wanted: impl Fn(&Intent) -> bool) -> bool {
        self.outcomes.iter().any(|outcome| wanted(&outcome.command.intent))
    }

    /// The session that the command's target stood for before the round.
    pub(crate) fn addressed(&self, command: &Command) -> Option<&Session> {
        self.before.find(command.target.as_ref()?)
    }

    /// The session that the command acted on, if no order of the round makes it another.
    pub(crate) fn surely_addressed(&self, command: &Command) -> Option<&Session> {
        let session = self.addressed(command)?;
        let by_id = command.target.as_ref() == Some(&session.id);
        let loses_name = |other: &Command| match other.intent {
            Intent::Remove => true,
            Intent::Rename(_) => !by_id,
            _ => false,
        };
        let disturbs = |other: &Command| loses_name(other) && self.may_address(other, &session.id);
        (!self.others(command).any(disturbs)).then_some(session)
    }

    /// Whether the command's target stood for this session at any time during the round.
    pub(crate) fn may_address(&self, command: &Command, id: &str) -> bool {
        let Some(target) = &command.target else { return false };
        !self.before.sessions.contains_key(id)
            || self.addressed(command).is_some_and(|session| session.id == id)
            || self.has(|intent| matches!(intent, Intent::Rename(name) if name == target))
    }

    /// The commands of the round that may have addressed this session.
    pub(crate) fn addressing(&self, id: &str) -> impl Iterator<Item = &Command> {
        let commands = self.outcomes.iter().map(|outcome| &outcome.command);
        commands.filter(move |command| self.may_address(command, id))
    }

    pub(crate) fn may_have_removed(&self, id: &str) -> bool {
        self.addressing(id).any(|command| command.intent == Intent::Remove)
    }

    /// Whether `rm` may have taken the session that the command wrote to.
    pub(crate) fn may_have_removed_work_of(&self, command: &Command) -> bool {
        self.surely_addressed(command).is_none()
            && self.others(command).any(|other| other.intent == Intent::Remove)
    }

    /// The other commands of the round.
    pub(crate) fn others(&self, command: &Command) -> impl Iterator<Item = &Command> {
        let commands = self.outcomes.iter().map(|outcome| &outcome.command);
        commands.filter(move |other| !std::ptr::eq(*other, command))
    }

    /// The last seq that this session had before the round; 0 if it is new.
    pub(crate) fn seq_before(&self, id: &str) -> u64 {
        self.before.sessions.get(id).map_or(0, Session::last_seq)
    }

    /// Whether a command was killed that may have been writing a copy of a session. If that was
    /// after an `rm` beside it had finished, nothing has had the chance to clear the draft away.
    fn has_interrupted_copy(&self) -> bool {
        let copies = |intent: &Intent| matches!(intent, Intent::Copy | Intent::Import);
        self.outcomes.iter().any(|o| o.exit == Exit::Killed && copies(&o.command.intent))
    }
}
