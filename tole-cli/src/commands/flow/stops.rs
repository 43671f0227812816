//! What a person is told about a run that has stopped.

use tole_core::Rule;
use tole_flow::Stop;
use tole_terminal::{Style, safe};

/// Why a run has stopped, and what to do about it.
pub(super) fn describe(stop: &Stop, handle: &str, style: Style) -> String {
    let next = next_step(stop, handle);
    let next = next.map(|next| format!("\n{} {}", style.cyan("hint:"), safe(&next)));
    format!("{} {}{}", style.yellow("stopped:"), safe(&stop.to_string()), next.unwrap_or_default())
}

/// What a person types to carry on the run that they know as `session`.
pub(crate) fn next_step(stop: &Stop, session: &str) -> Option<String> {
    Some(match stop {
        Stop::Gate(gate) => {
            let fields: Vec<_> = gate.schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|name| format!("{name}: …"))
                .collect();
            let signal = &gate.signal;
            let fields = fields.join(", ");
            format!("answer with `tole flow signal {session} {signal} --payload '{{{fields}}}'`")
        }
        Stop::Approval { suggested, .. } => how_to_approve(suggested, session),
        Stop::SignIn { server, .. } => {
            format!("`tole mcp login {server}` signs in, and lets the run go on")
        }
        Stop::Unknown { .. } => format!(
            "find out which, then run `tole flow settle {session}` with --retry, --result JSON \
                 or --fail"
        ),
        Stop::Failed { .. } => {
            format!("`tole resume {session}` tries that step again; edited files need a new run")
        }
        Stop::Interrupted => format!("`tole resume {session}` goes on from here"),
        _ => return None,
    })
}

/// What a person types to let a call that waits run. `rules` would allow it.
pub(crate) fn how_to_approve(rules: &[Rule], session: &str) -> String {
    if rules.is_empty() {
        return format!("run `tole resume {session}` at a terminal");
    }
    let quoted = |rule: &Rule| rule.to_string().replace('\'', r"'\''");
    let flags = rules.iter().map(|rule| format!(" --allow '{}'", quoted(rule)));
    format!("go on with `tole resume {session}{}`", String::from_iter(flags))
}
