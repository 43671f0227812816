//! Holding a turn's changes against the files as they are now.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use tole_core::Facts;

use super::{
    copies::Copies,
    history::{Found, Way},
    report::{SpareCause, UndoError},
};
use crate::{
    files::disk,
    snapshot::{
        changeset::{Changeset, Node, Step},
        name,
        stat::Stat,
        store::{children, resolve},
    },
};

/// The net effect of a turn, in the workspace in force.
#[derive(Clone, Debug)]
pub(super) struct Net {
    pub(super) changeset: Changeset,
    /// For each step, how the path came to that.
    pub(super) routes: Vec<Route>,
}

/// The changes of one turn to one path, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    hops: Vec<Hop>,
    pub(super) only_by_file_tools: bool,
}

#[derive(Clone, Copy, Debug)]
struct Hop {
    before: Option<Node>,
    after: Option<Node>,
    certain: bool,
}

/// What is to be done about one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is to go from this to its target.
    Change(Option<Node>),
    /// It is at its target already, as after an undo that a crash interrupted.
    Done,
    Spare(SpareCause),
}

impl Net {
    pub(super) fn of(found: &Found, copies: Copies<'_>) -> Result<Self, UndoError> {
        let mut changeset = Changeset::default();
        let mut paths = BTreeMap::<&str, (Step, Route)>::new();
        for call in &found.calls {
            if !call.changeset.workspace.is_empty() {
                changeset.workspace.clone_from(&call.changeset.workspace);
            }
            changeset.git_folders.extend(call.changeset.git_folders.iter().cloned());
            changeset.compared_ns = changeset.compared_ns.max(call.changeset.compared_ns);
            for step in &call.changeset.steps {
                let first = || (step.clone(), Route { hops: Vec::new(), only_by_file_tools: true });
                let (net, route) = paths.entry(&step.path).or_insert_with(first);
                net.after = step.after;
                net.changed_later |= step.changed_later;
                net.holds_secret |= step.holds_secret;
                route.only_by_file_tools &= call.by_file_tool;
                route.hops.push(Hop {
                    before: step.before,
                    after: step.after,
                    certain: call.certain,
                });
            }
        }
        paths
            .retain(|_, (step, _)| step.before != step.after || step.before == Some(Node::Unknown));
        let routes;
        (changeset.steps, routes) = paths.into_values().unzip();
        let mut net = Self { changeset, routes };
        if let Some(workspace) = Facts::of(copies.record.head())?.workspace {
            let now = resolve(Path::new(&workspace));
            if !net.move_to(&now) {
                return Err(UndoError::OtherWorkspace {
                    turn: found.turn.clone(),
                    then: name::decode(&net.changeset.workspace).into_owned(),
                    now: name::decode(&now).into_owned(),
                });
            }
        }
        Ok(net)
    }

    /// Makes the changes those of the workspace `now`, if they lie in it or it is a copy of theirs.
    fn move_to(&mut self, now: &str) -> bool {
        let then = &self.changeset.workspace;
        let is_left_behind = |path: &str| {
            !then.is_empty()
                && name::below(then, path).is_some()
                && name::below(now, path).is_none()
        };
        if self.changeset.steps.iter().any(|step| is_left_behind(&step.path)) {
            let moved = |path: &String| match name::below(then, path) {
                Some("") => now.to_owned(),
                Some(rest) => name::join(now, rest),
                None => path.clone(),
            };
            // That a file is missing in both shows nothing, unless the old folder is gone.
            let mut is_copy = !name::decode(then).exists();
            for step in self.changeset.steps.iter().filter(|step| !step.is_of_folder()) {
                let found = Node::at(&name::decode(&moved(&step.path)));
                if !same_content(found, step.after) && !same_content(found, step.before) {
                    return false;
                }
                is_copy |= found.is_some();
            }
            if !is_copy {
                return false;
            }
            let git_folders = self.changeset.git_folders.iter().map(moved).collect();
            let steps = self.changeset.steps.iter().zip(self.routes.drain(..));
            let steps = steps
                .map(|(step, route)| (Step { path: moved(&step.path), ..step.clone() }, route));
            let mut steps = Vec::from_iter(steps);
            steps.sort_by(|a, b| a.0.path.cmp(&b.0.path));
            (self.changeset.steps, self.routes) = steps.into_iter().unzip();
            self.changeset.git_folders = git_folders;
        }
        now.clone_into(&mut self.changeset.workspace);
        true
    }

    /// What a step's path is to become.
    pub(super) fn target(&self, step: usize, way: Way) -> Option<Node> {
        let step = &self.changeset.steps[step];
        if way == Way::Undo { step.before } else { step.after }
    }

    /// A verdict for each step. Those that are `spared` already stay so.
    pub(super) fn judge(&self, way: Way, copies: Copies<'_>, spared: &[Verdict]) -> Vec<Verdict> {
        let steps = &self.changeset.steps;
        let numbers: HashMap<PathBuf, usize> =
            steps.iter().map(|step| name::decode(&step.path).into_owned()).zip(0..).collect();
        let mut verdicts: Vec<Verdict> = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            let path = name::decode(&step.path);
            // A link or a file above the path would send the write elsewhere, unless it goes first.
            let goes_first = |obstacle: &Path| {
                let verdict = numbers.get(obstacle).and_then(|number| verdicts.get(*number));
                matches!(verdict, Some(Verdict::Change(_)))
            };
            let verdict = match (spared.get(number), disk::obstacle(&path)) {
                (Some(spared @ Verdict::Spare(_)), _) => *spared,
                (_, None) => self.judge_step(number, Node::at(&path), way, copies),
                (_, Some(_)) if self.target(number, way).is_none() => Verdict::Done,
                (_, Some(obstacle)) if goes_first(obstacle) => {
                    self.judge_step(number, None, way, copies)
                }
                (_, Some(_)) => Verdict::Spare(SpareCause::ChangedSince),
            };
            verdicts.push(verdict);
        }
        self.keep_repositories_whole(&mut verdicts);
        // A folder can go only if all that it holds goes too.
        for (number, step) in steps.iter().enumerate().rev() {
            let goes = |child: PathBuf| {
                let verdict = numbers.get(&child).map(|child| verdicts[*child]);
                matches!(verdict, Some(Verdict::Change(_))) || disk::is_aside(&child)
            };
            if matches!(verdicts[number], Verdict::Change(Some(Node::Folder { .. })))
                && !self.target(number, way).is_some_and(Node::is_folder)
                && !children(&name::decode(&step.path)).all(goes)
            {
                verdicts[number] = Verdict::Spare(SpareCause::ChangedSince);
            }
        }
        verdicts
    }

    /// A file is put back only if the turn's changes alone lead from its target to its present state.
    fn judge_step(
        &self,
        number: usize,
        now: Option<Node>,
        way: Way,
        copies: Copies<'_>,
    ) -> Verdict {
        let step = &self.changeset.steps[number];
        let target = self.target(number, way);
        let modes = step.before.and_then(Node::mode).zip(step.after.and_then(Node::mode));
        let changes_mode = modes.is_some_and(|(before, after)| before != after);
        let has_mode_of = |node: Option<Node>| {
            !changes_mode || now.and_then(Node::mode) == node.and_then(Node::mode)
        };
        if target == Some(Node::Unknown) {
            return Verdict::Spare(SpareCause::NoCopy);
        }
        let origin = if way == Way::Undo { step.after } else { step.before };
        // A folder is made private, and gets its mode once it is filled. A crash can come between.
        let is_made = target.is_some_and(Node::is_folder) && !origin.is_some_and(Node::is_folder);
        let is_private = now.is_some_and(|now| now.is_folder() && now.mode() == Some(0o700));
        if is_made && is_private && now != target && !step.changed_later {
            return Verdict::Change(now);
        }
        if same_content(now, target) && has_mode_of(target) {
            return Verdict::Done;
        }
        let back = |state, hop: &Hop| match same_content(state, hop.after) {
            true => Some(hop.before),
            false => (!hop.certain && same_content(state, hop.before)).then_some(state),
        };
        let is_untouched = match way {
            Way::Undo => self.routes[number].hops.iter().rev().try_fold(now, back).is_some(),
            Way::Redo => same_content(now, origin),
        };
        // A crash can come between the removal of a file and the making of a folder in its place.
        let is_halfway = now.is_none()
            && origin.zip(target).is_some_and(|(a, b)| a.is_folder() != b.is_folder());
        if step.changed_later || !(is_halfway || is_untouched && has_mode_of(origin)) {
            Verdict::Spare(SpareCause::ChangedSince)
        } else if !same_content(now, target)
            && target.and_then(Node::digest).is_some_and(|digest| !copies.has(&digest))
        {
            Verdict::Spare(SpareCause::NoCopy)
        } else {
            Verdict::Change(now)
        }
    }

    /// Half of one repository mixed with half of another would be neither.
    fn keep_repositories_whole(&self, verdicts: &mut [Verdict]) {
        let steps = &self.changeset.steps;
        for folder in &self.changeset.git_folders {
            let is_inside = |number: &usize| name::below(folder, &steps[*number].path).is_some();
            let members = Vec::from_iter((0..steps.len()).filter(is_inside));
            let spared = members.iter().filter_map(|number| match verdicts[*number] {
                Verdict::Spare(cause) => Some(cause),
                _ => None,
            });
            let takes_away =
                members.iter().any(|n| matches!(verdicts[*n], Verdict::Change(Some(_))));
            let was_used = || {
                let known = members.iter().map(|n| name::decode(&steps[*n].path).into_owned());
                has_newer_file(&name::decode(folder), &known.collect(), self.changeset.compared_ns)
            };
            let cause = spared
                .max()
                .or_else(|| (takes_away && was_used()).then_some(SpareCause::ChangedSince));
            if let Some(cause) = cause {
                members.into_iter().for_each(|number| verdicts[number] = Verdict::Spare(cause));
            }
        }
    }
}

/// Whether the folder holds a file that is not `known` and was written after `time_ns`.
fn has_newer_file(folder: &Path, known: &HashSet<PathBuf>, time_ns: i64) -> bool {
    children(folder).any(|path| match path.is_dir() && !path.is_symlink() {
        true => has_newer_file(&path, known, time_ns),
        false => {
            !known.contains(&path)
                && !disk::is_aside(&path)
                && Stat::at(&path).is_ok_and(|stat| stat.modified_ns > time_ns)
        }
    })
}

/// Whether both are nothing, folders, or files or links with the same bytes.
pub(super) fn same_content(a: Option<Node>, b: Option<Node>) -> bool {
    match (a, b) {
        (None, None) | (Some(Node::Folder { .. }), Some(Node::Folder { .. })) => true,
        (Some(Node::File { digest: a, .. }), Some(Node::File { digest: b, .. }))
        | (Some(Node::Link { digest: a }), Some(Node::Link { digest: b })) => a == b,
        _ => false,
    }
}
