// Programs, scratch directories and waiting. What a test starts here ends with that test.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const ROOT = join(import.meta.dirname, '../../..');
export const CLIENTS = join(ROOT, 'tests/clients');
export const PATIENCE_MS = 30_000;

/** Without the settings of whoever runs the tests, or of the make that started them. */
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(LAPSE_|CCACHE_|MAKE|MFLAGS$|NODE_OPTIONS$)/.test(name),
  ),
);

const scratchRoot = mkdtempSync(join(tmpdir(), 'lapse-clients-'));
process.on('exit', () => rmSync(scratchRoot, { recursive: true, force: true }));

export const scratchDirectory = () => mkdtempSync(join(scratchRoot, 'scratch-'));
export const npmTool = (name) => join(CLIENTS, 'node_modules/.bin', name);

/** Tries `check` until it stops throwing, and returns what it then returns. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(25);
    }
  }
}

/** Runs a program to its end and returns its stdout. A failure throws, with all that it printed. */
export function run(program, args, { env, input, cwd = ROOT } = {}) {
  return new Promise((resolve, reject) => {
    const child = execFile(
      program,
      args,
      { cwd, env: { ...CLEAN_ENV, ...env } },
      (error, stdout) =>
        error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
    child.stdin.end(input);
  });
}

/** Starts a server, and waits until its log matches `ready`, whose first group is its address. */
export async function startServer(t, program, args, ready, env = {}) {
  const child = spawn(program, args, {
    env: { ...CLEAN_ENV, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'close');
  const stop = (signal = 'SIGKILL') => {
    child.kill(signal);
    return ended;
  };
  t.after(() => stop());

  let log = '';
  const address = await new Promise((resolve, reject) => {
    child.stderr.on('data', (text) => {
      const match = (log += text).match(ready);
      if (match) resolve(match[1]);
    });
    ended.then(() => reject(new Error(`${program} did not start:\n${log}`)), reject);
  });
  return { address, stop, pid: child.pid };
}
