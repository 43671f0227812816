//! The files that a command names.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use tole_core::{Cover, Part, Risk, Rule};

use super::{
    arg::Arg,
    state::{Finding, Judge, Kind},
    table::among,
};
use crate::{Located, resolve::resolve};

const STREAMS: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/fd/0 /dev/fd/1 /dev/fd/2";
const SOURCES: &str = "/dev/zero /dev/random /dev/urandom";
const DISKS: [&str; 9] = ["disk", "hd", "mapper/", "md", "mmcblk", "nvme", "sd", "vd", "xvd"];
const FOLDERS_MAX: usize = 16;

impl Judge {
    /// The current folder, if there is only one that it can be.
    pub(super) fn folder(&self) -> Option<&Path> {
        self.state.folders.first().filter(|_| self.state.folders.len() == 1).map(PathBuf::as_path)
    }

    /// Every place that a path may lead to.
    pub(super) fn places(&self, path: &str) -> Vec<Located> {
        if among(STREAMS, path) || among(SOURCES, path) {
            return Vec::new();
        }
        self.state.folders.iter().map(|folder| self.site.locate(&folder.join(path))).collect()
    }

    pub(super) fn exists(&self, arg: &Arg) -> bool {
        self.state.folders.iter().any(|folder| folder.join(&arg.text).symlink_metadata().is_ok())
    }

    pub(super) fn holds_data(&self, arg: &Arg) -> bool {
        let has_bytes = |place: &Located| place.path.metadata().is_ok_and(|file| file.len() > 0);
        arg.computed || self.places(&arg.text).iter().any(has_bytes)
    }

    /// The command shows what is in this file.
    pub(super) fn read(&mut self, arg: &Arg) {
        if arg.computed {
            self.unsure(Risk::ReadOnly, "it reads a file whose name is known only once it runs");
        } else {
            for place in self.places(&arg.text) {
                if arg.is_spelled_out() {
                    self.read_place(&place, "");
                } else {
                    self.pass_over(&place, "");
                }
            }
        }
    }

    /// The command shows only this file's name, size and the like.
    pub(super) fn look_at(&mut self, arg: &Arg) {
        if arg.computed {
            return self.read(arg);
        }
        for place in self.places(&arg.text) {
            self.read_place(&Located { secret: false, ..place }, "");
        }
    }

    /// The command shows what is in this file, which it names.
    pub(super) fn read_place(&mut self, place: &Located, how: &str) -> &mut Finding {
        let (cover, reason) = place.reading();
        let cover = if cover == Cover::Free { Cover::Alias } else { cover };
        let part = Part::path(&place.subject, cover).of_tool("read_file");
        let finding = self.add(Risk::ReadOnly, cover, part, format!("{how}{reason}"));
        finding.rule = (cover > Cover::Alias).then(|| Rule::exact("read_file", &place.subject));
        if place.secret || place.protected && !place.public {
            finding.kind = Kind::NamedSecret(place.path.clone());
        }
        finding
    }

    /// The same for a file that it does not name. If that is a secret, no rule is offered for it.
    pub(super) fn reach(&mut self, place: &Located, how: &str) -> &mut Finding {
        let finding = self.read_place(place, how);
        if place.secret || place.protected && !place.public {
            finding.rule = None;
        }
        finding
    }

    /// The same for a file that it opens on disk, where the sandbox may be able to hide a secret.
    pub(super) fn pass_over(&mut self, place: &Located, how: &str) {
        let is_open = Located { secret: false, ..place.clone() }.reading().0 == Cover::Free;
        if place.secret && is_open {
            self.alias(Part::path(&place.subject, Cover::Alias).of_tool("read_file"));
            self.reach(place, how).kind = Kind::PassedSecret(place.path.clone());
        } else {
            self.reach(place, how);
        }
    }

    /// `who` writes this file. With `on_its_own`, a rule for the command does not cover that.
    pub(super) fn write(&mut self, arg: &Arg, who: &str, on_its_own: bool) {
        if arg.computed {
            return self.opaque("it writes a file whose name is known only once it runs");
        }
        for place in self.places(&arg.text) {
            let device = place.subject.strip_prefix("/dev/").unwrap_or("");
            if DISKS.iter().any(|disk| device.starts_with(disk)) {
                let reason = format!("{who} overwrites the disk {}", place.subject);
                self.note(Risk::Destructive, Cover::Person, &self.line.clone(), &reason);
            }
            if on_its_own && place.path.symlink_metadata().is_err() {
                self.created.insert(place.path.clone());
            }
            self.record_written(&place);
            self.write_place(&place, who, on_its_own);
            let listed = self.listed.get(&place.path).into_iter().flatten();
            let mut in_git = listed.filter(|file| file.iter().any(|name| name == ".git"));
            if let Some(file) = in_git.next().map(|file| self.site.locate(file)) {
                self.write_place(&file, who, on_its_own);
            }
        }
    }

    fn write_place(&mut self, place: &Located, who: &str, on_its_own: bool) {
        let place = Located {
            // Unlike a file tool, a command puts no old content into the record.
            secret: place.secret && place.path.exists(),
            temporary: place.temporary && !self.site.is_temporary_root(&place.path),
            ..place.clone()
        };
        let (cover, reason) = place.writing();
        let cover = if cover == Cover::Yes && !on_its_own { Cover::Alias } else { cover };
        let part = place.write_part_with(cover).of_tool("write_file");
        let finding = self.add(Risk::Write, cover, part, format!("{who} {reason}"));
        finding.rule = (cover > Cover::Alias).then(|| Rule::exact("write_file", &place.subject));
        if place.secret {
            finding.kind = Kind::NamedSecret(place.path);
        }
    }

    /// A Destructive command overwrites or removes this path, so a snapshot should keep it.
    pub(super) fn touch(&mut self, arg: &Arg) {
        if !arg.computed {
            self.places(&arg.text).iter().for_each(|place| self.record_written(place));
        }
    }

    /// The entries that removing this path removes: a link itself, and not where it leads.
    pub(super) fn entries(&self, arg: &Arg) -> Vec<Located> {
        let path = Path::new(&arg.text);
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return self.places(&arg.text);
        };
        let entry = |current: &PathBuf| {
            let folder = self.site.locate(&current.join(folder));
            let path = folder.path.join(name);
            if path.is_symlink() && !arg.text.ends_with('/') {
                Located { path, ..folder }
            } else {
                self.site.locate(&path)
            }
        };
        self.state.folders.iter().map(entry).collect()
    }

    pub(super) fn record_written(&mut self, place: &Located) {
        if let Some(files) = self.listed.get(&place.path) {
            let is_kept = place.inside || place.temporary;
            self.written.extend(files.iter().filter(|_| is_kept).cloned());
        } else if place.inside || place.temporary && !self.site.is_temporary_root(&place.path) {
            self.written.insert(place.path.clone());
        }
    }

    /// A program that tole does not know may read any file that its arguments name, also in the
    /// forms `--option=FILE` and `@FILE`.
    pub(super) fn mentions(&mut self, args: &[Arg]) {
        for arg in args.iter().filter(|arg| !arg.computed) {
            let tails =
                ["=", "@", "file://"].map(|mark| arg.text.split_once(mark).map(|(_, tail)| tail));
            for path in
                tails.into_iter().flatten().chain([&*arg.text]).filter(|path| !path.is_empty())
            {
                for place in self.places(path) {
                    if place.path.exists()
                        && (place.secret || place.protected || !is_common(&place.path))
                    {
                        // A rule for the command must not open its secrets to every other.
                        self.reach(&place, "");
                    }
                }
            }
        }
    }

    pub(super) fn change_folder(&mut self, target: &Arg) {
        if target.computed || target.text == "-" || self.state.folders.len() > FOLDERS_MAX {
            self.unsure(Risk::ReadOnly, "it moves to a folder that is known only once it runs");
            return;
        }
        self.look_at(target);
        self.state.entered.clear();
        for folder in std::mem::take(&mut self.state.folders) {
            // The shell takes `..` as text, where other programs follow the links before it.
            let path = folder.join(&target.text);
            let logical = without_dots(&path);
            let physical = resolve(&path);
            if !path.is_dir() {
                self.state.folders.insert(folder);
            }
            if resolve(&logical) != physical {
                self.state.entered.insert(physical);
            }
            self.state.entered.insert(logical);
        }
        self.state.folders.extend(self.state.entered.iter().cloned());
    }
}

/// What builds are commonly pointed at, and holds nothing of the user's.
fn is_common(path: &Path) -> bool {
    let system = ["/bin", "/lib", "/opt", "/usr"].iter().any(|folder| path.starts_with(folder));
    system || path == Path::new("/") || path == resolve(&env::temp_dir())
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}
