//! What a server sends unasked: progress, requests for input, and news that its tools have changed.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam,
        ProtocolVersion,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

pub(super) const NOBODY_TO_ASK: &str = "it wants input from a person, and none can be asked here";

pub(super) enum Incoming {
    Progress(String),
    /// A request for input, and where its result goes.
    Input(Value, oneshot::Sender<Value>),
}

/// What a client keeps from one connection to the next.
#[derive(Default)]
pub(super) struct Mailbox {
    /// The call in progress, if someone follows it.
    pub(super) listener: Mutex<Option<UnboundedSender<Incoming>>>,
    pub(super) list_changed: AtomicBool,
    /// Whether a person may be there to ask.
    pub(super) takes_input: AtomicBool,
}

#[derive(Clone)]
pub(super) struct Handler(pub(super) Arc<Mailbox>);

impl Handler {
    fn pass_on(&self, incoming: Incoming) {
        let _ = self.0.listener.lock().as_ref().map(|listener| listener.send(incoming));
    }
}

impl ClientHandler for Handler {
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (sender, answer) = oneshot::channel();
        self.pass_on(Incoming::Input(json!(request), sender));
        let answer = answer.await.ok().and_then(|answer| serde_json::from_value(answer).ok());
        answer.ok_or_else(|| ErrorData::invalid_request(NOBODY_TO_ASK, None))
    }

    async fn on_progress(
        &self,
        told: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let total = told.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let line = told.message.unwrap_or_else(|| format!("{}{total}", told.progress));
        self.pass_on(Incoming::Progress(line));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.list_changed.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.list_changed.store(true, Ordering::Relaxed);
    }

    fn get_info(&self) -> ClientConfig {
        let takes_input = self.0.takes_input.load(Ordering::Relaxed);
        let capabilities =
            if takes_input { json!({"elicitation": {"form": {}}}) } else { json!({}) };
        let tole = Implementation::new("tole", env!("CARGO_PKG_VERSION"));
        let mut config =
            ClientConfig::new(serde_json::from_value(capabilities).unwrap_or_default(), tole);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}
