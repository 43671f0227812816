//! The `tole` binary. It parses, wires and prints; the libraries do the work.

mod bar;
mod commands;
mod error;
mod flags;
mod hints;
mod home;
mod output;
mod signals;
mod wiring;

use std::{env, process::ExitCode};

use serde_json::json;

use crate::{
    commands::Cli,
    error::{CliError, Exit},
};

fn main() -> ExitCode {
    // Looked for by hand, because a failure to parse the arguments must be JSON too.
    let has = |flag| env::args_os().take_while(|word| word != "--").any(|word| word == flag);
    let json = has("--json") || has("--events");
    let outcome = match Cli::from_arguments() {
        Ok(cli) => cli.run(),
        Err(error) if json && error.use_stderr() => {
            let text = error.to_string();
            let error = CliError::usage(text.trim().trim_start_matches("error: "));
            Err(if has("--events") { error.with_json(json!({"type": "result"})) } else { error })
        }
        Err(error) => {
            let _ = error.print();
            Ok(if error.use_stderr() { Exit::Usage } else { Exit::Done })
        }
    };
    home::close();
    ExitCode::from(outcome.unwrap_or_else(|error| error.report(json)) as u8)
}
