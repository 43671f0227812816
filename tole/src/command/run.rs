//! Doing what a command says.

use std::io::Read;

use tole_core::{Durability, Mode, ProviderError, Rule, payload::Notice};
use tole_tools::{SkillError, Undo};

use super::{
    error::CommandError,
    export::export,
    response::Response,
    table::{self, Action, Command, CommandHelp},
};
use crate::{
    assistant::Assistant,
    attach::{
        input::Input,
        mention::{resolve, unquote},
    },
    chat::{
        handle::{Chat, Stored},
        pick::Pick,
    },
    error::Error,
    nearest::nearest,
    schedule::standing::check_rename,
    undo::Revert,
};

/// How far back the last reply is looked for.
const EXCHANGES_MAX: usize = 3;

type Responded = Result<Response, Error>;

impl Command {
    /// The commands, and then the skills of `chat`'s workspace.
    pub fn all(chat: &Chat) -> Vec<CommandHelp> {
        let skills = chat.assistant().skills().list(chat.session().workspace()).into_iter();
        let skills = skills.filter(|skill| skill.is_for_user).map(|skill| CommandHelp {
            name: format!("/{}", skill.name),
            argument: String::new(),
            description: skill.description,
            is_skill: true,
        });
        let commands = table::built_in().chain(skills);
        #[cfg(feature = "mcp")]
        let commands = commands.chain(super::prompt::all(chat));
        commands.collect()
    }

    /// Does it. What follows a skill's name is taken as a script's [`Input`].
    pub fn run(&self, chat: &mut Chat) -> Responded {
        self.run_as(chat, Input::default())
    }

    /// As [`run`](Self::run), where `line` says who wrote the command and what of it was pasted.
    pub fn run_as(&self, chat: &mut Chat, line: Input) -> Responded {
        self.check_form()?;
        let session = chat.session();
        Ok(match (self.action, self.argument.as_deref()) {
            (Action::Help, _) => Response::Help(Self::all(chat)),
            (Action::Quit, _) => Response::Quit,
            (Action::New, name) => start_another(chat, name)?,
            (Action::Sessions, None) => list_sessions(chat),
            (Action::Sessions, Some(wanted)) => switch(chat, wanted)?,
            (Action::Name, name) => rename(chat, name)?,
            (Action::Fork, name) => fork(chat, name)?,
            (Action::Model, None) => list_models(chat)?,
            (Action::Model, Some(name)) => {
                chat.change_model(name)?;
                note(format!("The model is now {}.", chat.session().model().unwrap_or(name)))
            }
            (Action::Mode, None) => Response::Mode(session.policy().mode()),
            (Action::Mode, Some(word)) => set_mode(chat, word)?,
            (Action::Status, _) => Response::Status(chat.status()),
            (Action::Retry, _) => Response::Turn(chat.retry()?),
            (Action::Resume, _) => {
                chat.resume()?.map_or(note("There is nothing to finish."), Response::Turn)
            }
            (Action::Diff, _) => {
                let diff = chat.assistant().diff(session.record())?;
                diff.map_or(note("There is no change to show."), Response::Diff)
            }
            (Action::Undo, _) => revert(chat, Revert::Undo)?,
            (Action::Redo, _) => revert(chat, Revert::Redo)?,
            (Action::Output, job) => output(chat, job)?,
            (Action::Jobs, argument) => jobs(chat, argument)?,
            (Action::Summarize, _) => summarize(chat)?,
            (Action::Search, None) => Err(form("what to look for: /search TEXT"))?,
            (Action::Search, Some(text)) => search(chat, text)?,
            (Action::Memory, argument) => memory(chat, argument)?,
            (Action::Inbox, _) => Response::Inbox(chat.assistant().schedules().inbox()?.whole()?),
            (Action::Usage, _) => Response::Usage {
                turn: session.last_turn().usage.clone(),
                session: session.facts().totals.clone(),
            },
            (Action::Tools, _) => Response::Tools(session.tools().cloned().collect()),
            (Action::Rules, None) => Response::Rules {
                policy: session.policy().clone(),
                session: session.facts().rules.clone(),
            },
            (Action::Rules, Some(argument)) => remove_rule(chat, argument)?,
            (Action::Export, file) => note(format!("Wrote {}", export(chat, file)?.display())),
            (Action::Copy, what) => copy(chat, what)?,
            (Action::Cd, folder) => change_workspace(chat, folder)?,
            (Action::Edit, text) => Response::Edit(text.unwrap_or_default().to_owned()),
            #[cfg(feature = "mcp")]
            (Action::Skill, text)
                if let Some(prompt) = super::prompt::fill(chat, &self.name, text)? =>
            {
                Response::Turn(chat.send_prompt(prompt)?)
            }
            (Action::Skill, text) => follow_skill(chat, &self.name, text, line)?,
        })
    }
}

fn note(text: impl Into<String>) -> Response {
    Response::Note(text.into())
}

fn form(text: &str) -> CommandError {
    CommandError::Form(text.to_owned())
}

fn entered(chat: &Chat, needs_recap: bool) -> Response {
    Response::Entered { session: chat.session().id(), needs_recap }
}

fn start_another(chat: &mut Chat, name: Option<&str>) -> Responded {
    let stored = if name.is_some() { Stored::AtOnce } else { Stored::WithFirstMessage };
    chat.switch(&Pick::New(name.map(str::to_owned)), stored)?;
    Ok(entered(chat, false))
}

fn list_sessions(chat: &Chat) -> Response {
    let listed = chat.assistant().sessions().list();
    listed.missing.into_iter().for_each(|text| chat.assistant().host.warn(text));
    Response::Sessions(listed.found)
}

fn switch(chat: &mut Chat, wanted: &str) -> Responded {
    let sessions = chat.assistant().sessions().clone();
    let (store, id) = sessions.find(wanted)?;
    if id == chat.session().id() {
        return Ok(note("That is this session."));
    }
    chat.visit(store, id)?;
    Ok(entered(chat, true))
}

fn rename(chat: &mut Chat, name: Option<&str>) -> Responded {
    if let Some(name) = name.filter(|name| Some(*name) != chat.session.facts().name.as_deref()) {
        check_rename(chat.session.record())?;
        chat.session.rename(name)?;
    }
    Ok(Response::Name { name: chat.session.facts().name.clone(), id: chat.session.id() })
}

fn fork(chat: &mut Chat, name: Option<&str>) -> Responded {
    chat.store()?.ok_or(CommandError::NothingSaid)?;
    // Their ends belong in the copy too.
    chat.stop_jobs();
    let id = chat.assistant().sessions().fork(chat.session().id(), None, name)?;
    chat.switch(&Pick::Existing(id.to_string()), Stored::AtOnce)?;
    Ok(entered(chat, false))
}

fn list_models(chat: &Chat) -> Responded {
    let assistant = chat.assistant();
    let current = chat.session().model().unwrap_or_default().to_owned();
    let profiles = assistant.settings().values().profiles.iter().map(|(name, profile)| {
        (name.clone(), profile.model.clone().unwrap_or_else(|| current.clone()))
    });
    let profiles = profiles.collect();
    let mut others = assistant.client(None)?.models().unwrap_or_else(|error| {
        assistant.host.note(format!("The server did not list its models: {error}"));
        Vec::new()
    });
    others.retain(|model| *model != current);
    Ok(Response::Models { current, profiles, others })
}

fn set_mode(chat: &mut Chat, word: &str) -> Responded {
    let mode = match &*word.to_lowercase().replace(['_', ' '], "-") {
        "plan" | "readonly" => Ok(Mode::ReadOnly),
        "edit" => Ok(Mode::Edits),
        word => word.trim_start_matches('-').parse(),
    };
    let mode = mode.map_err(|_| form("/mode read-only, ask, edits or yes"))?;
    chat.set_mode(mode)?;
    Ok(Response::Mode(mode))
}

fn revert(chat: &mut Chat, way: Revert) -> Responded {
    // A script's /undo stands for its yes, unless the undo may not be whole.
    let is_yes = chat.session.policy().mode() == Mode::Yes;
    let goes_unattended = |plan: &Undo| is_yes || plan.caveat().is_none();
    let undone = chat.setup.assistant.revert_in(&mut chat.session, way, true, goes_unattended)?;
    Ok(Response::Undone(undone.unwrap_or_default()))
}

fn output(chat: &Chat, job: Option<&str>) -> Responded {
    let id = job.map(str::parse).transpose().map_err(|_| form("/output, or /output JOB"))?;
    let mut text = String::new();
    let kept = chat.assistant().jobs.output(chat.session().id(), id);
    let read =
        kept.and_then(|kept| kept.map(|mut kept| kept.read_to_string(&mut text)).transpose());
    match (read.map_err(Error::io("read the output"))?, id) {
        (Some(0), _) => Ok(note("It printed nothing.")),
        (Some(_), _) => Ok(Response::Output(text)),
        (None, Some(id)) => Err(CommandError::NoSuchJob(id).into()),
        (None, None) => Ok(note("No command has run since this chat began.")),
    }
}

fn jobs(chat: &Chat, argument: Option<&str>) -> Responded {
    let jobs = &chat.assistant().jobs;
    let session = chat.session().id();
    let shown = match argument {
        None => jobs.list(session),
        Some(argument) => {
            let id = argument.strip_prefix("stop").and_then(|id| id.trim().parse().ok());
            let id = id.ok_or_else(|| form("/jobs, or /jobs stop JOB"))?;
            vec![jobs.stop(session, id).ok_or(CommandError::NoSuchJob(id))?]
        }
    };
    if shown.is_empty() {
        return Ok(note("There are no background jobs."));
    }
    Ok(Response::Jobs(shown.iter().map(ToString::to_string).collect()))
}

fn summarize(chat: &mut Chat) -> Responded {
    Ok(note(match chat.summarize() {
        Ok(true) => "The summary now stands in for the older turns, which stay in the record.",
        Ok(false) => "There is nothing to fold.",
        Err(Error::Session(tole_core::Error::Provider(ProviderError::Cancelled))) => "Interrupted.",
        Err(error) => return Err(error),
    }))
}

#[cfg(feature = "sqlite")]
fn search(chat: &Chat, text: &str) -> Responded {
    const HITS_MAX: usize = 15;
    let searched = chat.assistant().sessions().search(text, HITS_MAX)?;
    searched.missing.into_iter().for_each(|text| chat.assistant().host.warn(text));
    Ok(Response::Hits(searched.found))
}

#[cfg(not(feature = "sqlite"))]
fn search(_: &Chat, _: &str) -> Responded {
    Err(CommandError::NotBuilt("sqlite").into())
}

fn memory(chat: &mut Chat, argument: Option<&str>) -> Responded {
    let memory = chat.assistant().memory();
    let argument = argument.unwrap_or_default();
    Ok(match argument.split_once(char::is_whitespace).unwrap_or((argument, "")) {
        ("", _) => Response::Facts(memory.facts()?),
        ("edit", "") => Response::EditMemory(memory.text()?),
        ("undo", "") => {
            Response::Undone(chat.change_memory(Assistant::undo_memory_edit)?.unwrap_or_default())
        }
        ("forget", text) if !text.is_empty() => {
            note(chat.change_memory(|assistant| assistant.forget(text))?)
        }
        _ => Err(form("/memory, /memory forget TEXT, /memory edit or /memory undo"))?,
    })
}

fn remove_rule(chat: &mut Chat, argument: &str) -> Responded {
    let written =
        argument.strip_prefix("remove ").ok_or_else(|| form("/rules, or /rules remove RULE"))?;
    let rule = written
        .trim()
        .parse::<Rule>()
        .ok()
        .filter(|rule| chat.session.facts().rules.contains(rule));
    let rule = rule.ok_or_else(|| CommandError::NoSuchRule(written.trim().to_owned()))?;
    chat.session.write(Notice::RuleRemoved { rule: rule.clone() }, Durability::Flushed)?;
    Ok(note(format!("Removed {rule} from this session. If it was saved, config.toml has it too.")))
}

fn copy(chat: &Chat, what: Option<&str>) -> Responded {
    if what.is_some_and(|what| what != "code") {
        return Err(form("/copy, or /copy code").into());
    }
    let reply = chat.recap(EXCHANGES_MAX)?.into_iter().rev().find_map(|exchange| exchange.reply);
    Ok(Response::Copy { reply: reply.ok_or(CommandError::NoReply)?, code_only: what.is_some() })
}

fn change_workspace(chat: &mut Chat, folder: Option<&str>) -> Responded {
    if let Some(folder) = folder {
        let environment = chat.assistant().settings().environment();
        chat.change_workspace(&resolve(&unquote(folder), chat.session().workspace(), environment))?;
    }
    Ok(Response::Workspace(chat.session().workspace().to_owned()))
}

fn follow_skill(chat: &mut Chat, name: &str, text: Option<&str>, line: Input) -> Responded {
    let skill = match chat.assistant().skills().load(&name[1..], chat.session().workspace()) {
        Err(SkillError::Unknown { .. }) => {
            let known = Command::all(chat);
            let nearest = nearest(&name[1..], known.iter().map(|known| &known.name[1..]));
            let nearest = nearest.map(|nearest| format!("/{nearest}"));
            return Err(CommandError::Unknown { name: name.to_owned(), nearest }.into());
        }
        loaded => loaded?,
    };
    let instructions = skill.prompt_with(text.unwrap_or_default());
    let text = text.map_or_else(|| format!("Follow the skill {}.", skill.name), str::to_owned);
    let prompt = chat.compose(&Input { text, ..line })?;
    Ok(Response::Turn(chat.send_prompt(prompt.attach_pinned(&skill.name, instructions))?))
}
