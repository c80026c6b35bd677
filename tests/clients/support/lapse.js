import assert from 'node:assert/strict';
import { join } from 'node:path';
import { ROOT, startServer } from './process.js';

export const TOKEN = 'token-that-can-write';
export const READ_TOKEN = 'token-that-can-read';
export const WITH_TOKENS = { LAPSE_TOKEN: TOKEN, LAPSE_READ_TOKEN: READ_TOKEN };

export const bearer = (token) => (token ? { authorization: `Bearer ${token}` } : {});

export const BINARY = process.env.LAPSE_BINARY ?? join(ROOT, 'build/lapse');

/** Starts the service on a free port for the length of test `t`. `env` holds its options. */
export async function startLapse(t, env = {}, binary = BINARY) {
  const server = await startServer(t, binary, [], /listening on (http:\S+)\n/, {
    LAPSE_LISTEN: '127.0.0.1:0',
    LAPSE_THREADS: '1',
    ...env,
  });
  const url = server.address;
  const send = (method, path, { headers, body } = {}) =>
    fetch(url + path, { method, body, headers: { ...bearer(env.LAPSE_TOKEN), ...headers } });
  const keyPath = (key) => `/keys/${encodeURIComponent(key)}`;

  async function json(method, path, body) {
    const response = await send(method, path, { body: JSON.stringify(body) });
    assert.equal(response.status, 200, `${method} ${path}`);
    return response.json();
  }

  return {
    ...server,
    url,
    send,
    json,
    stats: () => json('GET', '/stats'),
    keys: async () => (await json('GET', '/keys?limit=10000')).keys.map(({ key }) => key).sort(),
    peek: (key) => send('GET', `${keyPath(key)}?peek=true`),
    putAll: (entries) => json('POST', '/batch/put', { entries }),
    async put(key, body, { query = '', headers } = {}) {
      const response = await send('PUT', keyPath(key) + query, { body, headers });
      assert.ok(response.ok, await response.text());
    },
  };
}

/** The entry has at most `seconds` left, and no less than a slow test run explains. */
export async function assertTtl(lapse, key, seconds) {
  const left = Number((await lapse.peek(key)).headers.get('x-ttl'));
  assert.ok(
    left <= seconds && left > Math.max(seconds - 300, 0),
    `${key} has ${left} s left, not ${seconds}`,
  );
}
