// The top row: entries and memory against their limits, and the two monitors.

import { controlMonitor } from './api.js';
import { byId, element, fillMeter, setText } from './dom.js';
import { onAction, toast } from './feedback.js';
import * as format from './format.js';

const NEARLY_FULL = 0.9;

/**
 * @param {string} title
 * @param {Node} corner
 * @param {Node[]} body
 */
function addTile(title, corner, ...body) {
  const heading = element('div', { class: 'row' }, element('h2', {}, title), corner);
  byId('tiles', HTMLElement).append(
    element('section', { class: 'card tile', 'aria-label': title }, heading, ...body),
  );
}

/**
 * @param {string} title
 * @param {(amount: number) => string} formatAmount
 * @returns {(used: number, limit: number | null, note: string) => void}
 */
function addGauge(title, formatAmount) {
  const corner = element('small');
  const figure = element('b');
  const against = element('span');
  const meter = element('div', { class: 'meter' });
  const footnote = element('small');
  addTile(title, corner, element('p', { class: 'figure' }, figure, against), meter, footnote);

  return (used, limit, note) => {
    const share = limit ? used / limit : 0;
    setText(corner, limit ? format.percent(share) : '');
    setText(figure, formatAmount(used));
    setText(against, limit ? `of ${formatAmount(limit)}` : 'with no limit');
    setText(footnote, note);
    fillMeter(meter, share);
    meter.dataset.tone = share < NEARLY_FULL ? 'blue' : 'amber';
  };
}

/**
 * @param {string} title
 * @param {string} name
 * @param {string} verb what the monitor does to entries
 * @returns {(monitor: import('./api.js').Monitor, removed: number) => void}
 */
function addMonitor(title, name, verb) {
  const state = element('span', { class: 'pill' });
  const figure = element('b');
  const runs = element('small');
  const toggle = element('button');
  const run = element('button', {}, 'Run');
  addTile(
    title,
    state,
    element('p', { class: 'figure' }, figure, verb),
    element('div', { class: 'row' }, runs, element('div', { class: 'actions' }, toggle, run)),
  );

  let running = true;
  /** @param {import('./api.js').Monitor} monitor */
  function show(monitor) {
    running = monitor.running;
    state.dataset.tone = running ? 'green' : 'red';
    setText(state, running ? 'Running' : 'Stopped');
    setText(toggle, running ? 'Stop' : 'Start');
    setText(runs, `${format.brief(monitor.runs)} ${monitor.runs === 1 ? 'run' : 'runs'}`);
  }

  onAction(toggle, async () => show(await controlMonitor(name, running ? 'stop' : 'start')));
  onAction(run, async () => {
    const monitor = await controlMonitor(name, 'run');
    show(monitor);
    toast(`${title} removed ${format.plural(monitor.evicted ?? 0, 'entry', 'entries')}.`);
  });
  return (monitor, removed) => {
    show(monitor);
    setText(figure, format.count(removed));
  };
}

const showEntries = addGauge('Entries', format.count);
const showMemory = addGauge('Memory', format.bytes);
const showTtlMonitor = addMonitor('TTL monitor', 'ttl', 'expired');
const showCapacityMonitor = addMonitor('Capacity monitor', 'capacity', 'evicted');

/** @param {import('./api.js').Stats} stats */
export function showOverview(stats) {
  const { monitors, evictions } = stats;
  showEntries(
    stats.size,
    stats.max_entries,
    `${stats.policy.toUpperCase()}, clear factor ${monitors.capacity.clear_factor}`,
  );
  showMemory(stats.bytes, stats.max_memory, `Process RSS ${format.bytes(stats.rss_bytes)}`);
  showTtlMonitor(monitors.ttl, evictions.ttl);
  showCapacityMonitor(monitors.capacity, evictions.capacity);
  setText(
    byId('instance', HTMLElement),
    [
      location.host,
      `v${stats.version}`,
      `up ${format.duration(stats.uptime_seconds)}`,
      format.plural(stats.connections, 'connection'),
    ].join(' · '),
  );
}
