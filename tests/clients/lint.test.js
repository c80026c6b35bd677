#!/usr/bin/env node

import { test } from 'node:test';
import { npmTool, run } from './support/process.js';

test('ESLint accepts all the JavaScript', () =>
  run(npmTool('eslint'), ['--config', 'tests/clients/eslint.config.js', '--max-warnings=0', '.']));

test("tsc accepts the dashboard's types", () =>
  run(npmTool('tsc'), ['--project', 'tests/clients']));

test('the sources are laid out as Prettier would', () =>
  run(npmTool('prettier'), [
    '--config',
    'tests/clients/package.json',
    '--check',
    'api/dashboard/*.{js,css}',
    'docs/**/*.mjs',
    'tests/clients/**/*.{js,ts}',
  ]));

test('Redocly accepts openapi.yaml', () =>
  run(npmTool('redocly'), ['lint', '--config', 'tests/clients/redocly.yaml', 'openapi.yaml'], {
    env: { REDOCLY_TELEMETRY: 'off', REDOCLY_SUPPRESS_UPDATE_NOTICE: 'true' },
  }));
