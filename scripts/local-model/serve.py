"""Serve a GGUF model on loopback for as long as a command runs.

usage: serve.py LLAMA_SERVER MODEL.gguf COMMAND [ARGUMENT]...
"""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

HOST = "127.0.0.1"
ALIAS = "smollm2-360m"
WINDOW_TOKENS = 4096
REPLY_TOKENS = 256
LOAD_SECONDS_MAX = 300


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def start_server(program: str, model: Path, port: int, log: Path) -> subprocess.Popen[bytes]:
    template = Path(__file__).with_name("tools.jinja")
    arguments = [program, "-m", str(model), "--alias", ALIAS, "--host", HOST, "--port", str(port)]
    arguments += ["-c", str(WINDOW_TOKENS), "-np", "1"]
    # Its threads spin while they wait for each other, so it crawls if it takes every core.
    arguments += ["-t", str(max(1, (os.cpu_count() or 1) // 2))]
    arguments += ["--jinja", "--chat-template-file", str(template)]
    with log.open("wb") as output:
        # In a session of its own, so that Ctrl-C in the chat ends a turn and not the server.
        return subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def run(command: list[str], port: int) -> int:
    settings = {
        "TOLE_BASE_URL": f"http://{HOST}:{port}/v1",
        "TOLE_MODEL": ALIAS,
        "TOLE_TEMPERATURE": "0",
        "TOLE_MAX_TOKENS": str(REPLY_TOKENS),
        "TOLE_CONTEXT_WINDOW": str(WINDOW_TOKENS),
    }
    # The terminal sends these to the command too, which decides what they mean. A handler, unlike
    # SIG_IGN, is not inherited.
    for typed in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(typed, lambda _number, _frame: None)
    try:
        child = subprocess.Popen(command, env=os.environ | settings)
    except OSError as error:
        sys.exit(f"error: cannot run {command[0]}: {error.strerror}")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: child.send_signal(number))
    status = child.wait()
    return status if status >= 0 else 128 - status


def main() -> int:
    program, model, command = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
    port, log = free_port(), model.with_name("server.log")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    print(f"Starting {ALIAS} on {HOST}:{port}", file=sys.stderr)
    server = start_server(program, model, port, log)
    try:
        deadline = time.monotonic() + LOAD_SECONDS_MAX
        while not is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"error: the model's server did not start\nhint: its log is {log}")
            time.sleep(0.1)
        return run(command, port)
    finally:
        # It holds nothing worth saving, and a polite stop would wait for the reply in progress.
        server.kill()
        server.wait()


if __name__ == "__main__":
    sys.exit(main())
