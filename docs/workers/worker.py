"""Works through a queue: python3 worker.py http://localhost:8080/queues/holds"""
import json
import os
import sys
import time
from typing import Any
from urllib.request import Request, urlopen


def call(action: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ.get('LAPSE_TOKEN')}"}
    data = json.dumps(body).encode() if body else b""
    with urlopen(Request(f"{sys.argv[1]}/{action}", data, headers), timeout=30) as reply:
        return json.load(reply)


while True:
    try:
        for job in call("claim?wait=20s&lease=30s&max_attempts=5")["jobs"]:
            # Your work goes here. It can run twice, so let job["id"] be its idempotency key.
            print("releasing", job["key"], "of", job["value"], flush=True)
            call("ack", {"receipts": [job["receipt"]]})
    except Exception as error:  # A job that was not acknowledged comes again.
        print(error, file=sys.stderr)
        time.sleep(1)
