//! Random entries, valid or not, against the machine.

use std::collections::HashMap;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::{
    Outcome, Reply,
    payload::{HostCall, Summary, TurnEnd, User},
};

fn payloads() -> impl Strategy<Value = Payload> {
    let call = || select(vec!["a", "b"]).prop_map(CallId::from);
    let calls = || {
        prop::collection::vec(call().prop_map(|id| Call { id, ..Call::new("tool", "{}") }), 0..3)
    };
    let risk = || select(vec![Risk::ReadOnly, Risk::Write, Risk::Destructive]);
    let by = select(vec![DecidedBy::Policy, DecidedBy::Rule, DecidedBy::User, DecidedBy::Import]);
    let decision = select(vec![Decision::Allowed, Decision::Allowed, Decision::Denied]);
    let status = {
        use CallStatus::*;
        select(vec![Ok, Error, Denied, Unknown, Skipped])
    };
    let outcome = select(vec![Outcome::Done, Outcome::Failed, Outcome::Cancelled]);
    prop_oneof![
        2 => Just(User::new("hi").into()),
        3 => calls().prop_map(|calls| Reply { calls, ..Reply::default() }.into()),
        1 => calls().prop_map(|calls| HostCall { calls, label: String::new() }.into()),
        6 => (call(), risk(), decision, by).prop_map(|(id, risk, decision, decided_by)| {
            let blank = Approval::imported(&Call { id, ..Call::default() });
            Approval { risk: Some(risk), decision, decided_by, ..blank }.into()
        }),
        12 => (call(), risk()).prop_map(|(call, risk)| {
            ToolStarted { title: String::new(), prepared: None, call, tool: "tool".into(), risk, memo: None, blobs: Vec::new() }.into()
        }),
        3 => (call(), status).prop_map(|(call, status)| ToolResult::new(&call, "", status, "").into()),
        1 => outcome.prop_map(|outcome| TurnEnd { outcome, cause: None, refused: None, unreported: false }.into()),
        1 => Just(Summary::default().into()),
        1 => Just(Notice::Resumed.into()),
        1 => (call(), risk()).prop_map(|(call, risk)| Notice::Asked { call, risk, why: "".into() }.into()),
    ]
}

/// The promises, stated over the accepted entries alone.
#[derive(Default)]
struct Witness {
    /// Each open call's latest approval, and whether it has started above ReadOnly.
    open: HashMap<CallId, (Option<Approval>, bool)>,
}

impl Witness {
    fn saw(&mut self, payload: Payload) {
        match payload {
            Payload::Assistant(Reply { calls, .. }) => {
                assert!(self.open.is_empty());
                self.open.extend(calls.into_iter().map(|call| (call.id, (None, false))));
            }
            Payload::HostCall(HostCall { calls, .. }) => {
                assert!(self.open.values().all(|(unused_approval, _)| unused_approval.is_none()));
                for call in calls {
                    assert!(self.open.insert(call.id, (None, false)).is_none());
                }
            }
            Payload::Approval(approval) => {
                let call = approval.call.clone();
                self.open.get_mut(&call).unwrap().0 = Some(approval);
            }
            Payload::ToolStarted(started) => {
                let (approval, had_effect) = self.open.get_mut(&started.call).unwrap();
                let approval = approval.take().unwrap();
                assert_eq!(
                    (approval.decision, approval.risk),
                    (Decision::Allowed, Some(started.risk))
                );
                assert!(started.risk < Risk::Destructive || approval.decided_by == DecidedBy::User);
                assert!(!std::mem::replace(had_effect, started.risk > Risk::ReadOnly));
            }
            Payload::ToolResult(result) => assert!(self.open.remove(&result.call).is_some()),
            Payload::User(_) | Payload::TurnEnd(_) | Payload::Summary(_) => {
                assert!(self.open.is_empty());
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn accepted_entries_keep_the_promises_and_refused_ones_change_nothing(
        payloads in prop::collection::vec(payloads(), 300),
    ) {
        let mut state = State::default();
        let mut head = Head::default();
        let mut witness = Witness::default();
        for (number, payload) in payloads.into_iter().enumerate() {
            let id = EntryId::from_u128(number as u128);
            let json = payload.to_json();
            let input = Input { id, at: "now".into(), parent: None, payload, json };
            let before = state.clone();
            match state.write(&input) {
                Err(_) => prop_assert_eq!(&state, &before),
                Ok(entry) => {
                    prop_assert_eq!(&entry.read().unwrap(), &input.payload);
                    head.apply(&state.commit(&head, vec![entry]));
                    prop_assert_eq!(&State::of(&head).unwrap(), &state);
                    witness.saw(input.payload);
                }
            }
        }
    }
}
