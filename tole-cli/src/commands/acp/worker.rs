//! One session's thread. Between two requests it holds no lock, so a terminal can take over.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use serde_json::{Value, json};
use tole::{Assistant, Cancel, Chat, Command, Mode, Pick, ReleasedChat, Response, Turn};
use tole_core::{Finish, Outcome};

use super::{
    commands,
    content::Message,
    person::Person,
    view::View,
    wire::{Answered, Fault},
};
use crate::{commands::chat::responses::describe, output, signals::Signals};

const MODELS_MAX: usize = 200;
/// How often it looks whether the background jobs have ended.
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Job {
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Value,
    pub(super) cancel: Cancel,
}

pub(super) struct Opening {
    pub(super) assistant: Assistant,
    pub(super) client: String,
    pub(super) pick: Pick,
    /// What the client calls the session, if it is not new.
    pub(super) name: Option<String>,
    pub(super) replays: bool,
}

pub(super) struct Worker {
    view: View,
    signals: Signals,
    client: String,
    is_person: bool,
    released: ReleasedChat,
    /// The chat stays open while it has background jobs, which would end with it.
    held: Option<Chat>,
    models: Vec<String>,
    /// The mode and the model that the client was last told of.
    shown: (Mode, String),
    /// The commands, which the client can be told of only once it has the session.
    announcement: Value,
}

impl Worker {
    /// Also gives the answer to the request.
    pub(super) fn open(opening: Opening, view: View, signals: Signals) -> Answered<(Self, Value)> {
        let Opening { assistant, client, pick, name, replays } = opening;
        let is_new = name.is_none();
        let is_person = assistant.trusts_client(&client);
        let events = view.clone();
        let notes = view.clone();
        let questions = view.clone();
        let assistant = assistant
            .through_client(&client, Person(view.clone()))
            .on_event(move |event| events.show(event))
            .on_note(move |text| notes.note(text))
            .confirm(move |question| {
                is_person.then(|| Person(questions.clone()).confirm(question))
            });
        let mut chat = Chat::open(&assistant, pick)?;
        chat.recover()?;
        let id = chat.session().id();
        view.begin(name.unwrap_or(id.to_string()), chat.session().workspace());
        if replays {
            chat.replay(|item| view.replay(item))?;
        }
        let shown = choices(&chat);
        let mut models = vec![shown.1.clone()];
        if let Some(Ok(Response::Models { profiles, others, .. })) =
            Command::parse("/model").map(|command| command.run(&mut chat))
        {
            models.extend(profiles.into_iter().map(|(name, _)| name).chain(others));
        }
        models.truncate(MODELS_MAX);
        let announcement = commands::announcement(&chat);
        let released = chat.released();
        let worker = Self {
            view,
            signals,
            client,
            is_person,
            released,
            held: None,
            models,
            shown,
            announcement,
        };
        let modes =
            Mode::ALL.map(|mode| json!({"id": mode, "name": mode, "description": describe(mode)}));
        let mut answer = json!({
            "modes": {"currentModeId": worker.shown.0, "availableModes": modes},
            "configOptions": worker.options(),
        });
        if is_new {
            answer["sessionId"] = worker.name().into();
        }
        Ok((worker, answer))
    }

    pub(super) fn name(&self) -> String {
        self.view.session()
    }

    pub(super) fn serve(mut self, jobs: &Receiver<Job>) {
        self.view.update("available_commands_update", self.announcement.take());
        loop {
            let job =
                match jobs.recv_timeout(if self.held.is_some() { POLL } else { Duration::MAX }) {
                    Ok(job) => job,
                    Err(RecvTimeoutError::Timeout) => {
                        self.held.take_if(|chat| !chat.has_running_jobs());
                        continue;
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                };
            let answer = self.signals.clone().busy(|| self.answer(&job));
            self.view.wire.respond(&job.id, answer);
        }
    }

    fn answer(&mut self, job: &Job) -> Answered {
        self.view.work_until(job.cancel.clone());
        let mut chat = self.held.take().map_or_else(|| self.released.open(), Ok)?;
        let answer = chat.with_token(job.cancel.clone(), |chat| self.act(chat, job));
        self.released = chat.released();
        self.held = chat.has_running_jobs().then_some(chat);
        answer
    }

    fn act(&mut self, chat: &mut Chat, job: &Job) -> Answered {
        let text = |key: &str| {
            job.params[key]
                .as_str()
                .ok_or_else(|| Fault::invalid_params(format!("it needs `{key}`")))
        };
        let (option, value) = match &*job.method {
            "session/prompt" => {
                let answer = self.prompt(chat, &job.params["prompt"]);
                self.tell_choices(chat);
                return answer.map(|reason| json!({"stopReason": reason}));
            }
            "session/set_mode" => ("mode", text("modeId")?),
            "session/set_model" => ("model", text("modelId")?),
            _ => (text("configId")?, text("value")?),
        };
        match option {
            "mode" => {
                let unknown = |_| Fault::invalid_params(format!("there is no mode `{value}`"));
                chat.set_mode(value.parse().map_err(unknown)?)?;
            }
            "model" => chat.change_model(value)?,
            _ => return Err(Fault::invalid_params(format!("there is no option `{option}`"))),
        }
        self.tell_choices(chat);
        let is_option = job.method == "session/set_config_option";
        Ok(if is_option { json!({"configOptions": self.options()}) } else { json!({}) })
    }

    /// Gives the reason to stop.
    fn prompt(&mut self, chat: &mut Chat, blocks: &Value) -> Answered<&'static str> {
        let message = Message::read(blocks, self.is_person)?;
        chat.assistant().sessions().note_chat(chat.session().id());
        self.view.set_workspace(chat.session().workspace());
        let response = match Command::parse(message.text.trim_start()) {
            Some(command) => commands::run(&command, message, chat, &self.view),
            None => chat.send(message.input).map(Some),
        };
        let summary = chat.summary();
        let mut usage = json!({"used": summary.used_tokens, "size": summary.window_tokens});
        if let Some(cost) = chat.session().facts().totals.cost {
            usage["cost"] = json!({"amount": cost, "currency": "USD"});
        }
        self.view.update("usage_update", usage);
        match response {
            Ok(turn) => Ok(turn.map_or("end_turn", |turn| stop_reason(&turn))),
            Err(tole::Error::Session(error)) => self.stopped(error, chat),
            Err(error) => Err(error.into()),
        }
    }

    fn stopped(&self, error: tole_core::Error, chat: &Chat) -> Answered<&'static str> {
        use tole_core::Error::{EmptyAnswer, Parked, StepLimit, TokenLimit};

        let reason = match error {
            Parked(question) => {
                self.view.say(&parked(&question.tool, &chat.session().handle(), self));
                return Ok("end_turn");
            }
            StepLimit(_) => "max_turn_requests",
            TokenLimit(_) | EmptyAnswer(Finish::Truncated) => "max_tokens",
            EmptyAnswer(Finish::Refused) => "refusal",
            error => return Err(tole::Error::from(error).into()),
        };
        output::warn(error.to_string());
        Ok(reason)
    }

    fn tell_choices(&mut self, chat: &Chat) {
        let before = std::mem::replace(&mut self.shown, choices(chat));
        if before.0 != self.shown.0 {
            self.view.update("current_mode_update", json!({"currentModeId": self.shown.0}));
        }
        if !self.models.contains(&self.shown.1) {
            self.models.push(self.shown.1.clone());
        }
        if before != self.shown {
            self.view.update("config_option_update", json!({"configOptions": self.options()}));
        }
    }

    fn options(&self) -> Value {
        let modes = Mode::ALL
            .map(|mode| json!({"value": mode, "name": mode, "description": describe(mode)}));
        let mut models: Vec<_> =
            self.models.iter().map(|name| json!({"value": name, "name": name})).collect();
        let mut seen = std::collections::HashSet::new();
        models.retain(|model| seen.insert(model.clone()));
        let select = |id, name, current, options| {
            json!({"id": id, "category": id, "name": name, "type": "select",
                "currentValue": current, "options": options})
        };
        json!([
            select("mode", "Mode", json!(self.shown.0), json!(modes)),
            select("model", "Model", json!(self.shown.1), json!(models)),
        ])
    }
}

/// The mode, and the profile or else the model.
fn choices(chat: &Chat) -> (Mode, String) {
    let values = chat.assistant().settings().values();
    let model = chat.session().model().unwrap_or_default();
    let is_in_use = |name: &&String| {
        values
            .profiles
            .get(*name)
            .is_some_and(|own| own.model.as_deref().is_none_or(|own| own == model))
    };
    let profile = values.profile.as_ref().filter(is_in_use);
    (chat.session().policy().mode(), profile.map_or(model, String::as_str).to_owned())
}

fn stop_reason(turn: &Turn) -> &'static str {
    match (turn.outcome, turn.finish) {
        (Outcome::Cancelled, _) => "cancelled",
        (_, Finish::Truncated) => "max_tokens",
        (_, Finish::Refused) => "refusal",
        _ => "end_turn",
    }
}

fn parked(tool: &str, session: &str, worker: &Worker) -> String {
    let text = format!(
        "The call to `{tool}` has not run: it needs a person's yes. To answer at a terminal, run \
         `tole resume {session}`."
    );
    if worker.is_person {
        return text;
    }
    let client = json!(worker.client);
    format!(
        "{text} If this editor shows each question to you, add `acp_clients = [{client}]` to tole's \
         config.toml, open this session again, and send `/resume`."
    )
}
