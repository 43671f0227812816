//! Every other program: Destructive if a table or its own words say so, and otherwise Write.

use std::path::Path;

use super::{
    arg::{self, Arg, Options},
    code,
    services::{asks_for_help, is_dry_run},
    state::Judge,
    table::among,
    verbs::{self, Effect},
};

/// When a row applies.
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
    ("mkfs mke2fs mkswap wipefs blkdiscard fdisk sfdisk sgdisk parted", Always, "erases a disk"),
    ("lvremove vgremove pvremove", Always, "removes a volume"),
    ("dropdb dropuser pg_dropcluster pg_resetwal", Always, "drops a database or its user"),
    ("userdel deluser groupdel delgroup ldapdelete", Always, "removes an account"),
    ("shutdown reboot halt poweroff telinit", Always, "stops the machine"),
    ("killall pkill skill kill-port fkill", Always, "ends processes, with their unsaved work"),
    ("kill", Word("-9 -KILL -SIGKILL KILL -1"), "ends processes with their unsaved work"),
    ("fuser", Given("-k --kill"), "ends processes with their unsaved work"),
    ("crontab", Given("-r"), "removes the crontab"),
    ("atrm postsuper lprm", Always, "removes queued jobs"),
    (
        "rsync",
        Given(
            "--delete-after --delete-before --delete-during --delete-delay --delete-excluded --remove-source-files",
        ),
        "deletes files",
    ),
    ("tar gtar", Given("--remove-files --delete --recursive-unlink"), "deletes files"),
    ("zip", Given("-m -d --move --delete"), "deletes files"),
    ("fdupes jdupes", Given("-d"), "deletes files"),
    ("pg_restore", Given("-c --clean"), "drops what it restores"),
    ("journalctl", Given("--vacuum-time --vacuum-size --vacuum-files"), "deletes logs"),
    ("iptables ip6tables", Given("-F -X --flush"), "discards firewall rules"),
    ("nginx", Word("stop quit"), "stops the server"),
    ("terraform tofu pulumi", Word("-destroy"), "can destroy infrastructure"),
    ("gsutil", Word("-d"), "deletes stored objects"),
    (
        "docker podman nerdctl docker-compose podman-compose",
        Word("--volumes --rmi"),
        "removes volumes or images",
    ),
    ("docker podman nerdctl", Given("--push"), "publishes an image"),
    ("hg svn jj sl bzr fossil", Word("revert strip abandon restore rollback"), "discards work"),
    ("trash-empty trash-rm nix-collect-garbage memcflush memflush", Always, "deletes stored data"),
    ("mix", Word("ecto.drop ecto.reset ecto.rollback"), "drops a database or its tables"),
    ("rdfind", Word("-deleteduplicates"), "deletes files"),
    ("dvc", Word("gc"), "deletes stored data"),
    ("go", Word("-modcache"), "deletes the module cache"),
    (
        "rails rake alembic flask knex sequelize dbmate goose migrate diesel sqlx typeorm flyway liquibase",
        Word(
            "db:rollback db:schema:load db:migrate:down db:migrate:undo downgrade down revert rollback undo",
        ),
        "reverts a migration, with its data",
    ),
    (
        "mail mailx s-nail mutt neomutt sendmail msmtp ssmtp swaks sendemail mpack wall apprise",
        Always,
        "sends a message, which cannot be taken back",
    ),
    (
        "twine gem nuget dotnet pod cabal stack conan luarocks anaconda choco maturin snapcraft cachix mix",
        Word("upload push hex.publish hex.retire"),
        "publishes a release",
    ),
    ("mvn mvnw cargo goreleaser sbt lein", Word("release release:perform"), "publishes a release"),
    ("semantic-release release-it np gh-pages dput cpan-upload", Always, "publishes a release"),
    ("npm pnpm yarn", Word("deprecate"), "withdraws a release"),
];

/// Local programs with a few subcommands that act on a registry, a server or the machine.
pub(super) const REACHING: &[(&str, &str)] = &[
    ("npm pnpm yarn cargo gem", "access dist-tag hook org owner team token"),
    ("brew snap", "services start stop restart disable"),
    ("svn cvs p4", "commit ci import submit"),
    ("ip ifconfig route", "add down set change replace"),
];

/// Package managers, which put back what they remove, and builds that start by cleaning.
const RESTORING: &str = "bun bundle cargo composer gem npm pip pip3 pnpm poetry uv yarn";
const CLEAN_BUILDS: &str = "mvn mvnw gradle gradlew";
/// Programs in which a doubtful verb, such as `sync` or `restore`, works on local files.
const LOCAL: &str = "bazel cap conda corepack dotnet go hg jj meson nuget patch pdm pipenv pre-commit \
    quilt rustup rye sl svelte-kit";
/// Programs whose operands are things to look for or to look up.
const SEARCHING: &str =
    "ack ag ast-grep info jest man mocha pydoc pytest semgrep sg tldr tox vitest";
/// After one of these come names and not orders, as in `cargo test delete`.
const BEFORE_NAMES: &str =
    "add bench build check doc e2e explain help install lint new search spec test tests";
/// Options that carry a command.
pub(super) const HIDING: &[(&str, &str)] = &[
    ("tar gtar", "--to-command --checkpoint-action --use-compress-program -I"),
    ("npx npm", "-c --call"),
    ("make gmake", "--eval"),
    ("parallel at batch", ""),
];

/// Whether a table says that this program can be Destructive.
pub(super) fn is_listed(name: &str) -> bool {
    DESTRUCTIVE.iter().any(|(names, ..)| among(names, name))
}

impl Judge {
    pub(super) fn other_program(&mut self, name: &str, call: &[Arg]) {
        let args = &call[1..];
        let options = Options::parse(args, "");
        let listed = self.listed_destruction(name, args, &options);
        let is_always =
            DESTRUCTIVE.iter().any(|(names, when, _)| among(names, name) && matches!(when, Always));
        // Only a program that is known to have the option can be trusted with a dry run.
        let knows_dry_run =
            among(RESTORING, name) || among("make semantic-release release-it", name);
        // What follows the name of a package's script goes to that script, which may ignore it.
        let passes_on = among("pnpm yarn bun", name) && args.len() > 1;
        if asks_for_help(args) && (args.len() == 1 || !is_always && name != "kill") && !passes_on
            || knows_dry_run
                && is_dry_run(args, "")
                && (name != "yarn" || options.operand(0) == "publish")
        {
            self.writes(call, "only shows what it would do");
        } else if let Some(why) = listed {
            self.destroys(call, why);
        } else {
            let effect = self.effect_of(name, call, &options);
            self.acts(call, effect, arg::rule_stem(call).filter(|_| effect == Effect::Local));
        }
        let depends_on_words = among("tar gtar zip journalctl hg svn jj", name);
        let first_is_computed =
            args.first().is_some_and(|first| first.computed && !first.is_option());
        if depends_on_words && args.iter().any(|arg| arg.computed)
            || first_is_computed && among(RESTORING, name)
        {
            self.opaque(&format!("what `{name}` is told to do is known only once it runs"));
        }
        self.check_hidden_commands(name, call);
        if !among(SEARCHING, name) {
            self.contacts_urls(call);
        }
        self.mentions(args);
    }

    pub(super) fn check_hidden_commands(&mut self, name: &str, call: &[Arg]) {
        let options = if name == "npx" {
            Options::leading(&call[1..], "-p --package")
        } else {
            Options::parse(&call[1..], "")
        };
        let hides = |(names, hiding): &(&str, &str)| {
            among(names, name) && (hiding.is_empty() || options.has_exactly(hiding))
        };
        if HIDING.iter().any(hides) {
            self.opaque(&format!("`{name}` is given commands to run"));
            self.commands_among(&call[1..]);
        }
    }

    pub(super) fn listed_destruction(
        &self,
        name: &str,
        args: &[Arg],
        options: &Options,
    ) -> Option<&'static str> {
        let family = if name.starts_with("mkfs.") { "mkfs" } else { name };
        let has = |words: &str| {
            args.iter()
                .take_while(|arg| !among(BEFORE_NAMES, &arg.text))
                .any(|arg| among(words, &arg.text))
        };
        let applies = |when: &When| match when {
            Always => true,
            Given(list) => options.has(list),
            Word(words) => has(words),
        };
        let row = DESTRUCTIVE.iter().find(|(names, when, _)| among(names, family) && applies(when));
        let drops_volumes = has("down") && options.has("-v --volumes --rmi");
        row.map(|(.., why)| *why).or(drops_volumes.then_some("removes volumes"))
    }

    fn effect_of(&self, name: &str, call: &[Arg], options: &Options) -> Effect {
        let args = &call[1..];
        if among(SEARCHING, name) {
            return Effect::Local;
        }
        let removes = options.given.iter().any(|(option, _)| verbs::is_removing_option(option))
            && !args.iter().any(|arg| among(BEFORE_NAMES, &arg.text));
        if removes || args.iter().any(|arg| verbs::has_deleting_sql(&arg.text)) {
            return Effect::Destroys;
        }
        let first_words = || options.operands.iter().take(if name == "ip" { 4 } else { 2 });
        let reaches = REACHING.iter().any(|(names, verbs)| {
            among(names, name)
                && first_words()
                    .take_while(|arg| !among("run test i install", &arg.text))
                    .any(|arg| among(verbs, &arg.text))
                && !first_words().any(|arg| among("list ls get", &arg.text))
        });
        // The shell's own jobs are the command's to stop. Any other process may be anybody's.
        let is_own_job = |arg: &Arg| {
            arg.text.starts_with('%')
                || arg.source.trim_matches('"').starts_with('$') && !arg.source.contains('(')
        };
        let stops_process = name == "kill"
            && !options.has_exactly("-0 -l")
            && !options.operands.iter().all(is_own_job);
        let least = if reaches || stops_process { Effect::Changes } else { Effect::Local };
        least.max(self.effect_of_name(call)).max(self.suggested_effect(name, args))
    }

    /// What the name of a program, or of the script that it runs, says that it does.
    fn effect_of_name(&self, call: &[Arg]) -> Effect {
        let is_script = |arg: &&Arg| {
            let extension = Path::new(&arg.text).extension().unwrap_or_default();
            among("bash js mjs py rb sh ts", &extension.to_string_lossy())
        };
        let program = &call[0];
        let is_interpreter = code::runs_code(&arg::name(call));
        let script = call[1..]
            .iter()
            .find(|arg| !arg.is_option())
            .filter(|arg| is_interpreter && is_script(arg));
        let named = script.unwrap_or(program);
        let pieces = verbs::pieces(named.text.rsplit('/').next().unwrap_or(""));
        if named.text.contains(['/', '.']) {
            // What a script removes here can be undone, but not what it publishes.
            match pieces.first().map(String::as_str) {
                Some("deploy" | "publish") => Effect::Irreversible,
                Some("release") => Effect::Changes,
                _ => Effect::Local,
            }
        } else if among("reset clear sync", &named.text) {
            Effect::Local
        } else {
            let effects = pieces.iter().filter_map(|piece| verbs::in_unknown_program(piece));
            effects.filter(|effect| *effect > Effect::Changes).max().unwrap_or(Effect::Local)
        }
    }

    /// What the verbs among the first operands of an unknown program suggest.
    pub(super) fn suggested_effect(&self, name: &str, args: &[Arg]) -> Effect {
        let operands = Options::parse(args, "").operands;
        let has = |words: &str| operands.iter().any(|arg| among(words, &arg.text));
        let is_spared = |verb: &str, word: &Arg| match verb {
            "remove" | "uninstall" | "rm" | "prune" => {
                among(RESTORING, name)
                    && !has("cache store run exec owner access dist-tag hook org team")
            }
            "clean" => name == "go" || among(CLEAN_BUILDS, name) && operands.len() > 1,
            "publish" => {
                name == "dotnet" || word.text.ends_with("Local") || word.text == "vendor:publish"
            }
            _ => false,
        };
        let runs_tests = name.contains("test")
            || operands.first().is_some_and(|script| {
                script.text.contains(['.', '/']) && script.text.contains("test")
            });
        let is_local = runs_tests || among(LOCAL, name) || among(RESTORING, name) && !has("run");
        let mut gravest = Effect::Local;
        for word in operands.iter().take(6) {
            if word.text.contains(['.', '/', ' ', '=']) || self.exists(word) {
                continue;
            }
            let pieces = verbs::pieces(&word.text);
            if pieces.first().is_some_and(|first| among(BEFORE_NAMES, first)) {
                break;
            }
            // The name of a test or a class is no order.
            let is_name = word.text.starts_with(char::is_uppercase)
                && word.text.contains(char::is_lowercase)
                || runs_tests && word.text.contains('_');
            for piece in pieces.iter().filter(|piece| !is_name && !is_spared(piece, word)) {
                let effect = verbs::in_unknown_program(piece).unwrap_or(Effect::Local);
                let is_doubt = effect == Effect::Changes;
                let is_weak =
                    is_local || among("make gmake cmake ninja just", name) && piece == "release";
                if !(is_doubt && is_weak) {
                    gravest = gravest.max(effect);
                }
            }
        }
        gravest
    }
}
