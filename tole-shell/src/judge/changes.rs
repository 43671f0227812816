//! The programs whose operands are files that they change or remove.

use std::{env, path::Path};

use tole_core::{Cover, Risk};

use super::{
    arg::{self, Arg, Options},
    state::{Judge, Kind},
    stream::Stream,
    table::among,
};
use crate::resolve::resolve;

const REMOVING: &str = "rm grm rmdir unlink shred srm wipe rimraf trash trash-put del";
/// Those that do no more to a file than `write_file` could.
const EDITING: &str = "touch mkdir tee";
const CHANGING_MODES: &str = "chmod chown chgrp";
/// Those whose last operand is the destination of the others.
const PLACING: &str = "cp mv ln install";

pub(super) fn removes_files(name: &str) -> bool {
    among(REMOVING, name) || among("truncate dd", name)
}

fn changes_files(name: &str) -> bool {
    removes_files(name) || [EDITING, CHANGING_MODES, PLACING].iter().any(|names| among(names, name))
}

impl Judge {
    pub(super) fn file_program(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let args = &call[1..];
        let options = Options::parse(args, "-m -t --mode --target-directory");
        match name {
            _ if !changes_files(name) => return None,
            _ if arg::texts(args) == "--help" => self.writes(call, "shows its help"),
            _ if among(REMOVING, name) => self.remove(name, call),
            "truncate" => {
                self.destroys(call, "cuts files short");
                Options::parse(args, "-s -r").operands.iter().for_each(|file| self.touch(file));
            }
            "dd" => self.dd(call),
            _ if among(EDITING, name) => self.edit(call, &options.operands, "changes files"),
            _ if among(PLACING, name) => self.place(name, call, &options),
            _ => {
                self.writes(call, "changes files");
                self.write_all(&options.operands[options.operands.len().min(1)..], call);
            }
        }
        Some(())
    }

    /// The command changes just these files, so a rule for the files covers it, as does its own.
    pub(super) fn edit(&mut self, call: &[Arg], files: &[Arg], why: &str) {
        let places: Vec<_> = files.iter().flat_map(|file| self.places(&file.text)).collect();
        let is_plain = self.prefix.is_empty()
            && call.iter().all(|arg| !arg.computed)
            && places.iter().all(|place| place.inside && !place.path.is_dir());
        self.write_all(files, call);
        if !is_plain || places.is_empty() {
            return self.writes(call, why);
        }
        let subject = self.subject(call);
        let rule = self.rule_for(call, arg::rule_stem(call));
        for place in places {
            self.made_bytes += subject.len();
            let file = place.write_part_with(Cover::Yes).of_tool("write_file");
            let part = self.command_part(&subject, Cover::Yes).or(file);
            let reason = format!("{} {why}", arg::quoted_name(call));
            self.add(Risk::Write, Cover::Yes, part, reason).rule = Some(rule.clone());
        }
    }

    fn write_all(&mut self, files: &[Arg], call: &[Arg]) {
        let who = arg::quoted_name(call);
        files.iter().filter(|file| !file.computed).for_each(|file| self.write(file, &who, false));
    }

    fn remove(&mut self, name: &str, call: &[Arg]) {
        let options = Options::parse(&call[1..], "");
        let named = options.operands.iter().filter(|file| !file.computed);
        let entries: Vec<_> = named.flat_map(|file| self.entries(file)).collect();
        entries.iter().for_each(|entry| self.record_written(entry));
        let is_plain = self.site.contained
            && among("rm unlink", name)
            && options.given.iter().all(|(option, _)| among("-f -v --force --verbose", option))
            && call.iter().all(|arg| !arg.computed)
            && !entries.is_empty()
            && entries.iter().all(|entry| entry.writing().0 == Cover::Yes && !entry.path.is_dir());
        let mut kind = Kind::Plain;
        if is_plain {
            self.write_all(&options.operands, call);
            let files = entries.into_iter().map(|entry| entry.path);
            let files = files.filter(|file| !self.created.contains(file)).collect();
            kind = Kind::Removal { command: self.subject(call), files };
        }
        self.destroys(call, "deletes files").kind = kind;
    }

    /// The name that it prints is random, so one that no file has stands in for it.
    pub(super) fn mktemp(&mut self, call: &[Arg]) -> Stream {
        self.writes(call, "makes a temporary file");
        let is_plain = call[1..].iter().all(|arg| arg.text == "-d") && self.prefix.is_empty();
        let path = resolve(&env::temp_dir()).join(format!("tmp.XXXXXXXXXX{}", self.steps));
        if !is_plain || !self.site.locate(&path).temporary {
            return Stream::Unknown;
        }
        self.created.insert(path.clone());
        Stream::Text(path.to_string_lossy().into_owned())
    }

    fn dd(&mut self, call: &[Arg]) {
        let output = call.iter().find_map(|arg| Some(arg.with_text(arg.text.strip_prefix("of=")?)));
        match output.filter(|file| file.text != "/dev/null") {
            Some(file) => {
                self.destroys(call, "overwrites a file or a disk");
                self.touch(&file);
            }
            None => {
                self.writes(call, "can change things");
                self.mentions(&call[1..]);
            }
        }
    }

    /// `cp`, `mv` and their like.
    fn place(&mut self, name: &str, call: &[Arg], options: &Options) {
        let mut sources = options.operands.clone();
        let destination = options.values("-t --target-directory").last().cloned();
        let destination = destination.or_else(|| sources.pop());
        if name == "cp" && options.operand(0) == "/dev/null" {
            self.destroys(call, "empties a file");
        } else if name == "mv" && call.iter().any(|arg| arg.text == "/dev/null") {
            self.destroys(call, "discards a file");
        } else {
            self.writes(call, "changes files");
        }
        if name == "mv" {
            self.write_all(&sources, call);
        }
        self.mentions(&sources);
        let Some(destination) = destination else { return };
        let is_folder = self.places(&destination.text).iter().all(|place| place.path.is_dir())
            && !options.has("-T --no-target-directory --parents");
        let inside = |source: &Arg| {
            let is_named = !source.computed && !source.text.ends_with("/.");
            let name = Path::new(&source.text).file_name().filter(|_| is_named)?;
            Some(destination.with_text(&format!("{}/{}", destination.text, name.display())))
        };
        let files: Option<Vec<_>> = sources.iter().map(inside).collect();
        let files = files.filter(|files| is_folder && !files.is_empty());
        self.write_all(&files.unwrap_or_else(|| vec![destination.clone()]), call);
    }
}
