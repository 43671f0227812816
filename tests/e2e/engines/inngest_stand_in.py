"""Stands in for Inngest's server: takes events, and drives the real SDK step by step over HTTP."""

import json
import sys
import threading
import time
import urllib.request
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = int(sys.argv[1])
WORKER = sys.argv[2]
UNIT_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
one_at_a_time = defaultdict(threading.Lock)


def invoke(event, run_id, steps, step_id):
    function = event["name"].replace("/", "-")
    stack = {"stack": list(steps), "current": len(steps)}
    context = {"run_id": run_id, "attempt": 0, "stack": stack, "use_api": False}
    body = {"event": event, "events": [event], "steps": steps, "ctx": context, "version": 2}
    url = f"{WORKER}/api/inngest?fnId={function}&stepId={step_id}"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with one_at_a_time[event["data"]["run"]], urllib.request.urlopen(request) as response:
        return json.load(response)[0] if response.status == 206 else {"op": "RunComplete"}


def seconds(duration):
    total = 0
    number = ""
    for character in duration:
        if character.isdigit():
            number += character
        else:
            total += int(number) * UNIT_SECONDS[character]
            number = ""
    return total


def execute(event):
    run_id = str(uuid.uuid4())
    steps = {}
    step_id = "step"
    while True:
        try:
            step = invoke(event, run_id, steps, step_id)
        except OSError as error:
            step = {"op": str(error)}
        print(step, flush=True)
        step_id = step["id"] if step["op"] == "StepPlanned" else "step"
        if step["op"] == "RunComplete":
            return
        if step["op"] == "StepRun":
            steps[step["id"]] = {"type": "data", "data": step["data"]}
        elif step["op"] == "Sleep":
            time.sleep(seconds(step["name"]))
            steps[step["id"]] = None
        elif step["op"] != "StepPlanned":
            time.sleep(0.5)


class Events(BaseHTTPRequestHandler):
    def do_POST(self):
        events = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for event in events:
            threading.Thread(target=execute, args=[event], daemon=True).start()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ids": ["1"] * len(events), "status": 200}).encode())


server = ThreadingHTTPServer(("127.0.0.1", PORT), Events)
print("Ready on", PORT, flush=True)
server.serve_forever()
