// Telling the user how an action went.

import { byId, setText } from './dom.js';

const TOAST_MS = 5000;

const toastLine = byId('toast', HTMLElement);
let toastTimer = 0;

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} message
 * @param {'' | 'red'} tone
 */
export function toast(message, tone = '') {
  toastLine.textContent = message;
  toastLine.dataset.tone = tone;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toastLine.replaceChildren(), TOAST_MS);
}

/**
 * Fills the error line of a dialog or form.
 * @param {Element} container
 * @param {string} message
 */
export function showError(container, message) {
  const line = container.querySelector('.error');
  if (line) setText(line, message);
}

/** @param {HTMLDialogElement} dialog */
export function openDialog(dialog) {
  showError(dialog, '');
  dialog.showModal();
}

/**
 * Runs `action` when a button is pressed or a form is sent, one run at a time. A failure shows in
 * the control's dialog while that is open, else as a toast.
 * @param {HTMLButtonElement | HTMLFormElement} control
 * @param {() => Promise<void>} action
 */
export function onAction(control, action) {
  control.addEventListener(
    control instanceof HTMLFormElement ? 'submit' : 'click',
    async (event) => {
      event.preventDefault();
      if (control.ariaBusy === 'true') return;
      const dialog = control.closest('dialog');
      if (dialog) showError(dialog, '');
      control.ariaBusy = 'true';
      try {
        await action();
      } catch (error) {
        if (dialog?.open) showError(dialog, explain(error));
        else toast(explain(error), 'red');
      } finally {
        control.ariaBusy = 'false';
      }
    },
  );
}
