// What the charts need from /metrics: requests by route, and the histogram of expiry lag.

/**
 * @typedef {{bound: number, count: number}} Bucket cumulative, with its upper bound in seconds
 * @typedef {{served: number, refused: number, lag: Bucket[]}} Metrics
 */

/** Polling, probes, scrapes and listing are left out, so that an idle cache charts as idle. */
const DATA_ROUTE = /^\/(keys|batch)\/./;

/**
 * The samples of one metric in Prometheus's text format.
 * @param {string} text
 * @param {string} name
 */
function samples(text, name) {
  return [...text.matchAll(new RegExp(`^${name}\\{(.*)\\} (\\S+)$`, 'gm'))].map(
    ([, labels, value]) => ({
      labels: Object.fromEntries(
        [...labels.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1)),
      ),
      value: Number(value),
    }),
  );
}

/**
 * @param {string} text
 * @returns {Metrics}
 */
export function parseMetrics(text) {
  let served = 0;
  let refused = 0;
  for (const { labels, value } of samples(text, 'lapse_http_requests_total')) {
    if (!DATA_ROUTE.test(labels.route)) continue;
    // A miss is an ordinary answer from a cache.
    if (Number(labels.status) < 400 || labels.status === '404') served += value;
    else refused += value;
  }
  const lag = samples(text, 'lapse_expiry_lag_seconds_bucket').map(({ labels, value }) => ({
    bound: labels.le === '+Inf' ? Infinity : Number(labels.le),
    count: value,
  }));
  return { served, refused, lag };
}

/**
 * A quantile of what a histogram gained between two readings, interpolated within its bucket.
 * @param {Bucket[]} before
 * @param {Bucket[]} after
 * @param {number} quantile
 * @returns {number} NaN if it gained nothing
 */
export function quantileBetween(before, after, quantile) {
  const gained = after.map(({ bound, count }, index) => ({
    bound,
    count: count - before[index].count,
  }));
  const rank = quantile * (gained.at(-1)?.count ?? 0);
  if (rank === 0) return NaN;
  const index = gained.findIndex(({ count }) => count >= rank);
  const low = gained[index - 1] ?? { bound: 0, count: 0 };
  const high = gained[index];
  if (high.bound === Infinity) return low.bound;
  return low.bound + ((high.bound - low.bound) * (rank - low.count)) / (high.count - low.count);
}
