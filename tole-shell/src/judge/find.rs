//! `find`, which lists, deletes, writes or runs, as its expression says.

use super::{
    arg::Arg,
    state::Judge,
    stream::{Listing, Stream},
    table::among,
    wrappers::filled,
};

const RUNS: &str = "-exec -execdir -ok -okdir";
const WRITES: &str = "-fprint -fprint0 -fprintf -fls";
/// Tests whose next word is a value, whatever it looks like.
const VALUED: &str = "-name -iname -path -ipath -wholename -regex -iregex -lname -printf -newer \
    -newermt -mtime -mmin -size -user -group -perm -type";

impl Judge {
    pub(super) fn find(&mut self, call: &[Arg]) -> Stream {
        let skipped = call[1..].iter().take_while(|arg| among("-H -L -P -E -x", &arg.text)).count();
        let args = &call[1 + skipped..];
        let starts = |arg: &Arg| arg.is_option() || among("( !", &arg.text);
        let (roots, expression) = args.split_at(args.iter().position(starts).unwrap_or(args.len()));
        let here = [Arg::literal(".")];
        let roots = if roots.is_empty() { &here[..] } else { roots };
        roots.iter().for_each(|root| self.look_at(root));
        let mut listing = self.listing(roots);
        listing.names_links = true;
        listing.follow_links = call.iter().any(|arg| among("-L -follow", &arg.text));
        // A value in quotes stays one word, so it cannot turn into an action.
        let is_value =
            |at: usize| among(VALUED, &call[at - 1].text) && call[at].source.starts_with('"');
        if (1..call.len()).any(|at| call[at].computed && !is_value(at)) {
            self.opaque("its `find` expression is known only once it runs");
        }

        let mut at = 0;
        let mut lists = true;
        while let Some(arg) = expression.get(at) {
            let rest = &expression[at + 1..];
            match &*arg.text {
                "-delete" => {
                    self.destroys(call, "deletes what it finds");
                    let reached = Listing { names: names(&expression[..at]), ..listing.clone() };
                    self.names(&Stream::Files(reached)).iter().for_each(|file| self.touch(file));
                }
                "-files0-from" | "-f" => self.opaque("`find` takes its folders from elsewhere"),
                "-printf" | "-ls" => lists = false,
                action if among(WRITES, action) => {
                    self.writes(call, "writes a list to a file");
                    rest.iter().take(1).for_each(|file| self.write(file, "`find`", true));
                }
                action if among(RUNS, action) => {
                    let ends = |end: usize| {
                        rest[end].text == ";"
                            || rest[end].text == "+" && end > 0 && rest[end - 1].text == "{}"
                    };
                    let length = (0..rest.len()).find(|end| ends(*end)).unwrap_or(rest.len());
                    if action.ends_with("dir") {
                        self.opaque("`find` runs a command in every folder");
                    }
                    let reached = Listing { names: names(&expression[..at]), ..listing.clone() };
                    self.made_bytes += size_of_val(rest);
                    let files = self.names(&Stream::Files(reached));
                    self.subshell(|judge| judge.call(&filled(&rest[..length], "{}", &files)));
                    at += length;
                    lists = false;
                }
                _ => {}
            }
            at += 1;
        }
        self.only_reads(call);
        let before_print = expression.iter().position(|arg| arg.text.starts_with("-print"));
        listing.names = names(&expression[..before_print.unwrap_or(expression.len())]);
        if lists { Stream::Files(listing) } else { Stream::Unknown }
    }
}

/// Patterns, one of which matches the name of each file that passes these tests. There are none
/// unless every alternative tests the name.
fn names(tests: &[Arg]) -> Vec<String> {
    let negates = |arg: &Arg| among("! -not", &arg.text);
    let unclear = tests.iter().any(|arg| arg.computed || arg.text == ",")
        || tests.windows(2).any(|pair| negates(&pair[0]) && pair[1].text == "(");
    let of_alternative = |tests: &[Arg]| {
        let is_name = |at: &usize| {
            among("-name -iname", &tests[*at].text) && !tests[..*at].last().is_some_and(negates)
        };
        let patterns = (0..tests.len()).filter(is_name).filter_map(|at| tests.get(at + 1));
        Some(patterns.map(|arg| arg.text.clone()).collect::<Vec<_>>())
            .filter(|names| !names.is_empty())
    };
    let each = tests.split(|arg| among("-o -or", &arg.text)).map(of_alternative);
    each.collect::<Option<Vec<_>>>().filter(|_| !unclear).unwrap_or_default().concat()
}
