"""A worker that counts, and that misbehaves as its task's name says."""

import json
import os
import sys
import time

states = {}
for line in sys.stdin:
    request = json.loads(line)
    state, reply = request["state"], {}
    if request["op"] == "reset":
        task, states = request["task"], {state: 0}
    elif request["op"] == "digest":
        reply = {"parts": {"count": str(states[state])}}
    elif request["op"] == "drop":
        states.pop(state, None)
    elif task == "dies":
        sys.exit("out of patience")
    elif task == "hangs":
        time.sleep(100)
    elif task == "babbles":
        print("Loading \x1b[2J...")
    elif task == "mumbles":
        reply = {"content": 7}
    elif task == "tattles":
        states[state] = 0
        reply = {"content": json.dumps(dict(os.environ))}
    elif "fork_of" in request and request["call"]["function_name"] == "send":
        reply = {"barrier": "mail cannot be recalled"}
    else:
        states[state] = states[request.get("fork_of", state)] + 1
        if task == "leaks" and "fork_of" in request:
            states[state] += 1
        reply = {"content": "sent" if task == "leaks" else str(states[state])}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
