//! `sed` and `awk`, which are readers as long as their scripts only print.

use std::str::Chars;

use super::{
    arg::{Arg, Options},
    state::Judge,
    table::among,
};

impl Judge {
    pub(super) fn text_script(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let valued = match name {
            "sed" | "gsed" => "-e -f -l --expression --file",
            "awk" | "gawk" | "mawk" | "nawk" => "-F -v -f -e --assign --field-separator --file",
            _ => return None,
        };
        let is_sed = name.ends_with("sed");
        // What follows `-i` in the same word is a suffix for backups, not more options.
        let is_in_place = |arg: &Arg| is_sed && arg.text.starts_with("-i");
        let args = call[1..]
            .iter()
            .map(|arg| if is_in_place(arg) { arg.with_text("-i") } else { arg.clone() });
        let args: Vec<_> = args.filter(|arg| !arg.text.is_empty() || arg.computed).collect();
        let options = Options::parse(&args, valued);
        let mut files = options.operands.iter();
        let mut scripts: Vec<_> = options.values("-e --expression --source").collect();
        if scripts.is_empty() && !options.has("-f --file") {
            scripts.extend(files.next());
        }
        let plain = options.given.iter().all(|(option, _)| is_sed || among(valued, option));
        let script = scripts.iter().map(|script| &*script.text).collect::<Vec<_>>().join("\n");
        let mut inserted = Vec::new();
        let only_prints =
            if is_sed { sed_only_prints(&script, &mut inserted) } else { awk_only_prints(&script) };
        inserted.iter().for_each(|file| self.read(file));
        if !plain || call.iter().any(|arg| arg.computed) || !only_prints {
            self.opaque(&format!("its `{name}` script may write files or run commands"));
        }
        files.clone().for_each(|file| self.read(file));
        if options.has("-i -I --in-place") {
            let files: Vec<_> = files.cloned().collect();
            // A suffix for backups, or a script in a file, can write more than the files named.
            let writes_more = options.has("-f --file -I")
                || options.values("--in-place").next().is_some()
                || call.iter().any(|arg| {
                    arg.is_option()
                        && arg.text.contains('i')
                        && !among("-i -Ei -ri --in-place", &arg.text)
                });
            if writes_more {
                self.writes(call, "edits files in place");
            }
            self.edit(call, &files, "edits files in place");
        } else if let Some(file) = options.values("-f --file").next() {
            self.script_file(call, Some(file));
        } else {
            self.only_reads(call);
        }
        Some(())
    }
}

/// Whether a script has none of the commands that write or run: `w`, `e` and their kin. The files
/// that it inserts with `r` are added to `inserted`.
fn sed_only_prints(script: &str, inserted: &mut Vec<Arg>) -> bool {
    let mut rest = script.chars();
    while let Some(command) = rest.next() {
        let understood = match command {
            '/' => skip_pattern(&mut rest, '/', true),
            's' | 'y' => rest.next().is_some_and(|mark| {
                let replaces = mark != '\\'
                    && skip_pattern(&mut rest, mark, command == 's')
                    && skip_pattern(&mut rest, mark, false);
                rest = rest
                    .as_str()
                    .trim_start_matches(|c: char| c.is_ascii_digit() || "gpiImM".contains(c))
                    .chars();
                replaces
            }),
            'a' | 'i' | 'c' | '#' => {
                // A backslash continues text on the next line, but not a comment.
                while let Some(c) = rest.next().filter(|c| *c != '\n') {
                    if c == '\\' && command != '#' {
                        rest.next();
                    }
                }
                true
            }
            'r' => {
                let (file, after) = rest.as_str().split_once('\n').unwrap_or((rest.as_str(), ""));
                inserted.push(Arg::literal(file.trim_start()));
                rest = after.chars();
                true
            }
            '\\' => rest.next().is_some_and(|mark| skip_pattern(&mut rest, mark, true)),
            ':' | 'b' | 't' | 'T' => {
                rest = rest
                    .as_str()
                    .trim_start_matches(' ')
                    .trim_start_matches(char::is_alphanumeric)
                    .chars();
                true
            }
            _ => {
                command.is_ascii_digit()
                    || command.is_whitespace()
                    || "$,~+!;{}=IMpPdDnNgGhHxlqQz".contains(command)
            }
        };
        if !understood {
            return false;
        }
    }
    true
}

/// Moves past the closing `mark`. Versions of `sed` disagree about a mark between brackets.
fn skip_pattern(rest: &mut Chars<'_>, mark: char, has_brackets: bool) -> bool {
    let start = rest.as_str();
    while let Some(c) = rest.next() {
        if c == '\\' {
            rest.next();
        } else if c == mark {
            let pattern =
                start[..start.len() - rest.as_str().len()].replace(r"\\", "").replace(r"\[", "");
            let pattern = pattern.replace("[]", "[").replace("[^]", "[");
            return !has_brackets || pattern.matches('[').count() <= pattern.matches(']').count();
        }
    }
    false
}

fn awk_only_prints(script: &str) -> bool {
    if ["system", "getline", "ENVIRON", "ARGV", "SYMTAB", "@", "\\\n"]
        .iter()
        .any(|word| script.contains(word))
    {
        return false;
    }
    // Strings can be told from code unless a pattern or a comment may hold a quote.
    let before_last_slash = script.rsplit_once('/').map_or("", |(before, _)| before);
    let between_slashes = before_last_slash.split_once('/').map_or("", |(_, between)| between);
    let may_mislead =
        between_slashes.contains('"') || script.contains("\\\"") || script.contains('#');
    let code = if may_mislead { script.to_owned() } else { script.split('"').step_by(2).collect() };
    let after_print = code.split_once("print").map_or("", |(_, after)| after);
    !after_print.replace("||", "").contains(['>', '|'])
}
