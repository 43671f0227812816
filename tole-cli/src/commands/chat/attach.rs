//! `@path` in a message.

use std::{
    collections::HashSet,
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use tole_core::{Plan, Prompt, Risk, Verdict};
use tole_terminal::{Line, confirm, safe_line};

use super::Chat;
use crate::{
    failure::{Failure, Result},
    host, output,
};

/// A path as a person writes it: from the workspace or from `~`, quoted or with `\ ` for a space.
pub(super) fn resolve(written: &str, workspace: &Path) -> PathBuf {
    let path = written.trim_matches('"').replace("\\ ", " ");
    let below_home = if path == "~" { Some("") } else { path.strip_prefix("~/") };
    match below_home.zip(env::home_dir()) {
        Some((below, home)) => home.join(below),
        None => workspace.join(path),
    }
}

impl Chat {
    /// The message `text`, which is all or part of `line`, with the files that it names.
    pub(super) fn prompt(&self, text: &str, line: &Line) -> Result<Prompt> {
        let workspace = self.session.workspace();
        let (mut prompt, mut attached) = (host::prompt(text), Vec::new());
        let mut room = Prompt::ATTACHED_BYTES_MAX;
        // Pasted code or a pasted log was not written by the person, so it chooses no files.
        let mut seen: HashSet<_> = line.pasted_blocks().flat_map(mentions).collect();
        for word in mentions(text).filter(|word| seen.insert(word)) {
            let bare = word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
            let found = [word, bare]
                .into_iter()
                .find(|name| !name.is_empty() && resolve(name, workspace).exists());
            let Some(name) = found else {
                if bare.contains(['/', '.']) {
                    output::warn(format!(
                        "there is no file {}, so it goes as text",
                        safe_line(bare)
                    ));
                }
                continue;
            };
            let path = resolve(name, workspace);
            let name = name.trim_matches('"').replace("\\ ", " ");
            if path.is_dir() {
                output::warn(format!("{} is a folder, so only its name is sent", safe_line(&name)));
                continue;
            }
            if attached.contains(&path) {
                continue;
            }
            let refuse = |cause: String| {
                Failure::usage(format!(
                    "cannot attach {}: {cause}; nothing was sent",
                    safe_line(&name)
                ))
            };
            if self.editor.is_none() && !self.model_may_read(&path) {
                let cause = "no person typed this line, and `read_file` may not read that unasked";
                return Err(refuse(cause.into()).hint("allow it with --allow 'read_file:PATH'"));
            }
            let bytes = read(&path, room).map_err(refuse)?;
            let told = format!("Attached {} ({} bytes)", safe_line(&name), bytes.len());
            room -= bytes.len();
            prompt = match image_type(&bytes) {
                Some(media_type) => prompt.attach_image(&name, media_type, bytes),
                None => match encoding_rs::UTF_8.decode(&bytes) {
                    (text, _, false) if !text.contains('\0') => prompt.attach_text(&name, text),
                    _ => {
                        return Err(refuse(
                            "it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image".into(),
                        ));
                    }
                },
            };
            output::note(told);
            attached.push(path);
        }
        Ok(prompt)
    }

    fn model_may_read(&self, path: &Path) -> bool {
        let file = self.host.boundary().locate(self.session.workspace(), &path.to_string_lossy());
        let plan = Plan::new(Risk::ReadOnly, "", "").part(file.read_part());
        let verdict =
            self.host.settings.policy().judge("read_file", &plan, &self.session.facts().rules);
        matches!(verdict, Verdict::Allow { .. })
    }
}

/// What follows each `@` that begins a word.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices('@').map(|(at, _)| at);
    let starts = starts.filter(|at| *at == 0 || text[..*at].ends_with([' ', '\t', '\n', '(']));
    starts.map(|at| {
        // No path is longer, and so the search for its end takes no longer either.
        let rest = &text[at + 1..text.floor_char_boundary(at + 4096)];
        let quoted = rest.strip_prefix('"').and_then(|inside| inside.find('"')).map(|end| end + 2);
        let mut gaps = rest.match_indices(char::is_whitespace).map(|(at, _)| at);
        let end = quoted.or_else(|| gaps.find(|at| !rest[..*at].ends_with('\\')));
        &rest[..end.unwrap_or(rest.len())]
    })
}

fn read(path: &Path, room: usize) -> std::result::Result<Vec<u8>, String> {
    let real = dunce::canonicalize(path).map_err(|error| error.to_string())?;
    if !real.is_file() {
        return Err("it is not an ordinary file".into());
    }
    if tole_shell::is_secret(path) || tole_shell::is_secret(&real) {
        let question = format!("{} may hold secrets. Send it to the model?", path.display());
        if confirm(&safe_line(&question), Risk::Write) != Some(true) {
            return Err("it may hold secrets, and nobody agreed to send it".into());
        }
    }
    let mut bytes = Vec::new();
    let file = File::open(&real).map_err(|error| error.to_string())?;
    file.take(room as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > room {
        let most = Prompt::ATTACHED_BYTES_MAX >> 20;
        return Err(format!("the attachments of a message may hold {most} MiB together"));
    }
    Ok(bytes)
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    })
}
