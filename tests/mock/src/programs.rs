//! What a test needs of the machine. A developer's may lack it; CI's must not.

use std::{env, fmt::Display, path::PathBuf};

/// Finds a program on the `PATH`, or [skips](skip) the test.
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    let folders = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&folders).map(|folder| folder.join(&file)).find(|path| path.is_file());
    if found.is_none() {
        skip(format_args!("{name} is not installed"));
    }
    found
}

/// Says why the calling test is about to return early.
///
/// # Panics
///
/// With `CI=true`, where a test that does not run must not pass.
#[track_caller]
pub fn skip(reason: impl Display) {
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "this test cannot run: {reason}");
    eprintln!("skipped: {reason}");
}
