//! Reading a skill: its `SKILL.md`, section by section, and the files around it.

use std::{
    fmt::Write,
    path::{self, Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::source::{Sections, Source, TEXT_BYTES_MAX, list, quote};
use crate::{
    Error,
    generated::hash,
    sources::{FILE_NAME, read_text},
};

const SKILL_FILE: &str = "SKILL.md";
const SAMPLE_FILE: &str = "sample-input.json";
const ENTRIES_MAX: usize = 1000;
/// A larger file is only named to the model.
const QUOTED_BYTES_MAX: usize = 64 << 10;
const FILES_BYTES_MAX: usize = 8 << 20;

impl Source {
    /// Reads a `SKILL.md`, or the one in a folder, with the text files around it. Hidden files,
    /// links, files named like secrets and compiled flows are left out.
    pub fn skill(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (folder, text) = Self::instructions(path)?;
        let mut source = Self {
            text: format!("Compile this skill.\n{}", quote(SKILL_FILE, &text)),
            sections: sections(&text),
            ..Self::default()
        };
        source.read_files(&folder)?;
        source.show_files();
        if let Some(text) = source.files.get(SAMPLE_FILE) {
            match serde_json::from_str(text) {
                Ok(input @ Value::Object(_)) => source.sample_input = Some(input),
                _ => source
                    .left_out
                    .push(format!("{SAMPLE_FILE} is no sample: it is not a JSON object")),
            }
        }
        source.skill = Some(folder);
        Ok(source)
    }

    /// The absolute folder of the skill at `path`, and the text of its `SKILL.md`.
    pub fn instructions(path: impl AsRef<Path>) -> Result<(PathBuf, String), Error> {
        let given = path.as_ref();
        let path = given.metadata().and_then(|_| path::absolute(given));
        let path = path.map_err(|cause| Error::file("read", given, cause))?;
        let folder = path.parent().filter(|_| is_skill_file(&path)).unwrap_or(&path);
        let inside = if folder.is_dir() { list(folder)? } else { Vec::new() };
        let refuse = |why: &str| Error::Refused(format!("{} {why}", given.display()));
        let main = inside.iter().find(|file| is_skill_file(file));
        let main = main.ok_or_else(|| refuse("is neither a SKILL.md nor a folder that has one"))?;
        let text = read_text(main)?;
        let refuse = |why: &str| Error::Refused(format!("{} {why}", main.display()));
        if text.trim().is_empty() {
            return Err(refuse("is empty"));
        }
        if text.len() > TEXT_BYTES_MAX {
            return Err(refuse("is over 512 KiB; move parts of it into files beside it"));
        }
        Ok((folder.to_owned(), text))
    }

    fn read_files(&mut self, folder: &Path) -> Result<(), Error> {
        let mut open = list(folder)?;
        open.retain(|file| !is_skill_file(file));
        let mut bytes = 0;
        for _ in 0..ENTRIES_MAX {
            let Some(file) = open.pop() else { return Ok(()) };
            let within = file.strip_prefix(folder).unwrap_or(&file);
            let name = within.to_string_lossy().replace('\\', "/");
            let why = match file.symlink_metadata().map(|file| file.file_type()) {
                _ if tole_shell::is_secret(within) => "it is named like a secret",
                _ if name.starts_with('.') || name.contains("/.") => continue,
                Ok(kind) if kind.is_dir() => {
                    if !file.join(FILE_NAME).exists() && !file.ends_with("__pycache__") {
                        open.extend(list(&file)?);
                    }
                    continue;
                }
                Ok(kind) if kind.is_file() => match read_text(&file) {
                    Ok(text) if bytes + text.len() > FILES_BYTES_MAX => {
                        "with it the skill's text is over 8 MiB"
                    }
                    Ok(text) => {
                        bytes += text.len();
                        self.sections.insert(name.clone(), hash(&text));
                        self.files.insert(name, text);
                        continue;
                    }
                    Err(_) => "it cannot be read as UTF-8 text of at most 4 MiB",
                },
                _ => "it is a link, or no regular file",
            };
            self.left_out.push(format!("{name} is left out: {why}"));
        }
        Err(Error::Refused(format!(
            "the skill has over {ENTRIES_MAX} files; copy those that matter to a new folder"
        )))
    }

    /// Quotes what there is room for, prose and small files first, and names the rest.
    fn show_files(&mut self) {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|(name, text)| (!name.ends_with(".md"), text.len()));
        for (name, text) in files {
            let bytes = text.len();
            if bytes <= QUOTED_BYTES_MAX && self.text.len() + bytes <= TEXT_BYTES_MAX {
                self.text += &quote(name, text);
            } else {
                let _ = writeln!(self.text, "<file path={} bytes={bytes} not_shown/>", json!(name));
            }
        }
    }
}

fn is_skill_file(file: &Path) -> bool {
    file.is_file() && file.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
}

/// The hash of the text under each heading, by the heading's words.
fn sections(text: &str) -> Sections {
    let mut starts = vec![("(start)".to_owned(), 0)];
    let mut is_in_heading = false;
    let parser = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    for (event, place) in parser.into_offset_iter() {
        match (event, starts.last_mut()) {
            (Event::Start(Tag::Heading { .. }), _) => {
                starts.push((String::new(), place.start));
                is_in_heading = true;
            }
            (Event::End(TagEnd::Heading(_)), _) => is_in_heading = false,
            (Event::Text(words) | Event::Code(words), Some((name, _))) if is_in_heading => {
                *name += &words;
            }
            _ => {}
        }
    }
    let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([text.len()]);
    let mut sections = Sections::new();
    for (number, ((name, start), end)) in starts.iter().zip(ends).enumerate() {
        let is_taken = sections.contains_key(name);
        let name = if is_taken { format!("{name} ({number})") } else { name.clone() };
        sections.insert(name, hash(text[*start..end].trim()));
    }
    sections
}
