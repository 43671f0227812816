//! Everyday commands pass in the sandbox.

use super::machine::{everywhere, has};

#[test]
fn a_reader_has_a_temporary_folder() {
    everywhere(|machine| {
        assert_eq!(machine.unseen("git log --format=%s | tac").output, "start\n");
    });
}

#[test]
fn a_script_opens_a_terminal_and_talks_to_its_own_processes() {
    everywhere(|machine| {
        if has("python3 -V") {
            machine.assert_passes("python3 -c \"import pty, sys; sys.exit(pty.spawn(['tty']))\"");
            machine.assert_passes("python3 -c 'import multiprocessing as m; m.Manager().list()'");
        }
    });
}

#[test]
fn caches_are_there_before_their_first_use() {
    everywhere(|machine| {
        if has("python3 -V && npm --version") {
            machine.sh("rm -rf ~/.npm ~/caches");
            machine.assert_passes("cd $XDG_CACHE_HOME; touch pip/a uv/a pre-commit/a ~/.npm/a");
            machine.assert_fails("mkdir $XDG_CACHE_HOME/shell");
        }
    });
}
