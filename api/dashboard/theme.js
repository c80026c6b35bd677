// Light or dark: the system's choice, until the button overrides it.

import { byId } from './dom.js';

const THEME_ITEM = 'lapse-theme';

const button = byId('theme', HTMLButtonElement);
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

const systemTheme = () => (systemIsDark.matches ? 'dark' : 'light');
const currentTheme = () => localStorage.getItem(THEME_ITEM) ?? systemTheme();
const otherTheme = () => (currentTheme() === 'dark' ? 'light' : 'dark');

function apply() {
  document.documentElement.dataset.theme = currentTheme();
  button.textContent = otherTheme() === 'dark' ? 'Dark' : 'Light';
}

export function startTheme() {
  button.addEventListener('click', () => {
    if (otherTheme() === systemTheme()) localStorage.removeItem(THEME_ITEM);
    else localStorage.setItem(THEME_ITEM, otherTheme());
    apply();
  });
  systemIsDark.addEventListener('change', apply);
  apply();
}
