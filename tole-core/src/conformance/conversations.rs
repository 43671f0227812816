//! A store under the real driver.

use super::sample::{all, json, next, published};
use crate::{
    Clock,
    Durability::{Flushed, Written},
    Reply, Scribe, ScriptedProvider, Session, SessionInfo, Status, Store, SystemClock,
    payload::User,
    verify,
};

checks![
    a_conversation_goes_on_elsewhere,
    an_open_turn_is_running_or_interrupted,
    a_damaged_session_hides_no_other,
];

fn a_conversation_goes_on_elsewhere(store: &dyn Store, other: &dyn Store) {
    let model = |text| ScriptedProvider::new([Reply::text(text)]);
    let builder = Session::builder().name("plan").workspace("/home/a").provider(model("one"));
    let mut session = builder.draft(store).unwrap();
    session.send("first words").unwrap();
    drop(session);
    let builder = Session::builder().provider(model("two"));
    let mut session = builder.open_or_create(other, "plan").unwrap();
    assert_eq!(session.send("sec\0nd").unwrap().answer, "two");

    let id = session.id();
    let head = session.record().head();
    let verification = verify(store, id, Some(head.hash)).unwrap();
    assert_eq!(verification.fault, None);
    assert_eq!(verification.entries, all(session.record()).len() as u64);
    assert_eq!(store.list().unwrap(), [SessionInfo::new(id, store.kind(), head)]);
}

fn an_open_turn_is_running_or_interrupted(store: &dyn Store, other: &dyn Store) {
    let id = crate::SessionId::generate();
    let mut scribe = Scribe::new(store, id).unwrap();
    scribe.write(SystemClock.now(), User::new("unanswered")).unwrap();
    scribe.finish().unwrap();
    let state = || other.list().unwrap()[0].state;
    assert_eq!(state(), Status::Interrupted);
    let model = ScriptedProvider::new([Reply::text("answered")]);
    let mut session = Session::builder().provider(model).open(store, id).unwrap();
    assert_eq!(state(), Status::Running);
    session.resume().unwrap();
    assert_eq!(state(), Status::Idle);
}

fn a_damaged_session_hides_no_other(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    let _sound = published(store);
    for durability in [Written, Flushed] {
        let mut commit = next(storage.head());
        commit.set.insert("op/turn".into(), json("\"not a turn\""));
        storage.append(&commit, durability).unwrap();
    }
    drop(storage);
    let list = other.list().unwrap();
    assert_eq!(list.len(), 2);
    for info in list {
        let state = if info.id == id { Status::Failed } else { Status::Idle };
        assert_eq!((info.state, info.damage.is_some()), (state, info.id == id));
    }
}
