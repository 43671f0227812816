//! Putting questions to the client.

use serde_json::{Value, json};
use tole::{Answer, Cancel, Question};
use tole_core::{Approver, CallId};

use super::{updates, view::View};

pub(super) struct Person(pub(super) View);

impl Person {
    /// The protocol asks only about calls, so any other question is shown as one.
    pub(super) fn confirm(&self, question: &str) -> bool {
        let id = CallId::generate();
        let call =
            json!({"toolCallId": id, "title": question, "kind": "other", "status": "pending"});
        self.0.update("tool_call", call.clone());
        let options = [option("allow_once", "Yes"), option("reject_once", "No")];
        let is_yes = self.choose(call, &options, &self.0.cancel()) == "allow_once";
        let status = if is_yes { "completed" } else { "failed" };
        self.0.update("tool_call_update", json!({"toolCallId": id, "status": status}));
        is_yes
    }

    /// The option that was chosen, or null.
    fn choose(&self, call: Value, options: &[Value], cancel: &Cancel) -> Value {
        let params = json!({"sessionId": self.0.session(), "toolCall": call, "options": options});
        let result = self.0.wire.request("session/request_permission", params, cancel);
        let outcome = &result["outcome"];
        if outcome["outcome"] == "cancelled" {
            // The client has cancelled the turn, and may say so only after this.
            self.0.cancel().cancel();
        }
        let is_offered = options.iter().any(|option| option["optionId"] == outcome["optionId"]);
        let is_chosen = outcome["outcome"] == "selected" && is_offered;
        if is_chosen { outcome["optionId"].clone() } else { Value::Null }
    }
}

impl Approver for Person {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        let call = updates::asked(question, &self.0.workspace());
        self.0.call(&question.call, call.clone());
        let rules: Vec<_> = question.always.iter().map(ToString::to_string).collect();
        let always = format!("Allow {} in this session", rules.join(", "));
        let mut options = vec![option("allow_once", "Allow")];
        options.extend((!rules.is_empty()).then(|| option("allow_always", &always)));
        options.push(option("reject_once", "Deny"));
        match self.choose(call, &options, cancel).as_str() {
            Some("allow_once") => Answer::Yes,
            Some("allow_always") => Answer::Always,
            Some(_) => Answer::No { reason: None },
            None => Answer::Park,
        }
    }
}

fn option(kind: &str, name: &str) -> Value {
    json!({"optionId": kind, "kind": kind, "name": name})
}
