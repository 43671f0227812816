//! The JSONL store on the simulated disk.

use std::{
    mem,
    path::Path,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use tole_store_jsonl::{JsonlStore, STORAGE_VERSION, simulation::Tuning};

use crate::{
    Flush, Sabotage, Tally, Violation, check,
    disk::{Medium, Mishap, SimDisk},
    host::Host,
    ledger::{Ledger, Machine, World},
    locked,
    spy::Spy,
};

/// The store's home on the simulated disk. None of its folders exists at first.
pub const HOME: &str = "/data/tole";

impl Machine for SimDisk {
    fn is_alive(&self) -> bool {
        self.struck() != Some(Mishap::Kill)
    }

    fn has_failed(&self) -> bool {
        self.struck().is_some()
    }

    fn file_len(&self, path: &Path) -> Option<u64> {
        self.medium().file(path).map(|bytes| bytes.len() as u64)
    }

    fn holder(&self, text: &str) -> Option<String> {
        self.medium().holder(text)
    }
}

/// The disk and the outside world at one instant.
#[derive(Clone, Default)]
struct Instant {
    medium: Medium,
    ledger: Ledger,
}

impl Instant {
    fn cut_power(&mut self, rng: &mut Rng) {
        self.medium.cut_power(rng);
        self.ledger.forget_unflushed();
    }
}

struct Life {
    rng: Rng,
    tuning: Tuning,
    sabotage: Option<Sabotage>,
    tally: Arc<Mutex<Tally>>,
}

/// Lives the life that `seed` makes, and cuts the power at each of its steps.
///
/// Its processes end well, are killed, lose power, or meet a full or failing disk, and each starts
/// from what the last one left. So a cut also falls in every step of their repairs and migrations.
pub fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<Tally, Violation> {
    let mut rng = Rng::with_seed(seed);
    let tuning = Tuning {
        checkpoint_bytes: [1, 1 << 20][rng.usize(..2)],
        catalogue_misses: rng.usize(1..4),
        write_again: sabotage != Some(Sabotage::TrustCache),
        ..Tuning::default()
    };
    let mut life = Life { rng, tuning, sabotage, tally: Arc::default() };
    let mut now = Instant::default();
    for process in 1..=life.rng.u8(3..=5) {
        now = life.live(now).map_err(|why| format!("seed {seed}, process {process}: {why}"))?;
    }
    Ok(mem::take(&mut locked(&life.tally)))
}

impl Life {
    fn start(&mut self, from: Instant) -> (Host, SimDisk) {
        let disk = SimDisk::new(from.medium, self.rng.u64(..));
        if let Some(Sabotage::Skip(flush)) = self.sabotage {
            disk.skip(flush);
        }
        let ledger = Arc::new(Mutex::new(from.ledger));
        let world = World { ledger, tally: self.tally.clone(), machine: Arc::new(disk.clone()) };
        let store = Box::new(JsonlStore::simulated(disk.clone(), HOME, self.tuning));
        (Host { store: Spy { store, world, sabotage: self.sabotage }, rng: self.rng.fork() }, disk)
    }

    fn note(&self, what: impl Into<String>) {
        locked(&self.tally).note(what);
    }

    /// One process, with a power cut on the side before each of its steps and after the last.
    fn live(&mut self, mut from: Instant) -> Result<Instant, Violation> {
        self.meddle(&mut from.medium);
        let (mut host, disk) = self.start(from);
        let instants = Arc::new(Mutex::new(Vec::new()));
        let seen = instants.clone();
        let ledger = host.store.world.ledger.clone();
        disk.watch(move |medium| {
            locked(&seen).push(Instant { medium: medium.clone(), ledger: locked(&ledger).clone() });
        });
        check::store(&host.store)?;
        let mishap = [
            Mishap::Kill,
            Mishap::Kill,
            Mishap::IoError,
            Mishap::FlushError,
            Mishap::FolderFlushError,
            Mishap::DiskFull,
        ];
        let steps_max = [10, 25, 60][self.rng.usize(..3)];
        let steps = self.rng.u32(..steps_max);
        disk.doom(steps, mishap[self.rng.usize(..mishap.len())]);
        host.work()?;

        let mut end = Instant { medium: disk.medium(), ledger: host.store.world.ledger().clone() };
        let mut instants = mem::take(&mut *locked(&instants));
        instants.push(end.clone());
        for (step, instant) in instants.into_iter().enumerate() {
            self.crash(instant).map_err(|why| format!("power cut at step {step}: {why}"))?;
        }
        disk.take_flushes().iter().for_each(|flush| self.note(format!("flush {flush:?}")));
        disk.struck().iter().for_each(|mishap| self.note(format!("{mishap:?}")));
        if disk.struck().is_some_and(|mishap| mishap != Mishap::Kill) {
            end.ledger.forget_unflushed();
            if self.rng.u8(..3) == 0 {
                end.medium.evict();
            }
        }
        if self.rng.u8(..3) == 0 {
            end.cut_power(&mut self.rng);
        }
        Ok(end)
    }

    /// Between two processes, tole may be upgraded, and a person may delete the index.
    fn meddle(&mut self, medium: &mut Medium) {
        if self.rng.u8(..6) == 0 && medium.find(Path::new(HOME)).is_ok() {
            self.tuning.version = STORAGE_VERSION + 1;
            self.note("next version");
        }
        let sessions = Path::new(HOME).join("sessions");
        if self.rng.u8(..8) == 0
            && medium.remove(&sessions.join("index/names")).is_ok()
            && let Ok(index) = medium.find(&sessions.join("index"))
        {
            medium.flush(index);
            self.note("index deleted");
        }
    }

    /// Cuts the power and recovers. Now and then the recovery loses power too.
    fn crash(&mut self, mut instant: Instant) -> Result<(), Violation> {
        loop {
            locked(&self.tally).points += 1;
            instant.cut_power(&mut self.rng);
            let (mut host, disk) = self.start(instant);
            if self.rng.u8(..4) == 0 {
                // The checks read, and a listing may save the catalogue, so they count as steps.
                disk.doom(self.rng.u32(..20), Mishap::Kill);
            }
            host.recover()?;
            let flushes = disk.take_flushes();
            if flushes.contains(&Flush::Rewrite) {
                self.note("migration in a recovery");
            }
            if disk.is_alive() {
                return Ok(());
            }
            self.note("power cut in a recovery");
            instant = Instant { medium: disk.medium(), ledger: host.store.world.ledger().clone() };
        }
    }
}
