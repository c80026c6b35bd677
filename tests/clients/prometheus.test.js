#!/usr/bin/env node

import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { startLapse, WITH_TOKENS } from './support/lapse.js';
import { eventually, run, scratchDirectory, startServer } from './support/process.js';

const METRICS_TOKEN = 'token-that-sees-no-key';

/** A service with a timer, one expiry, one hit and two misses behind it. */
async function startUsedLapse(t) {
  const accessFile = join(scratchDirectory(), 'access.json');
  await writeFile(accessFile, JSON.stringify([{ token: METRICS_TOKEN, allow: 'metrics' }]));
  const lapse = await startLapse(t, {
    ...WITH_TOKENS,
    LAPSE_ACCESS_FILE: accessFile,
    LAPSE_DATA_DIR: scratchDirectory(),
  });
  await eventually(() => lapse.json('GET', '/readyz'));
  await lapse.put('stays', 'a', { query: '?ttl=1h&queue=holds' });
  await lapse.put('lapses', 'b', { query: '?ttl=1ms' });
  await eventually(async () => assert.equal((await lapse.stats()).evictions.ttl, 1));
  for (const key of ['stays', 'lapses', 'absent']) await lapse.send('GET', `/keys/${key}`);
  return lapse;
}

/** Returns a function that gives the first value of a PromQL expression. */
async function startPrometheus(t, target) {
  const directory = scratchDirectory();
  const config = join(directory, 'prometheus.yml');
  await writeFile(join(directory, 'metrics-token'), `${METRICS_TOKEN}\n`);
  await writeFile(
    config,
    `
global: {scrape_interval: 250ms}
scrape_configs:
  - job_name: lapse
    authorization: {credentials_file: metrics-token}
    static_configs: [{targets: ['${target}']}]
  - job_name: tokenless
    static_configs: [{targets: ['${target}']}]
`,
  );
  const { address } = await startServer(
    t,
    'prometheus',
    [
      `--config.file=${config}`,
      `--storage.tsdb.path=${directory}/data`,
      '--web.listen-address=127.0.0.1:0',
    ],
    /address=(127\.0\.0\.1:[1-9]\d*)\s/,
  );
  return async (query) => {
    const response = await fetch(
      `http://${address}/api/v1/query?${new URLSearchParams({ query })}`,
    );
    return Number((await response.json()).data.result[0]?.value[1]);
  };
}

test('promtool accepts /metrics', async (t) => {
  const lapse = await startUsedLapse(t);
  const input = await (await lapse.send('GET', '/metrics')).text();
  assert.match(input, /^lapse_entries 1$/m);
  await run('promtool', ['check', 'metrics'], { input });
});

test('Prometheus scrapes with a metrics token, and not without', async (t) => {
  const lapse = await startUsedLapse(t);
  const query = await startPrometheus(t, new URL(lapse.url).host);
  await eventually(async () => assert.equal(await query('up{job="lapse"}'), 1));
  await eventually(async () => assert.equal(await query('up{job="tokenless"}'), 0));

  assert.equal(await query('lapse_entries'), 1);
  assert.equal(await query('lapse_queue_jobs{queue="holds",state="scheduled"}'), 1);
  assert.equal(await query('lapse_hits_total'), 1);
  assert.equal(await query('lapse_misses_total'), 2);
  assert.equal(await query('lapse_evictions_total{cause="ttl"}'), 1);
  assert.equal(await query('sum(lapse_http_requests_total{status="404"})'), 2);
  assert.equal(await query('lapse_expiry_lag_seconds_count'), 1);
  assert.ok((await query('histogram_quantile(0.99, lapse_expiry_lag_seconds_bucket)')) > 0);
});
