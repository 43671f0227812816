//! `sed` and `awk`, which are readers as long as their scripts only print.

use std::str::Chars;

use super::{Arg, Judge, arg::Options};

impl Judge {
    pub(super) fn text_script(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let (valued, only_prints): (_, fn(&str) -> bool) = match name {
            "sed" | "gsed" => ("-e -f -l --expression --file", sed_only_prints),
            "awk" | "gawk" | "mawk" | "nawk" => {
                ("-F -v -f -e --assign --field-separator --file", awk_only_prints)
            }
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
        let plain = options.given.iter().all(|(option, _)| is_sed || super::among(valued, option));
        let script = scripts.iter().map(|script| &*script.text).collect::<Vec<_>>().join("\n");
        if !plain || call.iter().any(|arg| arg.computed) || !only_prints(&script) {
            self.opaque(&format!("its `{name}` script may write files or run commands"));
        }
        files.clone().for_each(|file| self.read(file));
        if options.has("-i -I --in-place") {
            self.writes(call, "edits files in place");
            files.for_each(|file| self.write(file, &format!("`{name}`"), false));
        } else if let Some(file) = options.values("-f --file").next() {
            self.script_file(call, Some(file));
        } else {
            self.only_reads(call);
        }
        Some(())
    }
}

/// Whether a script has none of the commands that read, write or run: `r`, `w`, `e` and their kin.
fn sed_only_prints(script: &str) -> bool {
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
                // Where a backslash continues the text, the next line is judged as if it were code.
                rest.find(|c| *c == '\n');
                true
            }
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
