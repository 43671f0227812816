//! The `tole` binary. It parses, wires and prints; the libraries do the work.

mod commands;
mod failure;
mod flags;
mod home;
mod host;
mod output;
mod settings;
mod signals;

use std::{env, process::ExitCode};

use clap::Parser;

use crate::{
    commands::Cli,
    failure::{Exit, Failure},
};

fn main() -> ExitCode {
    // Looked for by hand, because a failure to parse the arguments must be JSON too.
    let json = env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    let outcome = match Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(error) if json && error.use_stderr() => {
            let text = error.to_string();
            Err(Failure::usage(text.trim().trim_start_matches("error: ")))
        }
        Err(error) => {
            let _ = error.print();
            Ok(if error.use_stderr() { Exit::Usage } else { Exit::Done })
        }
    };
    home::close();
    ExitCode::from(outcome.unwrap_or_else(|failure| failure.report(json)) as u8)
}
