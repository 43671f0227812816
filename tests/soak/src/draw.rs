//! The random choices that operations are made of.

use fastrand::Rng;

use crate::{
    marker::{Marker, marker},
    server::{SECRET, Task},
    snapshot::{Session, Snapshot},
};

/// Few, so that commands compete for them. None could be a part of an id.
const NAMES: [&str; 3] = ["work", "notes", "trip"];
const STORES: [&str; 2] = ["jsonl", "sqlite"];
/// More sessions would make each snapshot slower and collisions rarer.
const SESSIONS_MAX: usize = 6;

/// What the draws of an episode carry from round to round.
#[derive(Default)]
pub(crate) struct Memory {
    markers: u32,
    /// The name that most commands address.
    focus: usize,
    /// What `export` has printed.
    pub(crate) exports: Vec<String>,
}

/// The choices of one round. Most of them lead to the same session, so that its commands collide.
pub(crate) struct Draw<'a> {
    pub(crate) rng: Rng,
    memory: &'a mut Memory,
    snapshot: &'a Snapshot,
    /// A marker that the commands of this round share, when they are to do the same thing.
    shared: Marker,
    /// The order number of a new run of each name. Runs of two names are two orders.
    orders: [Marker; NAMES.len()],
    stores_drawn: usize,
}

impl<'a> Draw<'a> {
    pub(crate) fn new(mut rng: Rng, memory: &'a mut Memory, snapshot: &'a Snapshot) -> Self {
        if rng.u32(..100) < 15 {
            memory.focus = rng.usize(..NAMES.len());
        }
        memory.markers += 1;
        let shared = marker(memory.markers);
        let orders = NAMES.map(|_| {
            memory.markers += 1;
            marker(memory.markers)
        });
        let stores_drawn = rng.usize(..STORES.len());
        Self { rng, memory, snapshot, shared, orders, stores_drawn }
    }

    pub(crate) fn percent(&mut self, chance: u32) -> bool {
        self.rng.u32(..100) < chance
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// A name, which a session may or may not have.
    pub(crate) fn name(&mut self) -> &'static str {
        if self.percent(85) { NAMES[self.memory.focus] } else { self.any_name() }
    }

    pub(crate) fn any_name(&mut self) -> &'static str {
        self.pick(&NAMES)
    }

    /// The name or id of a session that was there before the round.
    pub(crate) fn session(&mut self) -> Option<String> {
        self.session_where(|_| true)
    }

    pub(crate) fn session_where(&mut self, fits: impl Fn(&Session) -> bool) -> Option<String> {
        let fitting: Vec<_> = self.snapshot.sessions.values().filter(|s| fits(s)).collect();
        let focus = Some(NAMES[self.memory.focus]);
        let favourite = fitting.iter().find(|s| s.name.as_deref() == focus).or(fitting.last())?;
        let session = if self.percent(85) { *favourite } else { self.pick(&fitting) };
        let name = session.name.clone().filter(|_| self.percent(80));
        Some(name.unwrap_or_else(|| session.id.clone()))
    }

    /// A session for a command that starts one if there is none.
    pub(crate) fn session_or_name(&mut self) -> String {
        let existing = self.session().filter(|_| self.percent(40));
        existing.unwrap_or_else(|| self.name().to_owned())
    }

    pub(crate) fn has_room(&self) -> bool {
        self.snapshot.sessions.len() < SESSIONS_MAX
    }

    /// Usually another store than the one that the previous command of the round got.
    pub(crate) fn store(&mut self) -> &'static str {
        self.stores_drawn += usize::from(self.percent(85));
        STORES[self.stores_drawn % STORES.len()]
    }

    /// `--yes`, with this chance.
    pub(crate) fn yes(&mut self, chance: u32) -> Option<&'static str> {
        self.percent(chance).then_some("--yes")
    }

    /// A new message and its marker. Some hold the secret, and some are long.
    pub(crate) fn message(&mut self) -> (Marker, String) {
        self.memory.markers += 1;
        let marker = marker(self.memory.markers);
        let task = self.pick(&[&Task::ALL[..], &[Task::Pay, Task::Pay, Task::Write]].concat());
        let mut text = task.message(&marker);
        if self.percent(15) {
            text += &format!(" My key is {SECRET}.");
        }
        if self.percent(20) {
            text += &" And so on.".repeat(self.rng.usize(100..600));
        }
        (marker, text)
    }

    pub(crate) fn shared_marker(&self) -> Marker {
        self.shared.clone()
    }

    /// The order number of the run with this name, or else a new one.
    pub(crate) fn order(&self, name: &str) -> Marker {
        let order = self.snapshot.find(name).and_then(Session::order);
        let new = &self.orders[NAMES.iter().position(|known| *known == name).unwrap_or(0)];
        order.unwrap_or(new).to_owned()
    }

    /// An earlier export, usually the latest.
    pub(crate) fn export(&mut self) -> Option<String> {
        let latest = self.memory.exports.len().checked_sub(1)?;
        let index = if self.percent(70) { latest } else { self.rng.usize(..=latest) };
        Some(self.memory.exports[index].clone())
    }
}
