//! The smallest durable assistant: `smallest BASE_URL MODEL MESSAGE`.

use tole_core::Session;
use tole_provider_openai::OpenAi;
use tole_store_jsonl::JsonlStore;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, model, message] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: smallest BASE_URL MODEL MESSAGE".into());
    };
    let mut session = Session::builder()
        .provider(OpenAi::builder(url, model).build()?)
        .open_or_create(&JsonlStore::new("assistant-data"), "main")?;
    println!("{}", session.send(message.as_str())?.answer);
    Ok(())
}
