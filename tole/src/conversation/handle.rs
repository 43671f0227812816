use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use tole_core::{Answer, Cancel, Outcome, Output, SessionId, Steering, Turn};

use super::{
    host_tool::{HostTool, Hosted},
    mailbox::{Mailbox, MailboxApprover, Reply},
    update::Update,
};
use crate::{
    assistant::Assistant,
    attach::{composer::Composer, input::Input},
    chat::{handle::Chat, pick::Pick},
    command::table::Command,
    error::Error,
};

/// A [`Chat`] on a thread of its own, for a host that must not block: a window, an editor, another
/// language.
///
/// Nothing calls back into the host. It starts a turn or a command, takes [`Update`]s until the last
/// one, and answers those that ask for something. Every method may be called from any thread.
///
/// ```
/// use std::time::Duration;
///
/// use tole::{Assistant, Conversation, Settings, Update, settings::Layer};
/// use tole_core::{Reply, ScriptedProvider};
///
/// let home = tempfile::tempdir()?;
/// let assistant = Assistant::new(Settings::new(home.path(), Layer::default())?)?
///     .provider(ScriptedProvider::new([Reply::text("Hello.")]));
/// let conversation = Conversation::open(&assistant, "notes", [])?;
/// conversation.send("Hi")?;
/// while let Some(update) = conversation.next(Duration::from_secs(60)) {
///     if let Update::TurnEnded { turn, .. } = update {
///         assert_eq!(turn.answer, "Hello.");
///         break;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Conversation {
    mailbox: Arc<Mailbox>,
    current: Arc<Mutex<Current>>,
    cancel: Cancel,
    /// `None` once closed.
    worker: Mutex<Option<Worker>>,
}

struct Worker {
    requests: mpsc::Sender<(Request, Cancel)>,
    thread: JoinHandle<()>,
}

enum Request {
    Send(Input),
    Resume,
    Command(Command),
}

/// What the host's threads know of the chat. A command may change the session.
struct Current {
    id: SessionId,
    steering: Steering,
    composer: Composer,
    is_busy: bool,
}

impl Current {
    fn of(chat: &mut Chat) -> Self {
        Self {
            id: chat.session().id(),
            steering: chat.steering(),
            composer: chat.composer(),
            is_busy: false,
        }
    }
}

impl Conversation {
    /// Opens or creates the session. The assistant's approver, listeners and cancel handle are
    /// replaced by the conversation's own.
    pub fn open(
        assistant: &Assistant,
        pick: impl Into<Pick>,
        tools: impl IntoIterator<Item = HostTool>,
    ) -> Result<Self, Error> {
        let mailbox = Arc::new(Mailbox::default());
        let cancel = Cancel::new();
        let token = Arc::new(Mutex::new(cancel.token()));
        let hosted = tools.into_iter().map(|tool| Hosted { tool, mailbox: mailbox.clone() });
        let assistant = hosted.fold(connect(assistant, &mailbox, &token), Assistant::tool);
        let mut chat = Chat::open(&assistant.cancel_handle(cancel.clone()), pick)?;
        let current = Arc::new(Mutex::new(Current::of(&mut chat)));

        let (requests, received) = mpsc::channel::<(Request, Cancel)>();
        let posts = mailbox.clone();
        let shared = current.clone();
        let thread = thread::Builder::new().spawn(move || {
            for (request, own_token) in received {
                *token.lock() = own_token.clone();
                chat.with_token(own_token, |chat| serve(chat, request, &posts, &shared));
            }
        });
        let thread = thread.map_err(Error::io("start a thread"))?;
        Ok(Self { mailbox, current, cancel, worker: Mutex::new(Some(Worker { requests, thread })) })
    }

    /// The session that it is in.
    pub fn id(&self) -> SessionId {
        self.current.lock().id
    }

    /// Starts a turn and returns at once. The message is safe from
    /// [`Event::Accepted`](crate::Event::Accepted) on.
    pub fn send(&self, input: impl Into<Input>) -> Result<(), Error> {
        self.start(&mut self.current.lock(), Request::Send(input.into()))
    }

    /// Sends a message into the turn in progress, or starts a turn if there is none. A message that
    /// the turn ends before is answered before [`Update::TurnEnded`].
    pub fn steer(&self, input: impl Into<Input>) -> Result<(), Error> {
        let mut current = self.current.lock();
        if !current.is_busy {
            return self.start(&mut current, Request::Send(input.into()));
        }
        Ok(current.steering.send(current.composer.compose(&input.into())?)?)
    }

    /// Starts to finish an unfinished turn. If there is none, it ends at once as done.
    pub fn resume(&self) -> Result<(), Error> {
        self.start(&mut self.current.lock(), Request::Resume)
    }

    /// Starts a slash command.
    pub fn command(&self, command: Command) -> Result<(), Error> {
        self.start(&mut self.current.lock(), Request::Command(command))
    }

    /// The next update, or `None` if there is none within the time.
    pub fn next(&self, timeout: Duration) -> Option<Update> {
        self.mailbox.next(timeout)
    }

    /// Passes on a person's answer to [`Update::Question`].
    pub fn answer(&self, call: &str, answer: Answer) -> Result<(), Error> {
        self.mailbox.reply(call, Reply::Answer(answer))
    }

    /// Passes on a person's answer to [`Update::Confirm`].
    pub fn confirm(&self, id: &str, is_yes: bool) -> Result<(), Error> {
        self.mailbox.reply(id, Reply::Confirmed(is_yes))
    }

    /// Passes on the result of [`Update::RunTool`].
    pub fn tool_result(&self, call: &str, output: Output) -> Result<(), Error> {
        self.mailbox.reply(call, Reply::Output(output.into()))
    }

    /// Stops the turn in progress.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Stops any turn and releases the session. Dropping does the same.
    pub fn close(&self) {
        self.cancel.cancel_for_good();
        let worker = self.worker.lock().take();
        if let Some(Worker { requests, thread }) = worker {
            drop(requests);
            let _ = thread.join();
        }
    }

    fn start(&self, current: &mut Current, request: Request) -> Result<(), Error> {
        let worker = self.worker.lock();
        let worker = worker.as_ref().ok_or(Error::Closed)?;
        if current.is_busy {
            return Err(Error::Busy);
        }
        // The token is taken here, so that a cancellation counts before the thread has begun.
        worker.requests.send((request, self.cancel.token())).map_err(|_| Error::Closed)?;
        current.is_busy = true;
        Ok(())
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.close();
    }
}

/// `token` is that of the request in progress.
fn connect(assistant: &Assistant, mailbox: &Arc<Mailbox>, token: &Arc<Mutex<Cancel>>) -> Assistant {
    let events = mailbox.clone();
    let notes = mailbox.clone();
    let questions = mailbox.clone();
    let token = token.clone();
    assistant
        .clone()
        .approver(MailboxApprover(mailbox.clone()))
        .on_event(move |event| events.post(Update::Event(event.clone())))
        .on_note(move |text| notes.post(Update::Note(text.to_owned())))
        .confirm(move |text| {
            let id = SessionId::generate().to_string();
            let update = Update::Confirm { id: id.clone(), text: text.to_owned() };
            let cancel = token.lock().clone();
            let reply = questions.request(id, update, Reply::Confirmed(false), &cancel);
            Some(matches!(reply, Reply::Confirmed(true)))
        })
}

fn serve(chat: &mut Chat, request: Request, mailbox: &Mailbox, current: &Mutex<Current>) {
    let mut last = match request {
        Request::Send(input) => take_turn(chat, |chat| chat.send(input)),
        Request::Resume => take_turn(chat, |chat| Ok(chat.resume()?.unwrap_or_default())),
        Request::Command(command) => Update::Responded(guarded(|| command.run(chat))),
    };
    loop {
        // While the lock is held, no message can join the queue.
        let mut current = current.lock();
        let Some(late) = current.steering.take_unsent() else {
            *current = Current::of(chat);
            return mailbox.post(last);
        };
        drop(current);
        if let Update::Responded(_) = last {
            mailbox.post(last);
        }
        last = take_turn(chat, |chat| chat.send_prompt(late));
    }
}

fn take_turn(chat: &mut Chat, work: impl FnOnce(&mut Chat) -> Result<Turn, Error>) -> Update {
    match guarded(|| Ok((work(chat)?, chat.summary()))) {
        Ok((turn, summary)) => Update::TurnEnded { turn, summary, error: None },
        Err(error) => {
            // Any other error came before the turn began.
            let has_begun = matches!(error, Error::Session(_) | Error::TimedOut(_));
            let mut turn =
                if has_begun { chat.session().last_turn().clone() } else { Turn::default() };
            turn.outcome = Outcome::Failed;
            Update::TurnEnded { turn, summary: Default::default(), error: Some(error) }
        }
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::Panicked))
}
