//! One simple command: its variables, its program, and the shell's own commands.

use std::{env, path::Path};

use tole_core::{Cover, Part};

use super::{
    arg::{self, Arg, Options},
    state::Judge,
    stream::Stream,
    table::among,
};

const SYSTEM_FOLDERS: &str = "/bin /usr/bin /usr/local/bin /opt/homebrew/bin";
const DEPTH_MAX: u32 = 64;

/// Variables that change only how a program talks.
const HARMLESS: &str = "CARGO_TERM_COLOR CI CLICOLOR COLUMNS DEBUG FORCE_COLOR GIT_OPTIONAL_LOCKS \
    LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_NUMERIC LC_TIME LINES NODE_ENV NO_COLOR \
    PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";
/// Variables that hold a command, which is harmless only as `cat`, `true` or nothing.
const COMMANDS: &str = "BROWSER EDITOR GH_BROWSER GH_EDITOR GH_PAGER GIT_ASKPASS GIT_EDITOR \
    GIT_EXTERNAL_DIFF GIT_PAGER GIT_PROXY_COMMAND GIT_SEQUENCE_EDITOR GIT_SSH GIT_SSH_COMMAND \
    LESSOPEN MANPAGER PAGER SSH_ASKPASS VISUAL";
/// The starts of variables that change what the shell or git makes of the rest of the line, or that
/// the shell evaluates as arithmetic.
const STEERING: [&str; 20] = [
    "BASH",
    "CDPATH",
    "DYLD_",
    "ENV=",
    "GIT_CONFIG",
    "GIT_EXEC_PATH",
    "GLOBIGNORE",
    "HISTCMD",
    "HOME=",
    "IFS=",
    "LD_AUDIT",
    "LD_PRELOAD",
    "OLDPWD",
    "OPTIND",
    "POSIXLY_CORRECT",
    "PS4",
    "PWD=",
    "RANDOM=",
    "SHELLOPTS",
    "SRANDOM",
];

impl Judge {
    /// Judges a command with variables set for it alone.
    pub(super) fn with_variables(&mut self, variables: &[(String, Arg)], call: &[Arg]) -> Stream {
        let outer = self.prefix.len();
        for (name, value) in variables {
            // `IFS= read` is how a line is read whole, and affects nothing else.
            let splits_a_line = name == "IFS" && arg::name(call) == "read";
            if !splits_a_line && !self.is_harmless(name, value) {
                self.prefix.push(value.source.clone());
                self.state.variables.remove(name);
            }
        }
        let printed = self.call(call);
        self.prefix.truncate(outer);
        printed
    }

    /// Judges `name=value` on its own, which children see only if they would inherit `name`.
    pub(super) fn assign(&mut self, name: &str, value: &Arg) {
        let harmless = self.is_harmless(name, value);
        if !harmless && (name == "PATH" || env::var_os(name).is_some()) {
            self.export(name, value);
        }
        if value.computed || name == "_" {
            self.state.variables.remove(name);
        } else {
            self.state.variables.insert(name.to_owned(), value.text.clone());
        }
    }

    fn export(&mut self, name: &str, value: &Arg) {
        let call = [Arg::literal("export"), Arg::literal(&format!("{name}={}", value.text))];
        self.writes(&call, &format!("sets {name}, which can change what later commands do"));
    }

    fn is_harmless(&mut self, name: &str, value: &Arg) -> bool {
        let is_command = among(COMMANDS, name);
        if is_command && !value.computed && matches!(&*value.text, "" | ":" | "cat" | "true") {
            return true;
        }
        if is_command {
            self.elsewhere(|judge| drop(judge.script(&value.text)));
        }
        let assigned = format!("{name}=");
        if is_command
            || name.contains('[')
            || STEERING.iter().any(|start| assigned.starts_with(start))
        {
            self.opaque(&format!("it sets {name}"));
        }
        among(HARMLESS, name)
    }

    /// Judges a program and its arguments, and returns what it prints.
    pub(super) fn call(&mut self, call: &[Arg]) -> Stream {
        let Some(program) = call.first().filter(|_| self.step()) else { return Stream::Unknown };
        let name = arg::name(call);
        self.state.entered = self.state.folders.clone();
        self.spellings(&name, call);
        if !program.computed {
            self.programs.insert(name.clone());
            self.commands.insert(call.iter().map(|arg| arg.text.clone()).collect());
        }
        if program.computed || self.depth >= DEPTH_MAX {
            self.opaque("the name of its program is known only once it runs");
            if program.computed && !program.text.is_empty() && self.depth < DEPTH_MAX / 2 {
                self.depth += DEPTH_MAX / 2;
                self.elsewhere(|judge| drop(judge.script(&arg::texts(call))));
                self.depth -= DEPTH_MAX / 2;
            }
            return Stream::Unknown;
        }
        if !self.is_installed(&program.text, &name) {
            self.writes(call, "is a program that tole cannot look into");
        }
        self.depth += 1;
        let printed = self.known_program(&name, call).unwrap_or_else(|| {
            self.other_program(&name, call);
            Stream::Unknown
        });
        self.depth -= 1;
        printed
    }

    fn known_program(&mut self, name: &str, call: &[Arg]) -> Option<Stream> {
        let nothing_known = |()| Stream::Unknown;
        match name {
            "git" => Some(self.git(call)),
            "gh" => {
                self.gh(call);
                Some(Stream::Unknown)
            }
            "find" | "gfind" => Some(self.find(call)),
            // Alone it prints the machine's architecture. On macOS it also runs a program.
            "arch" if call.len() > 1 => self.runner(name, call).map(nothing_known),
            "mktemp" => Some(self.mktemp(call)),
            _ => self
                .builtin(name, call)
                .or_else(|| self.query(name, call).map(nothing_known))
                .or_else(|| self.wrapper(name, call))
                .or_else(|| self.text_script(name, call).map(nothing_known))
                .or_else(|| self.reader(name, call))
                .or_else(|| self.file_program(name, call).map(nothing_known))
                .or_else(|| self.runner(name, call).map(nothing_known))
                .or_else(|| self.network_client(name, call).map(nothing_known))
                .or_else(|| self.database(name, call).map(nothing_known))
                .or_else(|| self.service(name, call).map(nothing_known))
                .or_else(|| self.code(name, call).map(nothing_known)),
        }
    }

    /// Gives deny rules the command without its quotes, folder or wrappers, under each tool's name.
    pub(super) fn spellings(&mut self, name: &str, call: &[Arg]) {
        let args = arg::texts(&call[1..]);
        self.made_bytes += args.len();
        let plain = format!("{name} {args}");
        for command in [plain.trim_end(), &arg::source(call)] {
            self.alias(Part::text(command, Cover::Alias).of_tool("run_command"));
        }
        if among("git gh", name) {
            self.alias(Part::text(args, Cover::Alias).of_tool(name));
        }
    }

    /// Whether this is the program that the tables describe, and not the workspace's own.
    pub(super) fn is_installed(&self, program: &str, name: &str) -> bool {
        if let Some((folder, file)) = program.rsplit_once('/') {
            return file == name && among(SYSTEM_FOLDERS, folder);
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let in_folder = |folder: &Path| {
            let mut files =
                self.state.folders.iter().map(|current| current.join(folder).join(name));
            files.find(|file| file.is_file())
        };
        let found = env::split_paths(&path).find_map(|folder| in_folder(&folder));
        let in_workspace =
            |file: &Path| file.parent().is_some_and(|folder| self.site.locate(folder).inside);
        program == name && !found.is_some_and(|file| in_workspace(&file))
    }

    fn builtin(&mut self, name: &str, call: &[Arg]) -> Option<Stream> {
        let args = &call[1..];
        let computed = args.iter().any(|arg| arg.computed);
        let mut printed = Stream::Unknown;
        match name {
            "cd" | "pushd" => {
                let home = self.value("~");
                let operands = Options::leading(args, "").operands;
                self.change_folder(operands.first().unwrap_or(&home));
            }
            // It returns to a folder that has been judged, but tole keeps no stack of them.
            "popd" => drop(self.state.folders.insert(self.site.workspace.clone())),
            "pwd" => {
                let folder = self.folder().map(|folder| folder.to_string_lossy().into_owned());
                printed = folder.map_or(Stream::Unknown, Stream::Text);
            }
            "echo" => {
                let plain =
                    |arg: &Arg| !arg.computed && !arg.is_option() && !arg.text.contains('\\');
                if args.iter().all(plain) {
                    printed = Stream::Text(arg::texts(args));
                }
            }
            "printf"
                if args
                    .first()
                    .is_some_and(|first| first.computed || first.text.starts_with("-v")) =>
            {
                self.opaque("`printf` may set a variable");
            }
            "printf" => {}
            "test" | "[" => self.test_command(args),
            "set" if args.is_empty() => self.shows_environment(call),
            "set" => {
                let is_strictness = |arg: &Arg| {
                    let letters = arg.text.strip_prefix(['-', '+']);
                    letters.is_some_and(|letters| letters.chars().all(|c| "euxvo".contains(c)))
                        || among("errexit nounset pipefail xtrace", &arg.text)
                };
                if !args.iter().all(is_strictness) {
                    self.opaque("it changes how the shell works");
                }
            }
            "export" | "declare" | "typeset" | "local" | "readonly"
                if args.iter().all(Arg::is_option) =>
            {
                self.shows_environment(call);
            }
            "export" => {
                for arg in args {
                    let (name, value) = arg.text.split_once('=').unwrap_or((&arg.text, "$"));
                    let value =
                        Arg { computed: arg.computed || value == "$", ..arg.with_text(value) };
                    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                        self.opaque("it exports a variable whose name is not plain");
                    } else if !self.is_harmless(name, &value) {
                        self.export(name, &value);
                    }
                    self.assign(name, &value);
                }
            }
            "read" | "unset" => {
                let options = Options::leading(args, "-a -d -i -n -N -p -t -u");
                for variable in options.operands.iter().chain(options.values("-a")) {
                    self.assign(&variable.text, &Arg::unwritten("", true));
                }
                self.state.variables.remove("REPLY");
                if computed {
                    self.opaque("it sets a variable whose name is known only once it runs");
                }
            }
            "source" | "." => {
                self.state.variables.clear();
                self.script_file(call, args.first());
                return Some(printed);
            }
            "eval" | "trap" | "alias" => {
                self.opaque(&format!("`{name}` runs text as a command"));
                let code = if name == "eval" { args } else { args.get(..1).unwrap_or(args) };
                self.elsewhere(|judge| drop(judge.script(&arg::texts(code))));
            }
            _ if among(RESHAPING, name) => {
                self.opaque(&format!("`{name}` changes how the shell works"))
            }
            _ => return None,
        }
        self.only_reads(call);
        Some(printed)
    }

    fn test_command(&mut self, args: &[Arg]) {
        for (at, arg) in args.iter().enumerate() {
            // `-v` evaluates an index, and a word that is split can turn into both.
            let next_is_odd =
                args.get(at + 1).is_some_and(|next| next.computed || next.text.contains('['));
            let may_split =
                arg.computed && !arg.source.starts_with('"') && !among("$? $#", &arg.source);
            if may_split || next_is_odd && (arg.computed || arg.text == "-v") {
                self.opaque("its test may evaluate what it is given");
            }
            let is_file_test = at > 0 && among("-e -f -d -r -w -x -s -L -h", &args[at - 1].text);
            if is_file_test && !arg.computed {
                self.look_at(arg);
            }
        }
    }
}

const RESHAPING: &str = "bind caller compgen complete declare enable fc getopts hash history let \
    local mapfile readarray readonly shopt typeset";
