// The key browser: a list that refreshes itself, with TTLs that count down in between.

import { listKeys } from './api.js';
import { byId, element, fillMeter, setChildren, setText } from './dom.js';
import { explain } from './feedback.js';
import * as format from './format.js';
import { inspect, startInspector } from './inspector.js';
import { showWelcome } from './welcome.js';
import { startWrites } from './writes.js';

const PAGE = 100;
const MOST_ROWS = 1000;
const TICK_MS = 100;
const TYPING_MS = 150;
const REFRESH_MS = 1000;
/** A rare prefix walks the whole cache, so the list rests this many times as long as a walk took. */
const REST_FACTOR = 20;
const ENDING_MS = 10_000;

const search = byId('prefix', HTMLInputElement);
const viewport = byId('key-scroll', HTMLElement);
const table = byId('keys', HTMLElement);
const body = byId('key-rows', HTMLElement);
const status = byId('keys-status', HTMLElement);
const more = byId('more-keys', HTMLButtonElement);
const byName = new Intl.Collator('en', { numeric: true }).compare;

class Row {
  #deadline = Infinity;
  /** The most time that this key was seen to have left, which is a full meter. */
  #longest = 0;
  #size = element('td', { class: 'size' });
  #meter = element('div', { class: 'meter' });
  #left = element('span');

  /** @param {string} key */
  constructor(key) {
    this.node = element(
      'tr',
      {},
      element('td', {}, element('button', { class: 'mono', title: key }, key)),
      this.#size,
      element('td', { class: 'expiry' }, this.#meter, this.#left),
    );
    this.node.addEventListener('click', () => inspect(key));
  }

  /** @param {import('./api.js').Listed} listed */
  update({ size, deadline }) {
    const expires = deadline !== Infinity;
    this.#deadline = deadline;
    this.#longest = expires ? Math.max(this.#longest, deadline - performance.now()) : 0;
    this.#meter.hidden = !expires;
    this.#left.classList.toggle('muted', !expires);
    setText(this.#size, format.bytes(size));
    this.tick();
  }

  tick() {
    const left = this.#deadline - performance.now();
    setText(this.#left, format.countdown(this.#deadline));
    fillMeter(this.#meter, left / this.#longest);
    this.#meter.dataset.tone = left < ENDING_MS ? 'amber' : 'blue';
    this.node.classList.toggle('lapsed', left <= 0);
  }
}

/** @type {Map<string, Row>} */
let rows = new Map();
let wanted = PAGE;
let walk = new AbortController();
let timer = 0;

/**
 * @param {string} prefix
 * @param {Awaited<ReturnType<typeof listKeys>>} listing
 */
function show(prefix, { keys, complete }) {
  keys.sort((a, b) => byName(a.key, b.key));
  rows = new Map(
    keys.map((listed) => {
      const row = rows.get(listed.key) ?? new Row(listed.key);
      row.update(listed);
      return [listed.key, row];
    }),
  );
  setChildren(
    body,
    [...rows.values()].map((row) => row.node),
  );

  table.hidden = keys.length === 0;
  more.hidden = complete || wanted >= MOST_ROWS;
  showWelcome(keys.length === 0 && !prefix);
  const found = format.plural(keys.length, 'key');
  if (!complete) setText(status, `A sample of ${found}. A prefix narrows it.`);
  else setText(status, prefix ? `${found} with this prefix` : found);
}

/** @param {number} delay */
function refreshIn(delay) {
  walk.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (document.hidden) return refreshIn(REFRESH_MS);
  const { signal } = (walk = new AbortController());
  const prefix = search.value;
  const started = performance.now();
  let rest = REFRESH_MS;
  try {
    const listing = await listKeys(prefix, wanted, signal);
    if (prefix) rest = Math.max(rest, REST_FACTOR * (performance.now() - started));
    show(prefix, listing);
  } catch (error) {
    if (signal.aborted) return;
    setText(status, explain(error));
  }
  refreshIn(rest);
}

function tickRowsInView() {
  const top = viewport.scrollTop;
  const bottom = top + viewport.clientHeight;
  const inView = [...rows.values()].filter(
    ({ node }) => node.offsetTop + node.offsetHeight > top && node.offsetTop < bottom,
  );
  for (const row of inView) row.tick();
}

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  if (event.key !== '/' || document.querySelector('dialog[open], input:focus')) return;
  event.preventDefault();
  search.focus();
}

/** @param {KeyboardEvent} event */
function moveByArrows(event) {
  const row = body.querySelector('tr:focus-within');
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[
    event.key
  ];
  if (!next) return;
  event.preventDefault();
  next.querySelector('button')?.focus();
}

export function startKeys() {
  search.addEventListener('input', () => {
    wanted = PAGE;
    setText(status, 'Searching…');
    refreshIn(TYPING_MS);
  });
  more.addEventListener('click', () => {
    wanted += PAGE;
    refreshIn(0);
  });
  document.addEventListener('keydown', focusSearchOnSlash);
  body.addEventListener('keydown', moveByArrows);
  setInterval(tickRowsInView, TICK_MS);
  startInspector(() => refreshIn(0));
  startWrites(search, () => refreshIn(0));
  refresh();
}
