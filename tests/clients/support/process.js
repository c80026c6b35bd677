// Programs, scratch directories and waiting. What a test starts here ends with that test.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const ROOT = join(import.meta.dirname, '../../..');
export const CLIENTS = join(ROOT, 'tests/clients');
export const PATIENCE_MS = 30_000;
/** Debian's packages are for its own Python, which may not be the first on the path. */
export const PYTHON = existsSync('/usr/bin/python3') ? '/usr/bin/python3' : 'python3';

/** Without the settings of whoever runs the tests, or of the make that started them. */
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(LAPSE_|CCACHE_|MAKE|MFLAGS$|NODE_OPTIONS$|(http|all)_proxy$)/i.test(name),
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

/** Starts a program that runs until test `t` ends. `lines` gives those that it has printed. */
export function startProgram(t, program, args, env = {}) {
  const child = spawn(program, args, {
    cwd: ROOT,
    env: { ...CLEAN_ENV, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.after(() => child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (text) => (output += text));
  return { lines: () => output.split('\n').slice(0, -1) };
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
