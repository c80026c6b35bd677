#!/usr/bin/env node
// Python's requests, used as its own manual says.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startLapse } from './support/lapse.js';
import { eventually, PYTHON, run, startProgram } from './support/process.js';

const script = (lapse, lines) => ['-uc', `import requests; lapse = "${lapse.url}"${lines}`];

test('iter_lines gives an event at once, with nothing after it to push it out', async (t) => {
  const lapse = await startLapse(t);
  const reader = startProgram(
    t,
    PYTHON,
    script(
      lapse,
      `
for line in requests.get(lapse + "/events", stream=True).iter_lines():
    print(line.decode())`,
    ),
  );
  await eventually(() => assert.ok(reader.lines().includes('event: ready')));
  await lapse.put('a', '1', { query: '?ttl=1ms' });
  await eventually(() => assert.match(reader.lines().join('\n'), /^data: {"key":"a".*}$/m));
  assert.ok(!reader.lines().includes('event: heartbeat'));
});

test('its spelling of spaces, numbers, truths and dates is understood', async (t) => {
  const lapse = await startLapse(t);
  const printed = await run(
    PYTHON,
    script(
      lapse,
      `
from datetime import datetime, timedelta, timezone
date = datetime.now(timezone(timedelta(hours=2))).replace(microsecond=0) + timedelta(days=1)
requests.put(lapse + "/keys/red shoes", params={"expires": date, "pin": True}).raise_for_status()
requests.put(lapse + "/keys/brief", params={"ttl": 1e-05}).raise_for_status()
[row] = requests.get(lapse + "/keys", params={"prefix": "red s"}).json()["keys"]
print(row["key"], row["pin"], datetime.strptime(row["expires"], "%Y-%m-%dT%H:%M:%S.%f%z") == date)`,
    ),
  );
  assert.equal(printed, 'red shoes True True\n');
});

test("its retries wait out a limiter's Retry-After", async (t) => {
  const lapse = await startLapse(t);
  const printed = await run(
    PYTHON,
    script(
      lapse,
      `
session = requests.Session()
retry = requests.adapters.Retry(1, allowed_methods=None)
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
print([session.post(lapse + "/keys/a?rate=1/900ms").status_code for _ in range(2)])`,
    ),
  );
  assert.equal(printed, '[200, 200]\n');
});
