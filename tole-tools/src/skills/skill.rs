//! One skill, and reading its `SKILL.md`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tole_core::text::headline;

pub(crate) const LOAD_SKILL: &str = "load_skill";
pub(super) const NAME_CHARS_MAX: usize = 64;
const DESCRIPTION_CHARS_MAX: usize = 1024;
const FILES_LISTED_MAX: usize = 30;
const FILE_DEPTH_MAX: usize = 3;

/// Instructions for one kind of task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// What it is loaded by.
    pub name: String,
    /// What it is for, on one line.
    pub description: String,
    /// Its instructions.
    pub text: String,
    /// The folder that holds its files. A built-in skill has none.
    pub folder: Option<PathBuf>,
    /// The model is told of it, and may load it. Otherwise only a person starts it.
    pub is_for_model: bool,
    /// A person can start it as a command.
    pub is_for_user: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    #[serde(alias = "Name", alias = "NAME")]
    name: Option<String>,
    #[serde(alias = "Description", alias = "DESCRIPTION")]
    description: Option<String>,
    disable_model_invocation: Option<bool>,
    user_invocable: Option<bool>,
}

impl Skill {
    /// The words that have a model follow it.
    pub fn prompt(&self) -> String {
        self.prompt_with("(what the user asks for)")
    }

    /// As [`prompt`](Self::prompt), with `arguments` in place of `$ARGUMENTS`, and their words in
    /// place of `$ARGUMENTS[0]`, `$ARGUMENTS[1]` and so on.
    pub fn prompt_with(&self, arguments: &str) -> String {
        let mut prompt = format!("# Follow the skill {}\n", self.name);
        let mut text = self.text.clone();
        if let Some(folder) = &self.folder {
            let shown = folder.to_string_lossy();
            text = text.replace("${CLAUDE_SKILL_DIR}", &shown).replace("{baseDir}", &shown);
            let files = files_in(folder);
            if !files.is_empty() {
                prompt += &format!(
                    "[Its paths start from {shown}. Run its scripts by their full path; {LOAD_SKILL} \
                     reads one of its files as `file`: {files}]\n"
                );
            }
        }
        let mut pieces = text.split("$ARGUMENTS");
        prompt += pieces.next().unwrap_or_default();
        for piece in pieces {
            let indexed = piece.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            prompt.extend(
                match indexed.and_then(|(index, rest)| Some((index.parse().ok()?, rest))) {
                    Some((index, rest)) => {
                        [arguments.split_whitespace().nth(index).unwrap_or(""), rest]
                    }
                    None => [arguments, piece],
                },
            );
        }
        prompt
    }

    pub(super) fn parse(file: &str, folder: PathBuf) -> Result<Self, String> {
        let is_fence = |line: &str| line.trim() == "---";
        let mut lines = file.lines();
        if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
            return Err(
                "it must start with `name` and `description` between two lines of `---`".into()
            );
        }
        // The empty first line keeps the parser's line numbers those of the file.
        let yaml: Vec<_> =
            [""].into_iter().chain(lines.by_ref().take_while(|l| !is_fence(l))).collect();
        let front = FrontMatter::parse(&yaml)?;

        let is_name = |name: &String| {
            name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
                && (1..=NAME_CHARS_MAX).contains(&name.chars().count())
        };
        let of_folder = folder.file_name().map(|name| name.to_string_lossy().into_owned());
        let names = front.name.into_iter().chain(of_folder).map(|name| name.trim().to_owned());
        let name = { names }.find(is_name).ok_or_else(|| {
            format!("its name needs 1 to {NAME_CHARS_MAX} letters, digits, `-` or `_`")
        })?;
        let description = headline(&front.description.unwrap_or_default(), DESCRIPTION_CHARS_MAX);
        if description.is_empty() {
            return Err("its front matter has no `description`".into());
        }
        Ok(Self {
            name,
            description,
            text: lines.collect::<Vec<_>>().join("\n").trim().to_owned(),
            folder: Some(folder),
            is_for_model: front.disable_model_invocation != Some(true),
            is_for_user: front.user_invocable != Some(false),
        })
    }
}

impl FrontMatter {
    fn parse(lines: &[&str]) -> Result<Self, String> {
        let error = match serde_saphyr::from_str(&lines.join("\n")) {
            Ok(front) => return Ok(front),
            Err(error) => error,
        };
        // Other tools take `description: Use when: …`, which is not YAML, so skills are written so.
        let quote = |line: &&str| match line.split_once(": ") {
            Some((key, value))
                if !key.starts_with(' ')
                    && (value.contains(": ") || value.starts_with(['[', '`', '@', '*']))
                    && !value.starts_with(['"', '\'']) =>
            {
                format!("{key}: >-\n {}", value.trim())
            }
            _ => (*line).to_owned(),
        };
        serde_saphyr::from_str(&lines.iter().map(quote).collect::<Vec<_>>().join("\n")).map_err(
            |_| {
                let has_odd_space = lines.iter().any(|line| line.contains('\u{a0}'));
                let fix = if has_odd_space {
                    "; replace its no-break spaces with plain ones"
                } else {
                    ""
                };
                format!("its front matter is not valid: {}{fix}", error.without_snippet())
            },
        )
    }
}

/// The first of a skill's other files, nearest first.
fn files_in(folder: &Path) -> String {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .max_depth(Some(FILE_DEPTH_MAX))
        .build();
    let files = walk.flatten().take(1000).filter(|entry| !entry.path().is_dir());
    let mut names: Vec<_> = files
        .filter_map(|entry| {
            Some((entry.depth(), entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()))
        })
        .filter(|(_, name)| !name.eq_ignore_ascii_case("SKILL.md"))
        .collect();
    names.sort();
    let more = (names.len() > FILES_LISTED_MAX).then_some("and more");
    let listed = names.iter().take(FILES_LISTED_MAX).map(|(_, name)| name.as_str());
    listed.chain(more).collect::<Vec<_>>().join(", ")
}
