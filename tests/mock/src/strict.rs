//! What the pickiest servers demand of a request.

use serde_json::Value;

const CALL_ID_CHARS_MAX: usize = 40;

/// Says what is wrong with a request's body.
pub(crate) fn check(body: &Value) -> Result<(), String> {
    let fields = body.as_object().ok_or("the body is not a JSON object")?;
    if let Some((key, _)) = fields.iter().find(|(_, value)| value.is_null()) {
        return Err(format!("`{key}` is null"));
    }
    body["model"].as_str().ok_or("`model` is missing")?;
    match body["tools"].as_array() {
        Some(tools) if tools.is_empty() => return Err("`tools` is empty".into()),
        None if fields.contains_key("tool_choice") => {
            return Err("`tool_choice` needs `tools`".into());
        }
        _ => {}
    }

    let mut previous = "";
    let mut unanswered = Vec::new();
    for (at, message) in body["messages"].as_array().into_iter().flatten().enumerate() {
        previous = check_message(message, previous, &mut unanswered)
            .map_err(|fault| format!("messages[{at}]: {fault}"))?;
    }
    match (unanswered.first(), previous) {
        (Some(id), _) => Err(format!("call {id} has no result")),
        (None, "user" | "tool") => Ok(()),
        _ => Err("the last message must come from the user or a tool".into()),
    }
}

/// Returns the message's role.
fn check_message<'a>(
    message: &'a Value,
    previous: &str,
    unanswered: &mut Vec<&'a str>,
) -> Result<&'a str, String> {
    let role = message["role"].as_str().unwrap_or_default();
    if let Some(id) = unanswered.first().filter(|_| role != "tool") {
        return Err(format!("call {id} has no result"));
    }
    match (previous, role) {
        ("", "system")
        | ("" | "system" | "assistant", "user")
        | ("user" | "tool", "assistant")
        | ("assistant" | "tool", "tool") => {}
        ("", _) => return Err(format!("`{role}` cannot come first")),
        _ => return Err(format!("`{role}` cannot follow `{previous}`")),
    }
    let content = &message["content"];
    let calls = message["tool_calls"].as_array();
    if calls.is_some_and(Vec::is_empty) {
        return Err("`tool_calls` is empty".into());
    }
    if calls.is_none() && !content.is_string() && !content.is_array() {
        return Err("`content` is missing".into());
    }
    if role == "assistant" && calls.is_none() && content == "" {
        return Err("it has neither text nor calls".into());
    }
    for call in calls.into_iter().flatten() {
        let id = call["id"].as_str().unwrap_or_default();
        if id.is_empty() || id.len() > CALL_ID_CHARS_MAX || unanswered.contains(&id) {
            return Err(format!("the call id `{id}` is empty, too long or repeated"));
        }
        if call["function"]["name"].as_str().is_none_or(str::is_empty) {
            return Err(format!("call {id} has no name"));
        }
        let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
        if !serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object()) {
            return Err(format!("the arguments of call {id} are not a string of a JSON object"));
        }
        unanswered.push(id);
    }
    if role == "tool" {
        let answered = unanswered.iter().position(|id| message["tool_call_id"] == *id);
        unanswered.remove(answered.ok_or("the result answers no open call")?);
    }
    Ok(role)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `u`ser, `s`ystem, `a`nswer, `e`mpty answer, `c`all, `b`roken call, `t`ool result.
    fn fault(roles: &str) -> String {
        let call = |arguments| {
            json!({"role": "assistant", "tool_calls": [
                {"id": "x", "function": {"name": "f", "arguments": arguments}}]})
        };
        let messages = roles.chars().map(|role| match role {
            's' => json!({"role": "system", "content": "s"}),
            'u' => json!({"role": "user", "content": "u"}),
            'a' => json!({"role": "assistant", "content": "a"}),
            'e' => json!({"role": "assistant", "content": ""}),
            'c' => call("{}"),
            'b' => call("{"),
            _ => json!({"role": "tool", "tool_call_id": "x", "content": "t"}),
        });
        let body = json!({"model": "m", "messages": messages.collect::<Vec<_>>()});
        check(&body).err().unwrap_or_default()
    }

    #[test]
    fn only_a_well_formed_history_passes() {
        assert_eq!(fault("suctctau"), "");
        for (roles, expected) in [
            ("uu", "`user` cannot follow `user`"),
            ("uctu", "`user` cannot follow `tool`"),
            ("uasu", "`system` cannot follow `assistant`"),
            ("ucu", "call x has no result"),
            ("uctt", "answers no open call"),
            ("ueu", "neither text nor calls"),
            ("ubt", "not a string of a JSON object"),
            ("ua", "the last message"),
            ("au", "cannot come first"),
        ] {
            assert!(fault(roles).contains(expected), "{roles}: {}", fault(roles));
        }
    }
}
