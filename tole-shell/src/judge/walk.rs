//! The files that a search reaches, to find out whether a secret is among them.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use ignore::{WalkBuilder, overrides::OverrideBuilder, types::TypesBuilder};
use tole_core::{Cover, Part, Risk};

use super::{
    arg::Arg,
    state::{Judge, TIME_MAX},
    stream::{Listing, Stream},
};
use crate::{boundary::Located, secret::is_secret};

const ENTRIES_MAX: usize = 500_000;
/// What an entry counts for among the text that a line makes, so that many searches add up.
const ENTRY_BYTES: usize = 8;
const NOTABLE_MAX: usize = 1000;

impl Judge {
    pub(super) fn listing(&self, roots: &[Arg]) -> Listing {
        let folders = self.state.folders.iter();
        let roots = folders.flat_map(|folder| roots.iter().map(|root| folder.join(&root.text)));
        Listing { roots: roots.collect(), ..Listing::default() }
    }

    /// The command shows what is in all these files.
    pub(super) fn read_all(&mut self, listing: &Listing) {
        let Some(notable) = self.notable(listing) else {
            self.unsure(Risk::ReadOnly, "it searches too many files to check them for secrets");
            return;
        };
        for place in notable.iter().map(|path| self.site.locate(path)).collect::<Vec<_>>() {
            if place.reading().0 > Cover::Free {
                if listing.tracked {
                    // Git can show a tracked file from its own store, where nothing hides it.
                    self.reach(&place, "the search ");
                } else {
                    self.pass_over(&place, "the search ");
                }
            }
        }
    }

    /// Arguments that stand for the names in a stream: its roots, and each file that needs a look.
    pub(super) fn names(&mut self, stream: &Stream) -> Vec<Arg> {
        let unknown = vec![Arg::unwritten("", true)];
        let Stream::Files(listing) = stream else { return unknown };
        let Some(notable) = self.notable(listing) else { return unknown };
        let mut names = Vec::new();
        for path in listing.roots.iter().chain(&notable) {
            let inside = path.strip_prefix(&self.site.workspace).unwrap_or(path);
            let Some(text) = inside.to_str().filter(|text| !text.contains(UNQUOTABLE)) else {
                return unknown;
            };
            names.push(Arg::unwritten(&path.to_string_lossy(), false));
            // The shell and `xargs` split a name at its spaces, and a piece may pass for an option.
            if is_awkward(text) {
                let pieces = text.split_whitespace().map(|piece| piece.trim_start_matches("./"));
                names.extend(pieces.map(|piece| Arg::unwritten(piece, false)));
            }
        }
        names
    }

    /// The files that are secret, protected, links or awkwardly named. `None` if there is no telling.
    fn notable(&mut self, listing: &Listing) -> Option<Vec<PathBuf>> {
        let mut notable = Vec::new();
        let mut entries_left = ENTRIES_MAX;
        for root in &listing.roots {
            let place = self.site.locate(root);
            // Any other root has been asked about as a whole.
            if !(place.inside || place.public || place.temporary) || !place.path.is_dir() {
                continue;
            }
            let mut files = Vec::new();
            let tracked = if listing.tracked { self.tracked(&place.path)? } else { Vec::new() };
            let tracked = tracked.into_iter().map(|path| (path.is_symlink(), path));
            let walked = if listing.tracked { None } else { Some(walk(listing, &place.path)?) };
            for (is_link, path) in tracked.chain(walked.into_iter().flatten()) {
                entries_left =
                    entries_left.checked_sub(1).filter(|_| self.began.elapsed() < TIME_MAX)?;
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let wanted = listing.names.is_empty()
                    || listing.names.iter().any(|glob| may_match(glob, &name));
                if !wanted || listing.skipped_files.iter().any(|glob| must_match(glob, &name)) {
                    continue;
                }
                // A deny rule for a file holds against a search that reaches it.
                let subject = path.strip_prefix(&self.site.workspace).unwrap_or(&path);
                self.made_bytes += ENTRY_BYTES;
                self.alias(
                    Part::path(subject.to_string_lossy(), Cover::Alias).of_tool("read_file"),
                );
                let below = path.strip_prefix(&place.path).unwrap_or(&path).to_string_lossy();
                let is_notable = if is_link {
                    listing.follow_links || listing.names_links
                } else {
                    is_secret(&path)
                        || self.site.is_protected(&path)
                        || self.is_private(&path, &place)
                };
                if is_notable || listing.names_links && is_awkward(&below) {
                    notable.push(path.clone());
                }
                files.push(path);
            }
            if listing.names_links {
                self.listed.entry(place.path).or_default().extend(files);
            }
        }
        (notable.len() <= NOTABLE_MAX).then_some(notable)
    }

    /// Whether a file takes more to read than the folder outside the workspace that it was found in.
    fn is_private(&self, file: &Path, root: &Located) -> bool {
        !root.inside && self.site.locate(file).reading().0 > root.reading().0
    }
}

const UNQUOTABLE: [char; 6] = ['\'', '"', '\\', '*', '?', '\u{FFFD}'];

fn is_awkward(path: &str) -> bool {
    path.starts_with('-') || path.contains(char::is_whitespace) || path.contains(UNQUOTABLE)
}

/// Every entry but the plain folders, and whether it is a link.
fn walk(listing: &Listing, root: &Path) -> Option<impl Iterator<Item = (bool, PathBuf)> + use<>> {
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(listing.skip_ignored).hidden(listing.skip_hidden);
    walker.follow_links(listing.follow_links).max_depth(listing.depth_max);
    if listing.skip_ignored {
        walker.add_custom_ignore_filename(".rgignore");
    }
    let mut globs = OverrideBuilder::new(root);
    listing.globs.iter().try_for_each(|glob| globs.add(glob).map(drop)).ok()?;
    walker.overrides(globs.build().ok()?);
    if !listing.types.is_empty() {
        let mut types = TypesBuilder::new();
        listing.types.iter().fold(types.add_defaults(), |types, name| types.select(name));
        walker.types(types.build().ok()?);
    }
    let skipped = listing.skipped_folders.clone();
    walker.filter_entry(move |entry| {
        let name = entry.file_name().to_string_lossy();
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !(is_folder && skipped.iter().any(|glob| must_match(glob, &name)))
    });
    Some(walker.build().flatten().filter_map(|entry| {
        let is_link = entry.path_is_symlink();
        let is_folder = entry.file_type()?.is_dir();
        (is_link || !is_folder).then(|| (is_link, entry.into_path()))
    }))
}

/// Programs differ on the finer points of patterns, so each doubt goes to the cautious side.
fn may_match(glob: &str, name: &str) -> bool {
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    glob.contains(['[', '\\', '/'])
        || Pattern::new(glob).map_or(true, |glob| glob.matches_with(name, any_case))
}

fn must_match(glob: &str, name: &str) -> bool {
    !glob.contains(['[', '\\']) && Pattern::new(glob).is_ok_and(|glob| glob.matches(name))
}
