//! Finding skills.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use tole_core::text::headline;
use tole_shell::Boundary;

use super::skill::{NAME_CHARS_MAX, Skill};
use crate::{
    files::text::{first_present, read_text, read_within},
    project,
};

const SKILL_FILE: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const SHARED_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];
const SKILLS_MAX: usize = 500;

/// Name, description and text. They have no front matter, so that no start pays for parsing it.
const BUILT_IN: [(&str, &str, &str); 3] = [
    (
        "cora-review-responder",
        "Review a PR and post findings.",
        include_str!("cora-review-responder.md"),
    ),
    ("docs-qna", "Answer from uteke and cora.", include_str!("docs-qna.md")),
    ("fix-gh-issue", "Fix a GitHub issue in a PR.", include_str!("fix-gh-issue.md")),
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
    home_dir: Option<PathBuf>,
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
    /// A project's skill takes the place of the user's own of that name.
    #[error("the project's skill {} is used in place of your {}", by.display(), own.display())]
    Hidden {
        /// The user's folder.
        own: PathBuf,
        /// The project's.
        by: PathBuf,
    },
}

impl Skills {
    /// The built-in skills, those in `skills/` of `config_dir`, and those in `.agents/skills/` and
    /// `.claude/skills/` of each folder from a repository's top down to the workspace.
    pub fn new(config_dir: impl AsRef<Path>) -> Self {
        Self { config_dir: config_dir.as_ref().to_owned(), home_dir: None }
    }

    /// Adds the user's skills in `.agents/skills/` and `.claude/skills/` of their home folder.
    #[must_use]
    pub fn home_dir(self, home_dir: impl Into<PathBuf>) -> Self {
        Self { home_dir: Some(home_dir.into()), ..self }
    }

    /// The folders of the user's own skills, the weakest first.
    pub(crate) fn personal(&self) -> Vec<PathBuf> {
        let shared =
            self.home_dir.iter().flat_map(|home| SHARED_FOLDERS.map(|name| home.join(name)));
        shared.chain([self.config_dir.join("skills")]).collect()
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
            is_for_model: true,
            is_for_user: true,
        });
        let mut skills = BTreeMap::from(built_in.map(|skill| (skill.name.clone(), skill)));
        let mut problems = Vec::new();
        let personal = self.personal();
        for root in &personal {
            let found = self.read_root(root, None, &mut problems);
            skills.extend(found.into_iter().map(|skill| (skill.name.to_lowercase(), skill)));
        }
        let folders = project::folders(workspace).into_iter();
        let roots = folders.flat_map(|folder| SHARED_FOLDERS.map(|name| folder.join(name)));
        for root in roots.filter(|root| !personal.contains(root)) {
            for skill in self.read_root(&root, Some(project::top(workspace)), &mut problems) {
                let hidden = skills.insert(skill.name.to_lowercase(), skill.clone());
                let hidden =
                    hidden.filter(|hidden| self.is_personal(hidden) && hidden.text != skill.text);
                if let Some((own, by)) = hidden.and_then(|hidden| hidden.folder).zip(skill.folder) {
                    problems.push(SkillError::Hidden { own, by });
                }
            }
        }
        (skills.into_values().collect(), problems)
    }

    pub(super) fn is_personal(&self, skill: &Skill) -> bool {
        let root = skill.folder.as_deref().and_then(Path::parent);
        self.personal().iter().any(|personal| Some(personal.as_path()) == root)
    }

    /// The skills in the folders of `root`, none of which may lead out of `within`.
    fn read_root(
        &self,
        root: &Path,
        within: Option<&Path>,
        problems: &mut Vec<SkillError>,
    ) -> Vec<Skill> {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries.take(SKILLS_MAX + 1).map(|entry| entry.path()).collect();
        if folders.len() > SKILLS_MAX {
            let cause = format!("it holds more than {SKILLS_MAX} skills");
            problems.push(SkillError::Unreadable { path: root.to_owned(), cause });
            return Vec::new();
        }
        folders.sort();
        let mut skills = Vec::new();
        for folder in folders {
            let Some(path) = first_present(&folder, &SKILL_FILE) else { continue };
            let text = match within {
                Some(top) => read_within(&path, top, &Boundary::new().protect(&self.config_dir)),
                None => read_text(&path),
            };
            match text
                .map_err(|error| error.to_string())
                .and_then(|text| Skill::parse(&text, folder))
            {
                Ok(skill) => skills.push(skill),
                Err(cause) => problems.push(SkillError::Unreadable { path, cause }),
            }
        }
        skills
    }
}

/// Whether a skill can be followed with these tools. Only the built-in ones say what they need.
pub(crate) fn can_work(skill: &Skill, tools: &[String]) -> bool {
    let has = |tool: &str| tools.iter().any(|offered| offered == tool);
    match skill.name.as_str() {
        _ if skill.folder.is_some() => true,
        "cora-review-responder" => has("cora_review") && has("gh"),
        "docs-qna" => has("uteke_recall") || has("cora_search"),
        _ => has("gh"),
    }
}
