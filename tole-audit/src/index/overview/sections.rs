//! The queries of an overview. Each can be pasted into `tole sql`.

use std::collections::BTreeMap;

use crate::{index::sql::literal, period::Period, price::Price};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Attention,
    /// Its columns are a key, requests, tokens and cost.
    Spending,
    Work,
}

impl Group {
    pub(super) const ALL: [Self; 3] = [Self::Attention, Self::Spending, Self::Work];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Attention => "What needs a look",
            Self::Spending => "Cost and activity",
            Self::Work => "What was done",
        }
    }
}

const WHEN: &str = "replace(substr(c.at, 1, 19), 'T', ' ') AS time";
const SESSION: &str = "coalesce(s.name, substr(s.id, -8)) AS session";
const SUBJECT: &str = "substr(coalesce(CASE WHEN json_valid(c.arguments) THEN \
    coalesce(c.arguments ->> 'command', c.arguments ->> 'path') END, c.arguments), 1, 300) AS what";

/// A call that a kill cut off has no result until its session is resumed.
const UNKNOWN: &str = "(c.status = 'unknown' \
    OR c.status = 'pending' AND c.decision = 'allowed' AND c.risk != 'read_only')";
const WORKSPACE: &str = "coalesce(w.workspace, s.workspace) AS workspace";
const JOIN_STAY: &str =
    "LEFT JOIN stays w ON w.session = c.session AND c.seq > w.seq AND c.seq < w.until\n";

pub(super) fn queries(
    period: &Period,
    prices: &BTreeMap<String, Price>,
) -> Vec<(Group, &'static str, String)> {
    let within = |column: &str| {
        format!(
            "{column} >= {} AND {column} < {}",
            literal(period.since()),
            literal(period.until())
        )
    };
    let is_in = within("c.at");
    let calls = |columns: &str, condition: &str| {
        format!(
            "SELECT {WHEN}, {SESSION}, c.seq, c.tool,\n  {SUBJECT},\n  {columns}\n\
             FROM tool_calls c JOIN sessions s ON s.id = c.session\n\
             WHERE {is_in} AND {condition}\nORDER BY c.at DESC"
        )
    };
    let approval = |column| {
        format!(
            "(SELECT {column} FROM approvals a WHERE a.session = c.session AND a.call = c.call \
             AND a.seq > c.seq ORDER BY a.seq DESC LIMIT 1)"
        )
    };
    let who = approval("concat_ws(', ', a.decided_by, a.actor, a.via)");
    let cost = cost(prices);
    let sessions_in = format!(
        "s.updated_at >= {} AND s.created_at < {}",
        literal(period.since()),
        literal(period.until())
    );
    // A session can change its workspace, so each row is matched with that of its time.
    let stays = format!(
        "WITH stays AS MATERIALIZED (\n  \
         SELECT session, seq, payload ->> 'workspace' AS workspace,\n    \
         lead(seq, 1, 1e18) OVER (PARTITION BY session ORDER BY seq) AS until\n  \
         FROM entries WHERE session IN (SELECT id FROM sessions s WHERE {sessions_in})\n    \
         AND kind = 'event' AND instr(payload, '\"workspace\":') AND json_valid(payload))\n"
    );
    let spending = |key: &str, join: &str, order: &str| {
        format!(
            "SELECT {key}, count(*) AS requests, sum(input_tokens + output_tokens) AS tokens,\n  \
             round(sum({cost}), 4) AS cost,\n  sum({cost} IS NULL) AS unpriced\n\
             FROM usage c JOIN sessions s ON s.id = c.session\n{join}\
             WHERE {is_in}\nGROUP BY 1 ORDER BY {order}"
        )
    };
    let dearest = "4 DESC, 3 DESC";
    vec![
        (
            Group::Attention,
            "Destructive calls",
            calls(
                &format!("c.status, {who} AS decided_by"),
                "c.risk = 'destructive' AND c.decision = 'allowed'",
            ),
        ),
        (
            Group::Attention,
            "Denials",
            calls(
                &format!("c.risk, {who} AS decided_by,\n  {} AS reason", approval("a.reason")),
                "c.decision = 'denied'",
            ),
        ),
        (Group::Attention, "Unknown outcomes", calls("c.status, c.decided_by", UNKNOWN)),
        (
            Group::Attention,
            "Unconfined commands",
            calls(&format!("c.exit_code, {who} AS decided_by"), "c.sandbox = 'none'"),
        ),
        (
            Group::Attention,
            "Schedules that were missed, failed or wait",
            format!(
                "SELECT schedule, status, count(*) AS times, max(due) AS latest\nFROM occurrences\n\
                 WHERE {} AND status IN ('missed', 'failed', 'waiting')\nGROUP BY 1, 2 ORDER BY 4 DESC",
                within("due")
            ),
        ),
        (
            Group::Attention,
            "Erased sessions",
            format!(
                "SELECT {WHEN}, c.session, c.hash\nFROM removals c\n\
                 WHERE {is_in} AND moved_to IS NULL\nORDER BY c.at DESC"
            ),
        ),
        (Group::Spending, "By day", spending("substr(c.at, 1, 10) AS day", "", "1 DESC")),
        (Group::Spending, "By model", spending("model", "", dearest)),
        (Group::Spending, "By workspace", stays.clone() + &spending(WORKSPACE, JOIN_STAY, dearest)),
        (
            Group::Work,
            "Files changed",
            format!(
                "{stays}SELECT c.path, {WORKSPACE}, count(*) AS changes, c.change AS last_change,\n  \
                 replace(substr(max(c.at), 1, 16), 'T', ' ') AS latest\n\
                 FROM file_changes c JOIN sessions s ON s.id = c.session\n{JOIN_STAY}\
                 WHERE {is_in}\nGROUP BY 1, 2 ORDER BY 5 DESC"
            ),
        ),
        (
            Group::Work,
            "Commands run",
            format!(
                "SELECT {SUBJECT},\n  c.tool, count(*) AS runs, \
                 sum(c.status = 'error' OR coalesce(c.exit_code, 0) != 0) AS failed,\n  \
                 sum({UNKNOWN}) AS unknown\nFROM tool_calls c\n\
                 WHERE {is_in} AND c.decision = 'allowed'\n  \
                 AND lower(c.tool) IN ('run_command', 'git', 'gh', 'bash', 'shell')\n\
                 GROUP BY 1, 2 ORDER BY 3 DESC"
            ),
        ),
        (
            Group::Work,
            "Sessions",
            format!(
                "SELECT replace(substr(s.updated_at, 1, 16), 'T', ' ') AS time, {SESSION}, s.state, \
                 s.title, s.workspace\nFROM sessions s\n\
                 WHERE {sessions_in}\nORDER BY s.updated_at DESC"
            ),
        ),
    ]
}

/// What a request cost: what is recorded, or else what `prices` says today.
fn cost(prices: &BTreeMap<String, Price>) -> String {
    let arm = |(model, price): (&String, &Price)| {
        let [input, output, cached] =
            [price.cost(1e6, 0.0, 0.0), price.cost(0.0, 1e6, 0.0), price.cost(1e6, 0.0, 1e6)];
        [input, output, cached].iter().all(|rate| rate.is_finite()).then(|| {
            format!(
                " WHEN {} THEN ((input_tokens - cached_tokens) * {input} + cached_tokens * {cached} \
                 + output_tokens * {output}) / 1e6",
                literal(model)
            )
        })
    };
    match prices.iter().filter_map(arm).collect::<String>() {
        arms if arms.is_empty() => "cost".to_owned(),
        arms => format!("coalesce(cost, CASE model{arms} END)"),
    }
}
