//! What a `pipeline.yaml` says, less its notes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumIter, IntoStaticStr};

/// What a node is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Python that changes nothing.
    #[default]
    PureFunction,
    /// Python or an MCP tool that reaches outside, behind the gate.
    ExternalCall,
    /// One question to a model, answered in a schema.
    LlmJudge,
    /// A model with tools, for a bounded number of turns.
    AgentLoop,
    /// A wait for a person's signal.
    HitlGate,
}

impl Kind {
    pub(crate) fn asks_model(self) -> bool {
        matches!(self, Self::LlmJudge | Self::AgentLoop)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Pipeline {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) gate_timeout: Duration,
    pub(crate) schedule: Option<String>,
    pub(crate) source_skill: Option<String>,
    pub(crate) input: Input,
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) exit_nodes: Vec<Named>,
    /// Loop members are in none.
    pub(crate) waves: Vec<Vec<String>>,
}

impl Pipeline {
    /// The nodes that the waves run, in order.
    pub(crate) fn scheduled(&self) -> impl Iterator<Item = &Node> {
        self.waves.iter().flatten().map(|id| &self.nodes[id])
    }

    /// The address that any binding gives for an MCP server.
    pub(crate) fn url_of(&self, server: &str) -> Option<&str> {
        let bindings = self.nodes.values().flat_map(|node| &node.mcp);
        bindings.filter(|mcp| mcp.server == server).find_map(|mcp| mcp.url.as_deref())
    }

    /// Whether nodes follow this gate, and none reads its answer.
    pub(crate) fn ignores_answer(&self, gate: &str) -> bool {
        self.scheduled().any(|node| node.after.contains_key(gate))
            && self.references().all(|reference| reference.node.as_deref() != Some(gate))
    }

    /// The nodes that follow or read `id`, directly or not, in the order in which they run.
    pub(crate) fn dependents(&self, id: &str) -> Vec<String> {
        let mut reached = BTreeSet::from([id]);
        let mut dependents = Vec::new();
        for node in self.scheduled() {
            if node.dependencies().any(|earlier| reached.contains(&**earlier)) {
                reached.insert(&node.id);
                dependents.push(node.id.clone());
            }
        }
        dependents
    }

    /// Every reference that a run evaluates.
    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.scheduled().flat_map(Node::evaluated)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Input {
    pub(crate) required: Vec<String>,
    pub(crate) optional: Vec<String>,
    pub(crate) schema: Option<Value>,
}

/// A node's id where another part of the file names it.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub(crate) id: String,
    pub(crate) line: usize,
}

#[derive(Debug)]
pub(crate) struct Edge {
    pub(crate) from: Named,
    pub(crate) to: Named,
    pub(crate) fan_out: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) line: usize,
    pub(crate) kind: Kind,
    pub(crate) description: String,
    pub(crate) inputs: Vec<(String, Reference)>,
    /// The declared `input`, in type text, which tells a model how to call a loop member.
    pub(crate) input_types: Vec<(String, String)>,
    pub(crate) when: Option<Reference>,
    pub(crate) output: Option<Output>,
    pub(crate) output_schema: Option<Value>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retry: Retry,
    pub(crate) constants: Map<String, Value>,
    pub(crate) fan_out: bool,
    pub(crate) mandatory: bool,
    /// `impl`, or the `signature` of a judge that has no spec.
    pub(crate) function: Option<Function>,
    pub(crate) mcp: Option<Binding>,
    pub(crate) judge: Option<Judge>,
    pub(crate) tools: Vec<String>,
    pub(crate) tool_servers: BTreeMap<String, String>,
    pub(crate) loop_body: Vec<Named>,
    pub(crate) condition: Option<String>,
    pub(crate) turns_max: u32,
    pub(crate) signal: String,
    /// If a gate has `notify`: its `message_template`, which may be empty.
    pub(crate) notify: Option<String>,
    /// The section of a skill that it was compiled from.
    pub(crate) section: Option<String>,
    /// The sources of its incoming edges, and whether each edge says `fan_out`.
    pub(crate) after: BTreeMap<String, bool>,
    /// The input that a fan-out takes its list from.
    pub(crate) list: Option<String>,
}

impl Node {
    /// Whether tole asks a model for it. A judge in Python asks its own.
    pub(crate) fn needs_model(&self) -> bool {
        self.kind.asks_model() && self.function.is_none()
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.inputs.iter().map(|(_, reference)| reference).chain(&self.when)
    }

    /// The nodes that it follows or reads. It is skipped if one of them is.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.after.keys().chain(self.references().flat_map(|reference| &reference.node))
    }

    /// Its `tools`, less the members of its `loop_body`.
    pub(crate) fn outside_tools(&self) -> impl Iterator<Item = &str> {
        let is_member = |name: &str| self.loop_body.iter().any(|member| member.id == name);
        self.tools.iter().map(String::as_str).filter(move |name| !is_member(name))
    }

    /// A gate's inputs are only shown to the person, so a run does not depend on them.
    fn evaluated(&self) -> impl Iterator<Item = &Reference> {
        self.references().skip(if self.kind == Kind::HitlGate { self.inputs.len() } else { 0 })
    }
}

/// `pipeline.input` or `NODE.output`, whole or one field of it.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) node: Option<String>,
    pub(crate) field: Option<String>,
    pub(crate) line: usize,
}

impl Reference {
    pub(crate) fn parse(text: &str, line: usize) -> Option<Self> {
        let parts: Vec<_> = text.trim().split('.').collect();
        let node = match parts[..] {
            _ if parts.len() > 3 || !parts.iter().all(|part| is_ident(part)) => return None,
            ["pipeline", "input", ..] => None,
            [node, "output", ..] => Some(node.to_owned()),
            _ => return None,
        };
        Some(Self { node, field: parts.get(2).map(|field| field.to_string()), line })
    }

    pub(crate) fn input_field(&self) -> Option<&str> {
        self.field.as_deref().filter(|_| self.node.is_none())
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Some(node) => write!(f, "{node}.output")?,
            None => f.write_str("pipeline.input")?,
        }
        self.field.iter().try_for_each(|field| write!(f, ".{field}"))
    }
}

/// A node's declared output, in type text such as `list[str]`.
#[derive(Debug)]
pub(crate) enum Output {
    Whole(String),
    Fields(Vec<(String, String)>),
}

#[derive(Debug, Default)]
pub(crate) struct Retry {
    pub(crate) max: u32,
    pub(crate) backoff: Backoff,
    pub(crate) on: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Backoff {
    #[default]
    Exponential,
    Linear,
    Constant,
}

/// A name in a Python module.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    /// Such as `extracted/stock.py`.
    pub(crate) path: String,
    /// The path as the pipeline has it.
    pub(crate) written: String,
    pub(crate) name: String,
    pub(crate) line: usize,
}

/// The MCP tool behind an external call.
#[derive(Debug)]
pub(crate) struct Binding {
    pub(crate) server: String,
    pub(crate) tool: String,
    pub(crate) url: Option<String>,
    pub(crate) args: Option<Vec<(String, Argument)>>,
}

#[derive(Debug)]
pub(crate) enum Argument {
    Literal(Value),
    /// A constant, or else a key of the payload.
    Name(String),
}

#[derive(Debug)]
pub(crate) struct Judge {
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Value,
    pub(crate) prompt: String,
    pub(crate) prompt_line: usize,
    /// Set only where the node says `client: openai`.
    pub(crate) model: Option<String>,
    pub(crate) temperature: Option<f64>,
}

pub(crate) fn is_ident(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_digit()) && is_made_of(text, "_")
}

/// Whether `text` is one or more ASCII letters, digits and characters of `others`.
pub(crate) fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}
