//! Which sessions a person has chatted in, so that a script's session never passes for their last.
//!
//! One file lists their ids, the latest last. It only helps to choose, so it is not flushed, and a
//! failure to write it is ignored.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tole_core::{SessionId, SessionInfo, Store};

use super::handle::Sessions;
use crate::error::Error;

const CHATS_MAX: usize = 1000;

impl Sessions {
    /// Notes that a person is chatting in session `id`, which may still be a draft. Call it with
    /// each message. It writes only when another session was the last chat.
    pub fn note_chat(&self, id: SessionId) {
        let _ = append(self.home(), id);
    }

    /// The session of `folder` that was last [noted as a chat](Self::note_chat). If the folder has
    /// no chat, this is its [`last`](Self::last) session of any kind.
    pub fn last_chat(&self, folder: &Path) -> Result<(&dyn Store, SessionId), Error> {
        let mut listed = self.in_folder(folder);
        let place = |id: &SessionId| listed.found.iter().position(|info| info.id == *id);
        // Chats from before the list was kept are known by the lines that were typed in them.
        let has_history = |info: &SessionInfo| self.home.input_history(info.id).exists();
        let noted = read(self.home()).iter().rev().find_map(place);
        if let Some(last) = noted.or_else(|| listed.found.iter().position(has_history)) {
            listed.found.swap(0, last);
        }
        self.first_of(listed)
    }
}

fn path(home: &Path) -> PathBuf {
    home.join("recent").join("chats")
}

fn read(home: &Path) -> Vec<SessionId> {
    let bytes = fs::read(path(home)).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().filter_map(|line| line.parse().ok()).collect()
}

fn append(home: &Path, id: SessionId) -> io::Result<()> {
    // The line break comes first, so that a torn line cannot spoil the next.
    let line = |id: &SessionId| format!("\n{id}");
    let mut chats = read(home);
    if chats.last() == Some(&id) {
        return Ok(());
    }
    if chats.len() < 2 * CHATS_MAX {
        tole_os::create_private_dir(home)?;
        tole_os::private_dir().create(home.join("recent"))?;
        let mut file = tole_os::private_file().create(true).append(true).open(path(home))?;
        return file.write_all(line(&id).as_bytes());
    }
    chats.push(id);
    let mut seen = HashSet::new();
    let kept: Vec<_> = chats.iter().rev().filter(|id| seen.insert(**id)).take(CHATS_MAX).collect();
    let lines: String = kept.into_iter().rev().map(line).collect();
    tole_os::replace_file(&path(home), lines.as_bytes())
}

#[cfg(all(test, feature = "jsonl"))]
mod tests {
    use tole_core::{Reply, ScriptedProvider, Session};

    use super::*;

    #[test]
    fn the_last_chat_outlasts_scripts_drafts_and_a_long_list() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().canonicalize().unwrap();
        let sessions = Sessions::builder(&folder).build().unwrap();
        let start = |name| {
            let provider = ScriptedProvider::new([Reply::text("Hello.")]);
            let builder = Session::builder().provider(provider).workspace(&folder);
            let mut session = sessions.open_or_draft(builder, name).unwrap();
            session.send("Hi").unwrap();
            session.id()
        };
        let last_chat = || sessions.last_chat(&folder).unwrap().1;

        let older = start("older");
        let newer = start("newer");
        let script = start("script");
        assert_eq!(last_chat(), script);
        tole_os::replace_file(&sessions.home.input_history(older), b"Hi").unwrap();
        assert_eq!(last_chat(), older);

        let draft = SessionId::generate();
        [older, newer, draft].into_iter().for_each(|id| sessions.note_chat(id));
        assert_eq!(last_chat(), newer);
        assert_eq!(sessions.last(&folder).unwrap().1, script);

        let long: String = format!("\n{newer}\n{draft}").repeat(CHATS_MAX);
        fs::write(path(&folder), long).unwrap();
        sessions.note_chat(older);
        assert_eq!(read(&folder), [newer, draft, older]);
        sessions.erase(&sessions.describe(older).unwrap()).map(drop).unwrap();
        assert_eq!(last_chat(), newer);
    }
}
