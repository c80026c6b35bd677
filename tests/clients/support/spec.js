// Checks replies against openapi.yaml with Ajv, and keeps track of the replies not yet seen.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv/dist/2020.js';
import { parse } from 'yaml';
import { ROOT } from './process.js';

const spec = parse(readFileSync(join(ROOT, 'openapi.yaml'), 'utf8'));

// The spec leaves room for new fields. Here a field that it does not name is one it has missed.
(function close(node) {
  if (typeof node !== 'object' || node === null) return;
  Object.values(node).forEach(close);
  if (node.type === 'object') node.additionalProperties ??= false;
})(spec);

const ajv = new Ajv({ strict: false, allErrors: true, formats: { int64: true } }).addSchema(
  { components: spec.components },
  'spec',
);

const resolve = (node) =>
  node.$ref
    ?.split('/')
    .slice(1)
    .reduce((parent, name) => parent[name], spec) ?? node;

export const operations = Object.entries(spec.paths).flatMap(([route, item]) =>
  Object.entries(item)
    .filter(([, operation]) => operation.responses)
    .map(([method, operation]) => ({ ...operation, route, method: method.toUpperCase() })),
);

const nameOf = ({ method, route }, status) => `${method} ${route} ${status}`;

/** Each "METHOD route status" of the spec that assertReply has not met. */
export const unseen = new Set(
  operations.flatMap((operation) =>
    Object.keys(operation.responses).map((status) => nameOf(operation, status)),
  ),
);

export function assertValid(schema, value, name) {
  const validate = ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"spec#/')));
  assert.ok(
    validate(value),
    `${name}: ${JSON.stringify(validate.errors)} in ${JSON.stringify(value)}`,
  );
}

export function assertReply(operation, { status, headers, body }) {
  const name = nameOf(operation, status);
  assert.ok(operation.responses[status], `${name} is not in the spec: ${body}`);
  const expected = resolve(operation.responses[status]);

  for (const [field, reference] of Object.entries(expected.headers ?? {})) {
    const { required, schema } = resolve(reference);
    const value = headers.get(field);
    const isText = resolve(schema).type === 'string';
    if (value === null) assert.ok(!required, `${name} lacks ${field}`);
    else assertValid(schema, isText ? value : Number(value), `${name} ${field}`);
  }

  if (expected.content) {
    const type = headers.get('content-type')?.split(';')[0];
    const media = expected.content[type] ?? expected.content['*/*'];
    assert.ok(type && media, `${name} came as ${type}`);
    const isJson = type.endsWith('json') && type in expected.content;
    if (operation.method !== 'HEAD')
      assertValid(media.schema, isJson ? JSON.parse(body) : body, name);
  } else {
    assert.equal(body, '', `${name} has a body`);
  }
  unseen.delete(name);
}
