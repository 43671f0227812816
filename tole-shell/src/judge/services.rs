//! Judging a program from the table of services.

use tole_core::Cover;

use super::{
    arg::{self, Arg, Options},
    service_table::{Grammar, SERVICES, Service, VALUED},
    state::Judge,
    table::among,
    verbs::{self, Effect},
};

const DRY_RUNS: &str = "--dry-run --dryrun --dry-run=client --dry-run=server --dry-run=true";
/// Verbs after which the rest of the arguments are a command.
const RUNNING: &str = "exec run ssh shell new new-session send-keys";
/// No program has more nouns than this before its verb.
const NOUNS_MAX: usize = 7;

/// An argument that is no option, and so may be the verb.
struct Word<'a> {
    text: &'a str,
    /// Its place among the arguments.
    at: usize,
    /// It follows an option that the table lacks, whose value it may be.
    is_doubtful: bool,
    computed: bool,
}

/// `kafka-topics.sh` is `kafka-topics`.
fn find(name: &str) -> Option<&'static Service> {
    let name = name.trim_end_matches(".sh");
    SERVICES.iter().find(|service| among(service.names, name))
}

pub(super) fn is_service(name: &str) -> bool {
    find(name).is_some()
}

/// Whether the arguments ask only for a program's version, or for the help of a subcommand.
pub(super) fn asks_for_help(args: &[Arg]) -> bool {
    let Some((last, words)) = args.split_last() else { return false };
    let is_subcommand = |arg: &Arg| !arg.computed && !arg.is_option() && !among(RUNNING, &arg.text);
    last.text == "--help" && words.iter().all(is_subcommand)
        || words.is_empty() && among("--version -version", &last.text)
}

/// Whether the program's own options, those before any `--`, make this a dry run.
pub(super) fn is_dry_run(args: &[Arg], also: &str) -> bool {
    let is_own = |arg: &&Arg| arg.text != "--" && !among(RUNNING, &arg.text);
    let is_undone = |arg: &Arg| {
        arg.text == "--no-dry-run"
            || arg.text.starts_with("--dry-run=") && !among(DRY_RUNS, &arg.text)
    };
    args.iter().take_while(is_own).any(|arg| among(DRY_RUNS, &arg.text) || among(also, &arg.text))
        && !args.iter().any(|arg| arg.computed || is_undone(arg))
}

impl Judge {
    pub(super) fn service(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let service = find(name)?;
        let args = &call[1..];
        let words = words(service, args);
        let (effect, verb) = effect(service, name, &words);
        let options = Options::parse(args, "");
        let inner = words.iter().find(|word| among(RUNNING, word.text)).map(|word| word.at + 1);
        let inner = inner.filter(|_| effect >= Effect::Changes).map(|start| &args[start..]);
        // With a verb in doubt, a rule for this command would cover more than it seems to.
        let stem = verb.map(|verb| &call[..verb.at + 2]).and_then(arg::plain_stem);

        if asks_for_help(args) || is_dry_run(args, service.rehearses) {
            self.writes(call, "only shows what it would do");
        } else if let Some(why) = self.listed_destruction(name, args, &options) {
            self.destroys(call, why);
        } else if effect > Effect::Reveals && self.is_told_to_remove(args, &options, inner) {
            self.destroys(call, "is told to remove something");
        } else {
            let reveals = effect == Effect::Reads && shows_credential(args);
            self.acts(call, if reveals { Effect::Reveals } else { effect }, stem);
        }
        if words
            .iter()
            .take_while(|word| verb.is_none_or(|verb| word.at <= verb.at))
            .any(|word| word.computed && !word.is_doubtful)
        {
            self.opaque(&format!("what `{name}` is told to do is known only once it runs"));
        }
        inner.into_iter().for_each(|inner| self.commands_among(inner));
        let hosts = Options::parse(args, "--host --server --bootstrap-server");
        for (option, value) in &hosts.given {
            if let Some(host) =
                value.as_ref().filter(|_| among("--host --server --bootstrap-server", option))
            {
                self.contacts(call, host);
            }
        }
        self.contacts_urls(call);
        self.mentions(args);
        Some(())
    }

    /// Records a command that has this effect. "Always" keeps its `stem`.
    pub(super) fn acts(&mut self, call: &[Arg], effect: Effect, stem: Option<String>) {
        match effect {
            Effect::Local => self.changes(call, Cover::Yes, stem, "can change things"),
            Effect::Reads => self.changes(call, Cover::Yes, stem, "reads from a service"),
            Effect::Reveals => self.changes(call, Cover::Pattern, None, "can print a credential"),
            Effect::Changes => {
                let why = "can change things that neither the sandbox nor undo reaches";
                self.changes(call, Cover::Pattern, stem, why);
            }
            Effect::Irreversible => {
                self.destroys(call, "cannot be taken back, or has a broad impact");
            }
            Effect::Destroys => {
                self.destroys(call, "is told to remove or overwrite something");
            }
        }
    }

    fn is_told_to_remove(&self, args: &[Arg], options: &Options, inner: Option<&[Arg]>) -> bool {
        options.given.iter().any(|(option, _)| verbs::is_removing_option(option))
            || args.iter().any(|arg| verbs::has_deleting_sql(&arg.text) || arg.text == "DELETE")
            || inner.is_some_and(|inner| self.suggested_effect("", inner) >= Effect::Irreversible)
    }
}

fn shows_credential(args: &[Arg]) -> bool {
    args.iter().any(|arg| {
        let is_input = arg.is_option() && !arg.text.contains("show") && !arg.text.contains("with");
        arg.text == "--raw" || !is_input && verbs::names_credential(&arg.text)
    })
}

fn words<'a>(service: &Service, args: &'a [Arg]) -> Vec<Word<'a>> {
    let takes_value = |arg: &Arg| among(VALUED, &arg.text) || among(service.valued, &arg.text);
    let mut words = Vec::new();
    for (at, arg) in args.iter().enumerate().take_while(|(_, arg)| arg.text != "--") {
        let option =
            args[..at].last().filter(|before| before.is_option() && !before.text.contains('='));
        if service.grammar == Grammar::Options {
            if let Some(text) = arg.text.strip_prefix('-') {
                let text = text.trim_start_matches('-').split('=').next().unwrap_or(text);
                words.push(Word { text, at, is_doubtful: false, computed: arg.computed });
            }
        } else if !arg.is_option() && !option.is_some_and(takes_value) {
            let is_doubtful = option.is_some();
            words.push(Word { text: &arg.text, at, is_doubtful, computed: arg.computed });
        }
    }
    words
}

/// What the command does, and the word that says so.
fn effect<'a>(
    service: &Service,
    name: &str,
    words: &'a [Word<'a>],
) -> (Effect, Option<&'a Word<'a>>) {
    let meaning = |index: usize| {
        let before =
            words[..index].iter().rfind(|word| !word.is_doubtful).map_or(name, |word| word.text);
        meaning(service, before, words[index].text)
    };
    if service.grammar == Grammar::Options {
        let gravest = (0..words.len()).filter_map(meaning).max();
        let is_sure = |effect: &Effect| service.bare == Effect::Changes || *effect > service.bare;
        return (gravest.filter(is_sure).unwrap_or(service.bare), None);
    }
    // What holds unless a later word says otherwise.
    let mut so_far = None;
    let mut nouns = 0;
    for (index, word) in words.iter().enumerate() {
        let is_last = words[index + 1..].iter().all(|later| later.is_doubtful);
        let is_group = among(service.groups, word.text) && !is_last
            || service.grammar == Grammar::OneNoun && nouns == 0 && word.text != "help";
        let found = if is_group { None } else { meaning(index) };
        let is_noun = service.grammar == Grammar::NounFirst && !is_last;
        match found {
            Some(effect) if word.is_doubtful && effect <= Effect::Changes => {
                if so_far.is_none() && (nouns == 0 || service.grammar != Grammar::NounFirst) {
                    so_far = Some((effect, Some(word)));
                }
            }
            Some(Effect::Reads) if is_noun && verbs::may_be_noun(word.text) => {}
            // `fly apps` lists them, and `fly apps destroy` does not.
            Some(Effect::Reads) if is_noun && among(service.reads, word.text) => {}
            Some(effect) if is_noun && effect >= Effect::Reveals && effect != Effect::Destroys => {
                let is_settled = so_far.is_some_and(|(earlier, _)| earlier >= effect);
                so_far = if is_settled { so_far } else { Some((effect, Some(word))) };
            }
            Some(effect) => {
                // `gcloud run services list` reads, where `heroku restart list` does not.
                let holds = |(earlier, verb): &(Effect, Option<&Word<'_>>)| {
                    *earlier > effect && verb.is_some_and(|verb| !verbs::may_be_noun(verb.text))
                };
                return so_far.filter(holds).unwrap_or((effect, Some(word)));
            }
            None if is_group || word.is_doubtful || service.grammar == Grammar::NounFirst => {}
            None => return so_far.unwrap_or((Effect::Changes, Some(word))),
        }
        nouns += usize::from(!word.is_doubtful || is_group);
        if nouns > NOUNS_MAX {
            break;
        }
    }
    let unknown = if nouns == 0 { service.bare } else { service.bare.max(Effect::Changes) };
    so_far.unwrap_or((unknown, None))
}

/// What one word says. In `list-deployments` the first known verb counts, and in `apps:destroy`
/// or `config:get` the last part does.
fn meaning(service: &Service, before: &str, word: &str) -> Option<Effect> {
    if word.contains(['/', '.', '=', ' ']) {
        return None;
    }
    let mut parts = word.rsplit(':').filter(|part| !part.is_empty());
    let verb = parts.next()?;
    let before = parts.next().unwrap_or(before);
    let lists = [
        (service.destroys, Effect::Destroys),
        (service.irreversible, Effect::Irreversible),
        (service.changes, Effect::Changes),
        (service.reveals, Effect::Reveals),
        (service.reads, Effect::Reads),
        (service.local, Effect::Local),
    ];
    let listed = |word: &str| lists.iter().find(|(list, _)| among(list, word)).map(|row| row.1);
    let pieces = verbs::pieces(verb);
    let by_pieces = || {
        let of_piece = |piece: &String| {
            listed(piece).filter(|effect| *effect != Effect::Local).or(verbs::in_service(piece))
        };
        let at = pieces.iter().position(|piece| of_piece(piece).is_some())?;
        let effect = of_piece(&pieces[at])?;
        // A reading word inside a longer name, as in `access-list`, is a part of a noun.
        let is_leading = at == 0 || among("batch admin", &pieces[0]);
        let is_noun = verbs::may_be_noun(&pieces[at])
            && pieces.len() > 1
            && service.grammar == Grammar::NounFirst;
        if effect > Effect::Reads || is_leading && !is_noun {
            return Some(effect);
        }
        pieces[at..].iter().filter_map(of_piece).max().filter(|effect| *effect > Effect::Reads)
    };
    listed(&format!("{before}+{verb}")).or_else(|| listed(verb)).or_else(by_pieces)
}
