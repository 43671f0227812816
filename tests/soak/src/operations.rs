//! The commands that the soak runs. A new one is a row of [`OPERATIONS`] and a function.

use fastrand::Rng;
use serde_json::json;

use crate::{
    command::{Command, Intent},
    draw::Draw,
    scratch::{FLOW, SIGNAL},
    server::{COMMON_WORD, SECRET, Task},
};

const SCHEDULES: [&str; 2] = ["rent", "fees"];

/// Operations that belong to one feature. An episode uses only some families, because a long
/// chain of particular commands is rare in an even mix of all.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Family {
    Turns,
    Flows,
    Files,
    Copies,
    Moves,
    Removals,
    Queries,
    Schedules,
}

pub(crate) struct Operation {
    /// The subcommand, or the flag of `run`, that it needs. A binary without it is soaked without this operation.
    subcommand: &'static str,
    family: Family,
    /// How often it is drawn, on average, beside the others.
    weight: usize,
    /// Gives `None` if the home holds nothing for it to act on.
    pub(crate) draw: fn(&mut Draw<'_>) -> Option<Command>,
}

const fn row(
    subcommand: &'static str,
    family: Family,
    weight: usize,
    draw: fn(&mut Draw<'_>) -> Option<Command>,
) -> Operation {
    Operation { subcommand, family, weight, draw }
}

static OPERATIONS: &[Operation] = &[
    row("run", Family::Turns, 3, run),
    row("--park", Family::Turns, 2, park),
    row("chat", Family::Turns, 2, chat),
    row("resume", Family::Turns, 4, resume),
    row("chat", Family::Turns, 3, retry),
    row("chat", Family::Turns, 1, summarize),
    row("flow", Family::Flows, 6, flow_run),
    row("flow", Family::Flows, 2, flow_signal),
    row("undo", Family::Files, 3, undo),
    row("redo", Family::Files, 2, redo),
    row("diff", Family::Files, 1, diff),
    row("fork", Family::Copies, 2, fork),
    row("salvage", Family::Copies, 1, salvage),
    row("export", Family::Copies, 2, export),
    row("import", Family::Copies, 2, import_export),
    row("import", Family::Copies, 1, import_messages),
    row("move", Family::Moves, 8, move_session),
    row("rename", Family::Moves, 2, rename),
    row("compact", Family::Moves, 1, compact),
    row("rm", Family::Removals, 4, remove),
    row("sql", Family::Queries, 2, sql),
    row("search", Family::Queries, 2, search),
    row("sessions", Family::Queries, 1, survey),
    row("schedule", Family::Schedules, 2, schedule_add),
    row("schedule", Family::Schedules, 2, schedule_run),
    row("tick", Family::Schedules, 8, tick),
    row("inbox", Family::Schedules, 1, inbox),
];

/// What an episode may choose from.
pub(crate) struct Menu {
    /// What the binary prints for `--help` and `run --help`.
    pub(crate) help: String,
    /// The families of every episode. If there are none, each episode draws its own.
    pub(crate) families: Vec<Family>,
}

/// The operations of one episode, each as many times as it is likely.
pub(crate) fn draw_mix(rng: &mut Rng, menu: &Menu) -> Vec<&'static Operation> {
    let mut families: Vec<_> = OPERATIONS.iter().map(|operation| operation.family).collect();
    families.dedup();
    families.retain(|_| rng.u32(..100) < 45);
    if !menu.families.is_empty() {
        families.clone_from(&menu.families);
    }
    // Every episode needs `run`, to have sessions at all.
    let mut mix = vec![&OPERATIONS[0]; 2];
    for operation in OPERATIONS {
        let is_offered = menu
            .help
            .lines()
            .any(|line| line.split_whitespace().next() == Some(operation.subcommand));
        if is_offered && families.contains(&operation.family) {
            mix.extend(vec![operation; rng.usize(1..2 * operation.weight + 1)]);
        }
    }
    mix
}

fn run(draw: &mut Draw<'_>) -> Option<Command> {
    let session = draw.session_or_name();
    let (marker, text) = draw.message();
    let args = ["run", &text, "-s", &session, "--store", draw.store(), "--json"];
    Some(Command::new(Intent::Send(vec![marker]), &args).target(&session).args(draw.yes(90)))
}

fn park(draw: &mut Draw<'_>) -> Option<Command> {
    let session = draw.session_or_name();
    let (marker, text) = draw.message();
    let args = ["run", &text, "-s", &session, "--store", draw.store(), "--json", "--park"];
    Some(Command::new(Intent::Send(vec![marker]), &args).target(&session))
}

fn chat(draw: &mut Draw<'_>) -> Option<Command> {
    let session = draw.session_or_name();
    let count = draw.rng.usize(1..=3);
    let (markers, lines): (Vec<_>, Vec<_>) = (0..count).map(|_| draw.message()).unzip();
    let args = ["chat", "-s", &session, "--store", draw.store(), "--yes"];
    Some(Command::new(Intent::Send(markers), &args).target(&session).stdin(lines.join("\n")))
}

fn resume(draw: &mut Draw<'_>) -> Option<Command> {
    let unfinished = draw.session_where(|s| s.state != "idle" || s.order().is_some());
    let session = unfinished.or_else(|| draw.session().filter(|_| draw.percent(20)))?;
    let command = Command::new(Intent::Continue, &["resume", &session, "--json"]);
    Some(command.target(&session).args(draw.yes(90)))
}

fn retry(draw: &mut Draw<'_>) -> Option<Command> {
    slash_command(draw, "/retry")
}

fn summarize(draw: &mut Draw<'_>) -> Option<Command> {
    slash_command(draw, "/summarize")
}

fn slash_command(draw: &mut Draw<'_>, line: &str) -> Option<Command> {
    let session = draw.session_where(|session| !session.messages().is_empty())?;
    let command = Command::new(Intent::Continue, &["chat", "-s", &session, "--yes"]);
    Some(command.target(&session).stdin(line))
}

fn flow_run(draw: &mut Draw<'_>) -> Option<Command> {
    let name = draw.name();
    let order = draw.order(name);
    let input = json!({"number": order}).to_string();
    let args = ["flow", "run", FLOW, "-i", &input, "-s", name, "--store", draw.store(), "--json"];
    Some(Command::new(Intent::RunFlow(order), &args).target(name).args(draw.yes(40)))
}

fn flow_signal(draw: &mut Draw<'_>) -> Option<Command> {
    let session = draw.session_where(|session| session.order().is_some())?;
    let command = Command::new(Intent::Continue, &["flow", "signal", &session, SIGNAL, "--json"]);
    Some(command.target(&session).args(draw.yes(70)))
}

fn undo(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Undo, "undo", &["--yes"])
}

fn redo(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Redo, "redo", &["--yes"])
}

fn diff(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Read, "diff", &[])
}

fn fork(draw: &mut Draw<'_>) -> Option<Command> {
    copy(draw, "fork")
}

fn salvage(draw: &mut Draw<'_>) -> Option<Command> {
    copy(draw, "salvage")
}

fn copy(draw: &mut Draw<'_>, subcommand: &str) -> Option<Command> {
    let options = ["--store", draw.store(), "--json"];
    let command = on_session(draw, Intent::Copy, subcommand, &options)?;
    let command =
        if draw.percent(50) { command.args(["--name", draw.any_name()]) } else { command };
    draw.has_room().then_some(command)
}

fn export(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Export, "export", &["--format", "jsonl"])
}

fn import_export(draw: &mut Draw<'_>) -> Option<Command> {
    let export = draw.export()?;
    Some(import(draw, export))
}

fn import_messages(draw: &mut Draw<'_>) -> Option<Command> {
    let messages = json!([
        {"role": "user", "content": Task::Talk.message(&draw.shared_marker())},
        {"role": "assistant", "content": format!("Your key is {SECRET}.")},
    ]);
    draw.has_room().then(|| import(draw, messages.to_string()))
}

fn import(draw: &mut Draw<'_>, file: String) -> Command {
    Command::new(Intent::Import, &["import", "-", "--store", draw.store(), "--json"]).stdin(file)
}

fn move_session(draw: &mut Draw<'_>) -> Option<Command> {
    let store = draw.store();
    on_session(draw, Intent::Move(store), "move", &["--to", store])
}

fn rename(draw: &mut Draw<'_>) -> Option<Command> {
    let name = draw.any_name();
    on_session(draw, Intent::Rename(name), "rename", &[name])
}

fn compact(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Compact, "compact", &[])
}

fn remove(draw: &mut Draw<'_>) -> Option<Command> {
    on_session(draw, Intent::Remove, "rm", &["--yes"])
}

fn sql(_: &mut Draw<'_>) -> Option<Command> {
    let query = "SELECT session, seq FROM messages WHERE role = 'user'";
    Some(Command::new(Intent::ListMessages, &["sql", "--json", query]))
}

fn search(_: &mut Draw<'_>) -> Option<Command> {
    Some(Command::new(Intent::ListMessages, &["search", "--json", "-n", "1000", COMMON_WORD]))
}

fn survey(draw: &mut Draw<'_>) -> Option<Command> {
    Some(Command::new(Intent::Read, &[draw.pick(&["sessions", "verify", "usage"]), "--json"]))
}

fn schedule_add(draw: &mut Draw<'_>) -> Option<Command> {
    let prompt = Task::Pay.message(&draw.shared_marker());
    let when = ["--at", "today 0:00", "--every", "1s", "--tz", "UTC"];
    let args =
        ["schedule", "add", draw.pick(&SCHEDULES), "--prompt", &prompt, "--store", draw.store()];
    Some(Command::new(Intent::Schedule, &args).args(when).args(draw.yes(85)))
}

fn schedule_run(draw: &mut Draw<'_>) -> Option<Command> {
    let args = ["schedule", "run", draw.pick(&SCHEDULES)];
    Some(Command::new(Intent::Schedule, &args))
}

fn tick(_: &mut Draw<'_>) -> Option<Command> {
    Some(Command::new(Intent::Tick, &["tick"]))
}

fn inbox(_: &mut Draw<'_>) -> Option<Command> {
    Some(Command::new(Intent::Tick, &["inbox"]))
}

/// `tole SUBCOMMAND SESSION OPTIONS`, for a session that is there.
fn on_session(
    draw: &mut Draw<'_>,
    intent: Intent,
    subcommand: &str,
    options: &[&str],
) -> Option<Command> {
    let session = draw.session()?;
    let command = Command::new(intent, &[subcommand, &session]).target(&session);
    Some(command.args(options.iter().copied()))
}
