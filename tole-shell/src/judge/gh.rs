//! `gh`, by command and options.

use tole_core::{Cover, Risk};

use super::{
    arg::{self, Arg, Options},
    readers::mentions_environment,
    services::asks_for_help,
    state::Judge,
    table::among,
    verbs::Effect,
};

const GROUPS: &str = "cache codespace gist gpg-key issue label org pr project release repo ruleset \
    run search secret ssh-key status variable workflow";
const READING: &str = "checks diff list ls status view watch";
const DESTROYING: &str = "archive delete delete-asset field-delete item-delete remove";
/// Commands that cannot be taken back, and those beyond everyday work on issues and pull requests.
const IRREVERSIBLE: &str =
    "codespace+rebuild issue+transfer pr+merge release+create repo+rename secret+set";
const ADMINISTERING: &str = "gist+create gist+edit gpg-key+add release+edit release+upload repo+create \
    repo+deploy-key repo+edit repo+unarchive run+cancel ssh-key+add variable+set workflow+disable \
    workflow+run";
/// The same for the last word of an API path, and the words of the paths that are everyday work.
const IRREVERSIBLE_PATHS: &str = "deployments merge merges releases transfer";
const EVERYDAY_PATHS: &str = "comments contents discussions graphql issues labels markdown milestones \
    notifications pulls reactions";
const VALUED: &str = "-R --repo -b --body -t --title -F --body-file -q --jq --template -X --method \
    -f --field --raw-field --input -H --header --hostname --json --search -S --label -l -B --base \
    --notes --notes-file";
const VALUED_FOR_READING: &str = "-R --repo -q --jq -t --template --json --search -S";

impl Judge {
    pub(super) fn gh(&mut self, call: &[Arg]) {
        let words = Options::parse(&call[1..], "-R --repo");
        let group = words.operand(0);
        let verb = words.operand(1);
        if hides_verb(&call[1..]) {
            self.opaque("an option before the verb can make `gh` take another word for it");
        }
        let reads = among(GROUPS, group) && (among(READING, verb) || among("search status", group));
        // `-f` and `-l` take a value in some commands only.
        let valued = match group {
            "api" => VALUED,
            _ if reads => VALUED_FOR_READING,
            _ => {
                "-R --repo -b --body -t --title -F --body-file -T --template --notes --notes-file -B --base -H --head"
            }
        };
        let options = Options::parse(&call[1..], valued);
        // A body in quotes stays a body, whatever it turns out to be.
        let is_text = |arg: &Arg| {
            arg.source.starts_with('"')
                && options.values("-b --body --title --notes").any(|value| value == arg)
        };
        if call.iter().any(|arg| arg.computed && !is_text(arg)) {
            self.opaque("what `gh` is given is known only once it runs");
        }
        let shows_token = group == "auth" && (verb == "token" || options.has("-t --show-token"))
            || group == "config" && verb == "get"
            || options.values("-q --jq").any(|filter| mentions_environment(&filter.text));
        if shows_token {
            self.note(
                Risk::ReadOnly,
                Cover::Person,
                &self.subject(call),
                "it can print the GitHub token",
            );
        }
        let other_host = options.has("--hostname")
            || options
                .values("-R --repo")
                .chain(&options.operands)
                .any(|arg| names_other_host(&arg.text, group == "api"));
        if other_host {
            self.unsure(Risk::ReadOnly, "it sends a request to a host other than GitHub");
        }
        let uploads = options.values("-F --body-file --notes-file --input --field");
        for upload in uploads.filter(|file| file.text != "-") {
            match upload.text.split_once('=') {
                Some((_, value)) if group == "api" => value
                    .strip_prefix('@')
                    .into_iter()
                    .for_each(|path| self.read(&upload.with_text(path))),
                _ => self.read(upload),
            }
        }

        let is_help = call.len() == 1 || among("version help --version --help", &call[1].text);
        let is_help = is_help || among(GROUPS, group) && asks_for_help(&call[1..]);
        let command = format!("{group}+{verb}");
        if is_help {
            self.only_reads(call);
        } else if group == "api" {
            self.gh_api(call, &options);
        } else if among(DESTROYING, verb)
            || options.operands.iter().take(3).any(|word| word.text == "delete")
        {
            self.destroys(call, "deletes something on GitHub");
        } else if group == "pr" && among("merge close", verb) && options.has("-d --delete-branch")
            || options.has("--delete-last")
        {
            self.destroys(call, "deletes a branch or a comment");
        } else if among("sync checkout co", verb) && options.has("-f --force")
            || options.has("--clobber")
        {
            self.destroys(call, "overwrites what is there");
        } else if among(IRREVERSIBLE, &command) && !options.has_exactly("--draft --disable-auto")
            || among("gist+create repo+create", &command) && options.has("--public")
            || options.has("--visibility") && !reads
        {
            self.acts(call, Effect::Irreversible, None);
        } else if among(ADMINISTERING, &command) && options.operand(2) != "list"
            || group == "codespace" && !reads && !among("logs ssh", verb)
        {
            self.acts(call, Effect::Changes, arg::rule_stem(call));
            self.mentions(&options.operands[1..]);
        } else if reads && options.has_exactly("--web --log --log-failed")
            || reads && group != "run" && options.has("-w")
        {
            self.writes(call, "opens a browser or saves a log");
        } else if reads || group == "auth" && among("status token", verb) {
            self.only_reads(call);
        } else if among(GROUPS, group) && verb != "ssh" {
            self.writes(call, "changes something on GitHub or in the repository");
            self.mentions(&options.operands[1..]);
        } else {
            self.opaque(&format!("`gh {group}` can run other programs or change how gh works"));
        }
    }

    fn gh_api(&mut self, call: &[Arg], options: &Options) {
        let has_body = options.has("-f -F --field --raw-field --input");
        let method = options.values("-X --method").last().map(|method| method.text.to_uppercase());
        let method = method.unwrap_or_else(|| if has_body { "POST" } else { "GET" }.to_owned());
        let fields: Vec<_> = options
            .values("-f -F --field --raw-field -H --header")
            .map(|field| field.text.to_lowercase())
            .collect();
        let says = |words: &str| fields.iter().any(|field| field.contains(words));
        let path = options.operand(1).split('?').next().unwrap_or("");
        let path: Vec<_> = path.split('/').filter(|word| !word.is_empty()).collect();
        let is_graphql = options.operand(1).trim_matches('/') == "graphql";
        if method == "DELETE" || says("override: delete") || says("mutation") && says("delete") {
            self.destroys(call, "deletes something on GitHub");
        } else if says("force=true") || says("force: true") || says("force:true") {
            self.destroys(call, "can overwrite remote history");
        } else if options.has("--input") || is_graphql && says("query=@") || says("override") {
            self.opaque("the request that `gh api` sends is not in the command");
        } else if (among("GET HEAD", &method) || is_graphql)
            && !says("mutation")
            && !options.has("--cache")
        {
            self.only_reads(call);
        } else if path.last().is_some_and(|last| among(IRREVERSIBLE_PATHS, last))
            || is_graphql && (says("mergepullrequest") || says("automerge") || says("mergebranch"))
        {
            self.acts(call, Effect::Irreversible, None);
        } else if !path.iter().any(|word| among(EVERYDAY_PATHS, word)) {
            self.acts(call, Effect::Changes, None);
        } else {
            self.writes(call, &format!("sends a {method} request"));
        }
    }
}

/// Whether an option that may take a value stands before the group or its verb.
fn hides_verb(args: &[Arg]) -> bool {
    let is_odd = |options: &Options| {
        let known = |(name, _): &(String, _)| among("-R --repo", name);
        !options.operands.is_empty() && !options.given.iter().all(known)
    };
    let first = Options::leading(args, "-R --repo");
    let has_verbs = !among("api status", first.operand(0));
    let rest = first.operands.get(1..).unwrap_or_default();
    is_odd(&first) || has_verbs && is_odd(&Options::leading(rest, "-R --repo"))
}

/// A URL, or `HOST/OWNER/REPO`, that leads away from github.com.
fn names_other_host(text: &str, is_endpoint: bool) -> bool {
    let host = match text.split_once("://") {
        Some((_, rest)) => rest.split('/').next(),
        None if !is_endpoint && text.matches('/').count() == 2 => {
            text.split('/').next().filter(|host| host.trim_matches('.').contains('.'))
        }
        None => None,
    };
    host.is_some_and(|host| !among("github.com api.github.com", host))
}
