//! A host in the shape of a desktop app: the session lives on a worker thread, and the interface
//! thread only ever touches channels. In Tauri, `Update`s would be emitted to the window, and its
//! commands would feed `messages` and the answers.

use std::{error::Error, sync::mpsc, thread, time::Duration};

use serde_json::{Value, json};
use tole_core::{
    Answer, Approver, Cancel, Event, FnTool, Question, Reply, Risk, ScriptedProvider, Session,
};
use tole_store_sqlite::SqliteStore;

enum Update {
    Progress(Event),
    Ask(Question, mpsc::Sender<Answer>),
    Failed(tole_core::Error),
}

struct Dialog(mpsc::Sender<Update>);

impl Approver for Dialog {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        let (reply, answer) = mpsc::channel();
        let _ = self.0.send(Update::Ask(question.clone(), reply));
        // A window that closes drops its sender, which counts as nobody being there.
        loop {
            match answer.recv_timeout(Duration::from_millis(50)) {
                Err(mpsc::RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
                received => return received.unwrap_or(Answer::Unattended),
            }
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let model = ScriptedProvider::new([
        Reply::call("empty_trash", json!({})),
        Reply::text("The trash is empty."),
        Reply::call("empty_trash", json!({})),
    ]);
    let tool = FnTool::new("empty_trash", "Empty the trash", Risk::Destructive, |_: Value, _| {
        Ok("emptied")
    });

    let (to_window, updates) = mpsc::channel();
    let progress = to_window.clone();
    let mut session = Session::builder()
        .provider(model)
        .tool(tool)
        .approver(Dialog(to_window.clone()))
        .on_event(move |event| drop(progress.send(Update::Progress(event.clone()))))
        .create(&SqliteStore::new("assistant-data/tole.db"))?;
    let stop_button = session.cancel_handle();

    let (messages, inbox) = mpsc::channel::<&str>();
    thread::spawn(move || {
        for error in inbox.iter().filter_map(|message| session.send(message).err()) {
            let _ = to_window.send(Update::Failed(error));
        }
    });

    // A scripted person: they confirm the first dialog, and press Stop at the second.
    messages.send("Empty the trash")?;
    messages.send("Do it again")?;
    drop(messages);
    let mut clicks = [Answer::Yes].into_iter();
    for update in updates {
        match update {
            Update::Progress(Event::Text { text }) => print!("{text}"),
            Update::Progress(Event::TurnEnded { outcome, .. }) => println!("[{outcome}]"),
            Update::Progress(_) => {}
            Update::Ask(question, reply) => {
                println!("Dialog: {} is {}", question.tool, question.risk);
                match clicks.next() {
                    Some(answer) => reply.send(answer)?,
                    None => stop_button.cancel(),
                }
            }
            Update::Failed(error) => return Err(error.into()),
        }
    }
    Ok(())
}
