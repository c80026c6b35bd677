#!/usr/bin/env node
// The dashboard's key browser.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { button, shows, startDashboard } from './support/browser.js';
import { assertTtl } from './support/lapse.js';
import { eventually } from './support/process.js';

const named = (...keys) => keys.map((key) => ({ key, value: `value of ${key}` }));
const binary = (key, bytes, more) => ({
  key,
  value: Buffer.from(bytes).toString('base64'),
  encoding: 'base64',
  ...more,
});

const lists = (page, keys) =>
  eventually(async () =>
    assert.deepEqual(
      (await page.locator('#key-rows button').allTextContents()).sort(),
      keys.toSorted(),
    ),
  );

async function inspect(page, key) {
  await page.keyboard.press('Escape');
  await button(page.locator('#key-rows'), key).click();
  return page.locator('#value');
}

test('search by prefix, and delete by prefix after a confirmation', async (t) => {
  const { lapse, page } = await startDashboard(t, {
    entries: named('a b/1', 'a b/2', 'a+b/1', 'c'),
  });
  assert.equal(await button(page, 'Delete by prefix').isDisabled(), true);
  await page.getByRole('searchbox').fill('a+');
  await lists(page, ['a+b/1']);
  await page.getByRole('searchbox').fill('a b');
  await lists(page, ['a b/1', 'a b/2']);

  await button(page, 'Delete by prefix').click();
  await shows(page.getByRole('dialog'), /starts with a b will be deleted/);
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor({ state: 'hidden' });
  assert.equal((await lapse.keys()).length, 4);

  await button(page, 'Delete by prefix').click();
  await button(page, 'Delete keys').click();
  await shows(page.locator('#toast'), /^Deleted 2 keys/);
  await lists(page, []);
  assert.deepEqual(await lapse.keys(), ['a+b/1', 'c']);
});

test('a long list comes a page at a time', async (t) => {
  const keys = Array.from({ length: 150 }, (_, index) => `k${index}`);
  const { page } = await startDashboard(t, { entries: named(...keys) });
  await shows(page.locator('#keys-status'), /sample of 100 keys/);
  await button(page, 'Show more').click();
  await lists(page, keys);
});

test('store a key, change its TTL and delete it, by keyboard', async (t) => {
  const { lapse, page } = await startDashboard(t, { entries: named('user/1', 'other') });
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await lists(page, ['user/1', 'other']);
  await page.keyboard.type('/user/');
  await press('Tab', 'Tab', 'Enter', 'End', '2', 'Tab');
  await page.keyboard.type('{"name":"Zoë"}');
  await press('Tab', 'Tab', 'x', 'Enter');
  await shows(page.getByRole('dialog').getByRole('alert'), /^Refused \(400\)/);
  await press('Backspace', '1', 'h', 'Enter');
  await lists(page, ['user/1', 'user/2']);
  const stored = await lapse.peek('user/2');
  assert.equal(stored.headers.get('content-type'), 'application/json');
  assert.equal(await stored.text(), '{"name":"Zoë"}');
  await assertTtl(lapse, 'user/2', 3600);
  await shows(page.locator('#key-rows'), /never[^]*59m [0-5][0-8]s/);

  await press('Tab', 'ArrowDown', 'Enter');
  await shows(page.locator('#value'), /"name": "Zoë"/);
  await page.getByLabel('New TTL').pressSequentially('2d\n');
  await shows(page.locator('#facts'), /2d 00h|1d 23h/);
  await assertTtl(lapse, 'user/2', 2 * 86400);
  await press('Tab', 'Tab', 'Enter');
  await lists(page, ['user/1']);
  assert.deepEqual(await lapse.keys(), ['other', 'user/1']);
});

test('values show as JSON, text, image or hex, and download whole', async (t) => {
  const { page } = await startDashboard(t, {
    entries: [
      { key: 'json', value: '{"id":9007199254740993,"a":[],"s":"x\\",{"}' },
      { key: 'empty', value: '' },
      binary('bytes', [0, 65, 255]),
      binary('zipped', gzipSync('unzipped'), { content_encoding: 'gzip' }),
      { key: 'not-zipped', value: 'only said to be gzip', content_encoding: 'gzip' },
    ],
  });
  await shows(
    await inspect(page, 'json'),
    /^{\n {2}"id": 9007199254740993,\n {2}"a": \[\],\n {2}"s": "x\\",{"\n}$/,
  );
  await button(page, 'Text').click();
  await shows(page.locator('#value'), /^{"id":9007199254740993,"a"/);
  await shows(await inspect(page, 'empty'), /The value is empty/);
  await shows(await inspect(page, 'zipped'), /^unzipped$/);
  await shows(await inspect(page, 'not-zipped'), /could not decode this value as gzip/);
  await shows(await inspect(page, 'bytes'), /^00000000 {2}00 41 ff +\.A\.$/);
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    button(page, 'Download').click(),
  ]);
  assert.deepEqual([...(await readFile(await download.path()))], [0, 65, 255]);
  await page.keyboard.press('Escape');

  const buffer = await page.screenshot({ clip: { x: 0, y: 0, width: 30, height: 20 } });
  await button(page, 'Store a key').click();
  await page.getByLabel('Key', { exact: true }).fill('picture');
  await page
    .getByLabel('Or a file')
    .setInputFiles({ name: 'picture', mimeType: 'application/octet-stream', buffer });
  await button(page, 'Store').click();
  await shows(page.locator('#toast'), /^Stored picture$/);
  const image = (await inspect(page, 'picture')).getByRole('img');
  await eventually(async () => assert.equal(await image.evaluate((node) => node.naturalWidth), 30));
});

test('a huge value is loaded only when asked for', async (t) => {
  const huge = 'x'.repeat(3 << 20);
  const { page } = await startDashboard(t, {
    entries: [
      { key: 'huge', value: huge },
      binary('swells', gzipSync(huge), { content_encoding: 'gzip' }),
    ],
  });
  await shows(await inspect(page, 'swells'), /was not loaded/);
  const methods = [];
  page.on('request', (sent) => sent.url().includes('/keys/huge') && methods.push(sent.method()));
  await shows(await inspect(page, 'huge'), /was not loaded/);
  assert.deepEqual(methods, ['HEAD']);
  await button(page, 'Load the value').click();
  await shows(page.locator('#value'), /x\s+The first 128 KiB of 3 MiB\.$/);
});

test('keys that a URL would change reach the right entry', async (t) => {
  const odd = ['a/../b', './b', 'b?x#y', '%62', '/b/', '日本'];
  const { lapse, page } = await startDashboard(t, { entries: named('b', '.', '..', ...odd) });
  for (const key of [...odd, '.', '..']) {
    const value = await inspect(page, key);
    if (odd.includes(key))
      await eventually(async () => assert.equal(await value.innerText(), `value of ${key}`));
    else await shows(value, /curl --path-as-is/);
    await button(page, 'Delete').click();
    await page.getByRole('dialog').waitFor({ state: 'hidden' });
  }
  assert.deepEqual(await lapse.keys(), ['b']);
});

test('markup in keys, values and types stays text', async (t) => {
  const markup = `"'><img class=injected src=x onerror=document.title='ran'><script>document.title='ran'</script>`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="top.document.title='ran'"/>`;
  const { lapse, page } = await startDashboard(t, {
    entries: [
      { key: markup, value: markup, content_type: `text/html; x=${markup}` },
      { key: 'json', value: JSON.stringify({ [markup]: markup }) },
      { key: 'svg', value: svg, content_type: 'image/svg+xml' },
    ],
  });
  async function staysText(selector) {
    await eventually(async () =>
      assert.ok((await page.locator(selector).textContent()).includes(markup)),
    );
    assert.equal(await page.locator('.injected, body script').count(), 0);
  }
  await page.getByLabel('Values').check();
  await staysText('#key-rows');
  await inspect(page, markup);
  for (const selector of ['#inspector-key', '#facts', '#value']) await staysText(selector);
  await inspect(page, 'json');
  await staysText('#value');
  const image = (await inspect(page, 'svg')).getByRole('img');
  await eventually(async () => assert.match(await image.getAttribute('src'), /^data:image\/svg/));

  await shows(page.locator('#feed-status'), /Listening/);
  await lapse.put(markup, markup, { query: '?ttl=1ms' });
  for (const selector of ['#feed [title]', '#feed .value']) await staysText(selector);
  assert.equal(await page.title(), 'Lapse');
});

test('looking at a key changes neither its expiry, its turn nor the hit counts', async (t) => {
  const { lapse, page } = await startDashboard(t, {
    env: { LAPSE_MAX_ENTRIES: '3', LAPSE_CLEAR_FACTOR: '0' },
    entries: [{ key: 'oldest', value: 'v', idle: '1h' }],
  });
  const secondsLeft = async () => Number((await lapse.peek('oldest')).headers.get('x-ttl'));
  await lapse.put('newer', 'v');
  // A read would wind the clock back to 3600, and so would show for a second.
  await eventually(async () => assert.ok((await secondsLeft()) < 3599));
  const before = await secondsLeft();

  await shows(await inspect(page, 'oldest'), /^v$/);
  assert.ok((await secondsLeft()) <= before);
  const { hits, misses } = await lapse.stats();
  assert.deepEqual([hits, misses], [0, 0]);
  await lapse.put('third', 'v');
  await lapse.put('fourth', 'v');
  assert.deepEqual(await lapse.keys(), ['fourth', 'newer', 'third']);
});
