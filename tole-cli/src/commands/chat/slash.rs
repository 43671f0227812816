//! The commands that begin with a slash, and those of them that act on this session.

use std::{
    fs,
    io::{BufWriter, ErrorKind},
};

use pulldown_cmark::{Event, Parser, Tag};
use tole_audit::Format;
use tole_core::{Durability, Error, Rule, Status, payload::Notice};
use tole_terminal::{Copied, Line, Style, safe, safe_line};
use tole_tools::{SkillError, Undo, UndoAction};

use super::{Chat, attach, help, recap};
use crate::{
    failure::{Exit, Failure, Result},
    host, output,
};

/// The command and what follows it. A path such as `/etc/hosts` is no command.
pub(super) fn parse(text: &str) -> Option<(&str, &str)> {
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let is_word = name.strip_prefix('/')?.chars().all(|c| c.is_alphanumeric() || "-_?".contains(c));
    is_word.then_some((name, argument.trim()))
}

impl Chat {
    pub(super) fn command(&mut self, name: &str, argument: &str, line: &Line) -> Result<()> {
        let name = &*name.to_lowercase();
        let given = Some(argument).filter(|argument| !argument.is_empty());
        if given.is_some() && help::stands_alone(name) {
            return Err(Failure::usage(format!("{name} takes nothing after it")).hint(AS_MESSAGE));
        }
        match name {
            "/" | "/?" | "/help" => self.help(),
            "/quit" | "/exit" => self.ended = Some(Exit::Done),
            "/new" => self.start_another(given)?,
            "/sessions" => match given {
                Some(wanted) => self.switch(wanted)?,
                None => self.list_sessions()?,
            },
            "/name" => self.rename(given)?,
            "/fork" => self.fork(given)?,
            "/model" => match given {
                Some(model) => self.change_model(model)?,
                None => self.list_models()?,
            },
            "/retry" => self.turn(|session| session.retry().map(drop))?,
            "/resume" => self.resume()?,
            "/undo" => self.undo()?,
            "/summarize" => self.summarize()?,
            "/search" => self.search(argument)?,
            "/usage" => self.usage(),
            "/tools" => self.list_tools(),
            "/rules" => match argument.split_once(' ') {
                Some(("remove", rule)) => self.remove_rule(rule)?,
                _ if given.is_none() => self.list_rules(),
                _ => return Err(Failure::usage("write /rules, or /rules remove RULE")),
            },
            "/export" => self.export(given)?,
            "/copy" => self.copy(argument)?,
            "/cd" => self.change_workspace(given)?,
            "/edit" => self.edit(argument)?,
            _ => self.follow_skill(name, given, line)?,
        }
        Ok(())
    }

    fn follow_skill(&mut self, name: &str, given: Option<&str>, line: &Line) -> Result<()> {
        let skill = match self.host.skills().load(&name[1..], self.session.workspace()) {
            Err(SkillError::Unknown { .. }) => {
                let known = self.completions();
                let nearest = output::suggestion(&name[1..], known.iter().map(|known| &known[1..]));
                return Err(Failure::usage(format!(
                    "there is no command {name}; nothing was sent"
                ))
                .hint(nearest.map_or("/help lists them".into(), |s| s.replacen('`', "`/", 1)))
                .hint(AS_MESSAGE));
            }
            loaded => loaded.map_err(Failure::usage)?,
        };
        let text = given.map_or_else(|| format!("Follow the skill {}.", skill.name), str::to_owned);
        let prompt = self.prompt(&text, line)?;
        self.turn(|session| {
            session.write(Notice::Note { text: skill.prompt() }, Durability::Written)?;
            session.send(prompt).map(drop)
        })
    }

    fn resume(&mut self) -> Result<()> {
        if self.session.status() == Status::Idle {
            output::note("There is nothing to finish.");
            return Ok(());
        }
        if host::in_flow(self.session.facts()) {
            let handle = host::handle(&self.session);
            return Err(Failure::usage("this session belongs to a flow")
                .hint(format!("leave the chat, and run `tole resume {handle}`")));
        }
        self.turn(|session| session.resume().map(drop))
    }

    fn summarize(&mut self) -> Result<()> {
        let folded = self.session.summarize();
        self.screen.finish();
        output::note(match folded {
            Ok(true) => "The summary now stands in for the older turns, which stay in the record.",
            Ok(false) => "There is nothing to fold.",
            Err(Error::Provider(tole_core::ProviderError::Cancelled)) => "Interrupted.",
            Err(error) => return Err(error.into()),
        });
        Ok(())
    }

    fn undo(&mut self) -> Result<()> {
        self.session.settle()?;
        let Some(undo) = Undo::plan(self.session.record()).map_err(Failure::new)? else {
            output::note("No file tool has left a change to undo.");
            return Ok(());
        };
        let created = undo.files().iter().filter(|file| file.action == UndoAction::Remove);
        let created: Vec<_> = created.map(|file| file.name.clone()).collect();
        let undone = undo.apply(&mut self.session).map_err(Failure::new)?;
        self.show(undone.restored.iter().map(|name| {
            let verb = if created.contains(name) { "Removed" } else { "Restored" };
            format!("{verb} {}", safe_line(name))
        }));
        for name in &undone.spared {
            output::warn(format!("{} was left alone: it has changed since", safe_line(name)));
        }
        Ok(())
    }

    fn remove_rule(&mut self, rule: &str) -> Result<()> {
        let rule: Rule = rule.parse().map_err(Failure::usage)?;
        if !self.session.facts().rules.contains(&rule) {
            return Err(Failure::usage(format!("this session has no rule `{rule}`"))
                .hint("/rules lists them; a saved one is removed in config.toml"));
        }
        self.session.write(Notice::RuleRemoved { rule: rule.clone() }, Durability::Flushed)?;
        output::note(format!(
            "Removed {rule} from this session. If it was saved, config.toml has it too."
        ));
        Ok(())
    }

    fn export(&self, given: Option<&str>) -> Result<()> {
        let handle = host::handle(&self.session);
        let name = match given.unwrap_or("md") {
            format @ ("md" | "html" | "jsonl" | "json") => format!("{handle}.{format}"),
            "openai" => format!("{handle}.json"),
            file => file.to_owned(),
        };
        let path = attach::resolve(&name, self.session.workspace());
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = match &*extension {
            "md" | "txt" => Format::Markdown,
            "html" | "htm" => Format::Html,
            "jsonl" => Format::Jsonl,
            "json" => Format::OpenAi,
            _ => return Err(Failure::usage("the name must end in .md, .html, .jsonl or .json")),
        };
        let store = self.store()?;
        let file = tole_os::private_file().create_new(true).open(&path).map_err(|error| {
            let hint =
                (error.kind() == ErrorKind::AlreadyExists).then(|| "give another name".into());
            Failure::usage(format!("cannot create {}: {error}", path.display())).hints(hint)
        })?;
        if let Err(error) =
            tole_audit::export(store, self.session.id(), format, &mut BufWriter::new(file))
        {
            // Half an export would pass for a whole one.
            let _ = fs::remove_file(&path);
            return Err(error.into());
        }
        output::note(format!("Wrote {}", path.display()));
        Ok(())
    }

    fn copy(&self, what: &str) -> Result<()> {
        let reply = recap::last_reply(&self.session)?;
        let text = match (what, reply.as_deref()) {
            (_, None) => return Err(Failure::usage("there is no reply to copy yet")),
            ("", Some(reply)) => reply.to_owned(),
            ("code", Some(reply)) => last_code_block(reply)
                .ok_or_else(|| Failure::usage("the last reply has no code block"))?,
            _ => return Err(Failure::usage("write /copy, or /copy code")),
        };
        // It is likely to be pasted into a terminal.
        output::note(match tole_terminal::copy(&safe(&text)) {
            Some(Copied::ByProgram) => "Copied.",
            Some(_) => "Copied, if your terminal lets programs set the clipboard (OSC 52).",
            None => {
                return Err(Failure::usage("there is no clipboard here")
                    .hint("/export saves the conversation as a file"));
            }
        });
        Ok(())
    }

    fn change_workspace(&mut self, given: Option<&str>) -> Result<()> {
        if let Some(folder) = given {
            let folder = attach::resolve(folder, self.session.workspace());
            let changed = host::change_workspace(&mut self.session, &folder);
            changed.map_err(|mut failure| {
                // The hint is about a flag.
                failure.hints.retain(|hint| !hint.contains("--workspace"));
                failure
            })?;
        }
        self.show([safe_line(&self.session.workspace().to_string_lossy()).into_owned()]);
        Ok(())
    }

    fn edit(&mut self, start: &str) -> Result<()> {
        let editor =
            self.editor.as_mut().ok_or_else(|| Failure::usage("/edit needs a terminal"))?;
        let text = editor.compose(start).map_err(|error| {
            Failure::new(format!("{error}; nothing was sent"))
                .hint("EDITOR names the editor to use")
        })?;
        if text.trim().is_empty() {
            output::note("The message is empty, so nothing was sent.");
            return Ok(());
        }
        self.show(recap::quote(&text, Style::stdout()));
        self.say(&Line::typed(text))
    }
}

const AS_MESSAGE: &str = "to send it as a message, begin it with a space";

fn last_code_block(text: &str) -> Option<String> {
    let (mut inside, mut block) = (false, None::<String>);
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => (inside, block) = (true, Some(String::new())),
            Event::Text(code) if inside => block.get_or_insert_default().push_str(&code),
            _ => inside = false,
        }
    }
    block.map(|code| code.trim_end().to_owned())
}
