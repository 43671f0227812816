//! The model, the tools, the person and the clock around a session.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use serde_json::{Value, json};
use tole_core::{
    Answer, CallStatus, Cancel, Clock, Delta, Event, Message, Output, Permit, Plan, Policy,
    Provider, ProviderError, Question, Reply, Request, Risk, Session, SessionBuilder, SessionId,
    Steering, Tool, ToolContext, ToolError, ToolSpec,
};

use crate::ledger::{World, secret};

/// What a tool reports while it runs. It must never be recorded.
pub(crate) const PROGRESS: &str = "halfway there";

/// The person at one open session.
#[derive(Default)]
pub(crate) struct Person {
    pub(crate) session: OnceLock<SessionId>,
    /// The message that is on its way to be accepted.
    pub(crate) message: std::sync::Mutex<String>,
    /// Set if they interfere with turns: they steer and cancel through these.
    pub(crate) handles: OnceLock<(Steering, Cancel)>,
}

pub(crate) fn builder(world: &World, person: &Arc<Person>, rng: &mut Rng) -> SessionBuilder {
    let mut answers = rng.fork();
    let ask = move |_: &Question| match answers.u8(..10) {
        0 | 1 => Answer::No { reason: None },
        2 => Answer::Park,
        _ => Answer::Yes,
    };
    let policy = if rng.bool() { Policy::new().yes() } else { Policy::new() };
    let tool = Act { world: world.clone(), spec: ToolSpec::new("act", "", json!({})) };
    let seen = world.clone();
    let person = person.clone();
    let mut whims = rng.fork();
    Session::builder()
        .provider(Model(world.clone()))
        .tool(tool)
        .policy(policy)
        .approver(ask)
        .clock(Counter(world.clone()))
        .on_event(move |event| {
            hear(&seen, &person, event);
            interfere(&seen, &person, event, &mut whims);
        })
}

/// A message that no other is like, and by whose number the model knows what to do.
pub(crate) fn message(world: &World, session: SessionId, rng: &mut Rng) -> String {
    let number = world.ledger().next() << 16 | rng.u64(..1 << 16);
    format!("#{number} {}", secret(session))
}

fn hear(world: &World, person: &Person, event: &Event) {
    let Some(&id) = person.session.get() else { return };
    match event {
        Event::ToolFinished(report) if report.status == CallStatus::Unknown => {
            world.note("outcome unknown");
        }
        Event::Steered { .. } => world.note("steered"),
        Event::ToolProgress { .. } => world.note("progress"),
        _ => {}
    }
    world.witness(|ledger| match event {
        Event::Accepted => ledger.promise(id).messages.push(crate::locked(&person.message).clone()),
        Event::Steered { text, .. } => ledger.promise(id).messages.push(text.clone()),
        Event::TurnEnded { .. } => ledger.promise(id).turns_ended += 1,
        Event::ToolFinished(report) => ledger.finished.extend([report.call.clone()]),
        _ => {}
    });
}

/// It acts between two steps, where no other thread runs, so that a seed replays it.
fn interfere(world: &World, person: &Person, event: &Event, rng: &mut Rng) {
    let Some(((steering, cancel), id)) = person.handles.get().zip(person.session.get()) else {
        return;
    };
    match (event, rng.u8(..5)) {
        (Event::ToolFinished(_), 0) => drop(steering.send(message(world, *id, rng))),
        (Event::ToolFinished(_), 1) => {
            world.note("cancelled");
            cancel.cancel();
        }
        _ => {}
    }
}

struct Counter(World);

impl Clock for Counter {
    fn now(&mut self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.0.ledger().next())
    }

    fn uuid(&mut self) -> u128 {
        self.0.ledger().next().into()
    }
}

/// Its reply depends only on the last message and on how many replies follow it. So if a crash
/// loses a reply, it asks for the same things again, as a real model would.
struct Model(World);

impl Provider for Model {
    fn model(&self) -> &str {
        "sim"
    }

    fn complete(
        &self,
        request: &Request<'_>,
        _: &mut dyn FnMut(Delta<'_>),
        _: &Cancel,
    ) -> Result<Reply, ProviderError> {
        if !is_well_formed(request.messages) {
            self.0.ledger().accuse("a strict server would refuse the request".into());
        }
        if request.response_schema.is_some() {
            self.0.note("answer repaired");
            return Ok(Reply::text("7"));
        }
        let mut numbers = request.messages.iter().enumerate().rev().filter_map(|(at, message)| {
            Some((at, message.text().strip_prefix('#')?.split(' ').next()?.parse::<u64>().ok()?))
        });
        let Some((at, number)) = numbers.next().filter(|_| !request.tools.is_empty()) else {
            return Ok(Reply::text("A summary."));
        };
        let replies = request.messages[at..].iter().filter(|m| matches!(m, Message::Assistant(_)));
        let step = replies.count() as u64;
        if step >= [0, 1, 1, 2][Rng::with_seed(number).usize(..4)] {
            return Ok(Reply::text("Done."));
        }
        let mut rng = Rng::with_seed(number * 8 + step + 1);
        Ok((0..[1, 1, 2, 3][rng.usize(..4)]).fold(Reply::default(), |reply, place| {
            let risk = [Risk::ReadOnly, Risk::Write, Risk::Destructive][rng.usize(..3)];
            let intent = format!("{number}.{step}.{place}");
            reply.and_call("act", json!({"intent": intent, "risk": risk, "saves": rng.u8(..3)}))
        }))
    }
}

/// Each call is followed by exactly its result, before anything else.
fn is_well_formed(messages: &[Message]) -> bool {
    let mut open = VecDeque::new();
    let in_order = messages.iter().all(|message| match message {
        Message::Tool { call, .. } => open.pop_front() == Some(call),
        Message::User { .. } => open.is_empty(),
        Message::Assistant(reply) => {
            let was_closed = open.is_empty();
            open.extend(reply.calls.iter().map(|call| &call.id));
            was_closed
        }
    });
    in_order && open.is_empty()
}

/// A tool of any tier, whose effect is a line in the ledger.
struct Act {
    world: World,
    spec: ToolSpec,
}

impl Tool for Act {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let risk = serde_json::from_value(arguments["risk"].clone())?;
        let plan = Plan::new(risk, "act", "it acts");
        let secret = secret(context.session());
        Ok(match arguments["saves"].as_u64().filter(|_| risk > Risk::ReadOnly) {
            Some(0) => plan.save(format!("{secret}, the same every time").into()),
            Some(1) => plan.save(format!("{secret} before {}", arguments["intent"]).into()),
            _ => plan,
        })
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let call = permit.call();
        let intent = permit.arguments()["intent"].to_string();
        context.progress(PROGRESS);
        self.world.witness(|ledger| {
            if ledger.finished.contains(call) {
                ledger.accuse(format!("call {call} has a result, and ran again"));
            }
            if permit.risk() > Risk::ReadOnly {
                if !ledger.intents.insert(intent.clone()) {
                    ledger.accuse(format!("the effect {intent} happened twice"));
                }
                ledger.promise(context.session()).effects.push((call.clone(), permit.risk()));
            }
        });
        Ok(Output::ok("Acted."))
    }
}
