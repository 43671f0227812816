//! One episode: rounds of commands on a new home, all drawn from one seed.

use std::{io, ops::AddAssign, path::PathBuf, time::Instant};

use fastrand::Rng;

use crate::{
    command::{Command, Exit, Intent, Outcome},
    draw::{Draw, Memory},
    error::{Error, Result},
    invariants::{Evidence, INVARIANTS, copy_database},
    operations::{Menu, Operation, draw_mix},
    process::{FaultMix, Job, Pace, end_orphans, run_together},
    round::{History, Round},
    scratch::{Programs, Scratch},
    server::Server,
    snapshot::{Session, Snapshot},
};

const ROUNDS: usize = 16;

/// How much was done.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) rounds: usize,
    pub(crate) commands: usize,
    pub(crate) succeeded: usize,
    pub(crate) kills: usize,
    pub(crate) pauses: usize,
    pub(crate) effects: usize,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.rounds += more.rounds;
        self.commands += more.commands;
        self.succeeded += more.succeeded;
        self.kills += more.kills;
        self.pauses += more.pauses;
        self.effects += more.effects;
    }
}

pub(crate) struct Violation {
    pub(crate) invariant: &'static str,
    pub(crate) cause: String,
    /// The rounds that led to it.
    pub(crate) trace: String,
}

/// Call [`play`](Self::play) on a new one, and then read its fields.
pub(crate) struct Episode<'a> {
    /// The first violation of each invariant.
    pub(crate) violations: Vec<Violation>,
    pub(crate) counts: Counts,
    pub(crate) trace: String,
    rng: Rng,
    operations: Vec<&'static Operation>,
    faults: FaultMix,
    /// The chance that a command is one of several in its round.
    crowd_percent: u32,
    server: Server,
    scratch: Scratch<'a>,
    snapshot: Snapshot,
    memory: Memory,
    history: History,
}

impl<'a> Episode<'a> {
    pub(crate) fn new(programs: &'a Programs, menu: &Menu, seed: u64) -> io::Result<Self> {
        let mut rng = Rng::with_seed(seed);
        let server = Server::start();
        Ok(Self {
            violations: Vec::new(),
            counts: Counts::default(),
            trace: String::new(),
            operations: draw_mix(&mut rng, menu),
            faults: FaultMix::draw(&mut rng),
            crowd_percent: [30, 60, 90][rng.usize(..3)],
            rng,
            scratch: Scratch::new(programs, &server.url())?,
            server,
            snapshot: Snapshot::default(),
            memory: Memory::default(),
            history: History::default(),
        })
    }

    /// Plays until the last round, the deadline or, unless `keep_going`, the first violation.
    pub(crate) fn play(&mut self, deadline: Instant, keep_going: bool) -> io::Result<()> {
        while self.counts.rounds < ROUNDS && Instant::now() < deadline {
            match self.play_round() {
                Ok(()) if keep_going || self.violations.is_empty() => {}
                Ok(()) => break,
                Err(Error::Io(error)) => return Err(error),
                // With no snapshot, there is nothing to judge the next round against.
                Err(Error::Violation(cause)) => {
                    self.report("every session can be read and verifies", cause);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Leaves the episode's folders in place, and returns where.
    pub(crate) fn keep(self) -> PathBuf {
        self.scratch.keep()
    }

    fn play_round(&mut self) -> Result {
        // A generator for each round keeps the later ones as they were, if this one goes otherwise.
        let mut rng = self.rng.fork();
        let commands = self.draw_commands(rng.fork());
        let outcomes = self.run(commands, &mut rng)?;

        // After a kill, it takes the next command to make the database whole.
        let any_killed = outcomes.iter().any(|outcome| outcome.exit == Exit::Killed);
        let mut database_copy = if any_killed { None } else { copy_database(&self.scratch)? };
        let after = Snapshot::take(&self.scratch, &self.snapshot)?;
        if any_killed {
            database_copy = copy_database(&self.scratch)?;
        }
        self.trace_sessions(&after);

        let round = Round { before: &self.snapshot, outcomes: &outcomes, after: &after };
        self.history.update(&round);
        let evidence = Evidence {
            round: &round,
            history: &self.history,
            scratch: &self.scratch,
            server: &self.server,
            stored: &self.scratch.stored_files()?,
            database_copy,
            query: rng.u32(..100) < 35 || self.counts.rounds == ROUNDS,
        };
        let verdicts: Vec<_> = INVARIANTS.iter().map(|(name, f)| (*name, f(&evidence))).collect();
        for (invariant, verdict) in verdicts {
            match verdict {
                Err(Error::Violation(cause)) => self.report(invariant, cause),
                other => other?,
            }
        }

        let exports = outcomes.into_iter().filter(|o| o.command.intent == Intent::Export);
        self.memory.exports.extend(exports.filter(Outcome::succeeded).map(|o| o.stdout));
        self.counts.effects = after.ledger.len();
        self.snapshot = after;
        Ok(())
    }

    fn draw_commands(&mut self, rng: Rng) -> Vec<Command> {
        let mut draw = Draw::new(rng, &mut self.memory, &self.snapshot);
        let count = if draw.percent(self.crowd_percent) { draw.pick(&[2, 2, 2, 3, 4]) } else { 1 };
        let mut commands = Vec::new();
        let mut operation = draw.pick(&self.operations);
        while commands.len() < count {
            let command = (operation.draw)(&mut draw);
            // Two of a kind are the likeliest to get in each other's way.
            if command.is_none() || draw.percent(65) {
                operation = draw.pick(&self.operations);
            }
            commands.extend(command);
        }
        commands
    }

    fn run(&mut self, commands: Vec<Command>, rng: &mut Rng) -> io::Result<Vec<Outcome>> {
        let pace = match rng.u32(..100) {
            _ if commands.len() == 1 => Pace::Free,
            0..15 => Pace::Free,
            15..20 => Pace::SlowTurns,
            _ => Pace::Turns,
        };
        let pauses_max = if pace == Pace::Free { 0 } else { 2 };
        let job = |command| Job {
            command,
            program: self.scratch.program(&self.scratch.home()),
            faults: self.faults.faults(rng, pauses_max),
        };
        let (outcomes, struck) = run_together(commands.into_iter().map(job).collect(), pace)?;

        let kills = outcomes.iter().filter(|outcome| outcome.exit == Exit::Killed).count();
        self.counts += Counts {
            rounds: 1,
            commands: outcomes.len(),
            succeeded: outcomes.iter().filter(|outcome| outcome.succeeded()).count(),
            kills,
            pauses: struck.len() - kills,
            effects: 0,
        };
        self.trace += &format!("  round {} ({pace:?})\n", self.counts.rounds);
        for (index, outcome) in outcomes.iter().enumerate() {
            self.trace += &format!("    [{index}] {outcome}\n");
        }
        if !struck.is_empty() {
            self.trace += &format!("    {}\n", struck.join(", "));
        }

        let survivors = end_orphans()?;
        if !survivors.is_empty() {
            self.report("no process outlives tole", format!("{survivors:?} had to be killed"));
        }
        Ok(outcomes)
    }

    fn trace_sessions(&mut self, snapshot: &Snapshot) {
        for row in &snapshot.listing {
            let name = row.name.as_deref().unwrap_or("-");
            let is_same =
                |old: &Session| old.hash == row.hash && old.store == row.store && old.id == row.id;
            if !self.snapshot.listing.iter().any(is_same) {
                self.trace += &format!("    = {} {name} {} {}\n", row.id, row.store, row.state);
            }
        }
        for id in self.snapshot.sessions.keys().filter(|id| !snapshot.sessions.contains_key(*id)) {
            self.trace += &format!("    = {id} is gone\n");
        }
    }

    fn report(&mut self, invariant: &'static str, cause: String) {
        if self.violations.iter().all(|earlier| earlier.invariant != invariant) {
            self.violations.push(Violation { invariant, cause, trace: self.trace.clone() });
        }
    }
}
