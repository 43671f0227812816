//! `cargo test | tail` has the exit code of `tail`, so a failing test run would pass for a good one.

use std::borrow::Cow;

/// Programs that only pass output on, and say nothing about whether it was a success.
const PAGERS: [&str; 4] = ["cat", "head", "tail", "tee"];
/// Exits as the last pipe's first command did. Being stopped by `head` (141) is no failure.
const EXIT_AS_FIRST: &str =
    "\nset -- \"$?\" \"${PIPESTATUS[0]}\"; case $2 in 0|141) exit \"$1\";; *) exit \"$2\";; esac";

/// The bash script for `command`. If that ends in a pipe to a pager, the pager's success does not
/// hide a failure. `set -o pipefail` would change what the rest of the command does.
pub(super) fn script(command: &str, bytes_max: usize) -> Cow<'_, str> {
    let ends_in_pager = command.trim_end().rsplit_once('|').is_some_and(|(before, last)| {
        let is_plain =
            !before.ends_with(['|', '\\']) && !last.contains(|c| ";&'\"`\\)}\n".contains(c));
        is_plain && last.split_whitespace().next().is_some_and(|program| PAGERS.contains(&program))
    });
    if ends_in_pager && command.len() + EXIT_AS_FIRST.len() <= bytes_max {
        format!("{command}{EXIT_AS_FIRST}").into()
    } else {
        command.into()
    }
}
