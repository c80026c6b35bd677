// The service's public API. URLs are relative, so the page also works under a proxy's path prefix.

/**
 * @typedef {{running: boolean, runs: number}} Monitor
 *
 * @typedef {object} Stats
 * @property {number} size
 * @property {number} bytes
 * @property {number | null} max_entries
 * @property {number} max_memory
 * @property {string} policy
 * @property {number} hits
 * @property {number} misses
 * @property {{ttl: number, capacity: number, total: number}} evictions
 * @property {{ttl: Monitor, capacity: Monitor & {clear_factor: number}}} monitors
 * @property {{writable: boolean}} [journal]
 * @property {number} connections
 * @property {number} rss_bytes
 * @property {number} uptime_seconds
 * @property {string} version
 *
 * @typedef {{key: string, size: number, deadline: number}} Listed
 * @typedef {{size: number, deadline: number, type: string, encoding: string, etag: string}} Description
 */

const TOKEN_ITEM = 'lapse-token';

/** The service answered with an error status. */
export class Refusal extends Error {
  /**
   * @param {Response} response
   * @param {string | undefined} detail
   */
  constructor(response, detail) {
    super(`Refused (${response.status}): ${detail ?? response.statusText}`);
    this.status = response.status;
  }
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export const refusedWith = (error, status) => error instanceof Refusal && error.status === status;

export const hasToken = () => sessionStorage.getItem(TOKEN_ITEM) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN_ITEM);

/** @param {string} token */
export function keepToken(token) {
  // fetch sends one byte for each character of a header, and throws on any above 255.
  sessionStorage.setItem(TOKEN_ITEM, String.fromCharCode(...new TextEncoder().encode(token)));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {RequestInit & {query?: Record<string, string>}} options empty parameters are left out
 */
export async function request(method, path, { query = {}, ...init } = {}) {
  // Not URLSearchParams: it writes a space as "+", which the service refuses as ambiguous.
  const search = Object.entries(query)
    .filter(([, value]) => value !== '')
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join('&');
  const headers = new Headers(init.headers);
  if (hasToken()) headers.set('Authorization', `Bearer ${sessionStorage.getItem(TOKEN_ITEM)}`);

  // With credentials omitted, the Basic challenge of a 401 opens no prompt of the browser's own.
  const response = await fetch(search ? `${path}?${search}` : path, {
    ...init,
    method,
    headers,
    credentials: 'omit',
    cache: 'no-store',
  }).catch((cause) => {
    throw new Error('The service does not answer.', { cause });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  throw new Refusal(response, problem?.detail);
}

/** @param {Parameters<typeof request>} call */
const requestJson = async (...call) => (await request(...call)).json();

/**
 * With its slashes escaped, a key such as "a/../b" reaches the service whole. Only "." and ".."
 * cannot: a browser resolves them as path segments however they are escaped.
 * @param {string} key
 */
function keyPath(key) {
  if (key === '.' || key === '..') {
    throw new Error(`A browser cannot put the key "${key}" in a URL. Use curl --path-as-is.`);
  }
  return `keys/${encodeURIComponent(key)}`;
}

/** @param {number | string | null | undefined} ttl seconds */
const deadlineAfter = (ttl) => performance.now() + Number(ttl ?? Infinity) * 1000;

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Stats>}
 */
export const readStats = (signal) => requestJson('GET', 'stats', { signal });

/** @param {AbortSignal} signal */
export const readMetrics = async (signal) => (await request('GET', 'metrics', { signal })).text();

/**
 * @param {string} name
 * @param {'start' | 'stop' | 'run'} action
 * @returns {Promise<Monitor & {evicted?: number}>}
 */
export const controlMonitor = (name, action) => requestJson('POST', `monitors/${name}/${action}`);

/**
 * Follows the cursor until it has `wanted` keys or the walk ends.
 * @param {string} prefix
 * @param {number} wanted
 * @param {AbortSignal} signal
 */
export async function listKeys(prefix, wanted, signal) {
  /** @type {Map<string, Listed>} A walk may name a key twice. */
  const found = new Map();
  let cursor = '';
  do {
    /** @type {{keys: {key: string, size: number, ttl?: number}[], cursor: string | null}} */
    const page = await requestJson('GET', 'keys', {
      query: { prefix, cursor, limit: String(wanted - found.size) },
      signal,
    });
    for (const { key, size, ttl } of page.keys)
      found.set(key, { key, size, deadline: deadlineAfter(ttl) });
    cursor = page.cursor ?? '';
  } while (cursor && found.size < wanted);
  return { keys: [...found.values()], complete: !cursor };
}

/**
 * HEAD, which does not count as a read.
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<Description>}
 */
export async function describeKey(key, signal) {
  const { headers } = await request('HEAD', keyPath(key), { signal });
  return {
    size: Number(headers.get('Content-Length')),
    deadline: deadlineAfter(headers.get('X-TTL')),
    type: headers.get('Content-Type') ?? '',
    encoding: headers.get('Content-Encoding') ?? '',
    etag: headers.get('ETag') ?? '',
  };
}

/**
 * Reads a value without that counting as a read. The browser undoes a Content-Encoding, so a value
 * can outgrow its stored size: past `limit` bytes the download stops and the result is null.
 * @param {string} key
 * @param {number} limit
 * @param {AbortSignal} signal
 */
export async function peekValue(key, limit, signal) {
  const { body } = await request('GET', keyPath(key), { query: { peek: 'true' }, signal });
  const chunks = [];
  let size = 0;
  for await (const chunk of chunksOf(body)) {
    size += chunk.length;
    if (size > limit) return null;
    chunks.push(chunk);
  }
  return new Uint8Array(await new Blob(chunks).arrayBuffer());
}

/**
 * Safari cannot iterate over a stream by itself.
 * @param {Response['body']} body
 */
export async function* chunksOf(body) {
  if (!body) return;
  const reader = body.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    await reader.cancel();
  }
}

/**
 * @param {string} key
 * @param {Blob | string} body
 * @param {string} type
 * @param {string} ttl empty for the service's default
 */
export const storeKey = (key, body, type, ttl) =>
  request('PUT', keyPath(key), { query: { ttl }, headers: { 'Content-Type': type }, body });

/**
 * @param {string} key
 * @param {string} ttl
 */
export const setTtl = (key, ttl) => request('PATCH', keyPath(key), { query: { ttl } });

/**
 * As a batch, which can name "." and ".." too.
 * @param {string} key
 */
export const deleteKey = (key) =>
  request('POST', 'batch/delete', { body: JSON.stringify({ keys: [key] }) });

/**
 * @param {string} prefix
 * @returns {Promise<{deleted: number}>}
 */
export const deletePrefix = (prefix) => requestJson('DELETE', 'keys', { query: { prefix } });
