//! The whole-product soak: `docs/soak.md` describes the method.
//!
//! It knows tole only as a script would, by its command line and its output. An episode
//! (`episode`) starts from an empty home (`scratch`) and plays rounds. A round draws a few commands
//! (`operations`), runs them together with kills and pauses (`process`), reads back every session
//! (`snapshot`), and judges the change (`invariants`).

use std::process::ExitCode;

#[cfg(target_os = "linux")]
mod command;
#[cfg(target_os = "linux")]
mod draw;
#[cfg(target_os = "linux")]
mod episode;
#[cfg(target_os = "linux")]
mod error;
#[cfg(target_os = "linux")]
mod invariants;
#[cfg(target_os = "linux")]
mod marker;
#[cfg(target_os = "linux")]
mod operations;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod round;
#[cfg(target_os = "linux")]
mod scratch;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod snapshot;
#[cfg(target_os = "linux")]
mod soak;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    match soak::run(&clap::Parser::parse()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("error: the soak needs Linux, for ptrace");
    ExitCode::from(2)
}
