//! Measures reading, importing and removing the record at scale, on each store.
//!
//! `cargo run --release -p tole-audit --features sqlite --example audit-bench -- [SESSIONS [ENTRIES [STORE]]]`
//!
//! It spreads ENTRIES (a million) over SESSIONS (10,000) of one year, each with one changed file.
//! Then it writes one session of ENTRIES and one of 2,000. Each figure is taken in a new process, as a command's would be.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use cpu_time::ProcessTime;
use serde_json::json;
use tole_audit::{Format, Index, Period, Row, Timeline, UsageBy};
use tole_core::{
    CallId, CallStatus, Outcome, Reply, Scribe, SessionId, Store, Usage,
    payload::{Approval, ToolResult, User},
};
use tole_import::Importer;
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const ENTRIES_PER_TURN: u64 = 6;
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const VOCABULARY: f64 = 50_000.0;

fn main() -> Result {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [kind, home, id, job] = &arguments[..] {
        return measure(kind, Path::new(home), id.parse()?, job);
    }
    let size = |at: usize, default: u64| arguments.get(at).map_or(Ok(default), |n| n.parse());
    let sessions = size(0, 10_000)?.max(1);
    let entries = size(1, 1_000_000)?;
    println!("| Store | Data | Work | Wall | CPU | Peak memory |\n|---|---|---|---|---|---|");
    let many = [
        ("sessions", 5),
        ("first search", 1),
        ("search, common word", 5),
        ("search, rare word", 5),
        ("first sql", 1),
        ("sql, one session", 5),
        ("usage", 5),
        ("a week's report", 5),
        ("why", 5),
        ("rm", 1),
        ("search after rm", 1),
    ];
    let tail = [("sessions", 5), ("log --tail", 5)];
    let whole = [("verify", 1), ("export jsonl", 1), ("export html", 1), ("export openai", 1)];
    let imports = [("import tole", 1), ("import openai", 1)];
    let is_wanted = |kind: &&str| arguments.get(2).is_none_or(|only| only == kind);
    for kind in ["jsonl", "sqlite"].into_iter().filter(is_wanted) {
        scenario(kind, sessions, entries, &many)?;
        scenario(kind, 1, 2000, &tail)?;
        scenario(kind, 1, entries, &[&tail[..], &whole, &imports].concat())?;
    }
    Ok(())
}

/// Prints the median of each job's runs.
fn scenario(kind: &str, sessions: u64, entries: u64, jobs: &[(&str, usize)]) -> Result {
    let home = tempfile::tempdir()?;
    let store = open(kind, home.path());
    let mut seed = 1;
    let mut id = SessionId::generate();
    let mut written = 0;
    for number in 1..=sessions {
        id = SessionId::generate();
        let at = SystemTime::now() - YEAR.mul_f64(1.0 - number as f64 / sessions as f64);
        let turns = (entries / sessions).div_ceil(ENTRIES_PER_TURN);
        written += fill(&*store, id, at, turns, &mut seed)?;
    }
    if jobs.iter().any(|(job, _)| job.starts_with("import")) {
        for (name, format) in [("tole", Format::Jsonl), ("openai", Format::OpenAi)] {
            let mut file = BufWriter::new(File::create(home.path().join(name))?);
            tole_audit::export(&*store, id, format, &mut file)?;
            file.flush()?;
            file.get_ref().sync_all()?;
        }
    }
    drop(store);
    for (job, runs) in jobs {
        let mut results = Vec::new();
        for _ in 0..*runs {
            let mut child = Command::new(env::current_exe()?);
            child.arg(kind).arg(home.path()).args([&id.to_string(), *job]);
            let output = child.stderr(Stdio::inherit()).output()?;
            if !output.status.success() {
                return Err(format!("{job} failed").into());
            }
            results.push(serde_json::from_slice::<(Duration, Duration, String)>(&output.stdout)?);
        }
        results.sort();
        let (wall, cpu, memory) = &results[runs / 2];
        let data = format!("{written} entries in {sessions}");
        println!("| {kind} | {data} | {job} | {wall:.1?} | {cpu:.1?} | {memory} |");
    }
    Ok(())
}

fn open(kind: &str, home: &Path) -> Arc<dyn Store> {
    match kind {
        "jsonl" => Arc::new(JsonlStore::new(home)),
        _ => Arc::new(SqliteStore::new(home.join("tole.db"))),
    }
}

/// Words whose frequency falls with their rank, as in prose. `w1` is in most messages.
fn prose(words: usize, seed: &mut u64) -> String {
    let mut word = || {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        format!("w{} ", VOCABULARY.powf((*seed >> 11) as f64 / (1_u64 << 53) as f64) as u64)
    };
    (0..words).map(|_| word()).collect()
}

fn fill(
    store: &dyn Store,
    id: SessionId,
    now: SystemTime,
    turns: u64,
    seed: &mut u64,
) -> Result<u64> {
    let mut scribe = Scribe::new(store, id)?;
    for turn in 0..turns.max(1) {
        let mut asks = Reply::call("read_file", json!({"path": "notes.txt"}));
        asks.calls[0].id = CallId::generate();
        let call = asks.calls[0].clone();
        let mut answer = Reply::text(prose(30, seed));
        answer.usage = Some(Usage::new(900, 40));
        scribe.write(now, User::new(prose(12, seed)))?;
        scribe.write(now, asks)?;
        scribe.write(now, Approval::imported(&call))?;
        let mut result = ToolResult::new(&call.id, &call.tool, CallStatus::Ok, prose(50, seed));
        if turn == 0 {
            let change = json!({"path": format!("/work/{id}.txt"), "change": "modified"});
            result.changes.push(serde_json::from_value(change)?);
        }
        scribe.write(now, result)?;
        scribe.write(now, answer)?;
        scribe.end_turn(now, Outcome::Done)?;
    }
    Ok(scribe.finish()?.seq)
}

fn measure(kind: &str, home: &Path, id: SessionId, job: &str) -> Result {
    let began = Instant::now();
    let began_cpu = ProcessTime::now();
    let store = open(kind, home);
    let index = Index::new(home, vec![store.clone()]).database(home.join("tole.db"));
    let export = |format| tole_audit::export(&*store, id, format, &mut io::sink()).map(|()| true);
    let mut rows = 0;
    let answered = match job {
        "sessions" => !tole_audit::list(&[&*store]).sessions.is_empty(),
        "first search" | "search, common word" => !index.search("w1", 20)?.whole()?.is_empty(),
        "search, rare word" | "search after rm" => index.search("w40000", 20).map(|_| true)?,
        "first sql" | "sql, one session" => {
            let query = format!("SELECT * FROM tool_calls WHERE session = '{id}'");
            index.sql()?.query(&query)?.each_row(|row| {
                rows += row.len();
                Ok(())
            })?;
            rows > 0
        }
        "usage" => !index
            .sql()?
            .usage(UsageBy::Day, &Default::default(), &Default::default())?
            .whole()?
            .is_empty(),
        "a week's report" => {
            let week = Period::parse(Some("7d"), None)?;
            index.overview(&week, &Default::default())?.whole().map(|_| true)?
        }
        "why" => index.why(Path::new(&format!("/work/{id}.txt")))?.whole()?.len() == 1,
        "log --tail" => {
            Timeline::new(&*store, id).tail(20)?.read(|step| {
                rows += Row::of(&step).blocks.len();
                Ok(())
            })?;
            rows > 0
        }
        "verify" => tole_core::verify(&*store, id, None)?.is_sound(),
        "export jsonl" => export(Format::Jsonl)?,
        "export html" => export(Format::Html)?,
        "export openai" => export(Format::OpenAi)?,
        "import tole" | "import openai" => {
            let target = open(kind, &home.join(job));
            let file = home.join(&job["import ".len()..]);
            let imported = Importer::new(&*target).run(File::open(file)?)?.sessions;
            eprintln!("{job} made {} entries", imported.iter().map(|new| new.entries).sum::<u64>());
            imported.iter().any(|session| session.is_new)
        }
        "rm" => {
            tole_audit::relatives(&[&*store], &*store, id);
            !index.erase(id, || tole_audit::remove(&[&*store], id, None))?.is_empty()
        }
        _ => false,
    };
    let wall = began.elapsed();
    let cpu = began_cpu.elapsed();
    if !answered {
        return Err("no answer".into());
    }
    // Only Linux has this file.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    println!("{}", json!((wall, cpu, peak.trim())));
    Ok(())
}
