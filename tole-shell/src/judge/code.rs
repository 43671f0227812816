//! Programs that are given code: shells, interpreters and database clients.

use super::{
    Arg, Judge, Stream, among,
    arg::{self, Options},
};

/// Shells that read a line as the parser does, and shells that do not.
const SHELLS: &str = "bash sh dash ash";
const OTHER_SHELLS: &str = "zsh ksh mksh fish csh tcsh nu pwsh powershell cmd su";

/// Names, the options or subcommands that give inline code, and other options that take a value.
pub(super) const INTERPRETERS: &[(&str, &str, &str)] = &[
    ("python pypy ipython", "-c", "-m -W -X"),
    ("node nodejs bun tsx ts-node", "-e -p --eval --print", "-r --require --import --loader"),
    ("deno", "eval repl", ""),
    ("perl", "-e -E", "-I"),
    ("ruby", "-e", "-I -r"),
    ("php", "-r -R -B -E", "-d -S -t"),
    ("lua luajit rscript julia osascript elixir groovy tclsh expect", "-e -c --eval", ""),
    ("vi vim nvim ex ed emacs", "-c -e -s --cmd --eval", ""),
];

const DATABASES: &str = "sqlite3 psql mysql mariadb duckdb mongosh mongo redis-cli valkey-cli \
    clickhouse-client sqlcmd cqlsh";
const DESTROYING: &str = "drop truncate delete dropdatabase deletemany deleteone remove flushall \
    flushdb del unlink";
const ESCAPES: [&str; 12] = [
    ".shell",
    ".system",
    ".read",
    ".load",
    ".restore",
    "\\!",
    "\\i",
    "\\o",
    "\\g",
    "edit(",
    "writefile",
    "program",
];

/// `python3.12` is `python`.
fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

pub(super) fn runs_code(name: &str) -> bool {
    [SHELLS, OTHER_SHELLS, DATABASES].iter().any(|names| among(names, name))
        || INTERPRETERS.iter().any(|(names, ..)| among(names, unversioned(name)))
}

impl Judge {
    pub(super) fn code(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        if among(SHELLS, name) || among(OTHER_SHELLS, name) {
            self.shell(name, call);
        } else if among(DATABASES, name) {
            self.database(name, call);
        } else if name == "ssh" {
            let options = Options::leading(&call[1..], "-b -c -D -E -F -i -J -l -L -o -p -R -S -W");
            let remote = options.operands.get(1..).unwrap_or_default();
            self.opaque("it runs a command on another machine");
            self.elsewhere(|judge| drop(judge.script(&arg::texts(remote))));
        } else {
            let (_, inline, valued) =
                INTERPRETERS.iter().find(|(names, ..)| among(names, unversioned(name)))?;
            // What follows a module's name is the module's own.
            let module = call.iter().position(|arg| arg.text == "-m").map(|at| at + 1);
            let own = &call[1..module.map_or(call.len(), |at| call.len().min(at + 1))];
            let options = Options::leading(own, valued);
            let is_editor = inline.contains("--cmd");
            if is_editor
                || options.has(inline)
                || among(inline, options.operand(0))
                || has_stray_inline(&options, inline)
            {
                self.opaque(&format!("it gives `{name}` code to run"));
            } else if options.has("-m -S --test --help -h") {
                self.other_program(name, call);
                let module = options.values("-m").count().min(1) * own.len();
                if module > 0 {
                    self.elsewhere(|judge| drop(judge.call(&call[module..])));
                }
            } else {
                self.script_file(call, options.operands.first());
            }
        }
        Some(())
    }

    /// A program that runs the code in `file`, or that on its input if there is none.
    pub(super) fn script_file(&mut self, call: &[Arg], file: Option<&Arg>) {
        let is_file = |file: &&Arg| {
            let is_stream = ["/dev/", "/proc/"].iter().any(|start| file.text.starts_with(start));
            !file.computed && file.text != "-" && !is_stream
        };
        match file.filter(is_file) {
            Some(_) => self.other_program(&arg::name(call), call),
            None => self.opaque(&format!("{} runs code that it is fed", arg::quoted_name(call))),
        }
    }

    fn shell(&mut self, name: &str, call: &[Arg]) {
        let options = Options::leading(&call[1..], "-o -O");
        let is_plain = options.given.iter().all(|(option, value)| match value {
            Some(value) => option == "-o" && among("errexit nounset pipefail xtrace", &value.text),
            None => among("-c -e -u -x -v -n -l --login --norc --noprofile", option),
        });
        if !is_plain || options.operand(0).starts_with('+') || name == "su" {
            self.opaque(&format!("it gives `{name}` an option that tole does not know"));
            self.commands_among(&call[1..]);
        }
        match options.operands.first() {
            Some(code) if options.has("-c") => {
                if !self.prefix.is_empty() || options.has("-l --login") {
                    self.writes(call, "starts with settings that can change what it does");
                }
                self.shell_code(name, code);
            }
            file => {
                if let (None, Stream::Text(code)) = (file, self.input.clone()) {
                    self.elsewhere(|judge| drop(judge.script(&code)));
                }
                self.script_file(call, file);
            }
        }
    }

    pub(super) fn shell_code(&mut self, shell: &str, code: &Arg) {
        if code.computed {
            self.opaque(&format!("what `{shell}` is to run is known only once it runs"));
        } else if !among(SHELLS, shell) {
            self.opaque(&format!("tole does not read the language of `{shell}`"));
        }
        self.subshell(|judge| {
            judge.posix = shell != "bash";
            judge.state.variables.clear();
            judge.script(&code.text);
        });
    }

    fn database(&mut self, name: &str, call: &[Arg]) {
        let mut code = arg::texts(&call[1..]);
        let given = match name {
            "sqlite3" | "duckdb" => call[1..].iter().filter(|arg| !arg.is_option()).count() > 1,
            "redis-cli" | "valkey-cli" => {
                !Options::leading(&call[1..], "-h -p -a -n -u").operands.is_empty()
            }
            _ => Options::parse(&call[1..], "")
                .has("-c -e -l -q -Q --command --execute --eval --query --list"),
        };
        if let Stream::Text(input) = &self.input {
            code = format!("{code};{input}");
        } else if !given {
            self.opaque(&format!("`{name}` runs statements that it is fed"));
        }
        let code = code.to_lowercase();
        let from_file = call.iter().any(|arg| {
            among("-f --file -init source eval", &arg.text) || arg.text.starts_with("--file=")
        });
        if from_file
            || call.iter().any(|arg| arg.computed)
            || ESCAPES.iter().any(|escape| code.contains(escape))
        {
            self.opaque(&format!("`{name}` runs more than the statements shown"));
        }
        if destroys_data(&code) {
            self.destroys(call, "is told to delete data");
        } else {
            self.writes(call, "can change a database");
        }
        self.mentions(&call[1..]);
    }
}

/// An option that the table lacks may have had a value, which was then taken for the script.
fn has_stray_inline(options: &Options, inline: &str) -> bool {
    let is_script = options.operand(0).contains(['.', '/']);
    !options.given.is_empty()
        && !is_script
        && options.operands.iter().any(|arg| among(inline, &arg.text))
}

fn destroys_data(code: &str) -> bool {
    code.split(';').any(|statement| {
        let words: Vec<_> = statement
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let deletes = |at: usize| among(DESTROYING, words[at]) && words[..at].last() != Some(&"on");
        let overwrites =
            words.contains(&"update") && words.contains(&"set") && !words.contains(&"where");
        overwrites || (0..words.len()).any(deletes)
    })
}
