#!/usr/bin/env node
// The workers of the manual, through a crash of the service across their timers' deadline.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startLapse, TOKEN } from './support/lapse.js';
import { eventually, PYTHON, scratchDirectory, startProgram } from './support/process.js';

const SEATS = Array.from({ length: 30 }, (_, number) => `seat/${number}`);
const hold = (key, ttl) => ({ key, value: 'order-17', ttl, queue: 'holds' });

for (const [program, file] of [
  [PYTHON, 'docs/workers/worker.py'],
  [process.execPath, 'docs/workers/worker.mjs'],
]) {
  test(`${file} releases every seat, and acknowledges it`, async (t) => {
    const env = { LAPSE_TOKEN: TOKEN, LAPSE_DATA_DIR: scratchDirectory() };
    let lapse = await startLapse(t, env);
    const isDrained = async () => assert.equal((await lapse.stats()).queues.count, 0);
    const worker = startProgram(t, program, [file, `${lapse.url}/queues/holds`], {
      LAPSE_TOKEN: TOKEN,
    });
    await eventually(() => lapse.putAll([hold('seat/first', '1ms')]));
    await eventually(isDrained);

    await lapse.json('POST', '/monitors/ttl/stop');
    await lapse.putAll(SEATS.map((key) => hold(key, '50ms')));
    await lapse.stop();
    lapse = await startLapse(t, { ...env, LAPSE_LISTEN: new URL(lapse.url).host });
    const expected = ['seat/first', ...SEATS].map((key) => `releasing ${key} of order-17`);
    await eventually(() => assert.deepEqual(worker.lines().sort(), expected.sort()));
    await eventually(isDrained);
  });
}
