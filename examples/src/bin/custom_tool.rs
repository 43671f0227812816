//! A tool of one's own behind an approver of one's own: `custom_tool BASE_URL MODEL MESSAGE`.

use std::{fs::File, io::Write};

use tole_core::{Answer, FnTool, Question, Risk, Session};
use tole_provider_openai::OpenAi;
use tole_store_sqlite::SqliteStore;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    /// What to buy.
    name: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, model, message] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: custom_tool BASE_URL MODEL MESSAGE".into());
    };
    let add = FnTool::new("add_item", "Add to the shopping list", Risk::Write, |item: Item, _| {
        writeln!(File::options().append(true).create(true).open("list.txt")?, "{}", item.name)?;
        Ok("added")
    });
    let ask = |question: &Question| {
        eprintln!("Allow {} {}? [y/n]", question.tool, question.title);
        match std::io::stdin().lines().next() {
            Some(Ok(line)) if line == "y" => Answer::Yes,
            _ => Answer::No { reason: None },
        }
    };
    let mut session = Session::builder()
        .provider(OpenAi::builder(url, model).build()?)
        .tool(add)
        .approver(ask)
        .open_or_create(&SqliteStore::new("assistant-data/tole.db"), "shopping")?;
    session.resume()?; // Finishes whatever a crash interrupted.
    println!("{}", session.send(message.as_str())?.answer);
    Ok(())
}
