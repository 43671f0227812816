//! Measures tole, its peers and a floor against one instant model, and prints Markdown tables.
//!
//! `tole-bench [turns] [long] [steps] [stream] [flows] [schedules] [snapshots]` runs those parts, or all. It
//! finds `tole` (unless `TOLE_BENCH_BIN` names it), `floor` and `launch` beside itself, and the
//! peers on the PATH. `scripts/bench` sets all that up.

mod bench;
mod chart;
mod error;
mod flows;
mod long;
mod model;
mod peers;
mod schedules;
#[cfg(unix)]
mod snapshots;
mod steps;
#[cfg(target_os = "linux")]
mod stream;
mod turns;

use error::Result;

fn main() -> Result {
    let asked: Vec<_> = std::env::args().skip(1).collect();
    let bench = bench::Bench::new()?;
    type Part = fn(&bench::Bench) -> Result;
    let parts: &[(&str, Part)] = &[
        ("turns", turns::run),
        ("long", long::run),
        ("steps", steps::run),
        #[cfg(target_os = "linux")]
        ("stream", stream::run),
        ("flows", flows::run),
        ("schedules", schedules::run),
        #[cfg(unix)]
        ("snapshots", snapshots::run),
    ];
    for (name, part) in parts {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            part(&bench)?;
        }
    }
    let size = std::fs::metadata(bench::tole_binary()?)?.len();
    println!("\nInstalled size: {:.1} MB", size as f64 / 1e6);
    Ok(())
}
