// Numbers as people read them.

const whole = new Intl.NumberFormat('en');
const rounded = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en-GB', {
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  fractionalSecondDigits: 3,
});

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const brief = (number) =>
  compact.format(number < 10 ? Number(number.toFixed(1)) : Math.round(number));

/** @param {number} share */
export const percent = (share) => `${Number((share * 100).toFixed(1))}%`;

/** @param {number} unixMs */
export const clock = (unixMs) => timeOfDay.format(unixMs);

/** @param {number} ms */
export const latency = (ms) =>
  ms < 1000
    ? `${Number(ms.toFixed(ms < 1 ? 2 : ms < 10 ? 1 : 0))} ms`
    : `${rounded.format(ms / 1000)} s`;

/**
 * @param {number} number
 * @param {string} singular
 */
export const plural = (number, singular, many = `${singular}s`) =>
  `${count(number)} ${number === 1 ? singular : many}`;

/** @param {number} size */
export function bytes(size) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let unit = 0;
  for (; size >= 1000 && unit < units.length - 1; unit++) size /= 1024;
  return `${rounded.format(size)} ${units[unit]}`;
}

/**
 * The two largest units, or tenths below ten seconds.
 * @param {number} seconds
 */
export function duration(seconds) {
  if (seconds < 9.95) return `${Math.max(seconds, 0).toFixed(1)}s`;
  const total = Math.round(seconds);
  const parts = [
    Math.floor(total / 86400),
    Math.floor(total / 3600) % 24,
    Math.floor(total / 60) % 60,
    total % 60,
  ];
  const first = parts.findIndex((part) => part > 0);
  return parts
    .map((part, index) => `${String(part).padStart(index > first ? 2 : 1, '0')}${'dhms'[index]}`)
    .slice(first, first + 2)
    .join(' ');
}

/**
 * @param {number} deadline on the clock of performance.now(); Infinity if there is none
 */
export function countdown(deadline) {
  if (deadline === Infinity) return 'never';
  const left = deadline - performance.now();
  return left > 0 ? duration(left / 1000) : 'lapsed';
}
