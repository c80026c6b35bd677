#!/usr/bin/env node
// What Chromium's cache and video player, and an EventSource polyfill, make of the replies.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { newPage, startSite } from './support/browser.js';
import { bearer, startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';
import { CLIENTS, eventually, run, scratchDirectory } from './support/process.js';

async function visit(t, env) {
  const port = await startSite(t, (_, response) => response.end('<!doctype html>'));
  const lapse = await startLapse(t, { ...env, LAPSE_CORS_ORIGIN: `http://localhost:${port}` });
  const page = await newPage(t);
  await page.goto(`http://localhost:${port}`);
  return { lapse, page };
}

/** A way to the service that the test can cut. `heard` is all that clients have sent through it. */
async function startRelay(t, url) {
  const sockets = [];
  const relay = { heard: '', cut: () => sockets.splice(0).forEach((socket) => socket.destroy()) };
  const server = createServer((client) => {
    const service = connect(new URL(url).port, '127.0.0.1');
    sockets.push(...[client, service].map((socket) => socket.on('error', () => {})));
    client.on('data', (bytes) => (relay.heard += bytes));
    client.pipe(service).pipe(client);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close() && relay.cut());
  return Object.assign(relay, { url: `http://127.0.0.1:${server.address().port}` });
}

test('event-source-polyfill sends a token, and resumes with nothing missed or repeated', async (t) => {
  const { lapse, page } = await visit(t, WITH_TOKENS);
  const relay = await startRelay(t, lapse.url);
  await page.addScriptTag({
    path: join(CLIENTS, 'node_modules/event-source-polyfill/src/eventsource.js'),
  });
  await page.evaluate(
    ([url, headers]) => {
      const events = new window.EventSourcePolyfill(`${url}/events`, { headers });
      window.heard = [];
      for (const name of ['ready', 'gap', 'expired'])
        events.addEventListener(name, ({ data }) =>
          window.heard.push(JSON.parse(data).key ?? name),
        );
    },
    [relay.url, bearer(TOKEN)],
  );
  const hears = (...names) =>
    eventually(async () => assert.deepEqual(await page.evaluate(() => window.heard), names));
  await hears('ready');
  await lapse.put('before', '', { query: '?ttl=1ms' });
  await hears('ready', 'before');
  relay.cut();
  await lapse.put('meanwhile', '', { query: '?ttl=1ms' });
  await hears('ready', 'before', 'ready', 'meanwhile');
  assert.match(relay.heard, /GET \/events\?lastEventId=/);
});

test("the browser's cache shows no setting that the entry has lost", async (t) => {
  const { lapse, page } = await visit(t);
  const settings = (method, query) =>
    page.evaluate(
      async ([url, options]) => {
        const { headers } = await fetch(url, options);
        const names = ['x-ttl', 'x-idle', 'x-expires', 'x-pinned', 'x-queue'];
        return names.filter((name) => (headers.get(name) ?? '0') !== '0').length;
      },
      [`${lapse.url}/keys/a${query}`, { method }],
    );
  const everyRead = async () => [
    await settings('GET', ''),
    await settings('GET', '?peek=true'),
    await settings('HEAD', ''),
  ];
  await lapse.put('a', '1', { query: '?ttl=1h&idle=1h&queue=q' });
  assert.deepEqual(await everyRead(), [1, 5, 5]);
  await lapse.send('PATCH', '/keys/a?ttl=0&idle=0&queue=&pin=false');
  assert.deepEqual(await everyRead(), [0, 0, 0]);
});

/** A minute of noise, which does not compress, so that the player cannot hold it all. */
async function makeVideo() {
  const path = join(scratchDirectory(), 'video.webm');
  const frames = Buffer.alloc(60 * 5 * 160 * 120 * 1.5);
  for (let index = 0, seed = 1; index < frames.length; index++)
    frames[index] = (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) >>> 24;
  const options =
    '--codec=vp8 --quiet --rt --cpu-used=16 --max-q=12 --kf-max-dist=5 --i420 --fps=5/1';
  writeFileSync(`${path}.raw`, frames);
  await run('vpxenc', [...options.split(' '), '-w', '160', '-h', '120', '-o', path, `${path}.raw`]);
  return readFileSync(path);
}

test('a stored video seeks, by asking for ranges', async (t) => {
  const { lapse, page } = await visit(t);
  const relay = await startRelay(t, lapse.url);
  await lapse.put('film', await makeVideo(), { headers: { 'content-type': 'video/webm' } });
  const reached = await page.evaluate(async (src) => {
    const video = Object.assign(document.createElement('video'), {
      crossOrigin: 'anonymous',
      preload: 'metadata',
      src,
    });
    const event = (name) =>
      new Promise((resolve, reject) => {
        video.addEventListener(name, resolve);
        video.addEventListener('error', () => reject(new Error(video.error.message)));
      });
    await event('loadedmetadata');
    video.currentTime = 45;
    await event('seeked');
    return [video.currentTime, Math.round(video.seekable.end(0))];
  }, `${relay.url}/keys/film`);
  assert.deepEqual(reached, [45, 60]);
  assert.match(relay.heard, /^Range: bytes=[1-9]/m);
});
