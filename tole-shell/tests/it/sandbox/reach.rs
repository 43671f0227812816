//! The network, sockets and processes outside the sandbox.

use std::{net::TcpListener, os::unix::net::UnixListener, process::Command};

use tole_core::Cancel;
use tole_shell::{Confinement, Program};

use super::machine::{everywhere, has};
use crate::support::assert_has;

/// The version of Landlock that the kernel has.
#[allow(unsafe_code)]
fn landlock_abi() -> i64 {
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) }
}

#[test]
fn the_network_is_closed_for_readers_and_for_an_offline_boundary() {
    everywhere(|machine| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect =
            format!("exec 3<> /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        let connects = |boundary, confinement| {
            let program = Program::new("bash").args(["-c", &connect]).confine(confinement);
            program.run(boundary, &machine.work, &Cancel::new()).unwrap().succeeded()
        };
        let offline = machine.boundary.clone().offline();
        assert!(connects(&machine.boundary, Confinement::Workspace));
        assert!(!connects(&machine.boundary, Confinement::ReadOnly));
        assert!(!connects(&offline, Confinement::Workspace));
    });
}

#[test]
fn an_offline_test_keeps_its_own_loopback_server_in_a_namespace() {
    everywhere(|mut machine| {
        machine.boundary = machine.boundary.clone().offline();
        if has("python3 -V") {
            let call = machine.script(
                "python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 0)); \
                 socket.create_connection(s.getsockname())\"",
            );
            let expected =
                if machine.has_namespaces() { "exit code 0" } else { "reaching the network" };
            assert_has(&call.output, expected);
        }
    });
}

#[test]
fn a_script_signals_only_its_own_processes() {
    everywhere(|machine| {
        let mut other = Command::new("sleep").arg("600").spawn().unwrap();
        let call = machine.script(&format!("kill -0 {}", other.id()));
        other.kill().unwrap();
        other.wait().unwrap();
        assert_eq!(call.exit_code == Some(0), landlock_abi() < 6, "{}", call.output);
        machine.assert_passes("sleep 600 & kill $!");

        machine.script("sleep 600 > /dev/null & echo $! > id");
        let kill = format!("kill {}", machine.text("id").unwrap().trim());
        let ran =
            machine.session(crate::support::allowing(&[&format!("run_command:{kill}")]), &[&kill]);
        assert_eq!(ran.calls[0].exit_code, Some(0), "{ran:?}");
    });
}

#[test]
fn a_socket_outside_is_closed_until_it_is_listed() {
    everywhere(|mut machine| {
        if landlock_abi() < 9 || !has("python3 -V") {
            return;
        }
        let path = machine.home.join("outside/socket");
        let _listener = UnixListener::bind(&path).unwrap();
        let connect = format!(
            "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{}')\"",
            path.display()
        );
        machine.assert_fails(&connect);
        machine.boundary = machine.boundary.clone().writable(path);
        machine.assert_passes(&connect);
    });
}
