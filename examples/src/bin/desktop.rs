//! A host in the shape of a desktop app: the chat lives on a thread of its own, and the interface
//! takes its updates. In Tauri they would be emitted to the window, whose commands would call
//! `send`, `answer` and `cancel`.

use std::{error::Error, time::Duration};

use serde_json::{Value, json};
use tole::{
    Answer, Assistant, Conversation, Event, FnTool, Pick, Risk, Settings, Update, settings::Layer,
};
use tole_core::{Reply, ScriptedProvider};

fn main() -> Result<(), Box<dyn Error>> {
    let model = ScriptedProvider::new([
        Reply::call("empty_trash", json!({})),
        Reply::text("The trash is empty."),
        Reply::call("empty_trash", json!({})),
    ]);
    let tool = FnTool::new("empty_trash", "Empty the trash", Risk::Destructive, |_: Value, _| {
        Ok("emptied")
    });
    let settings = Settings::new("assistant-data", Layer::from_toml("store = 'sqlite'")?)?;
    let assistant = Assistant::new(settings)?.provider(model).tool(tool);
    let conversation = Conversation::open(&assistant, Pick::New(None), [])?;

    // A scripted person: they confirm the first dialog, and press Stop at the second.
    for confirms in [true, false] {
        conversation.send("Empty the trash")?;
        loop {
            match conversation.next(Duration::from_millis(100)) {
                Some(Update::Event(Event::Text { text })) => print!("{text}"),
                Some(Update::Question(question)) => {
                    println!("Dialog: {} is {}", question.tool, question.risk);
                    if confirms {
                        conversation.answer(question.call.as_str(), Answer::Yes)?;
                    } else {
                        conversation.cancel();
                    }
                }
                Some(Update::TurnEnded { error: Some(error), .. }) => return Err(error.into()),
                Some(Update::TurnEnded { turn, .. }) => break println!("[{}]", turn.outcome),
                _ => {}
            }
        }
    }
    Ok(())
}
