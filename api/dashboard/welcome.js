// What an empty cache shows: curl lines for this very service.

import { hasToken } from './api.js';
import { byId, element } from './dom.js';
import { onAction, toast } from './feedback.js';

const welcome = byId('welcome', HTMLElement);
const examples = byId('examples', HTMLElement);

/** @param {string} command */
function example(command) {
  const code = element('code', {}, command);
  const copy = element('button', { class: 'quiet' }, 'Copy');
  onAction(copy, async () => {
    getSelection()?.selectAllChildren(code);
    // Browsers offer the clipboard only over TLS and on localhost.
    if (!isSecureContext) return toast('Selected, ready to copy.');
    await navigator.clipboard.writeText(command);
    toast('Copied.');
  });
  return element('div', { class: 'example row' }, code, copy);
}

/** @param {boolean} visible */
export function showWelcome(visible) {
  welcome.hidden = !visible;
  if (!visible || examples.hasChildNodes()) return;
  const curl = hasToken() ? 'curl -H "Authorization: Bearer $LAPSE_TOKEN"' : 'curl';
  const base = new URL('.', location.href).href;
  examples.append(
    example(`${curl} -X PUT '${base}keys/hello?ttl=10s' -d world`),
    example(`${curl} '${base}keys/hello'`),
    example(`${curl} -N '${base}events?values=true'`),
  );
}
