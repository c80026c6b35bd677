#!/usr/bin/env node
// ccache builds this project twice, each time with an empty local cache.

import assert from 'node:assert/strict';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertTtl, startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';
import { run, scratchDirectory } from './support/process.js';

/** Builds from nothing, and returns the program and ccache's counters. */
async function build(directory, storage) {
  const env = { CCACHE_DIR: scratchDirectory(), CCACHE_REMOTE_STORAGE: storage };
  await rm(directory, { recursive: true });
  await run(
    'make',
    [
      '--silent',
      '--jobs=2',
      `BUILD=${directory}`,
      'CC=ccache cc',
      'CFLAGS=-O0',
      'LTO=',
      'PACKAGES=',
    ],
    { env },
  );
  const counters = [
    ...(await run('ccache', ['--print-stats'], { env })).matchAll(/^(\w+)\t(\d+)$/gm),
  ];
  return {
    program: await readFile(join(directory, 'lapse')),
    ...Object.fromEntries(counters.map(([, name, value]) => [name, Number(value)])),
  };
}

for (const [name, env, attributes] of [
  ['without a token', {}, ''],
  ['with a token', WITH_TOKENS, `|bearer-token=${TOKEN}`],
]) {
  test(`the second build is all remote hits, ${name}`, async (t) => {
    const lapse = await startLapse(t, { ...env, LAPSE_DEFAULT_TTL: '7d' });
    // ccache gives up on a connection after 100 ms, which a busy test machine can take.
    const storage = `${lapse.url}/keys/ccache|connect-timeout=10000${attributes}`;
    const directory = scratchDirectory();

    const first = await build(directory, storage);
    assert.ok(first.cache_miss > 10, `only ${first.cache_miss} files were compiled`);
    assert.equal(first.remote_storage_hit, 0);
    await assertTtl(lapse, (await lapse.keys())[0], 7 * 86400);

    const second = await build(directory, storage);
    assert.equal(second.cache_miss, 0);
    assert.equal(second.local_storage_hit, 0);
    assert.equal(second.direct_cache_hit + second.preprocessed_cache_hit, first.cache_miss);
    assert.ok(second.remote_storage_hit >= first.cache_miss);
    assert.equal(first.remote_storage_error + second.remote_storage_error, 0);
    assert.ok(second.program.equals(first.program), 'the two programs differ');
  });
}
