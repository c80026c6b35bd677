import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after } from 'node:test';
import { chromium } from 'playwright-core';
import { startLapse } from './lapse.js';
import { eventually, PATIENCE_MS, run } from './process.js';

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? (await run('sh', ['-c', 'command -v chromium'])).trim(),
  // No other name resolves, so neither the browser nor a page can reach beyond this machine.
  args: [
    '--disable-gpu',
    '--disable-quic',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1',
  ],
});
after(() => browser.close());

/** A page in a fresh profile, for the length of test `t`. */
export async function newPage(t, options = {}) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE_MS);
  t.after(() => context.close());
  return context.newPage();
}

/** Opens the dashboard. The test fails on an uncaught error, or if the page breaks its own CSP. */
export async function openDashboard(t, url, options) {
  const page = await newPage(t, options);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('console', (message) => {
    if (message.text().includes('Content Security Policy')) faults.push(message.text());
  });
  await page.goto(url);
  // Hooks run in order and stop at a failure, so this one is added when all the others have been.
  t.after(() => t.after(() => assert.deepEqual(faults, [])));
  return page;
}

/** A service that holds `entries`, and its dashboard. */
export async function startDashboard(t, { env, entries = [], ...options } = {}) {
  const lapse = await startLapse(t, env);
  if (entries.length > 0) await lapse.putAll(entries);
  return { lapse, page: await openDashboard(t, lapse.url, options) };
}

/** Waits until the element is visible and its text matches. */
export function shows(locator, pattern) {
  return eventually(async () => {
    assert.ok(await locator.isVisible(), `${locator} is not visible`);
    assert.match(await locator.innerText(), pattern);
  });
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const region = (page, name) => page.getByRole('region', { name, exact: true });

/** Serves a site of the test's own, and returns its port. */
export async function startSite(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}
