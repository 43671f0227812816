//! The model as a session uses it: its instructions, its window, and one request to it.

use std::{path::Path, sync::Arc};

use super::{host::Host, journal::Journal, limits::Limits};
use crate::{
    Delta, Digest, Error, Event, Output, Payload, Provider, ProviderError, Reply, Request, Tool,
    Usage,
    payload::{Context, Notice},
    recordable,
    window::tokens_in,
};

const ASSUMED_WINDOW_TOKENS: u64 = 128_000;

pub(super) type Instructions = Box<dyn FnMut(&Path) -> String + Send>;

pub(super) type WatchTools = Box<dyn FnMut() -> Option<Vec<Arc<dyn Tool>>> + Send>;

/// The system prompt and the tools. They are fixed between summaries, so that the start of a
/// request stays the same and caches hit.
pub(super) struct Prefix {
    pub(super) instructions: Instructions,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) watch_tools: WatchTools,
    pub(super) built: Option<BuiltPrefix>,
}

pub(super) struct BuiltPrefix {
    pub(super) context: Arc<Context>,
    pub(super) tokens: u64,
    digest: Digest,
    /// The mark that named the tools on demand among them.
    loaded: Option<String>,
}

/// How a request to the model ended.
pub(super) enum ModelOutcome {
    Replied(Reply),
    /// With as much of the reply as had arrived.
    Cancelled(Reply),
    Failed(ProviderError),
}

/// Whether the pieces of a reply are for the person.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pieces {
    Shown,
    Hidden,
}

/// The parts of a session that a request needs.
pub(super) struct Model<'a> {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) journal: &'a mut Journal,
    pub(super) host: &'a Host,
    pub(super) prefix: &'a mut Prefix,
    pub(super) limits: &'a mut Limits,
    /// The tokens of the turn so far.
    pub(super) usage: &'a mut Option<Usage>,
}

impl Model<'_> {
    /// The model's window, where the settings or the server have given it.
    pub(super) fn known_window(&self) -> Option<u64> {
        let learned = self.journal.state.facts.windows.get(self.provider.model());
        self.limits.window_tokens.or(learned.copied().flatten())
    }

    pub(super) fn capacity_tokens(&self) -> u64 {
        self.known_window().unwrap_or(ASSUMED_WINDOW_TOKENS)
    }

    pub(super) fn learn_window(&mut self, tokens: Option<u64>) -> Result<(), Error> {
        self.limits.window_tokens.take_if(|set| tokens.is_some_and(|tokens| *set > tokens));
        let notice = Notice::WindowLearned { model: self.provider.model().to_owned(), tokens };
        self.journal.commit(vec![notice.into()])
    }

    /// The system prompt and the tools, recorded if they differ from those last sent.
    pub(super) fn prefix(&mut self) -> Result<&BuiltPrefix, Error> {
        let loaded = self.journal.marks.get(Output::LOADED_TOOLS);
        let built = match self.prefix.built.take().filter(|built| built.loaded.as_ref() == loaded) {
            Some(built) => built,
            None => self.build_prefix()?,
        };
        if self.journal.state.facts.context != built.digest {
            self.journal.commit(vec![Context::clone(&built.context).into()])?;
        }
        Ok(self.prefix.built.insert(built))
    }

    fn build_prefix(&mut self) -> Result<BuiltPrefix, Error> {
        let system = (self.prefix.instructions)(self.journal.workspace());
        let loaded = self.journal.marks.get(Output::LOADED_TOOLS).cloned();
        let named = |name| {
            self.prefix.tools.iter().find(|tool| tool.is_on_demand() && tool.spec().name == name)
        };
        let on_demand = loaded.iter().flat_map(|names| names.split(' ')).filter_map(named);
        let always = self.prefix.tools.iter().filter(|tool| !tool.is_on_demand());
        let tools = always.chain(on_demand).map(|tool| tool.spec().clone()).collect();
        let context = Context { system, tools };
        let (_, json) = recordable::entry(context.clone().into(), &self.journal.secrets)?;
        Ok(BuiltPrefix {
            // What is sent is what is recorded: without secrets.
            context: Arc::new(json.parse().unwrap_or(context)),
            loaded,
            digest: Digest::of(json.as_str()),
            tokens: tokens_in(json.as_str().len()),
        })
    }

    /// Makes one request, and records its failed attempts.
    pub(super) fn ask(
        &mut self,
        request: &Request<'_>,
        pieces: Pieces,
    ) -> Result<ModelOutcome, Error> {
        let Self { host, provider, usage, .. } = self;
        let show = |event| (pieces == Pieces::Shown).then(|| host.emit(event));
        let mut partial = Reply::default();
        let mut recorded = Ok(());
        let completed = host.while_listening(self.journal, |journal| {
            let mut record = |payload, event: Option<Event>| {
                let committed = journal.lock().commit(vec![payload]);
                match committed {
                    Ok(()) => event.into_iter().for_each(|event| host.emit(event)),
                    Err(error) => {
                        recorded = Err(error);
                        host.cancel.cancel();
                    }
                }
            };
            let mut on_delta = |delta: Delta<'_>| match delta {
                Delta::Text(text) => {
                    partial.text += text;
                    show(Event::Text { text: text.into() });
                }
                Delta::Reasoning(text) => {
                    partial.reasoning.get_or_insert_default().push_str(text);
                    show(Event::Reasoning { text: text.into() });
                }
                Delta::Warning(text) => host.warn(journal.lock().redact(text)),
                Delta::Retry { cause, wait } => {
                    partial = Reply::default();
                    let cause = journal.lock().redact(cause);
                    let event =
                        Event::Retrying { cause: cause.clone(), wait_ms: wait.as_millis() as u64 };
                    record(Notice::AttemptFailed { cause }.into(), Some(event));
                }
                Delta::FellBack { profile, cause } => {
                    partial = Reply::default();
                    let cause = journal.lock().redact(cause);
                    let text = format!("going on with the profile `{profile}`: {cause}");
                    record(
                        Notice::FellBack { profile: profile.into(), cause }.into(),
                        Some(Event::Warning { text }),
                    );
                }
                Delta::Spent(spent) => {
                    usage.get_or_insert_default().add_request(spent);
                    record(Payload::unused_reply(provider.model(), spent), None);
                }
            };
            provider.complete(request, &mut on_delta, &host.cancel)
        })?;
        recorded?;
        let model = provider.model().to_owned();
        Ok(match completed {
            Ok(mut reply) => {
                if let Some(usage) = &reply.usage {
                    self.usage.get_or_insert_default().add_request(usage);
                }
                if reply.model.is_empty() {
                    reply.model = model;
                }
                if !reply.citations.is_empty() {
                    show(Event::Cited { citations: reply.citations.clone() });
                }
                ModelOutcome::Replied(reply)
            }
            Err(_) if host.cancel.is_cancelled() => {
                ModelOutcome::Cancelled(Reply { model, interrupted: true, ..partial })
            }
            Err(error) => ModelOutcome::Failed(error),
        })
    }
}
