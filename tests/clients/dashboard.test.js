#!/usr/bin/env node
// The dashboard as a whole: its figures, the feed, tokens, outages and layout.

import assert from 'node:assert/strict';
import { request } from 'node:http';
import { test } from 'node:test';
import {
  button,
  newPage,
  openDashboard,
  region,
  shows,
  startDashboard,
  startSite,
} from './support/browser.js';
import { assertTtl, READ_TOKEN, startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';
import { eventually, run } from './support/process.js';

const numbered = (count, prefix, ttl) =>
  Array.from({ length: count }, (_, index) => ({ key: prefix + index, value: 'v', ttl }));
const listening = (page) => shows(page.locator('#feed-status'), /^Listening$/);

async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

test('the curl line of an empty cache leads to a key lapsing in the feed', async (t) => {
  const { lapse, page } = await startDashboard(t);
  await listening(page);
  await run('sh', ['-c', await page.locator('#examples code').first().innerText()]);
  await assertTtl(lapse, 'hello', 10);
  // From here on the test decides when the key lapses, however slow the machine is.
  await lapse.send('PATCH', '/keys/hello?ttl=10m');
  await shows(page.locator('#key-rows'), /^hello\s+5 B\s+9m \d+s$/);
  assert.equal(await page.locator('#welcome').isVisible(), false);

  await lapse.send('PATCH', '/keys/hello?ttl=1ms');
  await shows(page.locator('#feed'), /expired\s+hello/);
  await shows(region(page, 'TTL monitor'), /\b1\s*expired/);
  await shows(page.locator('#welcome'), /The cache is empty/);
});

test('the gauges show the limits, and the buttons drive the monitors', async (t) => {
  const { lapse, page } = await startDashboard(t, {
    env: { LAPSE_MAX_ENTRIES: '100', LAPSE_CLEAR_FACTOR: '0.1', LAPSE_MAX_MEMORY: '64m' },
  });
  await shows(region(page, 'Memory'), /of 64 MiB/);
  await listening(page);
  for (const [name, title] of [
    ['ttl', 'TTL monitor'],
    ['capacity', 'Capacity monitor'],
  ]) {
    await button(region(page, title), 'Stop').click();
    await shows(region(page, title), /Stopped/);
    assert.equal((await lapse.stats()).monitors[name].running, false);
  }
  await lapse.putAll(numbered(110, 'k'));
  await shows(region(page, 'Entries'), /110\s*of 100/);

  const capacity = region(page, 'Capacity monitor');
  await button(capacity, 'Run').click();
  await shows(page.locator('#toast'), /removed 20 entries/);
  await shows(page.locator('#feed li').first(), /evicted\s+k\d+/);
  await button(capacity, 'Start').click();
  await shows(capacity, /Running/);
  assert.equal((await lapse.stats()).monitors.capacity.running, true);
});

test("the charts follow traffic, and leave out the page's own polling", async (t) => {
  const { lapse, page } = await startDashboard(t, { entries: numbered(3, 'k') });
  await shows(region(page, 'Requests'), /served 0\s+refused 0$/);

  const underTraffic = (title, pattern) =>
    eventually(async () => {
      await lapse.json('POST', '/batch/get', { keys: ['k0', 'k1', 'k2', 'absent'] });
      await lapse.put('brief', 'v', { query: '?ttl=1ms' });
      await lapse.send('PUT', '/keys/a?ttl=soon');
      assert.match(await region(page, title).innerText(), pattern);
    });
  await underTraffic('Requests', /served [1-9].*\s+refused [1-9]/);
  await underTraffic('Hit ratio', /now 75%\s+since start 75%/);
  await underTraffic('Evictions', /TTL [1-9].*\s+capacity 0$/);
  await underTraffic('Expiry lag', /p99 [\d.]+ ms\s+p50 [\d.]+ ms/);
  await shows(region(page, 'Requests'), /served 0\s+refused 0$/);
});

test('the feed counts a flood, draws only its end, and can pause', async (t) => {
  const { lapse, page } = await startDashboard(t);
  await listening(page);
  await lapse.putAll(numbered(10_000, 'flood/', '100ms'));
  await shows(page.locator('#feed-count'), /^10,000 events$/);
  assert.equal(await page.locator('#feed li').count(), 50);

  await button(page, 'Pause').click();
  await lapse.put('meanwhile', 'v', { query: '?ttl=1ms' });
  await shows(page.locator('#feed-count'), /^10,001 events$/);
  await shows(page.locator('#feed li').first(), /flood/);
  await button(page, 'Resume').click();
  await shows(page.locator('#feed li').first(), /meanwhile/);

  await page.getByLabel('Deletes').check();
  await lapse.put('doomed', 'v');
  await lapse.send('DELETE', '/keys/doomed');
  await shows(page.locator('#feed li').first(), /deleted\s+doomed/);
  await shows(page.locator('#feed-count'), /^10,002 events$/);
});

test('a heartbeat is no event in the feed', async (t) => {
  const page = await newPage(t);
  const data = JSON.stringify({ key: 'real', cause: 'expired', created_at: 1, at: 2 });
  const body = `event: heartbeat\ndata: {}\n\nevent: expired\ndata: ${data}\n\n`;
  await page.route(/\/events(\?|$)/, (route) => route.fulfill({ body }), { times: 1 });
  await page.goto((await startLapse(t)).url);
  await shows(page.locator('#feed-count'), /^1 event$/);
});

test('a background tab lets its stream go, and catches up when it returns', async (t) => {
  const { lapse, page } = await startDashboard(t);
  // A headless page is never hidden by itself.
  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, 'hidden', { value: hidden, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
    }, value);
  await listening(page);
  await setHidden(true);
  await eventually(async () => assert.equal((await lapse.stats()).events.subscribers, 0));
  await lapse.put('unwatched', 'v', { query: '?ttl=1ms' });
  await eventually(async () => assert.equal((await lapse.stats()).evictions.ttl, 1));
  await setHidden(false);
  await shows(page.locator('#feed'), /expired\s+unwatched/);
});

test('it asks for the token, says when it is wrong, and can forget it', async (t) => {
  const { lapse, page } = await startDashboard(t, {
    env: WITH_TOKENS,
    entries: numbered(1, 'secret'),
  });
  const urls = [];
  page.on('request', (sent) => urls.push(sent.url()));
  await signIn(page, 'wröng ✓');
  await shows(page.locator('#sign-in'), /did not accept that token/);
  await signIn(page, TOKEN);
  await shows(page.locator('#key-rows'), /secret0/);
  await page.reload();
  await listening(page);
  assert.deepEqual(
    urls.filter((url) => url.includes(TOKEN) || !url.startsWith(lapse.url)),
    [],
  );

  await button(page, 'Forget token').click();
  await shows(page.locator('#sign-in'), /needs a token/);
  assert.doesNotMatch(await page.content(), /secret0/);
});

test('with the read token, a refused write says why', async (t) => {
  const { lapse, page } = await startDashboard(t, { env: WITH_TOKENS, entries: numbered(1, 'k') });
  await signIn(page, READ_TOKEN);
  await button(region(page, 'TTL monitor'), 'Stop').click();
  await shows(page.locator('#toast'), /^Refused \(403\): .*token/);
  await button(page, 'k0').click();
  await button(page, 'Delete').click();
  await shows(page.getByRole('dialog').getByRole('alert'), /^Refused \(403\)/);
  assert.deepEqual(await lapse.keys(), ['k0']);
});

test('it reports a lost connection, and carries on after a restart', async (t) => {
  const { lapse, page } = await startDashboard(t);
  await listening(page);
  await lapse.stop();
  await shows(page.locator('#outage'), /connection to the service is lost/);

  const LAPSE_LISTEN = new URL(lapse.url).host;
  const second = await startLapse(t, { LAPSE_LISTEN });
  await shows(page.locator('#connection'), /^Live$/);
  assert.equal(await page.locator('#outage').isVisible(), false);
  await listening(page);
  await second.put('afterwards', 'v', { query: '?ttl=1ms' });
  await shows(page.locator('#feed'), /afterwards[^]*Events may be missing/);

  await second.stop();
  await startLapse(t, { LAPSE_LISTEN, ...WITH_TOKENS });
  await shows(page.locator('#sign-in'), /needs a token/);
});

test("it works under a proxy's path prefix", async (t) => {
  const lapse = await startLapse(t);
  await lapse.put('a', 'behind the proxy');
  const port = await startSite(t, (incoming, reply) => {
    if (!incoming.url.startsWith('/cache/')) return reply.writeHead(502).end();
    const { method, headers } = incoming;
    const onward = request(
      lapse.url + incoming.url.replace('/cache', ''),
      { method, headers },
      (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward).on('error', () => reply.destroy());
  });
  const page = await openDashboard(t, `http://127.0.0.1:${port}/cache/`);
  await listening(page);
  await button(page, 'a').click();
  await shows(page.locator('#value'), /^behind the proxy$/);
  await button(page, 'Delete').click();
  await shows(page.locator('#examples'), /\/cache\/keys\/hello/);
});

test("it fits a phone, and follows the system's theme until told otherwise", async (t) => {
  const { page } = await startDashboard(t, {
    entries: numbered(1, 'long'.repeat(250), 60),
    viewport: { width: 360, height: 740 },
    colorScheme: 'dark',
  });
  await page.locator('#key-rows button').click();
  await shows(page.locator('#value'), /^v$/);
  for (const part of ['html', '#inspector']) {
    assert.equal(
      await page.locator(part).evaluate((node) => node.scrollWidth - node.clientWidth),
      0,
    );
  }
  await page.keyboard.press('Escape');

  const brightness = () =>
    page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  assert.ok((await brightness()) < 50);
  await button(page, 'Light').click();
  await page.reload();
  assert.ok((await brightness()) > 200);
});
