//! Connections, time and cancellation. A wait that should end early would otherwise last minutes.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Barrier},
    thread,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use socket2::{Domain, Socket, Type};

use super::*;

const MOMENT: Duration = Duration::from_millis(50);

/// A port that is ours, and on which nothing listens yet.
fn bound() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// Asks on one thread, and cancels from another once `is_stuck` has returned.
fn cancelled(model: &OpenAi, is_stuck: impl FnOnce() + Send) -> Result<Reply, ProviderError> {
    let cancel = Cancel::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            is_stuck();
            thread::sleep(MOMENT);
            cancel.cancel();
        });
        model.complete(&Request::new("", &[Message::user("Stall")]), &mut |_| {}, &cancel)
    })
}

#[test]
fn one_connection_serves_every_request() {
    let mock = Mock::script([Response::text("a"), error(400, "No"), Response::text("b")]);
    let model = client(&mock);
    model.models().unwrap();
    assert_eq!([(); 3].map(|()| hi(&model).shown), ["a", "", "b"]);
    assert_eq!(mock.connections(), 1);
}

#[test]
fn a_kept_connection_that_the_server_drops_is_replaced_without_a_wait() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (mut stream, text) in listener.incoming().flatten().zip(["a", "b"]) {
            let mut heard = Vec::new();
            let mut piece = [0; 4096];
            while !heard.ends_with(b"}") {
                let count = stream.read(&mut piece).unwrap();
                heard.extend(&piece[..count]);
            }
            let body = format!("data: {}\n\ndata: [DONE]\n\n", delta(json!({"content": text})));
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            // It is dropped once the next request begins to arrive.
            let _ = stream.read(&mut piece);
        }
    });
    let model = OpenAi::builder(url, "m").build().unwrap();
    let asked = [(); 2].map(|()| hi(&model)).map(|asked| (asked.shown, asked.waits.len()));
    assert_eq!(asked, [("a".into(), 0), ("b".into(), 0)]);
}

#[test]
fn a_server_that_stays_open_after_done_holds_nothing_up() {
    let response = Response::events([delta(json!({"content": "Hi"}))]).then_stall();
    let mock = Mock::script([response.clone(), response]);
    let model = client(&mock);
    assert_eq!([(); 2].map(|()| hi(&model).result.unwrap().text), ["Hi", "Hi"]);
}

#[test]
fn a_stalled_request_can_be_cancelled_and_the_next_one_works() {
    for stall in [Response::stall(), Response::text("Hm").then_stall(), error(500, "").then_stall()]
    {
        let mock = Mock::script([stall, Response::text("Hi")]);
        let model = client(&mock);
        assert_eq!(cancelled(&model, || mock.wait_for_requests(1)), Err(ProviderError::Cancelled));
        assert_eq!(hi(&model).shown, "Hi");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_request_can_be_cancelled_while_it_connects() {
    // With its backlog full, a listener leaves further attempts unanswered.
    let (listener, address) = bound();
    listener.listen(0).unwrap();
    let _queued = TcpStream::connect(address).unwrap();
    let model = OpenAi::builder(format!("http://{address}"), "m").retries(0).build().unwrap();
    assert_eq!(cancelled(&model, || {}), Err(ProviderError::Cancelled));
}

#[test]
fn threads_ask_at_once_and_cancelling_one_spares_the_others() {
    let all_arrived = Barrier::new(3);
    let mock = Mock::start(move |body| {
        all_arrived.wait();
        match body["messages"][0]["content"].as_str().unwrap() {
            "Stall" => Response::stall(),
            text => Response::text(text).delay(MOMENT * 4),
        }
    });
    let model = &client(&mock);
    thread::scope(|scope| {
        for text in ["a", "b"] {
            scope.spawn(move || assert_eq!(say(model, &[Message::user(text)]).shown, text));
        }
        assert_eq!(cancelled(model, || mock.wait_for_requests(3)), Err(ProviderError::Cancelled));
    });
}

#[test]
fn the_timeout_is_on_silence_and_not_on_the_whole_reply() {
    let patient = |response, timeout| {
        hi(&builder(&Mock::script([response])).idle_timeout(timeout).build().unwrap()).result
    };
    let alive = ": alive\n\n";
    let word = json!({"choices": [{"delta": {"content": "Hi"}}]});
    let queued = format!("{}data: {word}\n\ndata: {}\n\n", alive.repeat(50), finish("stop"));
    let slow = Response::raw(queued).drip(alive.len(), MOMENT);
    assert_eq!(patient(slow, Duration::from_secs(2)).unwrap().finish.unwrap(), "stop");

    let only_alive = Response::raw(alive.repeat(100_000)).drip(alive.len(), MOMENT / 10);
    for response in [Response::stall(), Response::text("Hm").then_stall(), only_alive] {
        let error = patient(response, MOMENT * 2).unwrap_err().to_string();
        assert!(error.contains("sent no answer"), "{error}");
    }
}

#[test]
fn a_refused_connection_is_tried_only_once_more() {
    let (_socket, address) = bound();
    let asked = hi(&OpenAi::builder(format!("http://{address}/v1"), "m").build().unwrap());
    assert_eq!(asked.waits.len(), 1);
    let names_it = |why: &str| why.contains(&address.to_string());
    assert!(matches!(asked.result, Err(ProviderError::Unreachable(why)) if names_it(&why)));
}

/// Serves one reply over TLS to each connection, with the key and certificate in `folder`.
fn serve_tls(folder: &Path) -> String {
    let chain = vec![CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    #[allow(deprecated, reason = "the client uses it")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let config = Arc::new(config.unwrap());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("https://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut tls = rustls::StreamOwned::new(connection, socket);
            let body = r#"{"choices":[{"message":{"content":"Hi"}}]}"#;
            let _ = tls.read(&mut [0; 16]);
            let _ = write!(tls, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            let _ = tls.read_to_end(&mut Vec::new());
        }
    });
    url
}

#[test]
fn a_private_certificate_is_trusted_only_through_the_ca_file() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
        -keyout key.pem -out cert.pem";
    let mut openssl = Command::new("openssl");
    let Ok(made) = openssl.args(arguments.split(' ')).current_dir(&folder).output() else {
        return tole_mock::skip("openssl is not installed");
    };
    assert!(made.status.success(), "{made:?}");
    let settings = OpenAi::builder(serve_tls(folder.path()), "m");

    let refused = hi(&settings.clone().build().unwrap());
    assert_eq!(refused.waits, []);
    assert!(refused.result.unwrap_err().to_string().contains("`ca_file`"));

    let with = |file| settings.clone().ca_file(folder.path().join(file)).build();
    assert_eq!(hi(&with("cert.pem").unwrap()).result.unwrap().text, "Hi");
    assert!(with("key.pem").unwrap_err().to_string().contains("no PEM certificate"));
}
