//! The SQLite store, crashed after every commit.
//!
//! SQLite's own files are trusted to do what it documents: after a power cut its log holds every
//! flushed commit and any prefix of the later ones, the last perhaps torn. Each such log is made
//! here from copies of the real files, and recovered by the real store.

use std::{
    fs, io, mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use tole_core::Durability;
use tole_store_sqlite::SqliteStore;

use crate::{
    Sabotage, Tally, Violation,
    host::Host,
    ledger::{Ledger, Machine, World},
    locked,
    spy::Spy,
};

const DATABASE: &str = "tole.db";
const WAL: &str = "tole.db-wal";

/// The database's files after a commit.
#[derive(Clone, Default)]
struct Image {
    database: Vec<u8>,
    wal: Vec<u8>,
}

impl Image {
    fn of(folder: &Path) -> Self {
        let read = |name| fs::read(folder.join(name)).unwrap_or_default();
        Self { database: read(DATABASE), wal: read(WAL) }
    }

    fn restore(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(DATABASE), &self.database)?;
        fs::write(folder.join(WAL), &self.wal)
    }

    /// With a part of the commit that leads to `next`.
    fn torn(&self, next: &Self, rng: &mut Rng) -> Self {
        let mut image = self.clone();
        if next.database == self.database
            && let Some(added @ [_, ..]) = next.wal.strip_prefix(&*self.wal)
        {
            image.wal.extend(&added[..rng.usize(..added.len())]);
        }
        image
    }
}

struct Commit {
    image: Image,
    durability: Durability,
    /// What the world had seen just before it.
    ledger_before: Ledger,
}

struct Folder {
    path: PathBuf,
    ledger: Arc<Mutex<Ledger>>,
    /// `None` in a recovery, which is not crashed again here.
    commits: Option<Mutex<Vec<Commit>>>,
}

impl Machine for Folder {
    fn stored(&self, durability: Durability) {
        if let Some(commits) = &self.commits {
            let image = Image::of(&self.path);
            let ledger_before = locked(&self.ledger).clone();
            locked(commits).push(Commit { image, durability, ledger_before });
        }
    }

    fn file_len(&self, path: &Path) -> Option<u64> {
        Some(fs::metadata(path).ok()?.len())
    }

    fn holder(&self, text: &str) -> Option<String> {
        let Image { database, wal } = Image::of(&self.path);
        let mut files = [(DATABASE, database), (WAL, wal)].into_iter();
        Some(files.find(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))?.0.into())
    }
}

struct Life {
    rng: Rng,
    sabotage: Option<Sabotage>,
    tally: Arc<Mutex<Tally>>,
}

/// Lives the life that `seed` makes. After each commit it crashes once for every suffix of the
/// unflushed commits that could be lost, and each process starts from one of the last one's crashes.
pub fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<Tally, Violation> {
    let mut life = Life { rng: Rng::with_seed(seed), sabotage, tally: Arc::default() };
    let mut now = Default::default();
    for process in 1..=3 {
        now = life.live(now).map_err(|why| format!("seed {seed}, process {process}: {why}"))?;
    }
    Ok(mem::take(&mut locked(&life.tally)))
}

impl Life {
    /// Runs `work` on `image`, and returns the commits and the ledger at its end.
    fn process(
        &mut self,
        (image, ledger): &(Image, Ledger),
        commits: Option<Mutex<Vec<Commit>>>,
        work: fn(&mut Host) -> Result<(), Violation>,
    ) -> Result<(Vec<Commit>, Ledger), Violation> {
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        if !image.database.is_empty() {
            image.restore(scratch.path()).map_err(|error| error.to_string())?;
        }
        let ledger = Arc::new(Mutex::new(ledger.clone()));
        let folder =
            Arc::new(Folder { path: scratch.path().into(), ledger: ledger.clone(), commits });
        let world = World { ledger, tally: self.tally.clone(), machine: folder.clone() };
        let store = Box::new(SqliteStore::new(scratch.path().join(DATABASE)));
        let store = Spy { store, world, sabotage: self.sabotage };
        work(&mut Host { store, rng: self.rng.fork() })?;
        let commits = folder.commits.iter().flat_map(|commits| mem::take(&mut *locked(commits)));
        Ok((commits.collect(), locked(&folder.ledger).clone()))
    }

    fn live(&mut self, from: (Image, Ledger)) -> Result<(Image, Ledger), Violation> {
        let (commits, last_ledger) = self.process(&from, Some(Mutex::default()), Host::work)?;
        let images: Vec<_> =
            [&from.0].into_iter().chain(commits.iter().map(|c| &c.image)).collect();
        let mut flushed = 0;
        let mut crashes = 0;
        let mut next_life = from.clone();
        for (made, commit) in (1..).zip(&commits) {
            if commit.durability == Durability::Flushed {
                flushed = made;
            }
            // The latest moment before the next commit is the one at which most is promised.
            let seen = commits.get(made).map_or(&last_ledger, |next| &next.ledger_before);
            for kept in flushed..=made {
                let mut crash = (images[kept].clone(), seen.clone());
                if kept < made {
                    crash.0 = images[kept].torn(images[kept + 1], &mut self.rng);
                    crash.1.forget_unflushed();
                    locked(&self.tally).note("commits lost");
                }
                locked(&self.tally).points += 1;
                self.process(&crash, None, Host::recover)
                    .map_err(|why| format!("{kept} of {made} commits kept: {why}"))?;
                crashes += 1;
                if self.rng.usize(..crashes) == 0 {
                    next_life = crash;
                }
            }
        }
        Ok(next_life)
    }
}
