// The four charts. Each point is the difference between two readings of the service's counters.

import { Chart } from './chart.js';
import { byId } from './dom.js';
import * as format from './format.js';
import { quantileBetween } from './metrics.js';

/** @typedef {import('./api.js').Stats & import('./metrics.js').Metrics} Reading */

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value);
/** @param {number[]} values */
const first = (values) => values[0];

const perSecond = { unit: 'per second', format: format.brief, headline: sum, leastTop: 4 };

const requests = new Chart({
  ...perSecond,
  title: 'Requests',
  series: [
    { name: 'served', tone: 'blue' },
    { name: 'refused', tone: 'red' },
  ],
});
const hitRatio = new Chart({
  title: 'Hit ratio',
  unit: 'of reads',
  format: format.percent,
  headline: first,
  leastTop: 1,
  series: [
    { name: 'now', tone: 'green' },
    { name: 'since start', tone: 'blue' },
  ],
});
const evictions = new Chart({
  ...perSecond,
  title: 'Evictions',
  series: [
    { name: 'TTL', tone: 'blue' },
    { name: 'capacity', tone: 'amber' },
  ],
});
const lag = new Chart({
  title: 'Expiry lag',
  unit: 'at p99',
  format: format.latency,
  headline: first,
  leastTop: 1,
  series: [
    { name: 'p99', tone: 'blue' },
    { name: 'p50', tone: 'green' },
  ],
});

byId('charts', HTMLElement).append(requests.node, hitRatio.node, evictions.node, lag.node);

/** @type {(Reading & {at: number}) | undefined} */
let previous;

/** @param {Reading} reading */
export function chartActivity(reading) {
  const before = previous;
  const at = performance.now();
  previous = { ...reading, at };
  if (!before) return;

  // An uptime that has not kept up with the clock means a restart, and counters that began anew.
  const seconds = reading.uptime_seconds - before.uptime_seconds;
  if (seconds <= 0 || reading.uptime_seconds < (at - before.at) / 1000) return;

  /** @param {(reading: Reading) => number} counter */
  const rate = (counter) => Math.max(counter(reading) - counter(before), 0) / seconds;
  requests.add({ at, values: [rate((r) => r.served), rate((r) => r.refused)] });
  evictions.add({ at, values: [rate((r) => r.evictions.ttl), rate((r) => r.evictions.capacity)] });
  hitRatio.add({
    at,
    values: [
      rate((r) => r.hits) / rate((r) => r.hits + r.misses),
      reading.hits / (reading.hits + reading.misses),
    ],
  });
  lag.add({
    at,
    values: [0.99, 0.5].map(
      (quantile) => 1000 * quantileBetween(before.lag, reading.lag, quantile),
    ),
  });
}
