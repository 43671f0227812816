use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::json;
use tole::sessions::StoreKind;
use tole_core::{Message, Policy, Reply, Request, ScriptedProvider, Session};
use tole_terminal::{Replies, Screen, Style};
use tole_tools::{Boundary, Toolbox};

use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
};

const SESSION: &str = "demo";
const MESSAGE: &str = "Write the invoice for order.txt, and send it.";
const QUERY: &str = "SELECT tool, risk, decision, decided_by, status FROM tool_calls";

/// Watch a turn be killed and resumed; needs no model, key or network
#[derive(clap::Args)]
pub(super) struct Args {
    /// The part that the demo gives to a process of its own.
    #[arg(long, hide = true, value_name = "FOLDER")]
    act: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let usual = if cfg!(feature = "sqlite") { StoreKind::Sqlite } else { StoreKind::Jsonl };
        let store = global.store.unwrap_or(usual);
        match self.act {
            Some(folder) => act(&folder, store),
            None => direct(store),
        }
    }
}

fn direct(store: StoreKind) -> Result {
    let folder = tempfile::Builder::new().prefix("tole-demo-").tempdir()?.keep();
    let home = folder.join("home");
    let outbox = folder.join("work/outbox.txt");
    fs::create_dir(folder.join("work"))?;
    fs::write(folder.join("work/order.txt"), "3 lamps at 40 each\n")?;
    let program = env::current_exe()?;
    let tole = |args: &[&str]| {
        let mut command = Command::new(&program);
        command.args(args).args(["--store", &store.to_string()]).env("TOLE_HOME", &home);
        command.env_remove("TOLE_PROFILE").env_remove("TOLE_DATABASE_URL").stdin(Stdio::null());
        command
    };
    let finish = |mut command: Command| match command.status()? {
        status if status.success() => Ok(()),
        status => Err(CliError::new(format!("a step of the demo ended with {status}"))),
    };
    let act = ["demo", "--act", &folder.to_string_lossy()];
    let heading = |text: &str| output::line(format!("\n{}", Style::stdout().bold(text)));
    let sent = || fs::read_to_string(&outbox).unwrap_or_default().lines().count();

    output::line("The model here is scripted. The tools, the store and the kill are real.")?;
    heading("1. A turn begins")?;
    output::line(format!("> {MESSAGE}"))?;
    let mut victim = tole(&act).spawn()?;
    while sent() == 0 {
        if victim.try_wait()?.is_some() {
            return Err(CliError::new("the demo's turn ended before it could be killed"));
        }
        thread::sleep(Duration::from_millis(20));
    }
    victim.kill()?;
    victim.wait()?;
    heading(&format!("2. kill -9 {}, in the middle of that command", victim.id()))?;
    finish(tole(&["sessions"]))?;
    heading("3. A new process resumes the turn")?;
    finish(tole(&act))?;
    output::line(format!("\nInvoices in outbox.txt: {}", sent()))?;
    heading("4. The record")?;
    if cfg!(feature = "sqlite") {
        output::line(format!("$ tole sql '{QUERY}'"))?;
        finish(tole(&["sql", QUERY]))?;
    }
    output::line(format!("$ tole verify {SESSION}"))?;
    finish(tole(&["verify", SESSION]))?;
    output::line(format!(
        "\nIt is all kept. Try: TOLE_HOME={} tole log {SESSION}",
        home.display()
    ))?;
    Ok(Exit::Done)
}

/// Begins the turn, or resumes it if an earlier process began it.
fn act(folder: &Path, store: StoreKind) -> Result {
    let home = folder.join("home");
    let stores = crate::home::open(&home, Some(store), None)?;
    let screen = Screen::new(Replies::Stream);
    let shown = screen.clone();
    let mut session = Session::builder()
        .provider(ScriptedProvider::from_fn(|request| Ok(script(request))))
        .tools(Toolbox::new(Boundary::new().protect(home)).tools())
        .policy(Policy::new().yes())
        .approver(screen.approver(|_| Ok(())))
        .on_event(move |event| shown.show(event))
        .workspace(dunce::canonicalize(folder.join("work"))?)
        .open_or_create(stores.for_new()?, SESSION)?;
    if session.resume()?.is_none() {
        session.send(MESSAGE)?;
    }
    screen.finish();
    Ok(Exit::Done)
}

fn script(request: &Request<'_>) -> Reply {
    let results = request.messages.iter().filter(|m| matches!(m, Message::Tool { .. })).count();
    let wait = if cfg!(windows) { "ping -n 60 localhost" } else { "sleep 60" };
    match results {
        0 => Reply::call("read_file", json!({"path": "order.txt"})),
        1 => Reply::call("write_file", json!({"path": "invoice.txt", "content": "3 lamps: 120\n"})),
        2 => Reply::call(
            "run_command",
            json!({"command": format!("echo sent >> outbox.txt && {wait}")}),
        ),
        3 => Reply::text("I cannot tell whether that was sent, so I will look before I repeat it.")
            .and_call("read_file", json!({"path": "outbox.txt"})),
        _ => Reply::text("The invoice is in the outbox already, so I did not send it again."),
    }
}
