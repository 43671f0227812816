//! Finding skills, and reading their `SKILL.md`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tole_core::text::headline;
use tole_shell::Boundary;

use crate::files::text::{first_present, read_text, read_within};

pub(crate) const LOAD_SKILL: &str = "load_skill";
const SKILL_FILE: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const WORKSPACE_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];
const SKILLS_MAX: usize = 500;
const NAME_CHARS_MAX: usize = 64;
const DESCRIPTION_CHARS_MAX: usize = 1024;

/// Name, description and text. They have no front matter, so that no start pays for parsing it.
const BUILT_IN: [(&str, &str, &str); 3] = [
    (
        "cora-review-responder",
        "Review a PR with cora and post the findings.",
        include_str!("cora-review-responder.md"),
    ),
    ("docs-qna", "Answer from uteke and cora, with citations.", include_str!("docs-qna.md")),
    ("fix-gh-issue", "Fix a GitHub issue and open a PR.", include_str!("fix-gh-issue.md")),
];

/// Where skills are found. Of two with one name, the workspace's wins over the user's, and the
/// user's over a built-in one.
///
/// ```
/// let skills = tole_tools::Skills::new("config");
/// assert!(skills.load("docs-qna", ".".as_ref())?.prompt().contains("uteke_recall"));
/// # Ok::<(), tole_tools::SkillError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Skills {
    config_dir: PathBuf,
}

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
}

/// Why a skill cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SkillError {
    /// No skill has this name.
    #[error("there is no skill `{name}`; the skills are: {}", known.join(", "))]
    Unknown {
        /// The name.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// A skill's file cannot be used.
    #[error("{} is left out: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FrontMatter {
    #[serde(alias = "Name", alias = "NAME")]
    name: Option<String>,
    #[serde(alias = "Description", alias = "DESCRIPTION")]
    description: Option<String>,
}

impl Skills {
    /// The built-in skills, those in `skills/` of `config_dir`, and those in `.agents/skills/` and
    /// `.claude/skills/` of a workspace.
    pub fn new(config_dir: impl AsRef<Path>) -> Self {
        Self { config_dir: config_dir.as_ref().to_owned() }
    }

    pub(super) fn personal(&self) -> PathBuf {
        self.config_dir.join("skills")
    }

    /// The skills that can be loaded, in order of name.
    pub fn list(&self, workspace: &Path) -> Vec<Skill> {
        self.scan(workspace).0
    }

    /// The skill with this name, in any letter case.
    pub fn load(&self, name: &str, workspace: &Path) -> Result<Skill, SkillError> {
        let (skills, problems) = self.scan(workspace);
        let is_broken = |problem: &SkillError| {
            matches!(problem, SkillError::Unreadable { path, .. }
                if path.parent().is_some_and(|folder| folder.ends_with(name)))
        };
        if let Some(problem) = problems.into_iter().find(is_broken) {
            return Err(problem);
        }
        let found = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()));
        found.cloned().ok_or_else(|| SkillError::Unknown {
            name: headline(name, NAME_CHARS_MAX),
            known: skills.into_iter().map(|skill| skill.name).collect(),
        })
    }

    pub(crate) fn scan(&self, workspace: &Path) -> (Vec<Skill>, Vec<SkillError>) {
        let built_in = BUILT_IN.map(|(name, description, text)| Skill {
            name: name.to_owned(),
            description: description.to_owned(),
            text: text.trim().to_owned(),
            folder: None,
        });
        let mut skills = BTreeMap::from(built_in.map(|skill| (skill.name.clone(), skill)));
        let mut problems = Vec::new();
        let shared = WORKSPACE_FOLDERS.map(|folder| (workspace.join(folder), Some(workspace)));
        for (root, within) in [(self.personal(), None)].into_iter().chain(shared) {
            let entries = fs::read_dir(&root).into_iter().flatten().flatten();
            let mut folders: Vec<_> = entries.take(SKILLS_MAX + 1).map(|e| e.path()).collect();
            if folders.len() > SKILLS_MAX {
                let cause = format!("it holds more than {SKILLS_MAX} skills");
                problems.push(SkillError::Unreadable { path: root, cause });
                continue;
            }
            folders.sort();
            for folder in folders {
                let Some(path) = first_present(&folder, &SKILL_FILE) else { continue };
                let text = match within {
                    Some(folder) => {
                        read_within(&path, folder, &Boundary::new().protect(&self.config_dir))
                    }
                    None => read_text(&path),
                };
                let text = text.map_err(|error| error.to_string());
                match text.and_then(|text| Skill::parse(&text, folder)) {
                    Ok(skill) => drop(skills.insert(skill.name.to_lowercase(), skill)),
                    Err(cause) => problems.push(SkillError::Unreadable { path, cause }),
                }
            }
        }
        (skills.into_values().collect(), problems)
    }
}

impl Skill {
    /// The words that have a model follow it.
    pub fn prompt(&self) -> String {
        let mut prompt = format!("# Follow the skill {}\n{}", self.name, self.text);
        if let Some(folder) = &self.folder {
            let folder = folder.display();
            prompt +=
                &format!("\n\n[Its files are in {folder}; {LOAD_SKILL} reads one as `file`.]");
        }
        prompt
    }

    fn parse(file: &str, folder: PathBuf) -> Result<Self, String> {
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
        let front: FrontMatter = serde_saphyr::from_str(&yaml.join("\n")).map_err(|error| {
            let error = error.without_snippet();
            let fix = match yaml.iter().any(|line| line.contains('\u{a0}')) {
                true => "replace its no-break spaces with plain ones",
                false => "put quotes around a value with a `:`",
            };
            format!("its front matter is not valid: {error}; {fix}")
        })?;

        let name = front.name.or_else(|| Some(folder.file_name()?.to_str()?.to_owned()));
        let name = name.unwrap_or_default().trim().to_owned();
        let is_name = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        if !is_name || !(1..=NAME_CHARS_MAX).contains(&name.chars().count()) {
            return Err(format!(
                "its name needs 1 to {NAME_CHARS_MAX} letters, digits, `-` or `_`"
            ));
        }
        let description = headline(&front.description.unwrap_or_default(), DESCRIPTION_CHARS_MAX);
        if description.is_empty() {
            return Err("its front matter has no `description`".into());
        }
        let text = lines.collect::<Vec<_>>().join("\n").trim().to_owned();
        Ok(Self { name, description, text, folder: Some(folder) })
    }
}
