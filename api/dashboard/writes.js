// The dialogs that store a key and delete by prefix.

import { deletePrefix, storeKey } from './api.js';
import { byId } from './dom.js';
import { onAction, openDialog, toast } from './feedback.js';
import { plural } from './format.js';
import { isJson } from './views.js';

/** @param {string} name */
const field = (name) => byId(`store-${name}`, HTMLInputElement);

/** @param {File | string} value */
function detectType(value) {
  if (value instanceof File) return value.type || 'application/octet-stream';
  return isJson(value) ? 'application/json' : 'text/plain; charset=utf-8';
}

/**
 * @param {HTMLInputElement} search
 * @param {() => void} onChange
 */
function startStoreDialog(search, onChange) {
  const dialog = byId('store-dialog', HTMLDialogElement);
  const form = byId('store-form', HTMLFormElement);
  byId('store', HTMLButtonElement).addEventListener('click', () => {
    form.reset();
    field('key').value = search.value;
    openDialog(dialog);
  });
  onAction(form, async () => {
    const key = field('key').value;
    const value = field('file').files?.[0] ?? byId('store-value', HTMLTextAreaElement).value;
    const type = field('type').value.trim() || detectType(value);
    const { status } = await storeKey(key, value, type, field('ttl').value.trim());
    dialog.close();
    toast(`${status === 201 ? 'Stored' : 'Replaced'} ${key}`);
    onChange();
  });
}

/**
 * @param {HTMLInputElement} search
 * @param {() => void} onChange
 */
function startPurgeDialog(search, onChange) {
  const dialog = byId('purge-dialog', HTMLDialogElement);
  const open = byId('delete-prefix', HTMLButtonElement);
  search.addEventListener('input', () => (open.disabled = !search.value));
  open.addEventListener('click', () => {
    byId('purge-prefix', HTMLElement).textContent = search.value;
    openDialog(dialog);
  });
  onAction(byId('purge-form', HTMLFormElement), async () => {
    const { deleted } = await deletePrefix(search.value);
    dialog.close();
    toast(`Deleted ${plural(deleted, 'key')}.`);
    onChange();
  });
}

/**
 * @param {HTMLInputElement} search holds the prefix being browsed
 * @param {() => void} onChange called after each write
 */
export function startWrites(search, onChange) {
  startStoreDialog(search, onChange);
  startPurgeDialog(search, onChange);
}
