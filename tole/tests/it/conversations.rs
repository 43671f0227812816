use std::time::Duration;

use tole::{Answer, Command, Conversation, Error, Response, Update};
use tole_core::{CallStatus, Reply};

use crate::{assistant, write};

/// The first update for which `wanted` has a value.
fn next<T>(conversation: &Conversation, wanted: impl FnMut(Update) -> Option<T>) -> T {
    std::iter::from_fn(|| conversation.next(Duration::from_secs(60))).find_map(wanted).unwrap()
}

fn question(conversation: &Conversation) -> String {
    next(conversation, |update| match update {
        Update::Question(question) => Some(question.call.to_string()),
        _ => None,
    })
}

fn turn(conversation: &Conversation) -> tole::Turn {
    next(conversation, |update| match update {
        Update::TurnEnded { turn, error: None, .. } => Some(turn),
        _ => None,
    })
}

#[test]
fn a_message_sent_at_a_question_overtakes_the_call() {
    let (folder, assistant) = assistant("", [write("a.txt"), Reply::text("Stopped.")]);
    let conversation = Conversation::open(&assistant, "notes", []).unwrap();
    conversation.steer("Write").unwrap();
    question(&conversation);
    assert!(matches!(conversation.send("Again"), Err(Error::Busy)));
    conversation.steer("No, stop").unwrap();

    let turn = turn(&conversation);
    assert_eq!(turn.answer, "Stopped.");
    assert_eq!(turn.tool_calls[0].status, CallStatus::Skipped);
    assert!(!folder.path().join("work/a.txt").exists());
}

#[test]
fn an_undo_waits_for_the_persons_yes() {
    let (folder, assistant) = assistant("", [write("a.txt"), Reply::text("Written.")]);
    let conversation = Conversation::open(&assistant, "notes", []).unwrap();
    conversation.send("Write").unwrap();
    conversation.answer(&question(&conversation), Answer::Yes).unwrap();
    turn(&conversation);

    for is_yes in [false, true] {
        conversation.command(Command::parse("/undo").unwrap()).unwrap();
        let id = next(&conversation, |update| match update {
            Update::Confirm { id, .. } => Some(id),
            _ => None,
        });
        conversation.confirm(&id, is_yes).unwrap();
        next(&conversation, |update| {
            matches!(update, Update::Responded(Ok(Response::Undone(_)))).then_some(())
        });
        assert_eq!(folder.path().join("work/a.txt").exists(), !is_yes);
    }
}
