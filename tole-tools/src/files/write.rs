//! `write_file`, `edit_file` and `delete_file`.

use std::{fs, path::Path};

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Digest, Output, Part, Permit, Plan, Preview, Recovery, Risk, Rule, Tool, ToolContext,
    ToolError, ToolSpec,
    payload::{self, FileChange},
    text::clip,
};
use tole_shell::{Boundary, Located};

use super::{
    change::{Change, bytes_at, diff_without, hash_at},
    disk::{self, FILE_BYTES_MAX},
    format::{Text, is_binary},
    is_open, locate, mark_key,
};
use crate::{
    snapshot::{changeset::Prepared, store::Snapshots, tool::made_key},
    spec::spec,
};

const RECORDED_DIFF_BYTES_MAX: usize = 64 << 10;
/// The memo field of a call that can only report why it fails.
const REFUSAL: &str = "refusal";
const UNSHOWN: &str = "[all of the file, which may hold secrets and so is not shown]\n";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Write,
    Edit,
    Delete,
}

pub(crate) struct ChangeFile {
    spec: ToolSpec,
    action: Action,
    boundary: Boundary,
    /// Where the old bytes are kept. Without it, they are a blob of the session.
    store: Option<Snapshots>,
}

#[derive(Deserialize)]
struct Target {
    path: String,
}

#[derive(Deserialize)]
struct Content {
    content: String,
}

#[derive(Deserialize)]
struct Replacement {
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

enum Request {
    Write(Content),
    Edit(Replacement),
    Delete,
}

/// A change that has been worked out and not yet made.
struct Draft {
    change: Change,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
}

impl ChangeFile {
    pub(crate) fn new(action: Action, boundary: Boundary, store: Option<Snapshots>) -> Self {
        let path = ("path", "string");
        let spec = match action {
            Action::Write => {
                spec("write_file", "Write a whole file.", &[path, ("content", "string")])
            }
            Action::Edit => spec(
                "edit_file",
                "Replace the exact old_text.",
                &[
                    path,
                    ("old_text", "string"),
                    ("new_text", "string"),
                    ("replace_all?", "boolean"),
                ],
            ),
            Action::Delete => spec("delete_file", "Delete a file.", &[path]),
        };
        Self { spec, action, boundary, store }
    }

    /// Reads the arguments and resolves the path. No error here depends on what a file holds.
    fn request(
        &self,
        arguments: &Value,
        context: &ToolContext<'_>,
    ) -> Result<(Request, Located), ToolError> {
        let Target { path } = self.spec.parse(arguments)?;
        let request = match self.action {
            Action::Write => Request::Write(self.spec.parse(arguments)?),
            Action::Edit => Request::Edit(self.spec.parse(arguments)?),
            Action::Delete => Request::Delete,
        };
        if path.is_empty() || path.ends_with(std::path::is_separator) {
            return Err(ToolError::new("path must name a file, not a folder."));
        }
        let mut file = locate(&self.boundary, &path, context)?;
        let path = Path::new(&path);
        if let (Request::Delete, Some(folder), Some(name)) =
            (&request, path.parent(), path.file_name())
        {
            // Deleting a link removes the link, not the file that it leads to.
            let mut link = locate(&self.boundary, &folder.to_string_lossy(), context)?;
            link.path.push(name);
            if link.path.is_symlink() {
                let subject = format!("{}/{}", link.subject.trim_end_matches('/'), name.display());
                link.subject = subject.trim_start_matches("./").to_owned();
                link.protected |= file.protected;
                file = link;
            }
        }
        if file.protected {
            return Err(ToolError::new(format!(
                "{} belongs to tole's own settings or record, which no file tool may change.",
                file.subject
            )));
        }
        Ok((request, file))
    }

    /// The plan as the gate sees it. A denial quotes it, so it depends on no file's content.
    fn plan_to_change(&self, file: &Located) -> Plan {
        let (risk, reason) = match self.action {
            Action::Delete => (Risk::Destructive, "it deletes a file"),
            Action::Write | Action::Edit => (Risk::Write, "it changes a file"),
        };
        let rule = match file.subject.rsplit_once('/') {
            Some((folder, _)) if is_open(file) => {
                Rule::starting_with(&self.spec.name, folder, "/*")
            }
            _ => Rule::exact(&self.spec.name, &file.subject),
        };
        let plan = Plan::new(risk, &file.subject, reason).part(file.write_part()).suggest(rule);
        self.with_aliases(plan, file)
    }

    /// Denying `write_file` for a path means that nothing may change it, and denying `read_file`
    /// that no edit may probe it.
    fn with_aliases(&self, plan: Plan, file: &Located) -> Plan {
        let alias = || Part::path(&file.subject, Cover::Alias);
        let plan = plan.part(alias()).part(alias().of_tool("write_file"));
        if self.action == Action::Edit { plan.part(alias().of_tool("read_file")) } else { plan }
    }

    /// "old_text was not found" tells the model something about the file, so even a call that
    /// cannot succeed passes the gate before it says why: as a read where reading is free, and
    /// elsewhere as the change that it asked for.
    fn plan_to_refuse(&self, file: &Located, error: &ToolError) -> Plan {
        let plan = if is_open(file) {
            let plan = Plan::new(Risk::ReadOnly, &file.subject, "it can only report why it fails");
            self.with_aliases(plan, file)
        } else {
            self.plan_to_change(file)
        };
        let refusal = format!("{} was not changed: {error}", file.subject);
        let preview = format!("Nothing will change. The model would be told: {refusal}");
        plan.preview(Preview::Text(preview)).memo(json!({ REFUSAL: refusal }))
    }

    fn done(&self, change: &Change) -> Output {
        let verb = match (self.action, change.before) {
            (Action::Delete, _) => "Deleted",
            (Action::Edit, _) => "Edited",
            (Action::Write, None) => "Created",
            (Action::Write, Some(_)) => "Wrote",
        };
        let hash = change.after.map(|hash| hash.to_string()).unwrap_or_default();
        let output = Output::ok(format!("{verb} {}.", change.name));
        let output = output.mark(mark_key(&change.path), hash);
        let (kind, output) = match (change.before, change.after) {
            (before, after) if before == after => return output,
            (None, _) => (payload::Change::Created, output.mark(made_key(&change.path), "1")),
            (_, None) => (payload::Change::Deleted, output.mark(made_key(&change.path), "")),
            _ => (payload::Change::Modified, output),
        };
        let mut recorded = FileChange::new(&change.name, kind);
        recorded.before = change.before;
        recorded.after = change.after;
        output.changes(vec![recorded])
    }
}

fn outdated(name: &str) -> ToolError {
    ToolError::new(format!(
        "{name} changed while the call waited, and was left as it is. Read it again."
    ))
}

impl Draft {
    fn new(
        request: &Request,
        file: &Located,
        context: &ToolContext<'_>,
    ) -> Result<Self, ToolError> {
        let metadata = fs::symlink_metadata(&file.path).ok();
        let before = bytes_at(&file.path).map_err(|error| ToolError::new(format!("{error}.")))?;
        let hash = before.as_ref().map(Digest::of);
        let link = metadata.as_ref().is_some_and(fs::Metadata::is_symlink);
        if !matches!(request, Request::Delete) {
            let seen = context.mark(&mark_key(&file.path)).and_then(|mark| mark.parse().ok());
            if seen.is_some() && hash.is_some() && seen != hash {
                return Err(ToolError::new("It has changed since you read it. Read it again."));
            }
            if link {
                return Err(ToolError::new("It is a link that leads in a circle."));
            }
            if metadata.as_ref().is_some_and(|file| file.permissions().readonly()) {
                return Err(ToolError::new("It is read-only."));
            }
        }
        let after = match (request, &before) {
            (Request::Write(Content { content }), None) => Some(content.clone().into_bytes()),
            (_, None) => return Err(ToolError::new("There is no such file.")),
            (Request::Delete, _) => None,
            (Request::Write(Content { content }), Some(bytes)) => {
                Some(Text::new(bytes)?.overwritten(content)?)
            }
            (Request::Edit(_), Some(bytes)) if is_binary(bytes) => {
                return Err(ToolError::new("It is not text: it holds a NUL byte."));
            }
            (Request::Edit(Replacement { old_text, new_text, replace_all }), Some(bytes)) => {
                let all = replace_all.unwrap_or_default();
                Some(Text::new(bytes)?.edited(old_text, new_text, all, FILE_BYTES_MAX)?)
            }
        };
        if after.as_ref().is_some_and(|bytes| bytes.len() > FILE_BYTES_MAX) {
            return Err(ToolError::new(format!("It would grow past {FILE_BYTES_MAX} bytes.")));
        }
        let change = Change {
            path: file.path.clone(),
            name: file.subject.clone(),
            before: hash,
            after: after.as_ref().map(Digest::of),
            mode: metadata.as_ref().and_then(disk::mode),
            link,
            folders: disk::missing_folders(&file.path).len(),
        };
        Ok(Self { change, before, after })
    }

    fn diff(&self, context: &ToolContext<'_>) -> String {
        let name = &self.change.name;
        diff_without(context.secrets(), name, self.before.as_deref(), self.after.as_deref())
    }

    /// What the person is shown. Of a secret file, that is only the text that the call itself holds.
    fn preview(&self, request: &Request, file: &Located, context: &ToolContext<'_>) -> Preview {
        if !file.secret || self.before.is_none() {
            return Preview::Diff(self.diff(context));
        }
        let (old, new) = match request {
            Request::Write(Content { content }) => (UNSHOWN, Some(content)),
            Request::Edit(Replacement { old_text, new_text, .. }) => (&**old_text, Some(new_text)),
            Request::Delete => (UNSHOWN, None),
        };
        let new = new.map(String::as_bytes);
        Preview::Diff(diff_without(context.secrets(), &file.subject, Some(old.as_bytes()), new))
    }
}

impl Tool for ChangeFile {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let (request, file) = self.request(arguments, context)?;
        let draft = match Draft::new(&request, &file, context) {
            Ok(draft) => draft,
            Err(error) => return Ok(self.plan_to_refuse(&file, &error)),
        };
        let plan = self.plan_to_change(&file).preview(draft.preview(&request, &file, context));
        let plan = plan.memo(serde_json::to_value(&draft.change)?);
        Ok(draft.before.filter(|_| self.store.is_none()).into_iter().fold(plan, Plan::save))
    }

    fn prepare(&self, plan: &Plan, context: &ToolContext<'_>) -> Result<Option<Value>, ToolError> {
        let Some(change) = plan.recorded_memo().and_then(|memo| Change::deserialize(memo).ok())
        else {
            return Ok(None);
        };
        if let (Some(store), Some(before)) = (&self.store, change.before) {
            let name = &change.name;
            let bytes = bytes_at(&change.path).ok().flatten();
            let bytes =
                bytes.filter(|bytes| Digest::of(bytes) == before).ok_or_else(|| outdated(name))?;
            store.keep(context.session(), &bytes).map_err(|error| {
                ToolError::new(format!("{name} was not changed: no copy could be kept: {error}."))
            })?;
        }
        let data_dir = self.store.as_ref().map(Snapshots::recorded_dir);
        Ok(Some(serde_json::to_value(Prepared::File { data_dir })?))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let memo = permit.memo().unwrap_or(&Value::Null);
        if let Some(refusal) = memo[REFUSAL].as_str() {
            return Ok(Output::error(refusal));
        }
        let allowed = Change::deserialize(memo)?;
        let (request, file) = self.request(permit.arguments(), context)?;
        let is_allowed = |Draft { change, .. }: &Draft| {
            (&change.path, change.before, change.after)
                == (&allowed.path, allowed.before, allowed.after)
        };
        let Some(draft) = Draft::new(&request, &file, context).ok().filter(is_allowed) else {
            return Err(outdated(&allowed.name));
        };

        let made = match &draft.after {
            Some(bytes) => disk::replace(&file.path, bytes, None),
            None => fs::remove_file(&file.path),
        };
        if let Err(error) = made.and_then(|()| disk::flush(&file.path)) {
            return Ok(match hash_at(&file.path) {
                Ok(now) if now == allowed.before => {
                    Output::error(format!("{} was not changed: {error}.", allowed.name))
                }
                _ => Output::unknown(format!("{} may not be saved whole: {error}.", allowed.name)),
            });
        }
        let output = self.done(&allowed);
        // The lines around a change to a secret file were not approved for the timeline.
        Ok(match file.secret {
            true => output,
            false => output
                .details(json!({ "diff": clip(&draft.diff(context), RECORDED_DIFF_BYTES_MAX) })),
        })
    }

    fn recover(&self, memo: Option<&Value>, _: &ToolContext<'_>) -> Recovery {
        if memo.is_some_and(|memo| memo[REFUSAL].is_string()) {
            return Recovery::NotRun;
        }
        let Some(change) = memo.and_then(|memo| Change::deserialize(memo).ok()) else {
            return Recovery::Unknown;
        };
        if let Some(after) = &change.after {
            let _ = fs::remove_file(disk::aside(&change.path, after));
        }
        // The process may have died between the change and its flush.
        let flush = || {
            if fs::metadata(&change.path).is_ok_and(|file| disk::is_shared(&file)) {
                fs::File::open(&change.path)?.sync_all()?;
            }
            disk::flush(&change.path)
        };
        match hash_at(&change.path) {
            Ok(now) if now == change.after && flush().is_ok() => Recovery::Done(self.done(&change)),
            Ok(now) if now == change.before => Recovery::NotRun,
            _ => Recovery::Unknown,
        }
    }
}
