//! Programs that are given code: shells and interpreters.

use super::{
    arg::{self, Arg, Options},
    inline,
    state::Judge,
    stream::Stream,
    table::among,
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

/// The interpreters whose inline code `inline` reads, and their options that give it.
const READABLE: &str = "python pypy node nodejs bun tsx ts-node";
const INLINE: &str = "-c -e -p --eval --print";

/// `python3.12` is `python`.
fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

pub(super) fn runs_code(name: &str) -> bool {
    [SHELLS, OTHER_SHELLS].iter().any(|names| among(names, name))
        || INTERPRETERS.iter().any(|(names, ..)| among(names, unversioned(name)))
}

impl Judge {
    pub(super) fn code(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        if among(SHELLS, name) || among(OTHER_SHELLS, name) {
            self.shell(name, call);
        } else {
            let (_, inline, valued) =
                INTERPRETERS.iter().find(|(names, ..)| among(names, unversioned(name)))?;
            // What follows a module's name is the module's own.
            let module = call.iter().position(|arg| arg.text == "-m").map(|at| at + 1);
            let own = &call[1..module.map_or(call.len(), |at| call.len().min(at + 1))];
            let options = Options::leading(own, valued);
            let is_editor = inline.contains("--cmd");
            if let Some(code) = self.readable_code(name, call, inline, valued) {
                self.inline_code(call, &code);
                self.mentions(&call[1..]);
            } else if let Some(files) = self.perl_substitution(name, call) {
                self.writes(call, "substitutes text in files");
                files.iter().for_each(|file| self.read(file));
                files.iter().for_each(|file| self.write(file, "`perl`", false));
            } else if is_editor
                || options.has(inline)
                || among(inline, options.operand(0))
                || has_stray_inline(&options, inline)
            {
                self.opaque(&format!("it gives `{name}` code to run"));
                if inline::removes_files(&arg::texts(call)) {
                    self.destroys(call, "is given code that removes files");
                }
            } else if let Some(module) = options.values("-m").next() {
                self.writes(call, "runs a module");
                self.run_package(&[std::slice::from_ref(module), &call[1 + own.len()..]].concat());
            } else if options.has("-S --test --help -h") {
                self.other_program(name, call);
            } else {
                self.script_file(call, options.operands.first());
            }
        }
        Some(())
    }

    /// The Python or JavaScript that is given in an option or on the input, if all of it is known.
    fn readable_code(
        &self,
        name: &str,
        call: &[Arg],
        inline: &str,
        valued: &str,
    ) -> Option<String> {
        if !among(READABLE, unversioned(name)) {
            return None;
        }
        // `node -pe CODE` is `-p` and `-e`, where Python's `-c` takes the rest of its word.
        let args = call[1..]
            .iter()
            .map(|arg| if arg.text == "-pe" { arg.with_text("-e") } else { arg.clone() });
        let options = Options::leading(&args.collect::<Vec<_>>(), &format!("{inline} {valued}"));
        let first =
            options.given.iter().find(|(option, _)| among(INLINE, option) || option == "-m");
        let given: Vec<_> = options.values(inline).collect();
        match (first, &given[..], &self.input) {
            (Some((option, _)), [code], _) if option != "-m" && !code.computed => {
                Some(code.text.clone())
            }
            (None, _, Stream::Text(code)) if matches!(options.operand(0), "" | "-") => {
                Some(code.clone())
            }
            _ => None,
        }
    }

    /// The files of a `perl -pi -e s/…/…/`, which is no more than `sed -i`.
    fn perl_substitution<'a>(&self, name: &str, call: &'a [Arg]) -> Option<&'a [Arg]> {
        let is_switch =
            |arg: &&Arg| among("-p -i -e -pi -pe -0pi -0777 -0777pi -i.bak -pi.bak", &arg.text);
        let switches = call[1..].iter().take_while(is_switch).count();
        let (code, files) = call[1 + switches..].split_first()?;
        // Perl opens a file called `cmd|` by running it.
        let is_file =
            |arg: &Arg| !arg.computed && !arg.is_option() && !arg.text.contains(['|', '<', '>']);
        let is_plain = name == "perl"
            && self.site.contained
            && call[switches].text.ends_with('e')
            && !code.computed
            && is_substitution(&code.text)
            && files.iter().all(is_file);
        is_plain.then_some(files)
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
}

/// An option that the table lacks may have had a value, which was then taken for the script.
fn has_stray_inline(options: &Options, inline: &str) -> bool {
    let is_script = options.operand(0).contains(['.', '/']);
    !options.given.is_empty()
        && !is_script
        && options.operands.iter().any(|arg| among(inline, &arg.text))
}

/// Whether this is just `s/…/…/`, with no flag or interpolation that runs code.
fn is_substitution(code: &str) -> bool {
    let Some(mark) = code.strip_prefix('s').and_then(|rest| rest.chars().next()) else {
        return false;
    };
    let plain = code.replace(r"\\", "").replace(&format!("\\{mark}"), "");
    let fields: Vec<_> = plain.trim_end_matches(';').split(mark).collect();
    "/|#,!".contains(mark)
        && matches!(fields[..], [_, _, _, flags] if flags.chars().all(|flag| "gimsx".contains(flag)))
        && !["@{", "${", "(?{", "(??{", "(*{"].iter().any(|opening| code.contains(opening))
        && !code.split(['$', '@']).skip(1).any(|after| {
            after
                .trim_start_matches(|c: char| c.is_alphanumeric() || c == '_')
                .starts_with(['[', '{', '-'])
        })
}
