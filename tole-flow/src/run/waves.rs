//! The order of work. In each wave: the ordinary nodes together, then each fan-out, then each gate.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use serde_json::Value;

use super::{Halt, Walk, gate, millis_since, values::Values};
use crate::{Error, Kind, Progress, Stop, lock, pipeline::Node, record::Note, retry::Failure};

const ITEMS_MAX: usize = 100_000;

impl Walk<'_> {
    pub(super) fn waves(&self) -> Result<Value, Halt> {
        let (pipeline, history) = (&*self.shared.flow.pipeline, self.desk.history);
        let (input, _) = history.begun.as_ref().ok_or(Error::NotARun)?;
        let mut values = Values { input, outputs: Default::default() };
        for wave in &pipeline.waves {
            let (mut ordinary, mut fanned, mut gates) = (Vec::new(), Vec::new(), Vec::new());
            for node in wave.iter().map(|id| &pipeline.nodes[id]) {
                match values.wants(node).map_err(|why| Halt::from(why).fatal(&node.id))? {
                    false => self.skip(node)?,
                    true if node.kind == Kind::HitlGate => gates.push(node),
                    true if node.list.is_some() => fanned.push(node),
                    true => ordinary.push(node),
                }
            }
            let is_slow = |index: usize| ordinary[index].kind.asks_model();
            let outputs = self.each(ordinary.len(), is_slow, |index| {
                let node = ordinary[index];
                let run = || self.step(node, &node.id, values.payload(node)?);
                self.shown(node, history.ends.contains_key(&node.id), run)
            })?;
            values.outputs.extend(ordinary.iter().map(|node| &*node.id).zip(outputs));
            for node in fanned {
                let is_past = history.nodes.get(&node.id).is_some_and(|past| past.items.is_some());
                let output = self.shown(node, is_past, || self.fan_out(node, &values, is_past))?;
                values.outputs.insert(&node.id, output);
            }
            for node in gates {
                let output = gate::pass(pipeline, node, &values, history).map_err(Halt::Stop)?;
                values.outputs.insert(&node.id, output);
            }
        }
        let output = |id: &str| values.outputs.get(id).cloned().unwrap_or_default();
        Ok(pipeline.exit_nodes.iter().map(|exit| (exit.id.clone(), output(&exit.id))).collect())
    }

    fn skip(&self, Node { id, .. }: &Node) -> Result<(), Error> {
        if !self.desk.history.nodes.get(id).is_some_and(|past| past.skipped) {
            self.desk.write(Note::Skipped { node: id.clone() })?;
            self.desk.tell(Progress::Skipped { node: id.clone() });
        }
        Ok(())
    }

    /// Runs a node, and tells of it unless it is only being read back.
    fn shown(
        &self,
        Node { id, kind, .. }: &Node,
        is_past: bool,
        run: impl FnOnce() -> Result<Value, Halt>,
    ) -> Result<Value, Halt> {
        let began = Instant::now();
        if !is_past {
            // This does not wait for the session: a judge must start while a slow call holds it.
            (self.desk.runner.on_progress)(&Progress::Started { node: id.clone(), kind: *kind });
        }
        let output = run().map_err(|halt| halt.fatal(id))?;
        if !is_past {
            self.desk
                .tell(Progress::Finished { node: id.clone(), duration_ms: millis_since(began) });
        }
        Ok(output)
    }

    fn fan_out(&self, node: &Node, values: &Values<'_>, is_past: bool) -> Result<Value, Halt> {
        let (began, name) = (Instant::now(), node.list.clone().unwrap_or_default());
        let mut shared = values.payload(node)?;
        let Some(Value::Array(items)) = shared.get_mut(&name).map(Value::take) else {
            return Err(
                Failure::lasting(format!("it fans out over `{name}`, which is no list")).into()
            );
        };
        let (of, done) = (items.len(), AtomicUsize::new(0));
        if of > ITEMS_MAX {
            let why = format!("its list has {of} elements, and the limit is {ITEMS_MAX}");
            return Err(Failure::lasting(why).into());
        }
        let run = |index: usize| {
            let (step, mut payload) = (format!("{}[{index}]", node.id), shared.clone());
            payload.insert(name.clone(), items[index].clone());
            let output = self.step(node, &step, payload).map_err(|halt| halt.fatal(&step))?;
            let done = done.fetch_add(1, Relaxed) + 1;
            if !self.desk.history.ends.contains_key(&step) {
                self.desk.tell(Progress::Item { node: node.id.clone(), done, of });
            }
            Ok(output)
        };
        let outputs = self.each(of, |_| node.kind.asks_model(), run)?;
        if !is_past {
            let duration_ms = millis_since(began);
            self.desk.write(Note::Fanned { node: node.id.clone(), items: of, duration_ms })?;
        }
        Ok(outputs.into())
    }

    /// Runs the slow tasks on a few threads, and the others in order on this one. After a halt
    /// none starts, and those that have started finish.
    fn each(
        &self,
        count: usize,
        is_slow: impl Fn(usize) -> bool,
        run: impl Fn(usize) -> Result<Value, Halt> + Sync,
    ) -> Result<Vec<Value>, Halt> {
        let (slow, quick): (Vec<_>, Vec<_>) = (0..count).partition(|index| is_slow(*index));
        let threads = slow.len().min(self.desk.runner.concurrency.get());
        let (slow, quick) = (Mutex::new(slow.into_iter()), Mutex::new(quick.into_iter()));
        let (outputs, halts) = (Mutex::new(vec![Value::Null; count]), Mutex::new(Vec::new()));
        let work = |queue: &Mutex<std::vec::IntoIter<usize>>| {
            let next = || lock(queue).next().filter(|_| lock(&halts).is_empty());
            while let Some(index) = next() {
                match run(index) {
                    Ok(output) => lock(&outputs)[index] = output,
                    Err(halt) => lock(&halts).push((index, halt)),
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| work(&slow));
            }
            work(&quick);
        });
        let urgency = |halt: &Halt| match halt {
            Halt::Error(_) => 0,
            Halt::Stop(Stop::Interrupted) => 1,
            Halt::Stop(Stop::Unknown { .. }) => 2,
            _ => 3,
        };
        let first = lock(&halts).drain(..).min_by_key(|(index, halt)| (urgency(halt), *index));
        first.map_or_else(|| Ok(std::mem::take(&mut *lock(&outputs))), |(_, halt)| Err(halt))
    }
}
