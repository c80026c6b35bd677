// The live feed. Every event is counted, but only the newest are parsed and drawn, a few times a
// second, so the page does about the same work at any rate.

import { byId, element, setText } from './dom.js';
import { Subscription } from './events.js';
import * as format from './format.js';

/**
 * @typedef {object} Removal
 * @property {string} key
 * @property {'expired' | 'evicted' | 'deleted'} cause
 * @property {number} created_at
 * @property {number} at
 * @property {string} [value]
 * @property {string} [encoding]
 * @property {boolean} [value_omitted]
 */

const ROWS = 50;
const DRAW_MS = 200;
const VALUE_CHARACTERS = 200;
const TONES = { expired: 'blue', evicted: 'amber', deleted: 'red' };

const list = byId('feed', HTMLElement);
const status = byId('feed-status', HTMLElement);
const counter = byId('feed-count', HTMLElement);
const pause = byId('feed-pause', HTMLButtonElement);
const withDeletes = byId('feed-deletes', HTMLInputElement);
const withValues = byId('feed-values', HTMLInputElement);

/** @type {import('./events.js').Message[]} */
let undrawn = [];
let seen = 0;
let paused = false;
let connected = false;

const subscription = new Subscription(
  (message) => {
    if (message.event !== 'gap') seen++;
    if (undrawn.push(message) > 2 * ROWS) undrawn = undrawn.slice(-ROWS);
  },
  (state) => (connected = state),
);

/** @param {Removal} removal */
function valuePreview({ value, encoding, value_omitted }) {
  if (value_omitted) return '(too large for the feed)';
  return encoding ? '(binary)' : value?.slice(0, VALUE_CHARACTERS).replace(/\s+/g, ' ');
}

/** @param {import('./events.js').Message} message */
function row({ event, data }) {
  if (event === 'gap') {
    return element(
      'li',
      { class: 'gap' },
      'Events may be missing: the service restarted, or this page fell behind.',
    );
  }
  /** @type {Removal} */
  const removal = JSON.parse(data);
  const preview = valuePreview(removal);
  return element(
    'li',
    {},
    element('time', { class: 'muted' }, format.clock(removal.at)),
    element('span', { class: 'pill', 'data-tone': TONES[removal.cause] }, removal.cause),
    element('span', { class: 'mono', title: removal.key }, removal.key),
    element(
      'span',
      { class: 'muted age' },
      `lived ${format.duration((removal.at - removal.created_at) / 1000)}`,
    ),
    preview ? element('span', { class: 'mono muted value' }, preview) : '',
  );
}

function draw() {
  setText(status, !connected ? 'Connecting…' : paused ? 'Paused, still counting' : 'Listening');
  setText(counter, format.plural(seen, 'event'));
  if (paused || undrawn.length === 0) return;
  list.prepend(...undrawn.splice(0).slice(-ROWS).reverse().map(row));
  while (list.childElementCount > ROWS) list.lastElementChild?.remove();
}

function subscribe() {
  connected = false;
  // A browser allows six connections to a host, so tabs in the background give theirs up.
  if (document.hidden) return subscription.close();
  subscription.open({
    cause: withDeletes.checked ? 'expired,evicted,deleted' : '',
    values: withValues.checked ? 'true' : '',
  });
}

export function startFeed() {
  withDeletes.addEventListener('change', subscribe);
  withValues.addEventListener('change', subscribe);
  document.addEventListener('visibilitychange', subscribe);
  pause.addEventListener('click', () => {
    paused = !paused;
    pause.textContent = paused ? 'Resume' : 'Pause';
    draw();
  });
  setInterval(draw, DRAW_MS);
  subscribe();
}
