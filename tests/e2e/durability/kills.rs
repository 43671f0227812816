//! `kill -9` at random instants. `TOLE_TEST_KILLS` sets how many, over both stores together.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::json;
use tole_core::{CallStatus, Outcome, Payload};
use tole_mock::{Mock, Response};

use super::{call, effect, effects, messages, progress, record};
use crate::support::{Ran, STORES, World};

const KILLS: usize = 200;
const JOBS_PER_SESSION: usize = 3;

struct Trial {
    world: World,
    rng: Rng,
    /// The messages that the model has seen, which tole had therefore accepted.
    accepted: Arc<Mutex<BTreeSet<String>>>,
    /// How long the last whole turn took.
    turn: Duration,
    kills: usize,
    seen: BTreeMap<&'static str, usize>,
}

impl Trial {
    fn new(store: &str) -> Self {
        let accepted = Arc::new(Mutex::new(BTreeSet::new()));
        let heard = accepted.clone();
        let mock = Mock::start(move |request| {
            let (job, step) = progress(request);
            heard.lock().unwrap().insert(job.clone());
            match step {
                0 => Response::call("read_file", json!({"path": "notes"}))
                    .and_call("run_command", effect(&format!("{job}a")))
                    .and_call("write_file", json!({"path": "notes", "content": job})),
                1 => call(&format!("{job}b")),
                _ => Response::text("Done."),
            }
        });
        mock.stop_recording();
        let world = World::with_mock(store, mock);
        world.write("notes", "none");
        let rng = Rng::new();
        let turn = Duration::ZERO;
        let seen = BTreeMap::new();
        Self { world, rng, accepted, turn, kills: 0, seen }
    }

    /// Runs `tole ARGS --yes`, and returns whether it lived to its end.
    fn run(&mut self, args: &[&str], is_doomed: bool) -> bool {
        let began = Instant::now();
        let mut child = self.world.tole(args).arg("--yes").spawn().unwrap();
        if is_doomed {
            thread::sleep(self.turn.mul_f64(self.rng.f64()));
            child.kill().unwrap();
        }
        let ran = Ran::of(child);
        // After an unknown outcome a Write call needs a person, and there is none: that is code 3.
        assert!(matches!(ran.code, None | Some(0 | 3)), "{args:?}: {ran:?}");
        if ran.code.is_some() && args[0] == "run" {
            self.turn = began.elapsed();
        }
        self.kills += usize::from(ran.code.is_none());
        ran.code.is_some()
    }

    fn job(&mut self, number: usize) {
        let job = format!("job{number}");
        let session = format!("s{}", number / JOBS_PER_SESSION);
        // A whole turn now and then keeps the kills spread over a turn's length as the load moves.
        let ended = self.run(&["run", &job, "--session", &session], !number.is_multiple_of(20));
        let before = record(&self.world, &session);
        let is_kept = messages(&before).contains(&&*job);
        assert!(is_kept || !self.accepted.lock().unwrap().contains(&job), "{job} is lost");
        let stage = match before.last() {
            _ if !is_kept => "before the message",
            Some(Payload::TurnEnd(_)) => "after the turn",
            Some(Payload::ToolStarted(_)) => "in a call",
            _ => "between calls",
        };
        assert!(!ended || stage == "after the turn", "{job} ended, and stands {stage}");
        *self.seen.entry(stage).or_default() += usize::from(!ended);
        if stage.contains("call") {
            let mut is_doomed = self.rng.bool();
            while !self.run(&["resume", &session], is_doomed) {
                is_doomed = false;
            }
        }
        let after = record(&self.world, &session);
        assert!(after.starts_with(&before), "{job}: resuming lost entries");
        if is_kept {
            self.check(&job, &after);
        }
    }

    fn check(&self, job: &str, record: &[Payload]) {
        let ending = record.iter().rfind(|payload| payload.kind() != "event");
        assert!(matches!(ending, Some(Payload::TurnEnd(end)) if end.outcome == Outcome::Done));
        let effects = effects(&self.world);
        let calls = record.iter().flat_map(|payload| match payload {
            Payload::Assistant(reply) => &reply.calls[..],
            _ => &[],
        });
        let mut explained = 0;
        for call in calls.filter(|call| call.arguments.contains(&format!("echo {job}"))) {
            let mut starts = 0;
            let mut results = Vec::new();
            for payload in record {
                match payload {
                    Payload::ToolStarted(started) if started.call == call.id => starts += 1,
                    Payload::ToolResult(ended) if ended.call == call.id => {
                        results.push(ended.status)
                    }
                    _ => {}
                }
            }
            let name = call.arguments.split(' ').nth(1).unwrap();
            let times = effects.iter().filter(|effect| *effect == name).count();
            explained += times;
            let fits = matches!(
                (starts, &results[..], times),
                (1, [CallStatus::Ok], 1)
                    | (1, [CallStatus::Unknown], 0 | 1)
                    | (0, [CallStatus::Skipped | CallStatus::Denied], 0)
            );
            assert!(fits, "{name} started {starts} times, ran {times} and came to {results:?}");
        }
        assert_eq!(explained, effects.len(), "{job}: an effect has no call: {effects:?}");
        let notes = self.world.read("notes").unwrap();
        assert!(notes == "none" || self.accepted.lock().unwrap().contains(&notes), "{notes:?}");
        let _ = fs::remove_file(self.world.work.join("effects"));
    }
}

fn check_kills(store: &str) {
    let kills = env::var("TOLE_TEST_KILLS").map_or(KILLS, |count| count.parse().unwrap());
    let mut trial = Trial::new(store);
    for number in 0.. {
        trial.job(number);
        if trial.kills >= kills.div_ceil(STORES.len()) {
            break;
        }
    }
    println!("{store}: {} kills; those of a first run fell {:?}", trial.kills, trial.seen);
    assert!(kills < KILLS || trial.seen.contains_key("in a call"));
    assert_eq!(trial.world.mock.rejections(), Vec::<String>::new());
    trial.world.run(&["verify"]).ok();
    assert_eq!(trial.world.sql("SELECT * FROM unapproved_destructive"), json!([]));
}

#[test]
fn jsonl_loses_nothing_and_repeats_nothing() {
    check_kills("jsonl");
}

#[test]
fn sqlite_loses_nothing_and_repeats_nothing() {
    check_kills("sqlite");
}
