use std::{
    collections::HashSet,
    io::{Read, Seek},
    time::SystemTime,
};

use tole_core::{MemoryStore, Scribe, Secrets, SessionId, Store};

use crate::{
    Error, Format, Progress, Report,
    detect::detect,
    formats::{chatgpt, claude, claude_ai, codex, gemini, llm, openai, opencode, own, pi},
    source::Source,
    target::{Target, begun},
};

/// Imports one file.
#[must_use]
pub struct Importer<'a> {
    store: &'a dyn Store,
    others: Vec<&'a dyn Store>,
    name: Option<String>,
    secrets: Secrets,
    erased: HashSet<SessionId>,
    on_progress: Box<dyn FnMut(Progress) + 'a>,
}

impl<'a> Importer<'a> {
    /// Writes new sessions to `store`.
    pub fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            others: Vec::new(),
            name: None,
            secrets: Secrets::default(),
            erased: HashSet::new(),
            on_progress: Box::new(drop),
        }
    }

    /// Also looks in these stores for an earlier import, and for a session of the same name.
    pub fn beside(mut self, stores: &[&'a dyn Store]) -> Self {
        self.others.extend(stores);
        self
    }

    /// Names the session. Further conversations of the file get `name-2`, `name-3` and so on.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Keeps these secrets out of the sessions, their titles and their attachments.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.secrets = secrets;
        self
    }

    /// Leaves out the conversations that were once imported as these sessions.
    pub fn skip_erased(mut self, sessions: impl IntoIterator<Item = SessionId>) -> Self {
        self.erased.extend(sessions);
        self
    }

    /// Calls `on_progress` as the file is read.
    pub fn on_progress(mut self, on_progress: impl FnMut(Progress) + 'a) -> Self {
        self.on_progress = Box::new(on_progress);
        self
    }

    /// Imports `file`, from its start. Each session appears whole or not at all.
    pub fn run(mut self, mut file: impl Read + Seek) -> Result<Report, Error> {
        // The name is written last, so a bad one is tried out before the work rather than after.
        Scribe::new(&MemoryStore::new(), SessionId::generate())?
            .write(SystemTime::now(), begun(Format::Tole, self.name.clone(), None))?;

        let mut source = Source::new(&mut file, &mut self.on_progress)?;
        let format = detect(&mut source)?;
        let (passes, import): (_, fn(&mut Source<'_>, &mut Target<'_>) -> _) = match format {
            Format::Tole => (2, own::import),
            Format::OpenAi => (2, openai::import),
            Format::Pi => (2, pi::import),
            Format::ClaudeCode => (2, claude::import),
            Format::Codex => (2, codex::import),
            Format::ChatGpt => (1, chatgpt::import),
            Format::ClaudeAi => (1, claude_ai::import),
            Format::Gemini => (2, gemini::import),
            Format::Opencode => (1, opencode::import),
            Format::Llm => (1, llm::import),
        };
        source.report_progress(passes);
        let mut target = Target::new(self.store, self.others, self.name, format, self.secrets);
        target.erased = self.erased;
        import(&mut source, &mut target)?;
        if let Some(mut again) = target.again() {
            source.report_progress(passes);
            import(&mut source, &mut again)?;
            return again.into_report();
        }
        target.into_report()
    }
}
