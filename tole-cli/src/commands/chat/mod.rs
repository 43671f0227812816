//! `tole chat`: reading lines, and deciding what each one is.

mod lines;
mod recap;
pub(super) mod responses;
mod shell;
mod ticker;

use std::io::{self, IsTerminal};

use lines::Frontend;
use tole::{Chat, Pick};
use tole_terminal::{Editor, Replies, Screen};

use crate::{
    error::Result,
    flags::{Global, PickFlags, TurnFlags},
    signals::Signals,
    wiring,
};

/// Converse
#[derive(clap::Args, Default)]
#[command(after_help = "\
In the chat, /help lists the commands and keys. With piped input, each line is a message.

Examples:
  tole chat                         Start a session
  tole chat --last                  Go on with this folder's last chat
  tole chat --session notes         Go on with the session named notes, or start it
  tole chat --allow 'edit_file:**'  Let it edit without asking")]
pub(super) struct Args {
    #[command(flatten)]
    pick: PickFlags,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let is_typed = io::stdin().is_terminal();
        let pick = self.pick.pick(Pick::LastChat)?;
        let mut assistant = self.flags.assistant(global)?;
        let values = assistant.settings().values();
        // A session that is continued may bring its own profile.
        let may_have_model = pick != Pick::New(None) && !values.profiles.is_empty();
        if is_typed && values.model.is_none() && !may_have_model {
            super::init::Args::default().run()?;
            assistant = self.flags.assistant(global)?;
        }
        let screen = Screen::new(Replies::Stream);
        let signals = Signals::watch()?;
        let assistant = wiring::at_terminal(assistant, &screen, &signals);
        // A new name is claimed at once, not with the first message.
        let chat = match pick {
            Pick::New(None) => Chat::draft(&assistant, pick)?,
            pick => Chat::open(&assistant, pick)?,
        };
        let history = assistant.sessions().home().join("history");
        let mut editor = is_typed.then(|| Editor::new(&screen, history)).transpose()?;
        if let Some(editor) = &mut editor {
            // Nothing but the editor may write while a line is being typed.
            let quiet = assistant.clone().on_event(|_| {});
            editor.show_news(ticker::news(quiet.clone()));
            ticker::start(quiet)?;
        }
        let mut frontend = Frontend::new(chat, screen, signals, editor);
        if is_typed { frontend.converse() } else { frontend.follow_pipe() }
    }
}
