//! The options, the loop over episodes, and the report.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use crate::{
    episode::{Counts, Episode},
    operations::{Family, Menu},
    process::adopt_orphans,
    scratch::Programs,
};

/// Run random commands of tole at once, kill and pause them, and check what is left
#[derive(clap::Parser)]
#[command(name = "tole-soak", args_override_self = true)]
pub(crate) struct Options {
    /// The tole binary to test
    #[arg(long, value_name = "PATH")]
    bin: PathBuf,
    /// Start no round after this long
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// The seed of the first episode; each further one takes the next number [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// Stop after this many episodes
    #[arg(long, value_name = "N")]
    episodes: Option<usize>,
    /// Draw commands only from these families
    #[arg(long, value_name = "FAMILY", value_delimiter = ',')]
    only: Vec<Family>,
    /// Go on after a violation, and count the episodes that violate each invariant
    #[arg(long)]
    keep_going: bool,
    /// Keep the folders of an episode with a violation
    #[arg(long)]
    keep_files: bool,
    /// Print the trace of every episode
    #[arg(long)]
    verbose: bool,
}

pub(crate) fn run(options: &Options) -> io::Result<ExitCode> {
    // A version manager's `python3` is a script, which is slow and needs the real home folder.
    let python = output_of(Path::new("python3"), &["-c", "import sys; print(sys.executable)"])?;
    let help =
        output_of(&options.bin, &["--help"])? + &output_of(&options.bin, &["run", "--help"])?;
    let menu = Menu { help, families: options.only.clone() };
    let programs = Programs { tole: options.bin.canonicalize()?, python: python.trim().into() };
    adopt_orphans()?;

    let first_seed = u64::from(options.seed.unwrap_or_else(|| fastrand::u32(..)));
    println!("soaking {} from seed {first_seed}", options.bin.display());
    let start = Instant::now();
    let deadline = start + Duration::from_secs(options.seconds.into());
    let mut counts = Counts::default();
    let mut seeds_by_invariant: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    let mut passed = 0;
    let mut failed = 0;
    for seed in (first_seed..).take(options.episodes.unwrap_or(usize::MAX)) {
        if Instant::now() >= deadline || (failed > 0 && !options.keep_going) {
            break;
        }
        let mut episode = Episode::new(&programs, &menu, seed)?;
        episode.play(deadline, options.keep_going)?;
        counts += episode.counts;
        if options.verbose {
            print!("seed {seed}\n{}", episode.trace);
        }
        if episode.violations.is_empty() {
            passed += 1;
            continue;
        }

        failed += 1;
        for violation in &episode.violations {
            let seconds = start.elapsed().as_secs();
            let invariant = violation.invariant;
            println!(
                "seed {seed}, after {seconds} s, violates \"{invariant}\": {}",
                violation.cause
            );
            let seeds = seeds_by_invariant.entry(invariant).or_default();
            if seeds.is_empty() {
                print!("{}", violation.trace);
                println!("  replay it with --seed {seed} --episodes 1 --keep-files");
            }
            seeds.push(seed);
        }
        if options.keep_files {
            println!("  its files are in {}", episode.keep().display());
        }
    }

    for (invariant, seeds) in &seeds_by_invariant {
        println!("{:5} violate \"{invariant}\", first seed {}", seeds.len(), seeds[0]);
    }
    let Counts { rounds, commands, succeeded, kills, pauses, effects } = counts;
    println!(
        "{} s: {rounds} rounds, {commands} commands ({succeeded} exited 0), {kills} kills, \
         {pauses} pauses, {effects} effects",
        start.elapsed().as_secs()
    );
    println!("{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn output_of(program: &Path, args: &[&str]) -> io::Result<String> {
    let cannot_run = |cause| io::Error::other(format!("cannot run {}: {cause}", program.display()));
    let output =
        Command::new(program).args(args).output().map_err(|e| cannot_run(e.to_string()))?;
    if !output.status.success() {
        return Err(cannot_run(output.status.to_string()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
