//! The order of the nodes.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Kind,
    pipeline::{Edge, Named, Pipeline},
    problem::Problems,
};

/// Fills in each node's predecessors, and the waves.
pub(super) fn order(pipeline: &mut Pipeline, edges: &[Edge], entry: &[Named], p: &mut Problems) {
    let nodes = &pipeline.nodes;
    let bodies = || nodes.values().flat_map(|node| &node.loop_body);
    let ends = edges.iter().flat_map(|edge| [&edge.from, &edge.to]);
    for Named { id, line } in ends.chain(entry).chain(&pipeline.exit_nodes).chain(bodies()) {
        if !nodes.contains_key(id) {
            p.unknown(*line, format!("there is no node `{id}`"), id, nodes.keys().map(|id| &**id));
        }
    }
    for (member, line) in bodies().filter_map(|named| Some((nodes.get(&named.id)?, named.line))) {
        let id = &member.id;
        if matches!(member.kind, Kind::AgentLoop | Kind::HitlGate) {
            let what = format!("the {} `{id}` cannot be in a `loop_body`", member.kind);
            p.error(line, what, "take it out of the list, and give it edges");
        } else if member.mandatory {
            let what = format!("`{id}` is `mandatory`, but a model decides whether it runs");
            p.error(line, what, "remove `mandatory`, or take it out of the `loop_body`");
        }
    }
    let members: BTreeSet<_> = bodies().map(|named| named.id.clone()).collect();
    for Named { id, line } in pipeline.exit_nodes.iter().filter(|exit| members.contains(&exit.id)) {
        let what = format!("`{id}` is in a `loop_body`, so it has no output of its own");
        p.error(*line, what, "name its agent_loop instead");
    }

    let is_scheduled = |id: &str| nodes.contains_key(id) && !members.contains(id);
    let mut kept = Vec::new();
    for edge @ Edge { from, to, .. } in edges {
        if from.id == to.id {
            p.error(to.line, format!("`{}` has an edge to itself", to.id), "remove the edge");
        } else if is_scheduled(&from.id) && is_scheduled(&to.id) {
            kept.push(edge);
        }
    }
    pipeline.waves = waves(nodes.keys().filter(|id| is_scheduled(id)), &kept, p);
    for Edge { from, to, fan_out } in kept {
        if let Some(node) = pipeline.nodes.get_mut(&to.id) {
            *node.after.entry(from.id.clone()).or_default() |= fan_out;
        }
    }
}

fn waves<'a>(
    ids: impl Iterator<Item = &'a String>,
    edges: &[&'a Edge],
    p: &mut Problems,
) -> Vec<Vec<String>> {
    let mut waiting: BTreeMap<&str, usize> = ids.map(|id| (&**id, 0)).collect();
    let mut successors: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for Edge { from, to, .. } in edges {
        *waiting.entry(&to.id).or_default() += 1;
        successors.entry(&from.id).or_default().push(&to.id);
    }
    let mut ready: Vec<_> = waiting.extract_if(.., |_, n| *n == 0).map(|(id, _)| id).collect();
    let mut waves = Vec::new();
    while !ready.is_empty() {
        ready.sort_unstable();
        waves.push(ready.iter().map(|id| id.to_string()).collect());
        for id in std::mem::take(&mut ready).iter().filter_map(|id| successors.get(id)).flatten() {
            if waiting.entry(id).and_modify(|count| *count -= 1).or_default() == &0 {
                waiting.remove(id);
                ready.push(id);
            }
        }
    }
    report_cycles(edges.iter().copied().filter(|edge| waiting.contains_key(&*edge.from.id)), p);
    waves
}

/// Each node that is still waiting has a predecessor that is too, so walking back finds a cycle.
fn report_cycles<'a>(stuck: impl Iterator<Item = &'a Edge>, p: &mut Problems) {
    let mut into: BTreeMap<&str, &Edge> = stuck.map(|edge| (&*edge.to.id, edge)).collect();
    while let Some((_, first)) = into.pop_first() {
        let mut path = vec![&*first.to.id];
        let mut last = first;
        while let Some(edge) = into.remove(&*last.from.id) {
            path.push(&edge.to.id);
            last = edge;
        }
        if let Some(start) = path.iter().position(|id| *id == last.from.id) {
            let cycle: Vec<_> =
                path[start..=start].iter().chain(path[start..].iter().rev()).collect();
            let cycle = cycle.into_iter().copied().collect::<Vec<_>>().join(" -> ");
            let fix = "remove one of these edges; work that repeats belongs in an agent_loop";
            p.error(last.to.line, format!("the edges form a cycle: {cycle}"), fix);
        }
    }
}
