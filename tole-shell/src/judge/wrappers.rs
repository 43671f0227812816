//! Programs whose job is to run another.

use super::{
    arg::{self, Arg, Options},
    state::Judge,
    stream::Stream,
    table::among,
};

pub(super) struct Wrapper {
    pub(super) names: &'static str,
    /// The options that take a value, and those that take none. Any other makes it opaque, as tole
    /// could not tell where the wrapped command starts.
    valued: &'static str,
    plain: &'static str,
    /// How many operands of its own come before the command.
    operands: usize,
    /// What it does besides, if that is more than reading.
    effect: Option<&'static str>,
}

const fn wrapper(names: &'static str, valued: &'static str, plain: &'static str) -> Wrapper {
    Wrapper { names, valued, plain, operands: 0, effect: None }
}

pub(super) const WRAPPERS: &[Wrapper] = &[
    wrapper("command builtin busybox", "", "-p"),
    wrapper("exec nohup", "", ""),
    wrapper("time", "-f --format", "-p -v -l --verbose"),
    wrapper("nice", "-n --adjustment", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"),
    wrapper("ionice", "-c -n", "-t"),
    wrapper("stdbuf", "-i -o -e", ""),
    wrapper("env", "-u --unset -C --chdir", "-i --ignore-environment -0"),
    wrapper("watch", "-n --interval", "-d -t -g -e -c --differences"),
    wrapper(
        "xargs",
        "-I -n -P -L -d -s -E --max-args --max-procs --delimiter --replace",
        "-0 -r -t -x --null --no-run-if-empty --verbose",
    ),
    Wrapper {
        operands: 1,
        ..wrapper(
            "timeout gtimeout",
            "-k -s --kill-after --signal",
            "-v --foreground --preserve-status",
        )
    },
    Wrapper {
        effect: Some("runs it as another user"),
        ..wrapper("sudo doas", "-u -g --user", "-E -H -n -k")
    },
    Wrapper { effect: Some("lets it outlive tole"), ..wrapper("setsid", "", "-f -w") },
    Wrapper {
        effect: Some("takes a lock"),
        operands: 1,
        ..wrapper("flock", "-w -E", "-n -s -x -o")
    },
];

impl Judge {
    pub(super) fn wrapper(&mut self, name: &str, call: &[Arg]) -> Option<Stream> {
        let wrapper = WRAPPERS.iter().find(|wrapper| among(wrapper.names, name))?;
        let options = Options::leading(&call[1..], wrapper.valued);
        if name == "command" && options.has("-v -V") {
            self.only_reads(call);
            return Some(Stream::Unknown);
        }
        let inner = options.operands.get(wrapper.operands..).unwrap_or_default();
        let is_known = |(option, _): &(String, _)| {
            among(wrapper.valued, option) || among(wrapper.plain, option)
        };
        let own = &call[..call.len() - inner.len()];
        let odd_start = inner.first().is_some_and(|first| first.text.starts_with('-'));
        if !options.given.iter().all(is_known) || own.iter().any(|arg| arg.computed) || odd_start {
            self.opaque(&format!("it gives `{name}` an option that tole does not know"));
            self.commands_among(&call[1..]);
            return Some(Stream::Unknown);
        }
        if let Some(effect) = wrapper.effect {
            self.writes(call, effect);
        }
        Some(match name {
            "command" | "builtin" => self.call(inner),
            "env" | "sudo" => self.subshell(|judge| judge.env(call, &options)),
            "xargs" => self.subshell(|judge| judge.xargs(&options)),
            "watch" => {
                self.shell_code(
                    "sh",
                    &Arg::unwritten(&arg::texts(inner), inner.iter().any(|arg| arg.computed)),
                );
                Stream::Unknown
            }
            _ => self.subshell(|judge| judge.call(inner)),
        })
    }

    fn env(&mut self, call: &[Arg], options: &Options) -> Stream {
        options.values("-C --chdir").for_each(|folder| self.change_folder(folder));
        let assignment = |arg: &Arg| {
            let (name, value) = arg.text.split_once('=')?;
            let may_split = arg.computed && !arg.source.ends_with('"');
            (!may_split && !name.contains(['$', '`']))
                .then(|| (name.to_owned(), arg.with_text(value)))
        };
        let variables: Vec<_> = options.operands.iter().map_while(assignment).collect();
        let inner = &options.operands[variables.len()..];
        if inner.is_empty() {
            self.shows_environment(call);
        } else if arg::name(call) == "env" && options.has("-i -u --ignore-environment --unset") {
            self.writes(call, "drops variables that keep a command in check");
        }
        self.with_variables(&variables, inner)
    }

    fn xargs(&mut self, options: &Options) -> Stream {
        let input = std::mem::take(&mut self.input);
        let splits_oddly =
            options.values("-d --delimiter").any(|mark| !among(r"\n \0", &mark.text));
        let names = self.names(if splits_oddly { &Stream::Unknown } else { &input });
        let call = match options.values("-I --replace").last() {
            Some(mark) => filled(&options.operands, &mark.text, &names),
            None if options.operands.is_empty() => Vec::new(),
            None => [&options.operands[..], &names].concat(),
        };
        self.call(&call)
    }
}

/// The command with `names` wherever `mark` stands for a file, as `{}` does.
pub(super) fn filled(call: &[Arg], mark: &str, names: &[Arg]) -> Vec<Arg> {
    let fill = |arg: &Arg| {
        if arg.text != mark {
            return vec![Arg { computed: arg.computed || arg.text.contains(mark), ..arg.clone() }];
        }
        let mut names = names.to_vec();
        names.iter_mut().take(1).for_each(|first| first.source.clone_from(&arg.source));
        names
    };
    call.iter().flat_map(fill).collect()
}
