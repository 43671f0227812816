//! `git`, by subcommand and options. What only reads is in `git_read`.

use std::path::Path;

use tole_core::{Cover, Risk};

use super::{
    arg::{self, Arg, Options},
    network,
    state::Judge,
    stream::Stream,
    table::among,
};

/// Subcommands that destroy: always, with one of some options, or with one of some first operands.
/// Each row has an example in `tests/it/examples.txt`.
pub(super) const DESTRUCTIVE: &[(&str, &str, &str, &str)] = &[
    ("rm", "", "", "deletes files"),
    ("clean", "", "", "deletes untracked files"),
    ("restore checkout-index", "", "", "discards uncommitted work"),
    ("prune prune-packed filter-branch filter-repo", "", "", "discards history"),
    ("reset", "--hard --merge", "", "discards uncommitted work"),
    ("read-tree", "--reset -u", "", "discards uncommitted work"),
    (
        "checkout",
        "-f --force -p --patch --ours --theirs --pathspec-from-file",
        "",
        "discards uncommitted work",
    ),
    ("checkout", "-B", "", "can overwrite a branch"),
    ("switch", "-f --force --discard-changes", "", "discards uncommitted work"),
    ("switch", "-C --force-create", "", "can overwrite a branch"),
    ("branch", "-d -D --delete -f --force -M -C", "", "deletes or overwrites a branch"),
    ("tag", "-d --delete -f --force", "", "deletes or overwrites a tag"),
    (
        "push send-pack",
        "-f --force-with-lease --force-if-includes --mirror",
        "",
        "can overwrite remote history",
    ),
    ("push", "-d --delete --prune", "", "deletes a remote branch"),
    ("update-ref symbolic-ref replace", "-d --delete --stdin", "", "deletes a reference"),
    ("fetch pull", "-f --force -P --prune-tags", "", "can overwrite a branch or a tag"),
    ("gc repack", "--prune -d", "", "discards unreachable history"),
    ("mv", "-f --force", "", "overwrites a file"),
    ("rebase am cherry-pick revert", "--skip", "", "discards a commit"),
    ("rebase am cherry-pick revert merge", "--abort", "", "discards uncommitted work"),
    ("sparse-checkout", "", "set reapply init clean", "deletes ignored files that it leaves out"),
    ("stash", "", "drop clear", "discards stashed work"),
    ("reflog", "", "expire delete drop", "discards the way back to old commits"),
    ("worktree", "", "remove prune", "removes a working tree"),
    ("worktree", "-B", "", "can overwrite a branch"),
    ("remote", "", "remove rm", "removes a remote and its branches"),
    ("submodule", "-f --force", "deinit", "discards a submodule's working tree"),
    ("send-email imap-send", "", "", "sends mail, which cannot be taken back"),
    ("push", "", "heroku dokku", "deploys"),
    ("notes lfs", "", "remove prune", "discards stored data"),
];

/// The other subcommands of git's own. Any word not listed may be an alias, for anything.
const WRITING: &str = "add am apply archive bisect branch bundle checkout cherry-pick clone commit \
    commit-tree config fetch format-patch fsck gc hash-object init lfs ls-remote maintenance merge \
    mv notes pull push rebase reflog remote repack rerere reset revert sparse-checkout stash \
    submodule switch symbolic-ref tag update-index update-ref worktree write-tree";
/// Subcommands, and the options or first operands with which they run a command.
pub(super) const RUNNING: &[(&str, &str)] = &[
    ("rebase", "-x --exec"),
    ("bisect submodule", "run foreach"),
    ("clone", "-u --upload-pack -c --config --template"),
    ("fetch pull ls-remote push archive", "--upload-pack --receive-pack --exec"),
];
/// The starts of settings that neither run a program nor change what a command does to data.
const HARMLESS: &str = "advice. branch. color. commit.gpgsign core.abbrev core.autocrlf core.eol \
    core.filemode core.ignorecase core.quotepath diff.algorithm diff.renames init.defaultbranch \
    log.date merge.conflictstyle pull. push.autosetupremote push.default tag.gpgsign user.";

const FORGES: &str = "bitbucket.org codeberg.org git.sr.ht github.com gitlab.com";

const GLOBAL_PLAIN: &str = "--no-pager -P --no-optional-locks --literal-pathspecs --no-replace-objects \
    --version -v";

impl Judge {
    pub(super) fn git(&mut self, call: &[Arg]) -> Stream {
        let global =
            Options::leading(&call[1..], "-C -c --git-dir --work-tree --namespace --config-env");
        for (option, value) in &global.given {
            let is_harmless = |setting: &Arg| {
                let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
                let is_off = among("core.pager core.editor sequence.editor", key)
                    && matches!(value, "" | ":" | "cat" | "true");
                !setting.computed && (is_off || is_harmless_setting(key))
            };
            if !(option == "-C"
                || among(GLOBAL_PLAIN, option)
                || option == "-c" && value.iter().all(is_harmless))
            {
                self.opaque(&format!("`git {option}` can change what git runs"));
            }
        }
        let Some(subcommand) = global.operands.first() else {
            self.only_reads(call);
            return Stream::Unknown;
        };
        if subcommand.computed {
            self.opaque("its git subcommand is known only once it runs");
        }
        // Rules are written for `git push`, however many options stand between the two words.
        let plain = [&call[..1], &global.operands].concat();
        self.spellings("git", &plain);
        let shown = if global.given.iter().all(|(option, _)| among(GLOBAL_PLAIN, option)) {
            &plain
        } else {
            call
        };
        self.subshell(|judge| {
            global.values("-C").for_each(|folder| judge.change_folder(folder));
            judge.git_read(shown, &global.operands).unwrap_or_else(|| {
                judge.git_change(shown, &subcommand.text, &global.operands[1..]);
                Stream::Unknown
            })
        })
    }

    fn git_change(&mut self, call: &[Arg], subcommand: &str, args: &[Arg]) {
        let valued = match subcommand {
            "commit" | "tag" | "merge" | "stash" => "-m --message -F --file",
            "notes" => "-m --message -F --file --ref",
            "checkout" => "-b -B --orphan",
            "switch" => "-c -C",
            "push" => "-o --push-option",
            "restore" => "-s --source",
            "clean" => "-e --exclude",
            "config" => "-f --file --type",
            "rebase" => "-x --exec -X -s",
            _ => "",
        };
        let options = Options::parse(args, valued);
        if subcommand == "stash" && options.has("-a --all") {
            // It takes ignored folders away too, which a snapshot keeps only if they are named.
            self.touch_cleaned(&[Arg::literal("-d"), Arg::literal("-x")]);
        }
        if let Some(why) = self.git_destruction(subcommand, &options) {
            let plain = [Arg::literal("git"), Arg::literal(subcommand)];
            let reason = format!("{} {why}", arg::quoted_name(&plain));
            self.note(Risk::Destructive, Cover::Person, &self.subject(call), &reason);
            if subcommand == "clean" {
                self.touch_cleaned(args);
            }
            return;
        }
        let runs = |(names, with): &(&str, &'static str)| {
            among(names, subcommand) && (options.has(with) || among(with, options.operand(0)))
        };
        // A message in quotes stays a message, whatever it turns out to be.
        let is_message = |arg: &Arg| {
            arg.source.starts_with('"')
                && options.values("-m --message -b -c").any(|value| value == arg)
        };
        let could_destroy = DESTRUCTIVE.iter().any(|(names, ..)| among(names, subcommand));
        if RUNNING.iter().any(runs) || args.iter().any(|arg| arg.text.starts_with("ext::")) {
            self.opaque(&format!("`git {subcommand}` is given a command to run"));
            self.commands_among(args);
        } else if could_destroy && args.iter().any(|arg| arg.computed && !is_message(arg)) {
            self.opaque(&format!("what `git {subcommand}` is given is known only once it runs"));
        } else if !could_destroy && !among(WRITING, subcommand) {
            self.opaque(&format!("`git {subcommand}` may be an alias for anything"));
        }
        let key = options.operand(usize::from(among("set unset", options.operand(0))));
        if subcommand == "config" && !is_harmless_setting(key)
            || subcommand == "remote" && options.has("--mirror")
        {
            let reason = "it changes a git setting, which can make git run programs";
            self.note(Risk::Write, Cover::Person, &self.subject(call), reason);
        }
        self.writes(call, "changes the repository or a remote");
        self.git_hosts(call, subcommand, &options);
        self.mentions(&options.operands);
        options
            .values("-F --file")
            .filter(|file| file.text != "-")
            .for_each(|file| self.read(file));
    }

    /// A URL in place of a remote's name takes a rule, unless it is to fetch from a public forge.
    fn git_hosts(&mut self, call: &[Arg], subcommand: &str, options: &Options) {
        let only_fetches = among("clone fetch pull ls-remote submodule", subcommand);
        if !only_fetches && !among("push remote", subcommand) {
            return;
        }
        for url in options.operands.iter().chain(options.values("--repo")) {
            // `main:topic` is a refspec, though it looks like `host:path`.
            let is_url = url.text.contains("://")
                || url.text.split_once(':').is_some_and(|(host, _)| {
                    host.contains('@') && !host.contains("@{")
                        || host.contains('.') && options.operands.first() == Some(url)
                });
            let is_exempt = |host: &str| among(FORGES, host) && subcommand != "push";
            if is_url && network::remote_host(&url.text).is_some_and(|host| !is_exempt(&host)) {
                self.contacts(call, url);
            }
        }
    }

    fn git_destruction(&mut self, subcommand: &str, options: &Options) -> Option<&'static str> {
        let keeps_files = match subcommand {
            "rm" => options.has_exactly("--cached") && !options.has("--no-cached"),
            "restore" => {
                options.has_exactly("-S --staged") && !options.has("-W --worktree --no-staged")
            }
            _ => false,
        };
        let listed = DESTRUCTIVE.iter().find(|(names, flags, verbs, _)| {
            let always = flags.is_empty() && verbs.is_empty();
            among(names, subcommand)
                && (always || options.has(flags) || among(verbs, options.operand(0)))
        });
        if let Some((.., why)) = listed.filter(|_| !keeps_files) {
            return Some(why);
        }
        let any = |test: &dyn Fn(&str) -> bool| options.operands.iter().any(|arg| test(&arg.text));
        match subcommand {
            "push" | "send-pack" if any(&|refspec| refspec.starts_with(['+', ':'])) => {
                Some("overwrites or deletes a remote branch")
            }
            "push" if self.repositories().iter().any(|repository| repository.forces_push) => {
                Some("is set up to overwrite remote history")
            }
            "fetch" | "pull"
                if any(&|refspec| {
                    let prunes = options.has("-p --prune") && refspec.contains(":refs/");
                    (prunes || refspec.starts_with('+')) && !refspec.contains(":refs/remotes/")
                }) =>
            {
                Some("can overwrite or delete a branch")
            }
            "update-ref" => Some("can overwrite a branch"),
            "checkout" => {
                let starts_branch = options.has_exactly("-b --orphan");
                let has_paths = options.separator.is_some_and(|at| at < options.operands.len())
                    || options.operands.len() > 1
                    || !starts_branch && options.operands.iter().any(|arg| self.is_pathspec(arg));
                has_paths.then_some("discards uncommitted work")
            }
            _ => None,
        }
    }

    /// Git takes a lone operand as a branch if there is one, and otherwise as files to overwrite.
    fn is_pathspec(&mut self, arg: &Arg) -> bool {
        let extension = Path::new(&arg.text).extension().unwrap_or_default().to_string_lossy();
        let named_like_a_file = extension.starts_with(char::is_alphabetic) && extension != "x";
        arg.text.contains(['*', '?', '[', ':', '\\'])
            || (self.exists(arg) || named_like_a_file) && !self.is_revision(&arg.text)
    }
}

fn is_harmless_setting(key: &str) -> bool {
    let key = key.to_lowercase();
    HARMLESS.split_ascii_whitespace().any(|start| key.starts_with(start))
}
