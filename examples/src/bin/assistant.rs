//! The assistant of `tole chat`, on the user's own settings and sessions: `assistant MESSAGE`.

use tole::{Assistant, Chat, Settings};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let message = std::env::args().nth(1).ok_or("usage: assistant MESSAGE")?;
    let assistant = Assistant::new(Settings::of_user()?)?;
    let mut chat = Chat::open(&assistant, "notes")?;
    chat.resume()?; // Finishes whatever a crash interrupted.
    println!("{}", chat.send(message)?.answer);
    Ok(())
}
