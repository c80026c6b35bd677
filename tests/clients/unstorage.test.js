#!/usr/bin/env node

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createStorage } from 'unstorage';
import httpDriver from 'unstorage/drivers/http';
import { assertTtl, bearer, startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';
import { eventually } from './support/process.js';

async function connect(t, env, token) {
  const lapse = await startLapse(t, env);
  const driver = httpDriver({ base: `${lapse.url}/keys/app`, headers: bearer(token) });
  return { lapse, storage: createStorage({ driver }) };
}

test('set, get, has and remove', async (t) => {
  const { lapse, storage } = await connect(t);
  assert.equal(await storage.getItem('user:42'), null);
  assert.equal(await storage.hasItem('user:42'), false);

  await storage.setItem('user:42', { name: 'Zoë', roles: ['admin'] });
  assert.deepEqual(await storage.getItem('user:42'), { name: 'Zoë', roles: ['admin'] });
  assert.equal(await storage.hasItem('user:42'), true);
  assert.deepEqual(await lapse.keys(), ['app/user/42']);

  await storage.removeItem('user:42');
  assert.equal(await storage.hasItem('user:42'), false);
  await assert.doesNotReject(storage.removeItem('user:42'));
});

test('an item set with a TTL lapses', async (t) => {
  const { lapse, storage } = await connect(t);
  await storage.setItem('long', 1, { ttl: 3600 });
  await storage.setItem('short', 2, { ttl: 0.05 });
  await assertTtl(lapse, 'app/long', 3600);
  assert.ok((await storage.getMeta('long', { nativeOnly: true })).ttl > 3000);
  await eventually(async () => assert.equal((await lapse.stats()).evictions.ttl, 1));
  assert.equal(await storage.getItem('short'), null);
  assert.equal(await storage.getItem('long'), 1);
});

test('raw bytes come back whole', async (t) => {
  const { storage } = await connect(t);
  const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
  await storage.setItemRaw('blob', bytes);
  assert.deepEqual(new Uint8Array(await storage.getItemRaw('blob')), bytes);
});

test('it works with the token, and is refused with another', async (t) => {
  const { storage } = await connect(t, WITH_TOKENS, TOKEN);
  await storage.setItem('a', 'text');
  assert.equal(await storage.getItem('a'), 'text');
  await assert.rejects(storage.getItem('a', { headers: bearer('wrong') }), { status: 401 });
});

test('getKeys fails and clear removes nothing, as the manual warns', async (t) => {
  const { lapse, storage } = await connect(t);
  await storage.setItem('a', 1);
  await assert.rejects(storage.getKeys(), { status: 404 });
  await storage.clear();
  assert.deepEqual(await lapse.keys(), ['app/a']);
});
