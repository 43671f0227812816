//! Running a program in a scratch home and measuring it.

use std::{
    env,
    ffi::OsString,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex, PoisonError, atomic::AtomicU64},
};

use tempfile::TempDir;
use tole_mock::Mock;

use crate::{error::Result, model};

pub(crate) const STORES: [&str; 2] = ["jsonl", "sqlite"];
/// The wall time from which a job counts as slow.
pub(crate) const SLOW_MS: f64 = 500.0;

pub(crate) fn beside(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

pub(crate) fn tole_binary() -> Result<PathBuf> {
    match env::var_os("TOLE_BENCH_BIN") {
        Some(path) => Ok(std::path::absolute(path)?),
        None => beside("tole"),
    }
}

pub(crate) struct Bench {
    pub(crate) mock: Mock,
    /// The bodies of the requests, while [`Bench::requests_of`] listens.
    heard: Arc<Mutex<Option<Vec<String>>>>,
    root: TempDir,
}

/// A command line with its own home and workspace.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) home: PathBuf,
    words: Vec<OsString>,
    env: Vec<(String, OsString)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub(crate) cpu_ms: f64,
    pub(crate) wall_ms: f64,
    pub(crate) megabytes: f64,
}

impl Bench {
    pub(crate) fn new() -> Result<Self> {
        let heard = Arc::new(Mutex::new(None::<Vec<String>>));
        let noted = heard.clone();
        let written = AtomicU64::new(0);
        let mock = Mock::start(move |request| {
            if let Some(bodies) = &mut *noted.lock().unwrap_or_else(PoisonError::into_inner) {
                bodies.push(request.to_string());
            }
            model::answer(request, &written)
        });
        mock.stop_recording();
        // The temporary folder may be in memory, where a flush is free.
        Ok(Self { mock, heard, root: tempfile::tempdir_in(beside("")?)? })
    }

    pub(crate) fn job(&self, program: impl Into<OsString>) -> Result<Job> {
        let home = tempfile::tempdir_in(&self.root)?.keep();
        fs::create_dir(home.join("work"))?;
        for number in 0..model::FILES {
            fs::write(home.join(format!("work/f{number}.txt")), format!("note {number}\n"))?;
        }
        let job = Job { home: home.clone(), words: vec![program.into()], env: Vec::new() };
        Ok(job.env("HOME", home).env("PATH", env::var_os("PATH").unwrap_or_default()))
    }

    pub(crate) fn tole(&self, store: &str) -> Result<Job> {
        self.build_of_tole(tole_binary()?, store)
    }

    pub(crate) fn build_of_tole(&self, binary: PathBuf, store: &str) -> Result<Job> {
        let job = self.job(binary)?.env("TOLE_STORE", store).env("TOLE_MODEL", "m");
        let home = job.home.join("tole");
        Ok(job.env("TOLE_HOME", home).env("TOLE_BASE_URL", self.mock.url()))
    }

    /// Runs `job` once, and returns what it sent.
    pub(crate) fn requests_of(&self, job: &Job) -> Result<Vec<String>> {
        let heard = || self.heard.lock().unwrap_or_else(PoisonError::into_inner);
        *heard() = Some(Vec::new());
        job.once()?;
        Ok(heard().take().unwrap_or_default())
    }
}

impl Job {
    pub(crate) fn args<S: Into<OsString>>(&self, words: impl IntoIterator<Item = S>) -> Self {
        let mut job = self.clone();
        job.words.extend(words.into_iter().map(Into::into));
        job
    }

    pub(crate) fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn write(&self, path: &str, text: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.home))?;
        fs::write(&path, text)?;
        Ok(path)
    }

    /// The files in a folder of the home.
    pub(crate) fn files(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let paths = fs::read_dir(self.home.join(folder))?.flatten().map(|file| file.path());
        Ok(paths.filter(|path| path.extension() == Some("jsonl".as_ref())).collect())
    }

    /// The command, run by `wrapper`.
    pub(crate) fn under(&self, mut wrapper: Command) -> Command {
        wrapper.args(&self.words).current_dir(self.home.join("work")).stdin(Stdio::null());
        wrapper.env_clear().envs(self.env.iter().cloned());
        wrapper
    }

    pub(crate) fn once(&self) -> Result<Cost> {
        let output = self.under(Command::new(beside("launch")?)).output()?;
        let figures = String::from_utf8(output.stdout)?;
        match figures.split_whitespace().flat_map(str::parse).collect::<Vec<_>>()[..] {
            [cpu_ms, wall_ms, megabytes] if output.status.success() => {
                Ok(Cost { cpu_ms, wall_ms, megabytes })
            }
            _ => {
                Err(format!("{:?}: {}", self.words, String::from_utf8_lossy(&output.stderr)).into())
            }
        }
    }

    pub(crate) fn flushes(&self) -> Result<f64> {
        let mut strace = Command::new("strace");
        let trace = self.home.join("trace");
        strace.args(["-f", "-e", "trace=fsync,fdatasync", "-o"]).arg(&trace);
        self.under(strace).output().map_err(|error| format!("cannot run strace: {error}"))?;
        Ok(fs::read_to_string(trace)?.matches("sync(").count() as f64)
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The median cost of each job, after one run to warm up. They take turns, so that a change in the
/// machine's load meets them all. A slow job runs fewer times.
pub(crate) fn race(jobs: &[Job], rounds: usize) -> Result<Vec<Cost>> {
    let first = jobs.iter().map(Job::once).collect::<Result<Vec<_>>>()?;
    let mut runs = vec![Vec::new(); jobs.len()];
    for round in 0..rounds {
        for ((job, runs), first) in jobs.iter().zip(&mut runs).zip(&first) {
            if round < 3 || first.wall_ms < SLOW_MS {
                runs.push(job.once()?);
            }
        }
    }
    let middle = |runs: &Vec<Cost>| {
        let of = |figure: fn(&Cost) -> f64| median(runs.iter().map(figure).collect());
        Cost {
            cpu_ms: of(|c| c.cpu_ms),
            wall_ms: of(|c| c.wall_ms),
            megabytes: of(|c| c.megabytes),
        }
    };
    Ok(runs.iter().map(middle).collect())
}

pub(crate) fn table(title: &str, columns: &str) {
    println!("\n### {title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}
