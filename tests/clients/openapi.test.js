#!/usr/bin/env node
// Provokes every reply that openapi.yaml lists from the real service, and validates each one.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { bearer, BINARY, READ_TOKEN, startLapse, WITH_TOKENS } from './support/lapse.js';
import { eventually, run, scratchDirectory } from './support/process.js';
import { assertReply, assertValid, operations, unseen } from './support/spec.js';

const PATH_VALUES = { key: 'a', name: 'ttl', file: 'main.js', queue: 'q' };
const KEYS = '{"keys":["a","absent"]}';
const RECEIPTS = '{"receipts":["unknown"]}';

/** What each operation needs in order to succeed where the key "a" exists. */
const VALID = {
  putKey: { body: '1' },
  postKey: { body: '1' },
  touchKey: { query: 'ttl=1h' },
  deleteKeys: { query: 'prefix=a' },
  batchGet: { body: KEYS },
  batchPut: { body: '{"entries":[{"key":"a","value":"1"},null]}' },
  batchDelete: { body: KEYS },
  claimJobs: { query: 'wait=0' },
  acknowledgeJobs: { body: RECEIPTS },
  deferJobs: { body: RECEIPTS },
};

/** These answer while a journal loads, so only a lack of memory makes them unavailable. */
const REPORTS = ['getStats', 'getMetrics', 'getMonitors', 'getMonitor'];

const byId = (id) => operations.find(({ operationId }) => operationId === id);
const listing = (status) => operations.filter(({ responses }) => status in responses);

/** Sends the operation's valid request with `changes`, and validates the reply. */
async function call(lapse, operation, changes) {
  const { query, headers, body, ...values } = {
    ...PATH_VALUES,
    ...VALID[operation.operationId],
    ...changes,
  };
  const path = operation.route.replace(/{(\w+)}/, (_, name) => values[name]);
  const response = await lapse.send(operation.method, query ? `${path}?${query}` : path, {
    headers,
    body,
  });
  const endless = response.headers.get('content-type')?.startsWith('text/event-stream');
  const reply = {
    status: response.status,
    headers: response.headers,
    body: endless ? await response.body.cancel().then(() => '') : await response.text(),
  };
  assertReply(operation, reply);
  return reply;
}

async function expect(status, lapse, operation, changes) {
  const reply = await call(lapse, operation, changes);
  assert.equal(
    reply.status,
    status,
    `${operation.operationId} gave ${reply.status}, not ${status}: ${reply.body}`,
  );
  return reply;
}

async function startReady(t, env) {
  const lapse = await startLapse(t, env);
  await eventually(() => lapse.json('GET', '/readyz'));
  return lapse;
}

test('every operation succeeds as described', async (t) => {
  const lapse = await startLapse(t);
  await lapse.put('binary', new Uint8Array([0, 255]), { headers: { 'content-encoding': 'br' } });
  for (const operation of operations) {
    await lapse.put('a', '1', { query: '?ttl=1h' });
    assert.ok((await call(lapse, operation)).status < 300, operation.operationId);
  }
  await expect(201, lapse, byId('putKey'), { key: 'put' });
  await expect(201, lapse, byId('postKey'), { key: 'posted' });
  await expect(200, lapse, byId('postKey'), { query: 'incr=1', body: null });
  await expect(200, lapse, byId('postKey'), { query: 'lease=1s', body: null });
  await expect(200, lapse, byId('batchGet'), { body: '{"keys":["binary"]}' });
  await expect(200, lapse, byId('listKeys'), { query: 'limit=1' });
  await expect(200, lapse, byId('runMonitor'), { name: 'capacity' });
  for (const operation of listing(304)) {
    const etag = (await call(lapse, operation)).headers.get('etag');
    await expect(304, lapse, operation, { headers: { 'if-none-match': etag } });
  }
  await expect(200, lapse, byId('deleteKey'), { query: 'return=value' });
});

test('settings, limiters, ranges and jobs match their schemas', async (t) => {
  const lapse = await startLapse(t);
  await lapse.put('a', 'text', { query: '?ttl=1h&idle=30m&queue=q' });
  await expect(200, lapse, byId('headKey'));
  await expect(200, lapse, byId('listKeys'));
  await expect(200, lapse, byId('batchGet'), { query: 'peek=true' });
  await expect(200, lapse, byId('deleteKeys'));
  await expect(200, lapse, byId('listQueues'));
  await expect(200, lapse, byId('postKey'), { query: 'lease=1s&refresh=0', body: null });
  await expect(206, lapse, byId('getKey'), { headers: { range: 'bytes=1-2' } });
  await expect(416, lapse, byId('getKey'), { headers: { range: 'bytes=9-' } });

  const limited = { key: 'limiter', query: 'rate=1/1h', body: null };
  const admission = JSON.parse((await expect(200, lapse, byId('postKey'), limited)).body);
  assertValid({ $ref: '#/components/schemas/Admission' }, admission, 'an admission');
  await expect(429, lapse, byId('postKey'), limited);
  await expect(409, lapse, byId('postKey'), { key: 'n', query: 'incr=-1&min=0', body: null });

  await lapse.put('a', new Uint8Array([0]), { query: '?expires=1&queue=q' });
  const claimed = await expect(200, lapse, byId('claimJobs'), { query: 'wait=30s' });
  assert.equal(JSON.parse(claimed.body).jobs.length, 1);
});

test('events of every cause match the Event schema', async (t) => {
  const lapse = await startLapse(t, { LAPSE_MAX_ENTRIES: '10' });
  const stream = await lapse.send('GET', '/events?cause=expired,evicted,deleted&values=true');
  await lapse.put('binary', new Uint8Array([0]), { query: '?ttl=1ms' });
  await lapse.put('large', 'x'.repeat(70_000), { query: '?ttl=1ms' });
  await eventually(async () => assert.equal((await lapse.stats()).size, 0));
  for (let index = 0; index < 11; index++) await lapse.put(`k${index}`, 'v');
  await lapse.send('DELETE', '/keys/k10');

  let text = '';
  for await (const chunk of stream.body.pipeThrough(new TextDecoderStream())) {
    if (/event: deleted\n.*\n/.test((text += chunk))) break;
  }
  const events = [...text.matchAll(/^event: (expired|evicted|deleted)\ndata: (.*)\n/gm)];
  const schema =
    byId('streamEvents').responses[200].content['text/event-stream'].schema.contentSchema;
  for (const [, cause, data] of events) assertValid(schema, JSON.parse(data), cause);
  assert.equal(new Set(events.map(([, cause]) => cause)).size, 3);
});

test('400, 401 and 403', async (t) => {
  const lapse = await startLapse(t, WITH_TOKENS);
  for (const operation of operations) {
    await expect(400, lapse, operation, { query: 'tll=5' });
    await expect(403, lapse, operation, { headers: { origin: 'http://elsewhere.invalid' } });
    const isPublic = operation.security?.length === 0;
    await expect(isPublic ? 200 : 401, lapse, operation, { headers: bearer('wrong') });
  }
  await expect(403, lapse, byId('putKey'), { headers: bearer(READ_TOKEN) });
});

test('404, 409, 412 and 413', async (t) => {
  const lapse = await startLapse(t, { LAPSE_MAX_VALUE: '1k' });
  const needsEntry = {
    putKey: 'ttl=keep',
    postKey: 'ttl=keep',
    deleteKey: 'return=value',
    touchKey: 'ttl=1',
  };
  for (const operation of listing(404)) {
    await expect(404, lapse, operation, {
      query: needsEntry[operation.operationId],
      name: 'other',
      file: 'other.js',
    });
  }
  await expect(404, lapse, byId('postKey'), { key: 'leased', query: 'lease=1h', body: null });

  await lapse.put('a', 'text');
  await expect(409, lapse, byId('postKey'), { query: 'incr=1', body: null });
  for (const operation of listing(412)) {
    await expect(412, lapse, operation, { headers: { 'if-match': '"other"' } });
  }

  const tooManyKeys = JSON.stringify({ keys: Array(10_001).fill('a') });
  const tooLarge = {
    batchPut: JSON.stringify({ entries: Array(10_001).fill({ key: 'a', value: '' }) }),
    acknowledgeJobs: tooManyKeys.replace('keys', 'receipts'),
    deferJobs: tooManyKeys.replace('keys', 'receipts'),
  };
  for (const operation of listing(413).filter(({ method }) => method !== 'PATCH')) {
    await expect(413, lapse, operation, { body: tooLarge[operation.operationId] ?? tooManyKeys });
  }

  const roomy = await startLapse(t);
  await roomy.put('a', 'x'.repeat(2 ** 20 + 1));
  await expect(413, roomy, byId('touchKey'), { query: 'ttl=1h&queue=q' });
});

test('503 while a journal loads', async (t) => {
  const env = { LAPSE_DATA_DIR: scratchDirectory() };
  let pending = listing(503).filter(({ operationId }) => !REPORTS.includes(operationId));
  let stored = 0;
  // A load that ends before the requests arrive is tried again with a longer journal.
  for (let round = 0; pending.length > 0 && round < 10; round++) {
    const writer = await startReady(t, env);
    for (let batch = 0; batch < 20; batch++) {
      await writer.putAll(
        Array.from({ length: 10_000 }, () => ({ key: `k${stored++}`, value: '' })),
      );
    }
    await writer.stop();
    const loading = await startLapse(t, env);
    const replies = await Promise.all(pending.map((operation) => call(loading, operation)));
    pending = pending.filter((_, index) => replies[index].status !== 503);
    await loading.stop();
  }
  assert.deepEqual(
    pending.map(({ operationId }) => operationId),
    [],
  );
});

test('503 when an allocation fails', async (t) => {
  // The file is a struct allocation_plan (tests/fault/allocator.h), which starts with its countdown.
  const plan = join(scratchDirectory(), 'plan');
  const failAllocation = (nth) =>
    writeFileSync(plan, BigInt64Array.of(BigInt(nth)), { flag: 'r+' });
  writeFileSync(plan, Buffer.alloc(64));
  const lapse = await startLapse(t, { ALLOCATION_PLAN: plan }, `${BINARY}-failing`);
  for (const operation of REPORTS.map(byId)) {
    let nth = 0;
    // Some failures close the connection instead.
    await eventually(() => {
      failAllocation(++nth);
      return expect(503, lapse, operation);
    });
  }
});

test('507 while the journal cannot be written', async (t) => {
  const lapse = await startReady(t, { LAPSE_DATA_DIR: scratchDirectory() });
  await lapse.put('a', '1');
  await lapse.putAll(['b', 'c'].map((key) => ({ key, value: '1', expires: 1, queue: 'q' })));
  await eventually(async () => assert.equal((await lapse.stats()).queues.ready, 2));
  const { jobs } = await lapse.json('POST', '/queues/q/claim');
  // No file may have any length now, so the next write fails, and so does every repair.
  await run('prlimit', [`--pid=${lapse.pid}`, '--fsize=0']);
  await expect(507, lapse, byId('putKey'), { key: 'first' });

  const receipts = { body: JSON.stringify({ receipts: [jobs[0].receipt] }) };
  const changes = { acknowledgeJobs: receipts, deferJobs: receipts };
  for (const operation of listing(507))
    await expect(507, lapse, operation, changes[operation.operationId]);
  await expect(200, lapse, byId('getStats'));
});

test('the validation rejects a reply that strays', () => {
  const json = new Headers({ 'content-type': 'application/json' });
  for (const [id, status, headers, body] of [
    ['batchPut', 200, json, '{"stored":"1"}'],
    ['batchPut', 200, json, '{"stored":1,"more":2}'],
    ['batchPut', 202, json, '{"stored":1}'],
    ['batchPut', 200, new Headers({ 'content-type': 'text/plain' }), '{"stored":1}'],
    ['putKey', 201, json, ''],
  ]) {
    assert.throws(() => assertReply(byId(id), { status, headers, body }), assert.AssertionError);
  }
});

test('every route and status in the spec was seen', () => assert.deepEqual([...unseen], []));
