#!/usr/bin/env node

import assert from 'node:assert/strict';
import { copyFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { startLapse, TOKEN, WITH_TOKENS } from './support/lapse.js';
import { CLIENTS, npmTool, run, scratchDirectory } from './support/process.js';

test('a client generated from /openapi.yaml compiles and works', async (t) => {
  const lapse = await startLapse(t, WITH_TOKENS);
  const cwd = scratchDirectory();
  await symlink(join(CLIENTS, 'node_modules'), join(cwd, 'node_modules'));
  await copyFile(join(CLIENTS, 'typed-client.ts'), join(cwd, 'client.ts'));
  await writeFile(join(cwd, 'package.json'), '{"type": "module"}');

  await run(npmTool('openapi-typescript'), [`${lapse.url}/openapi.yaml`, '-o', 'lapse.ts'], {
    cwd,
  });
  await run(npmTool('tsc'), ['--strict', '--skipLibCheck', '--module', 'nodenext', 'client.ts'], {
    cwd,
  });

  const { useCache } = await import(join(cwd, 'client.js'));
  assert.deepEqual(await useCache(lapse.url, TOKEN), {
    stored: 201,
    read: { user: 'ada' },
    counter: 5,
    batch: ['1', undefined],
    listing: ['a b'],
    running: false,
    miss: 'not_found',
    size: 2,
    unknown: 404,
  });
});
