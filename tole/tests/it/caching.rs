//! How much of each request a server's cache can serve.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tole::{Assistant, Chat, Command, Event, Settings, Steering, settings::Layer};
use tole_mock::{Mock, Response};

/// A request in the order in which a server reads it.
fn as_read(request: &Value) -> String {
    let messages = request["messages"].as_array().unwrap().iter().map(Value::to_string);
    request["tools"].to_string() + &String::from_iter(messages)
}

#[test]
fn two_hundred_turns_repeat_nineteen_twentieths_of_their_bytes() {
    let mock = Mock::start(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap_or_default() {
            _ if last["role"] == "tool" || request["tools"].is_null() => Response::text("Done."),
            text if text.ends_with("note it") => Response::call("remember", json!({"text": text})),
            _ => Response::call("read_file", json!({"path": "a.txt"})),
        }
    });
    let home = tempfile::tempdir().unwrap();
    let work = tempfile::tempdir().unwrap();
    std::fs::write(work.path().join("a.txt"), "line\n".repeat(100)).unwrap();
    let mut layer = Layer::for_model(mock.url(), "m");
    layer.yes = Some(true);
    layer.context_window = 16_000.try_into().ok();
    let steering = Arc::new(Mutex::new(None::<Steering>));
    let pending = steering.clone();
    let assistant = Assistant::new(Settings::new(home.path(), layer).unwrap()).unwrap();
    let assistant = assistant.workspace(work.path()).on_event(move |event| {
        if let Event::ToolStarted { .. } = event
            && let Some(steering) = pending.lock().unwrap().take()
        {
            steering.send("Be quick").unwrap();
        }
    });
    let mut chat = Chat::open(&assistant, "long").unwrap();
    for turn in 0..200 {
        *steering.lock().unwrap() = (turn % 10 == 5).then(|| chat.steering());
        chat.send(format!("Turn {turn}: {}", if turn % 50 == 20 { "note it" } else { "read" }))
            .unwrap();
        if turn == 100 {
            Command::parse("/memory forget Turn 20").unwrap().run(&mut chat).unwrap();
        }
    }

    let requests = mock.requests();
    let sent: Vec<_> =
        requests.iter().filter(|request| request["tools"].is_array()).map(as_read).collect();
    assert!(sent.len() < requests.len() && sent.iter().any(|text| text.contains("Be quick")));
    let shared =
        |pair: &[String]| pair[0].bytes().zip(pair[1].bytes()).take_while(|(a, b)| a == b).count();
    let percent =
        100.0 * sent.windows(2).map(shared).sum::<usize>() as f64 / sent.concat().len() as f64;
    println!("{percent:.1}% of {} requests", sent.len());
    assert!(percent >= 95.0, "{percent}");
}
