//! What all processes of a home have spent today.
//!
//! Adding it up from the record would make each turn read every store. So each request appends
//! its tokens and its cost to a file for the day, in UTC, which needs no lock and no flush.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

const RECORD_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) tokens: u64,
    pub(super) cost: f64,
}

pub(super) struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("spent") }
    }

    pub(super) fn today(&self) -> io::Result<Spent> {
        let bytes = match fs::read(self.folder.join(day())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let mut spent = Spent::default();
        for [tokens, cost] in bytes.as_chunks::<8>().0.as_chunks::<2>().0 {
            spent.tokens = spent.tokens.saturating_add(u64::from_le_bytes(*tokens));
            spent.cost += f64::from_le_bytes(*cost).max(0.0);
        }
        Ok(spent)
    }

    pub(super) fn add(&self, spent: Spent) -> io::Result<()> {
        let day = day();
        let path = self.folder.join(&day);
        let mut file = match tole_os::private_file().append(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                tole_os::private_dir().create(&self.folder)?;
                self.remove_days_before(&day);
                tole_os::private_file().append(true).create(true).open(&path)?
            }
            file => file?,
        };
        let mut record = [0; RECORD_BYTES];
        record[..8].copy_from_slice(&spent.tokens.to_le_bytes());
        record[8..].copy_from_slice(&spent.cost.to_le_bytes());
        file.write_all(&record)
    }

    fn remove_days_before(&self, day: &str) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for file in files.filter(|file| *file.file_name() < *day) {
            let _ = fs::remove_file(file.path());
        }
    }
}

fn day() -> String {
    tole_core::timestamp(SystemTime::now()).chars().take_while(|c| *c != 'T').collect()
}
