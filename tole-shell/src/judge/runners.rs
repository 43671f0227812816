//! Programs that find, set up or watch another program, and then run it on this machine.
//!
//! Unlike a wrapper's, their options are too many to list, so a runner is never ReadOnly.

use super::{
    arg::{self, Arg, Options},
    changes, code, database, destructive, network, services,
    state::Judge,
    table::among,
};

pub(super) struct Runner {
    pub(super) names: &'static str,
    /// The subcommands that run something, if it has subcommands.
    pub(super) verbs: &'static str,
    /// Whether operands of its own may stand before the command.
    has_operands: bool,
}

const fn runner(names: &'static str, verbs: &'static str, has_operands: bool) -> Runner {
    Runner { names, verbs, has_operands }
}

/// Each row has an example in `tests/it/examples.txt`.
pub(super) const RUNNERS: &[Runner] = &[
    runner("npx bunx pnpx uvx corepack xcrun cross-env", "", false),
    runner("npm pnpm yarn bun", "exec dlx x", false),
    runner("uv poetry pipenv pdm hatch rye pixi pipx conda mamba micromamba devbox", "run", false),
    runner("bundle composer rbenv pyenv asdf opam cabal stack", "exec", false),
    runner("mise direnv aws-vault chamber", "exec x", true),
    runner("nix rustup volta dotenvx", "run shell develop", true),
    runner(
        "arch caffeinate chronic unbuffer rlwrap nocache eatmydata fakeroot linux32 linux64 \
         proxychains proxychains4 torsocks dbus-run-session pkexec run0 toybox valgrind wsl",
        "",
        false,
    ),
    runner(
        "parallel strace ltrace chroot nsenter unshare script entr hyperfine screen setarch taskset \
         chrt numactl faketime xvfb-run firejail bwrap runuser gosu su-exec setpriv prlimit sshpass \
         systemd-inhibit dotenv env-cmd concurrently watchexec nodemon nix-shell perf retry",
        "",
        true,
    ),
];

const VALUED: &str = "-n -p -w --cwd --directory --env-file --extra --filter --from --group --name \
    --package --prefix --project --python --spec --with --workspace";
const PLAIN: &str = "-q -y --bun --frozen --locked --no --no-install --no-sync --quiet --yes";
/// Packages and modules that are not named like the program that they hold.
const PACKAGES: &[(&str, &str)] = &[
    ("aws-cdk", "cdk"),
    ("awscli", "aws"),
    ("azure.cli", "az"),
    ("firebase-tools", "firebase"),
    ("httpie", "http"),
];

/// Whether the judge has a table for this program that could make it more than Write.
fn is_known(name: &str) -> bool {
    among("find gh git xargs", name)
        || code::runs_code(name)
        || database::is_client(name)
        || network::is_client(name)
        || changes::removes_files(name)
        || services::is_service(name)
        || destructive::is_listed(name)
}

/// The program in a package such as `vercel@latest`, `twine==6` or `@railway/cli`.
fn program_of(package: &str) -> &str {
    let name = match package.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, rest)) if rest.split('@').next() == Some("cli") => scope,
        Some((_, rest)) => rest,
        None => package,
    };
    let name = name.split(['@', '=']).next().unwrap_or(name);
    let listed = PACKAGES.iter().find(|(package, _)| *package == name).map(|(_, program)| *program);
    let shortened = name.strip_suffix("-cli").filter(|short| !is_known(name) && is_known(short));
    listed.or(shortened).unwrap_or(name)
}

impl Judge {
    pub(super) fn runner(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let runner = RUNNERS.iter().find(|runner| among(runner.names, name))?;
        let mut rest = &call[1..];
        if !runner.verbs.is_empty() {
            let operands = Options::leading(rest, VALUED).operands;
            let own = usize::from(operands.first()?.text == "tool");
            let verb = operands.get(own)?;
            // These three also run a package's program by its name alone.
            let is_program = among("pnpm yarn bun", name) && services::is_service(&verb.text);
            if !is_program && !among(runner.verbs, &verb.text) {
                return None;
            }
            rest = &rest[rest.len() - operands.len() + own + usize::from(!is_program)..];
        }
        self.writes(call, "runs another program");
        self.check_hidden_commands(name, call);

        let options = Options::leading(rest, VALUED);
        let is_assignment =
            |arg: &&Arg| arg.text.split_once('=').is_some_and(|(_, value)| !value.starts_with('='));
        let skipped = options.operands.iter().take_while(is_assignment).count();
        let separated =
            rest.iter().position(|arg| arg.text == "--").filter(|_| runner.has_operands);
        let command = separated.map_or(&options.operands[skipped..], |at| &rest[at + 1..]);
        let is_clear = separated.is_some()
            || !runner.has_operands
                && options
                    .given
                    .iter()
                    .all(|(option, _)| among(VALUED, option) || among(PLAIN, option));
        if is_clear {
            self.run_package(command);
        } else {
            self.through_runner(|judge| {
                if !judge.first_known_command(rest) {
                    judge.other_program(name, call);
                }
            });
        }
        self.contacts_urls(&call[..call.len() - command.len()]);
        self.mentions(&call[1..call.len() - command.len()]);
        Some(())
    }

    /// Judges a command whose first word may be a package or a module rather than a program.
    pub(super) fn run_package(&mut self, command: &[Arg]) {
        let Some((package, args)) = command.split_first() else { return };
        let program = package.with_text(program_of(&package.text));
        self.contacts_urls(&command[..1]);
        self.through_runner(|judge| drop(judge.call(&[&[program], args].concat())));
    }

    /// Looks for a command that runs elsewhere, at each word of arguments whose layout is unknown.
    pub(super) fn commands_among(&mut self, args: &[Arg]) {
        self.elsewhere(|judge| {
            judge.first_known_command(args);
        });
    }

    /// Returns whether there was one.
    pub(super) fn first_known_command(&mut self, args: &[Arg]) -> bool {
        let program = |arg: &Arg| {
            let first = arg.text.split_whitespace().next().unwrap_or("");
            arg.with_text(program_of(first))
        };
        let starts = |arg: &Arg| {
            let name = arg::name(&[program(arg)]);
            is_known(&name) || among("env sudo npx uvx", &name)
        };
        let Some(start) = args.iter().position(starts) else { return false };
        if args[start].text.contains(' ') {
            self.script(&args[start].text);
        } else {
            self.call(&[&[program(&args[start])], &args[start + 1..]].concat());
        }
        true
    }
}
