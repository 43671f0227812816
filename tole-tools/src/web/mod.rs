//! Searching the web, and reading its pages.

mod fetch;
mod public;
mod search;
mod text;

pub(crate) use fetch::FetchUrl;
pub(crate) use search::SearchTool;
pub use search::WebSearch;

use std::{sync::mpsc, thread, time::Duration};

use tole_core::{Cancel, ToolError};
use ureq::Agent;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Neither a name look-up nor the HTML parser can be interrupted, so a thread does the work.
fn within_time<T: Send + 'static>(
    agent: Agent,
    cancel: &Cancel,
    work: impl FnOnce(&Agent) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let (sender, receiver) = mpsc::channel();
    let on_cancel = sender.clone();
    let _guard = cancel.on_cancel(move || {
        let _ = on_cancel.send(Err(ToolError::new("The request was cancelled.")));
    });
    let worker = agent.clone();
    thread::Builder::new().spawn(move || drop(sender.send(work(&worker))))?;
    let done = receiver.recv_timeout(TIMEOUT);
    agent.shutdown();
    done.map_err(|_| ToolError::new(format!("It took more than {} seconds.", TIMEOUT.as_secs())))?
}
