//! Lost connections, lost acknowledgements and restarts.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use serde_json::{Value, json};
use tole_core::{Error, FnTool, Question, Reply, Risk, Status, StorageError, Store, Tool};

use crate::{assistant, open, server::Server};

/// The tool `change`, which counts its effects and runs `during` in each.
fn counted(during: impl Fn() + Send + Sync + 'static) -> (Arc<dyn Tool>, impl Fn() -> usize) {
    let effects = Arc::new(AtomicUsize::new(0));
    let counter = effects.clone();
    let tool = FnTool::new("change", "", Risk::Write, move |_: Value, _| {
        counter.fetch_add(1, SeqCst);
        during();
        Ok("changed".to_owned())
    });
    (Arc::new(tool), move || effects.load(SeqCst))
}

fn one_change() -> [Reply; 2] {
    [Reply::call("change", json!({})), Reply::text("Done.")]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lost {
    Request,
    Reply,
}

type Trap = Arc<Mutex<Option<(&'static str, Lost)>>>;

/// A port that leads to the server, until a request holds the trap's text. Then the client's side
/// is cut, and the server's left open with its lock, as when a network fails.
fn proxy(server: &Server, trap: Trap) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.port;
    let own_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut upstream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let trap = trap.clone();
            let mut from = upstream.try_clone().unwrap();
            let mut to = client.try_clone().unwrap();
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let request = String::from_utf8_lossy(&buffer[..length]);
                    let lost = trap.lock().unwrap().take_if(|(text, _)| request.contains(*text));
                    if lost.is_some() {
                        client.shutdown(Shutdown::Both).unwrap();
                    }
                    if !matches!(lost, Some((_, Lost::Request))) {
                        upstream.write_all(&buffer[..length]).unwrap();
                    }
                }
                std::mem::forget(upstream);
            });
        }
    });
    own_port
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_request_or_reply_is_lost_is_kept_once() {
    let Some(server) = Server::start() else { return };
    let trap = Trap::default();
    let url =
        server.url().replace(&server.port.to_string(), &proxy(&server, trap.clone()).to_string());
    let store = open(&url);
    for text in ["Please", r#""decision""#, "changed", r#""outcome""#] {
        for lost in [Lost::Request, Lost::Reply] {
            let (tool, effects) = counted(|| {});
            let mut session = assistant(one_change()).tool(tool).draft(&store).unwrap();
            *trap.lock().unwrap() = Some((text, lost));
            assert_eq!(session.send("Please").unwrap().answer, "Done.", "{text} {lost:?}");

            assert_eq!((*trap.lock().unwrap(), effects()), (None, 1), "{text} {lost:?}");
            let head = session.record().head();
            let found = tole_core::verify(&store, session.id(), None).unwrap();
            assert_eq!((found.fault, found.hash), (None, head.hash));
            assert!(matches!(store.open(session.id()), Err(StorageError::InUse(_))));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_lost_its_lock_to_another_starts_no_tool() {
    let Some(server) = Server::start().map(Arc::new) else { return };
    let (tool, effects) = counted(|| {});
    let store = open(&server.url());
    let at = server.clone();
    // While the person thinks, the connection ends and another machine opens the session.
    let person = move |_: &Question| {
        at.psql("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'");
        let other = open(&at.url());
        drop(other.open(other.named("plan").unwrap().unwrap()).unwrap());
        tole_core::Answer::Yes
    };
    let mut session =
        assistant(one_change()).tool(tool).approver(person).name("plan").create(&store).unwrap();
    let error = session.send("Please").unwrap_err().to_string();
    assert!(error.ends_with("another has taken it over"), "{error}");
    assert!(matches!(session.resume(), Err(Error::Storage(StorageError::Stopped))));
    assert_eq!((effects(), store.list().unwrap()[0].state), (0, Status::Interrupted));

    // The epoch alone is enough, as when a pooler hands the lock to another.
    let mut session = assistant([]).open(&store, session.id()).unwrap();
    server.psql("UPDATE sessions SET epoch = epoch + 1");
    assert!(session.rename("late").unwrap_err().to_string().ends_with("another has taken it over"));
    assert_eq!(store.named("late").unwrap(), None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_in_mid_turn_loses_no_message_and_repeats_no_effect() {
    let Some(server) = Server::start().map(Arc::new) else { return };
    // The server's own default must not weaken a flush, and what is not flushed must be lost.
    server.configure("synchronous_commit = off\nwal_writer_delay = 10s\nbgwriter_delay = 10s");
    server.control("restart");
    let store = open(&server.url());
    for mode in ["restart -m fast", "restart -m immediate"] {
        let at = server.clone();
        let (tool, effects) = counted(move || at.control(mode));
        let mut session = assistant(one_change()).tool(tool).draft(&store).unwrap();
        assert_eq!((session.send("Please").unwrap().answer.as_str(), effects()), ("Done.", 1));
        assert!(tole_core::verify(&store, session.id(), None).unwrap().is_sound());
    }

    let (tool, effects) = counted(|| {});
    let at = server.clone();
    let person = move |_: &Question| {
        at.control("restart -m immediate");
        tole_core::Answer::Yes
    };
    let mut session =
        assistant(one_change()).tool(tool.clone()).approver(person).draft(&store).unwrap();
    // The server may have written the reply by chance, and then the turn just goes on.
    if let Err(error) = session.send("Please") {
        assert!(error.to_string().ends_with("so resume the session"), "{error}");
        assert_eq!(effects(), 0);
        assistant(one_change()).tool(tool).open(&store, session.id()).unwrap().resume().unwrap();
    }
    assert_eq!(effects(), 1);
    assert_eq!(
        server.psql("SELECT count(*) FROM messages WHERE text IN ('Please', 'Done.')"),
        ["6"]
    );
}
