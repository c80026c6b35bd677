// A user of the types that openapi-typescript makes of openapi.yaml. typescript.test.js generates
// them beside a copy of this file, compiles it and calls it.

import createClient from 'openapi-fetch';
import type { paths } from './lapse.js';

export async function useCache(baseUrl: string, token: string) {
  const lapse = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
  const path = { key: 'session/42' };

  const stored = await lapse.PUT('/keys/{key}', {
    params: { path, query: { ttl: '30m' } },
    body: { user: 'ada' },
  });
  const read = await lapse.GET('/keys/{key}', { params: { path } });
  const counter = await lapse.POST('/keys/{key}', {
    params: { path: { key: 'visits' }, query: { incr: 5 } },
  });
  await lapse.POST('/batch/put', { body: { entries: [{ key: 'a b', value: '1', ttl: 60 }] } });
  const batch = await lapse.POST('/batch/get', { body: { keys: ['a b', 'absent'] } });
  const listing = await lapse.GET('/keys', { params: { query: { prefix: 'a ' } } });
  const monitor = await lapse.POST('/monitors/{name}/stop', { params: { path: { name: 'ttl' } } });
  await lapse.DELETE('/keys/{key}', { params: { path } });
  const miss = await lapse.GET('/keys/{key}', { params: { path } });
  const stats = await lapse.GET('/stats');

  // @ts-expect-error The types know which monitors there are.
  const unknown = await lapse.GET('/monitors/{name}', { params: { path: { name: 'other' } } });

  return {
    stored: stored.response.status,
    read: read.data,
    counter: counter.data,
    batch: batch.data?.entries.map((entry) => entry?.value),
    listing: listing.data?.keys.map(({ key }) => key),
    running: monitor.data?.running satisfies boolean | undefined,
    miss: miss.error?.code,
    size: stats.data?.size satisfies number | undefined,
    unknown: unknown.error?.status,
  };
}
