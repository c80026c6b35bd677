#!/usr/bin/env node
// What pages on other origins can and cannot do, as Chromium enforces it.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newPage, startSite } from './support/browser.js';
import { bearer, startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';

const MARK = "localStorage.setItem('ran', 'yes')";

/** Values that a browser would run or apply if it were let. */
const ACTIVE = {
  html: ['text/html', `<p>stored</p><script>${MARK}</script>`],
  svg: [
    'image/svg+xml',
    `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>${MARK}</script></svg>`,
  ],
  js: ['text/javascript', MARK],
  css: ['text/css', 'body { color: red }'],
};

/** A blank page, and ACTIVE with no protection: the control that shows what a test would catch. */
function servePlainly(request, response) {
  const [type, body] = ACTIVE[request.url.replace('/keys/', '')] ?? [
    'text/html',
    '<title>App</title>',
  ];
  response.writeHead(200, { 'content-type': type }).end(body);
}

/** A service that allows one origin, and a page that is on it or on another. */
async function visit(t, which, env) {
  const origins = {
    allowed: `http://localhost:${await startSite(t, servePlainly)}`,
    other: `http://localhost:${await startSite(t, servePlainly)}`,
    neighbour: `http://127.0.0.1:${await startSite(t, servePlainly)}`,
  };
  const lapse = await startLapse(t, { ...env, LAPSE_CORS_ORIGIN: origins.allowed });
  for (const [key, [type, body]] of Object.entries(ACTIVE)) {
    await lapse.put(key, body, { headers: { 'content-type': type } });
  }
  const page = await newPage(t);
  await page.goto(origins[which]);
  return { lapse, page, control: origins.allowed };
}

/** Resolves with the name of the EventSource's first event. */
const subscribe = (page, url) =>
  page.evaluate(
    (source) =>
      new Promise((resolve) => {
        const events = new EventSource(source);
        window.expiry = new Promise((heard) =>
          events.addEventListener('expired', ({ data }) => heard(JSON.parse(data))),
        );
        for (const name of ['ready', 'error']) events.addEventListener(name, () => resolve(name));
      }),
    `${url}/events?values=true`,
  );

test('an allowed origin can fetch with a token, and read the headers and errors', async (t) => {
  const { lapse, page } = await visit(t, 'allowed', WITH_TOKENS);
  const seen = await page.evaluate(
    async ([url, headers]) => {
      const put = await fetch(`${url}/keys/a`, {
        method: 'PUT',
        body: '{"n":1}',
        headers: {
          ...headers,
          'Content-Type': 'application/json',
          'X-TTL': '1h',
          'If-None-Match': '*',
        },
      });
      const get = await fetch(`${url}/keys/a`, { headers });
      const lease = await fetch(`${url}/keys/b?lease=10s`, { method: 'POST', headers });
      const rival = await fetch(`${url}/keys/b?lease=10s&wait=0`, { method: 'POST', headers });
      const removal = await fetch(`${url}/keys/a`, {
        method: 'DELETE',
        headers: { ...headers, 'If-Match': put.headers.get('ETag') },
      });
      return {
        statuses: [put, get, lease, rival, removal].map(({ status }) => status),
        value: await get.json(),
        headers: [
          get.headers.has('X-TTL'),
          lease.headers.has('X-Lease'),
          rival.headers.has('Retry-After'),
        ],
        tokenless: (await (await fetch(`${url}/keys/a`)).json()).code,
      };
    },
    [lapse.url, bearer(TOKEN)],
  );
  assert.deepEqual(seen, {
    statuses: [201, 200, 404, 503, 204],
    value: { n: 1 },
    headers: [true, true, true],
    tokenless: 'unauthorized',
  });
});

test("an allowed origin's EventSource hears a key lapse", async (t) => {
  const { lapse, page } = await visit(t, 'allowed');
  assert.equal(await subscribe(page, lapse.url), 'ready');
  await lapse.put('timer', 'ring', { query: '?ttl=20ms' });
  const { key, value } = await page.evaluate(() => window.expiry);
  assert.deepEqual([key, value], ['timer', 'ring']);
});

test('another origin can neither read, write nor subscribe', async (t) => {
  const { lapse, page } = await visit(t, 'other');
  const outcomes = await page.evaluate(async (url) => {
    const attempts = await Promise.allSettled([
      fetch(`${url}/keys/css`),
      fetch(`${url}/keys/new`, { method: 'PUT', body: 'x' }),
      fetch(`${url}/keys?all=true`, { method: 'DELETE' }),
      // These two need no preflight, so the service itself has to refuse them.
      fetch(`${url}/keys/new`, { method: 'POST', body: 'x' }),
      fetch(`${url}/batch/delete`, { method: 'POST', body: '{"keys":["css"]}' }),
    ]);
    return attempts.map(({ status }) => status);
  }, lapse.url);
  assert.deepEqual(outcomes, Array(5).fill('rejected'));
  assert.equal(await subscribe(page, lapse.url), 'error');
  assert.deepEqual(await lapse.keys(), Object.keys(ACTIVE).sort());
});

test('stored HTML and SVG do not run when opened', async (t) => {
  const { lapse, page, control } = await visit(t, 'other');
  async function runs(origin, key) {
    assert.equal((await page.goto(`${origin}/keys/${key}`)).status(), 200);
    await page.goto(`${origin}/healthz`);
    return page.evaluate(() => {
      const ran = localStorage.getItem('ran') === 'yes';
      localStorage.clear();
      return ran;
    });
  }
  for (const key of ['html', 'svg']) {
    assert.equal(await runs(control, key), true);
    assert.equal(await runs(lapse.url, key), false);
  }
});

for (const [which, name] of [
  ['other', 'another site'],
  ['neighbour', 'another port of the same host'],
]) {
  test(`${name} cannot embed a stored script, image or style`, async (t) => {
    const { lapse, page, control } = await visit(t, which);
    const embed = (origin) =>
      page.evaluate(
        (keys) =>
          Promise.all(
            [
              ['script', { src: `${keys}/js` }],
              ['img', { src: `${keys}/svg` }],
              ['link', { rel: 'stylesheet', href: `${keys}/css` }],
            ].map(
              ([tag, properties]) =>
                new Promise((resolve) => {
                  const settle = ({ type }) => resolve(type);
                  document.body.append(
                    Object.assign(document.createElement(tag), properties, {
                      onload: settle,
                      onerror: settle,
                    }),
                  );
                }),
            ),
          ),
        `${origin}/keys`,
      );
    assert.deepEqual(await embed(lapse.url), ['error', 'error', 'error']);
    assert.deepEqual(await embed(control), ['load', 'load', 'load']);
  });
}
