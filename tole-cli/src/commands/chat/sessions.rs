//! Moving between sessions and models.

use std::mem;

use tole_core::{MemoryStore, Session, SessionBuilder, SessionId, Store};
use tole_terminal::safe_line;

use super::Chat;
use crate::{
    failure::{Exit, Failure, Result},
    flags::{Pick, TurnFlags},
    host::{self, Host},
    output,
};

/// The session that the chat begins in. A new name is claimed at once, not with the first message.
pub(super) fn first(host: &Host, builder: SessionBuilder, pick: &Pick) -> Result<Session> {
    match &pick.session {
        Some(name)
            if name.parse::<SessionId>().is_err() && host.stores.try_find(name)?.is_none() =>
        {
            Ok(builder.name(name).create(host.stores.for_new()?)?)
        }
        _ => host.session(builder, pick),
    }
}

impl Chat {
    /// The store that holds this session, which is none until something has been said.
    pub(super) fn store(&self) -> Result<&dyn Store> {
        let found = self.host.stores.try_find(&self.session.id().to_string())?;
        Ok(found.ok_or_else(|| Failure::usage("nothing has been said in this session yet"))?.0)
    }

    /// Reads the settings again, so that rules saved meanwhile hold in the next session.
    fn rewire(&mut self, flags: TurnFlags) -> Result<(Host, SessionBuilder)> {
        let mut host = Host::with_flags(&self.global, flags)?;
        let mut wire = || host.assistant(&self.screen, &self.signals);
        // The command that gives the key may ask for a passphrase.
        let builder = match &mut self.editor {
            Some(editor) => editor.lend(wire),
            None => wire(),
        }?;
        Ok((host, builder.workspace(self.session.workspace())))
    }

    fn enter(&mut self, host: Host, session: Session) {
        self.save_history();
        if self.store().is_ok() {
            output::note(format!("To go back: /sessions {}", host::handle(&self.session)));
        }
        (self.host, self.session) = (host, session);
        self.greet();
    }

    pub(super) fn start_another(&mut self, name: Option<&str>) -> Result<()> {
        let (host, builder) = self.rewire(self.host.flags.clone())?;
        let session = match name {
            Some(name) => builder.name(name).create(host.stores.for_new()?)?,
            None => builder.draft(host.stores.for_new()?)?,
        };
        self.enter(host, session);
        Ok(())
    }

    pub(super) fn switch(&mut self, wanted: &str) -> Result<()> {
        let (host, builder) = self.rewire(self.host.flags.clone())?;
        let (store, id) = host.stores.find(wanted)?;
        if id == self.session.id() {
            output::note("That is this session.");
            return Ok(());
        }
        let session = host.open(builder, store, id)?;
        self.enter(host, session);
        self.recap();
        Ok(())
    }

    pub(super) fn fork(&mut self, name: Option<&str>) -> Result<()> {
        let (host, builder) = self.rewire(self.host.flags.clone())?;
        let target = host.stores.for_new()?;
        let fork = tole_audit::fork(self.store()?, self.session.id(), None, name, target);
        let session = builder.open(target, fork?)?;
        self.enter(host, session);
        Ok(())
    }

    pub(super) fn rename(&mut self, name: Option<&str>) -> Result<()> {
        if let Some(name) = name.filter(|name| Some(*name) != self.session.facts().name.as_deref())
        {
            self.session.rename(name)?;
        }
        let name = self.session.facts().name.as_deref().unwrap_or("no name");
        self.show([format!("{} ({})", safe_line(name), self.session.id())]);
        Ok(())
    }

    /// A profile may bring its own window, key and rules, so the session is opened anew.
    pub(super) fn change_model(&mut self, name: &str) -> Result<()> {
        let mut flags = self.host.flags.clone();
        if self.host.settings.values.profiles.contains_key(name) {
            (flags.profile, flags.model) = (Some(name.into()), None);
        } else {
            flags.model = Some(name.into());
        }
        let (host, builder) = self.rewire(flags)?;
        let id = self.session.id();
        self.session = match host.stores.try_find(&id.to_string())? {
            None => builder.draft(host.stores.for_new()?)?,
            Some((store, _)) => {
                // Its lock must go first. If it cannot be had again, the chat has no session left.
                drop(mem::replace(
                    &mut self.session,
                    Session::builder().draft(&MemoryStore::new())?,
                ));
                builder.open(store, id).inspect_err(|_| self.ended = Some(Exit::Failed))?
            }
        };
        self.host = host;
        self.hide_secrets();
        output::note(format!("The model is now {}.", self.session.model().unwrap_or(name)));
        Ok(())
    }

    pub(super) fn hide_secrets(&mut self) {
        if let Some(editor) = &mut self.editor {
            editor.hide(self.session.secrets().clone());
        }
    }
}
