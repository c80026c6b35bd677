#!/usr/bin/env node
// HTTP/2 as other people's clients speak it.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { openDashboard, region, shows } from './support/browser.js';
import { BINARY } from './support/lapse.js';
import { CLIENTS, eventually, run, scratchDirectory, startServer } from './support/process.js';

const directory = scratchDirectory();
const [certificate, key, valueFile, oversizedFile] = ['cert', 'key', 'value', 'oversized'].map(
  (name) => join(directory, name),
);
const VALUE = '0123456789'.repeat(100_000);
await writeFile(valueFile, VALUE);
await writeFile(oversizedFile, VALUE.repeat(3));
await run('openssl', [
  ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost'.split(' '),
  ...['-addext', 'subjectAltName=IP:127.0.0.1', '-out', certificate, '-keyout', key],
]);

function start(t, scheme) {
  const tls = scheme === 'https' ? ['--tls-cert', certificate, '--tls-key', key] : [];
  const options = ['--listen', '127.0.0.1:0', '--max-value', '2m', ...tls];
  return startServer(t, BINARY, options, /listening on (\S+)\n/);
}

/** Returns a function that runs curl, and gives the body, the status and the version. */
const curlWith =
  (...options) =>
  (url, ...more) =>
    run('curl', [
      ...['--disable', '--silent', '--show-error', '--noproxy', '*', '--cacert', certificate],
      ...['--write-out', ' %{http_code} %{http_version}', ...options, ...more, url],
    ]);

async function tourWithCurl(curl, url, version) {
  assert.equal(await curl(`${url}/keys/a?ttl=1h`, '-T', valueFile), ` 201 ${version}`);
  assert.match(await curl(`${url}/keys/a`, '-T', oversizedFile), /value_too_large.*\n 413/);
  assert.match(await curl(`${url}/keys/a`, '--head'), /content-length: 1000000\r\n/i);
  assert.equal(await curl(`${url}/keys/n?incr=2`, '-X', 'POST'), `2 200 ${version}`);
  const got = join(scratchDirectory(), 'got');
  assert.equal(await curl(`${url}/keys/a`, '--output', got), ` 200 ${version}`);
  assert.ok((await readFile(got, 'utf8')) === VALUE);
  await assert.rejects(curl(`${url}/events`, '--max-time', '1'), /event: ready/);
}

for (const scheme of ['http', 'https']) {
  test(`curl, over ${scheme}`, async (t) => {
    const curl = curlWith(scheme === 'http' ? '--http2-prior-knowledge' : '--http2');
    await tourWithCurl(curl, (await start(t, scheme)).address, '2');
  });

  test(`Node's http2, over ${scheme}`, async (t) => {
    const server = await start(t, scheme);
    const session = connect(server.address, { ca: await readFile(certificate) });
    t.after(() => session.destroy());
    async function send(method, path, body) {
      const stream = session.request({ ':method': method, ':path': path }).end(body);
      const [headers] = await once(stream, 'response');
      return [headers[':status'], await text(stream)];
    }

    let heard = '';
    const events = session.request({ ':path': '/events' }).on('data', (more) => (heard += more));
    assert.deepEqual(await send('PUT', '/keys/a', VALUE), [201, '']);
    assert.equal((await send('PUT', '/keys/a', VALUE.repeat(3)))[0], 413);
    assert.ok((await send('GET', '/keys/a'))[1] === VALUE);
    const sums = await Promise.all(
      Array.from({ length: 500 }, () => send('POST', '/keys/n?incr=1')),
    );
    assert.equal(new Set(sums.map(([, sum]) => sum)).size, 500);
    await send('PUT', '/keys/brief?ttl=1ms', '1');
    await eventually(() => assert.match(heard, /event: expired/));
    assert.equal(JSON.parse((await send('GET', '/stats'))[1]).connections, 1);

    const ends = [once(session, 'goaway'), once(events, 'end'), server.stop('SIGTERM')];
    const [[code], , [status]] = await Promise.all(ends);
    assert.deepEqual([code, status], [0, 0]);
  });

  // In the clear it knows only the Upgrade header, which HTTP/2 has since dropped.
  test(`Java's HttpClient, over ${scheme}`, async (t) => {
    const { address } = await start(t, scheme);
    const lines = await run('java', [join(CLIENTS, 'Tour.java'), address, certificate]);
    const version = scheme === 'https' ? 'HTTP_2' : 'HTTP_1_1';
    assert.equal(lines, [version, 201, true, 400, 413, 50, true, ''].join('\n'));
  });
}

test('HAProxy with proto h2 carries many clients on a few connections', async (t) => {
  const { address } = await start(t, 'http');
  const [socket, settings] = ['socket', 'haproxy.cfg'].map((name) => join(directory, name));
  await writeFile(
    settings,
    `
global
    nbthread 1
defaults
    mode http
    http-reuse always
    timeout connect 30s
    timeout client 30s
    timeout server 30s
listen cache
    bind unix@${socket}
    server lapse ${new URL(address).host} proto h2
`,
  );
  await startServer(t, 'sh', ['-c', 'echo up >&2; exec haproxy -db -f "$0"', settings], /(up)/, {
    PATH: `${process.env.PATH}:/usr/sbin`,
  });
  const curl = curlWith('--unix-socket', socket);
  await eventually(() => curl('http://localhost/healthz'));
  await tourWithCurl(curl, 'http://localhost', '1.1');

  await curl('http://localhost/keys/slow?lease=1h', '-X', 'POST');
  const waiters = Array.from({ length: 20 }, () =>
    curl('http://localhost/keys/slow?lease=1h', '-X', 'POST'),
  );
  await curl('http://localhost/keys/slow', '-X', 'PUT', '-d', 'loaded');
  assert.deepEqual(new Set(await Promise.all(waiters)), new Set(['loaded 200 1.1']));
  const [, connections] = (await curl('http://localhost/stats')).match(/"connections":(\d+)/);
  assert.ok(connections < 5, `${connections} connections`);
});

// Over HTTP/1.1 a browser opens six connections at most, and the seventh stream would hang.
test('Chromium, over TLS, holds ten event streams and the dashboard at once', async (t) => {
  const { address } = await start(t, 'https');
  const page = await openDashboard(t, address, { ignoreHTTPSErrors: true });
  const seen = await page.evaluate(async () => {
    const next = (source, name) =>
      new Promise((resolve) => source.addEventListener(name, resolve, { once: true }));
    const sources = Array.from({ length: 10 }, (_, i) => new EventSource(`/events?prefix=k${i}`));
    await Promise.all(sources.map((source) => next(source, 'ready')));
    const expiries = sources.map((source) => next(source, 'expired'));
    sources.forEach((_, i) => fetch(`/keys/k${i}?ttl=50ms`, { method: 'PUT', body: 'v' }));
    const oversized = await fetch('/keys/a', { method: 'PUT', body: 'v'.repeat(3e6) });
    return {
      protocol: performance.getEntriesByType('navigation')[0].nextHopProtocol,
      keys: (await Promise.all(expiries)).map(({ data }) => JSON.parse(data).key).join(' '),
      oversized: oversized.status,
    };
  });
  assert.deepEqual(seen, { protocol: 'h2', keys: 'k0 k1 k2 k3 k4 k5 k6 k7 k8 k9', oversized: 413 });
  await shows(region(page, 'TTL monitor'), /\b10\s*expired/);
});
