// The dialog for one key. It looks with HEAD and ?peek=true, neither of which counts as a read.

import { deleteKey, describeKey, peekValue, Refusal, refusedWith, setTtl } from './api.js';
import { byId, element, placeholder, setText } from './dom.js';
import { explain, onAction, openDialog, toast } from './feedback.js';
import * as format from './format.js';
import { viewsOf } from './views.js';

/** A larger value is loaded only when asked for. */
const UNASKED_BYTES = 1024 * 1024;
const TICK_MS = 100;

const dialog = byId('inspector', HTMLDialogElement);
const facts = byId('facts', HTMLElement);
const tabs = byId('views', HTMLElement);
const pane = byId('value', HTMLElement);
const download = byId('download', HTMLButtonElement);
const newTtl = byId('new-ttl', HTMLInputElement);
const timeLeft = element('span');

let key = '';
let deadline = Infinity;
let visit = new AbortController();

const tick = () => setText(timeLeft, format.countdown(deadline));

async function loadFacts() {
  const description = await describeKey(key, visit.signal);
  deadline = description.deadline;
  tick();
  const shown = {
    'Expires in': timeLeft,
    Size: format.bytes(description.size),
    'Content type': description.type,
    Encoding: description.encoding,
    ETag: description.etag,
  };
  facts.replaceChildren(
    ...Object.entries(shown)
      .filter(([, fact]) => fact)
      .map(([name, fact]) => element('div', {}, element('dt', {}, name), element('dd', {}, fact))),
  );
  return description;
}

/** @param {import('./views.js').Bytes} bytes */
function save(bytes) {
  // Never under the stored type: a blob: URL has this page's origin.
  const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
  element('a', { href, download: key.split('/').at(-1) || 'value' }).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {import('./views.js').Bytes} bytes
 * @param {string} type
 */
function showValue(bytes, type) {
  const buttons = viewsOf(bytes, type).map(({ name, render }) => {
    const button = element('button', {}, name);
    button.addEventListener('click', () => {
      for (const other of buttons) other.ariaPressed = String(other === button);
      pane.replaceChildren(...render());
    });
    return button;
  });
  tabs.replaceChildren(...buttons);
  buttons[0].click();
  download.hidden = false;
  download.onclick = () => save(bytes);
}

function offerToLoad() {
  const button = element('button', {}, 'Load the value');
  button.addEventListener('click', () => {
    pane.focus();
    load(Infinity);
  });
  pane.replaceChildren(
    placeholder(`This value is over ${format.bytes(UNASKED_BYTES)}, so it was not loaded.`),
    button,
  );
}

/**
 * @param {unknown} error
 * @param {string} encoding
 */
function explainFailure(error, encoding) {
  if (refusedWith(error, 404)) return 'This key is gone: it lapsed, or was evicted or deleted.';
  if (encoding && !(error instanceof Refusal))
    return `The browser could not decode this value as ${encoding}.`;
  return explain(error);
}

/** @param {number} limit the most bytes to fetch */
async function load(limit) {
  const { signal } = visit;
  let encoding = '';
  pane.replaceChildren(placeholder('Loading…'));
  try {
    const description = await loadFacts();
    encoding = description.encoding;
    const bytes = description.size > limit ? null : await peekValue(key, limit, signal);
    signal.throwIfAborted();
    if (bytes) showValue(bytes, description.type);
    else offerToLoad();
  } catch (error) {
    if (!signal.aborted) pane.replaceChildren(placeholder(explainFailure(error, encoding)));
  }
}

/** @param {string} chosen */
export function inspect(chosen) {
  visit.abort();
  visit = new AbortController();
  key = chosen;
  byId('inspector-key', HTMLElement).textContent = key;
  facts.replaceChildren();
  tabs.replaceChildren();
  download.hidden = true;
  newTtl.value = '';
  openDialog(dialog);
  load(UNASKED_BYTES);
}

/** @param {() => void} onChange called after each write */
export function startInspector(onChange) {
  setInterval(tick, TICK_MS);
  // This event comes late, and the dialog may be open on another key by then.
  dialog.addEventListener('close', () => dialog.open || visit.abort());
  onAction(byId('retime', HTMLFormElement), async () => {
    await setTtl(key, newTtl.value.trim());
    newTtl.value = '';
    onChange();
    await loadFacts();
  });
  onAction(byId('delete-key', HTMLButtonElement), async () => {
    await deleteKey(key);
    dialog.close();
    toast(`Deleted ${key}`);
    onChange();
  });
}
