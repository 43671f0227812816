//! What the snapshot around a Write command costs, beside `git status`.

use std::{
    fs,
    io::{BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::{
    bench::{Bench, Job, race, table},
    error::Result,
};

const CHANGED_FILES: usize = 25;
const FILES_PER_FOLDER: usize = 40;
const COMMANDS: usize = 4;
const ROUNDS: usize = 7;

pub(crate) fn run(bench: &Bench) -> Result {
    table(
        &format!("A Write command in a repository with {CHANGED_FILES} changed files"),
        "Files | `git status` ms | A command's extra ms | Ratio | First command, ms | kB stored | \
         Flushes | Without git: ms until it asks",
    );
    for (files, has_attributes) in [(40_000, false), (40_000, true), (400_000, false)] {
        let tole = bench.tole("jsonl")?;
        let work = tole.home.join("work");
        fill(&work, files, has_attributes)?;
        let first_ms = commands(&tole, 1).once()?.wall_ms;
        if !work.join("stamp-0").exists() {
            return Err("the command did not run".into());
        }

        let small = bench.tole("jsonl")?;
        let status = bench.job("git")?.args(["-C".as_ref(), work.as_path(), "status".as_ref()]);
        let jobs = [status, commands(&tole, COMMANDS), commands(&small, COMMANDS)];
        let costs = race(&jobs, ROUNDS)?;
        let status_ms = costs[0].wall_ms;
        let extra_ms = (costs[1].wall_ms - costs[2].wall_ms) / COMMANDS as f64;
        let flushes = (jobs[1].flushes()? - commands(&tole, 0).flushes()?) / COMMANDS as f64;
        let stored_kb = own_bytes(&tole.home.join("tole/snapshots"))? / 1000;

        fs::remove_dir_all(work.join(".git"))?;
        let asks_ms = race(&[tole.args(["explain", "--yes", "touch a"])], ROUNDS)?[0].wall_ms;
        let note = if has_attributes { ", with `.gitattributes`" } else { "" };
        println!(
            "| {files}{note} | {status_ms:.0} | {extra_ms:.0} | {:.1} | {first_ms:.0} | \
             {stored_kb} | {flushes:.1} | {asks_ms:.0} |",
            extra_ms / status_ms
        );
        fs::remove_dir_all(work)?;
    }
    Ok(())
}

fn commands(tole: &Job, count: usize) -> Job {
    tole.args(["run".to_owned(), "--yes".to_owned(), format!("command {count}")])
}

/// Makes `work` a packed repository, as a clone is, and changes a few of its files.
fn fill(work: &Path, files: usize, has_attributes: bool) -> Result {
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(work).stdout(Stdio::null());
        git
    };
    let check = |words: &str| -> Result {
        if git(words).status()?.success() { Ok(()) } else { Err(format!("git {words}").into()) }
    };
    let name = |number: usize| {
        let folder = number / FILES_PER_FOLDER;
        format!("d{}/d{folder}/f{number}.txt", folder / FILES_PER_FOLDER)
    };
    check("init -q -b main")?;
    let mut import = git("fast-import --quiet").stdin(Stdio::piped()).spawn()?;
    let mut stream = BufWriter::new(import.stdin.take().ok_or("git has no stdin")?);
    writeln!(stream, "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0")?;
    let attributes = has_attributes.then(|| (".gitattributes".into(), "* text=auto\n".into()));
    let texts = (0..files).map(|number| (name(number), format!("line {number}\n").repeat(200)));
    for (path, text) in texts.chain(attributes) {
        writeln!(stream, "M 644 inline {path}\ndata {}\n{text}", text.len())?;
    }
    drop(stream.into_inner()?);
    import.wait()?;
    check("reset -q --hard")?;
    for number in (0..files).step_by(files / CHANGED_FILES) {
        writeln!(fs::File::options().append(true).open(work.join(name(number)))?, "changed")?;
    }
    // Git reads a file again for as long as it is as new as the index.
    thread::sleep(Duration::from_secs(2));
    check("status")
}

/// The bytes under `path`, apart from hard links, which take no space.
fn own_bytes(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(if metadata.nlink() == 1 { metadata.len() } else { 0 });
    }
    fs::read_dir(path)?.map(|entry| own_bytes(&entry?.path())).sum()
}
