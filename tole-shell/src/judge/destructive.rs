//! Every other program: Destructive if a table says so, and otherwise Write.

use super::{
    Arg, Judge, among,
    arg::{self, Options},
};

/// When a program removes or discards data.
pub(super) enum When {
    Always,
    /// With one of these options.
    Option(&'static str),
    /// With one of these words among its arguments.
    Word(&'static str),
}

use When::{Always, Option as Given, Word};

/// Each row has an example in `tests/it/examples.txt`.
pub(super) const DESTRUCTIVE: &[(&str, When, &str)] = &[
    ("rm grm rmdir unlink shred srm wipe rimraf trash trash-put del", Always, "deletes files"),
    ("truncate", Always, "cuts files short"),
    ("mkfs mke2fs mkswap wipefs blkdiscard fdisk sfdisk sgdisk parted", Always, "erases a disk"),
    ("lvremove vgremove pvremove", Always, "removes a volume"),
    ("dropdb dropuser", Always, "drops a database or its user"),
    ("userdel deluser groupdel", Always, "removes an account"),
    ("shutdown reboot halt poweroff", Always, "stops the machine"),
    ("killall pkill", Always, "ends processes by name, with their unsaved work"),
    ("kill", Word("-9 -KILL -SIGKILL KILL -1"), "ends processes with their unsaved work"),
    ("crontab", Given("-r"), "removes the crontab"),
    (
        "rsync",
        Given(
            "--delete-after --delete-before --delete-during --delete-delay --delete-excluded --remove-source-files",
        ),
        "deletes files",
    ),
    ("tar gtar", Given("--remove-files --delete --recursive-unlink"), "deletes files"),
    ("zip", Given("-m -d --move --delete"), "deletes files"),
    ("pg_restore", Given("-c --clean"), "drops what it restores"),
    ("journalctl", Given("--vacuum-time --vacuum-size --vacuum-files"), "deletes logs"),
    ("iptables ip6tables", Given("-F -X --flush"), "discards firewall rules"),
    (
        "terraform tofu pulumi",
        Word("-destroy -auto-approve --auto-approve"),
        "can destroy infrastructure",
    ),
    ("aws gsutil rclone", Word("rb --delete -d"), "deletes stored objects"),
    ("hg svn jj", Word("revert strip abandon restore"), "discards work"),
    ("npm pnpm yarn cargo gem", Word("unpublish yank"), "withdraws a release"),
    ("go", Word("-modcache"), "deletes the module cache"),
];

/// Subcommands that remove things, in any program. They also count as a part of a longer one, as
/// in `delete-bucket` and `db:drop`.
const VERBS: &str = "autoremove clean delete destroy distclean drop erase erasedisk flush forget \
    fresh prune purge remove reset rm rmi terminate truncate uninstall wipe";
/// Package managers, which put back what they remove, and builds that start by cleaning.
const RESTORING: &str = "bun bundle cargo composer gem npm pip pip3 pnpm poetry uv yarn";
const CLEAN_BUILDS: &str = "mvn mvnw gradle gradlew";

/// Programs that run the command in their later arguments, and the word that says so, if any.
const RUNNERS: &[(&str, &str)] = &[
    (
        "npx bunx uvx parallel strace ltrace chroot nsenter unshare script entr hyperfine tmux screen",
        "",
    ),
    (
        "docker podman docker-compose kubectl uv poetry pipenv pdm conda micromamba npm pnpm yarn bundle",
        "run exec dlx x",
    ),
];
/// Options that carry a command.
pub(super) const HIDING: &[(&str, &str)] = &[
    ("tar gtar", "--to-command --checkpoint-action --use-compress-program -I"),
    ("npx npm", "-c --call"),
    ("make gmake", "--eval"),
    ("parallel at batch", ""),
];

/// Programs whose operands are files that they change: all of them, or only the last.
const CHANGES_ALL: &str = "touch mkdir tee mv chmod chown chgrp";
const CHANGES_LAST: &str = "cp ln install";

pub(super) fn is_listed(name: &str) -> bool {
    name == "dd"
        || DESTRUCTIVE.iter().any(|(names, when, _)| among(names, name) && matches!(when, Always))
}

impl Judge {
    pub(super) fn other_program(&mut self, name: &str, call: &[Arg]) {
        let args = &call[1..];
        let options = Options::parse(args, "");
        if let Some(why) = self.destruction(name, args, &options) {
            return self.destroys(call, why);
        }
        let depends_on_words = DESTRUCTIVE.iter().any(|(names, ..)| among(names, name))
            && !among(RESTORING, name)
            && !among("kill go", name);
        let first_is_computed =
            args.first().is_some_and(|first| first.computed && !first.is_option());
        if depends_on_words && args.iter().any(|arg| arg.computed)
            || first_is_computed && has_subcommands(name)
        {
            self.opaque(&format!("what `{name}` is told to do is known only once it runs"));
        }
        if HIDING.iter().any(|(names, hiding)| {
            among(names, name) && (hiding.is_empty() || options.has_exactly(hiding))
        }) {
            self.opaque(&format!("`{name}` is given commands to run"));
        }
        for (_, verbs) in RUNNERS.iter().filter(|(names, _)| among(names, name)) {
            let after_verb = args.iter().position(|arg| among(verbs, &arg.text)).map(|at| at + 1);
            if let Some(start) = after_verb.or(verbs.is_empty().then_some(0)) {
                self.commands_among(&args[start..]);
            }
        }
        let files = Options::parse(args, "-m -t --mode --target-directory");
        if among(CHANGES_ALL, name) || among(CHANGES_LAST, name) {
            self.writes(call, "changes files");
            let kept =
                if among(CHANGES_ALL, name) { 0 } else { files.operands.len().saturating_sub(1) };
            let changed =
                files.operands[kept..].iter().chain(files.values("-t --target-directory"));
            changed
                .filter(|file| !file.computed)
                .for_each(|file| self.write(file, &format!("`{name}`"), false));
        } else {
            self.writes(call, "can change things");
        }
        if !among("touch mkdir tee chmod chown chgrp", name) {
            self.mentions(args);
        }
    }

    fn destruction(&self, name: &str, args: &[Arg], options: &Options) -> Option<&'static str> {
        let family = if name.starts_with("mkfs.") { "mkfs" } else { name };
        let has = |words: &str| args.iter().any(|arg| among(words, &arg.text));
        let listed = DESTRUCTIVE.iter().find(|(names, when, _)| {
            among(names, family)
                && match when {
                    Always => true,
                    Given(list) => options.has(list),
                    Word(words) => has(words),
                }
        });
        let deletes_resource = || {
            let method = |arg: &Arg| {
                among("delete -xdelete --request=delete --method=delete", &arg.text.to_lowercase())
            };
            args.iter().any(|arg| method(arg) || arg.is_option() && arg.text.ends_with("XDELETE"))
        };
        match name {
            _ if listed.is_some() => listed.map(|(.., why)| *why),
            "dd" if args
                .iter()
                .any(|arg| arg.text.starts_with("of=") && arg.text != "of=/dev/null") =>
            {
                Some("overwrites a file or a disk")
            }
            "cp" if options.operand(0) == "/dev/null" => Some("empties a file"),
            "mv" if has("/dev/null") => Some("discards a file"),
            "curl" | "wget" | "http" | "https" | "xh" => {
                deletes_resource().then_some("sends a DELETE request")
            }
            _ if has("down") && options.has("-v --volumes --rmi") => Some("removes volumes"),
            _ if among(CHANGES_ALL, name) || among(CHANGES_LAST, name) => None,
            _ => {
                let is_spared = |verb: &str| match verb {
                    "remove" | "uninstall" | "rm" | "prune" => {
                        among(RESTORING, name) && !has("cache store run exec")
                    }
                    "clean" => among(CLEAN_BUILDS, name) && options.operands.len() > 1,
                    _ => false,
                };
                // The name of a test is no order.
                let words =
                    options.operands.iter().take_while(|arg| !among("test install add", &arg.text));
                let words = words
                    .take(6)
                    .filter(|arg| !arg.text.contains(['.', '/', ' ']) && !self.exists(arg));
                let words = arg::texts(&words.cloned().collect::<Vec<_>>()).to_lowercase();
                let removes =
                    words.split([' ', '-', ':']).any(|verb| among(VERBS, verb) && !is_spared(verb));
                (removes && !among("pytest jest vitest", name))
                    .then_some("is told to remove something")
            }
        }
    }
}

fn has_subcommands(name: &str) -> bool {
    among(RESTORING, name) || RUNNERS.iter().any(|(names, _)| among(names, name))
}
