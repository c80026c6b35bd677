// Polls the service, and shows the dashboard, the token form or an outage according to its answer.

import { chartActivity } from './activity.js';
import {
  forgetToken,
  hasToken,
  keepToken,
  readMetrics,
  readStats,
  Refusal,
  refusedWith,
} from './api.js';
import { byId, setText } from './dom.js';
import { startFeed } from './feed.js';
import { explain, onAction, showError } from './feedback.js';
import { startKeys } from './keys.js';
import { parseMetrics } from './metrics.js';
import { showOverview } from './overview.js';
import { startTheme } from './theme.js';

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const DISK_FAILING = 'The data directory cannot be written. Writes are refused until it can.';

const dashboard = byId('dashboard', HTMLElement);
const connection = byId('connection', HTMLElement);
const outage = byId('outage', HTMLElement);
const signIn = byId('sign-in', HTMLFormElement);
const signOut = byId('sign-out', HTMLButtonElement);
const token = byId('token', HTMLInputElement);

/**
 * @param {string} state
 * @param {string} tone
 * @param {string} trouble
 */
function showConnection(state, tone, trouble = '') {
  setText(connection, state);
  connection.dataset.tone = tone;
  setText(outage, trouble);
  outage.hidden = !trouble;
}

function showDashboard() {
  dashboard.classList.remove('stale');
  if (!dashboard.hidden) return;
  dashboard.hidden = false;
  signIn.hidden = true;
  signOut.hidden = !hasToken();
  token.value = '';
  startKeys();
  startFeed();
}

function askForToken() {
  // Starting afresh stops the list and the feed, and clears what the old token had shown.
  if (!dashboard.hidden) return location.reload();
  showConnection('Locked', 'amber');
  showError(signIn, hasToken() ? 'The service did not accept that token.' : '');
  forgetToken();
  signIn.hidden = false;
  token.select();
  token.focus();
}

/** @param {unknown} error */
function showOutage(error) {
  dashboard.classList.add('stale');
  if (error instanceof Refusal) showConnection('Unavailable', 'red', explain(error));
  else
    showConnection(
      'Offline',
      'red',
      'The connection to the service is lost. Trying again every second.',
    );
}

async function poll() {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const stats = await readStats(signal);
    const metrics = parseMetrics(await readMetrics(signal));
    showOverview(stats);
    chartActivity({ ...stats, ...metrics });
    showDashboard();
    showConnection('Live', 'green', stats.journal?.writable === false ? DISK_FAILING : '');
  } catch (error) {
    if (refusedWith(error, 401)) return askForToken();
    signIn.hidden = true;
    showOutage(error);
  }
  setTimeout(poll, POLL_MS);
}

onAction(signIn, async () => {
  keepToken(token.value.trim());
  await poll();
});
signOut.addEventListener('click', () => {
  forgetToken();
  location.reload();
});
for (const button of document.querySelectorAll('[data-close]')) {
  button.addEventListener('click', () => button.closest('dialog')?.close());
}
startTheme();
poll();
