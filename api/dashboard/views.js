// A value as JSON, text, an image or hex.

import { element, placeholder } from './dom.js';
import * as format from './format.js';

/**
 * @typedef {Uint8Array<ArrayBuffer>} Bytes
 * @typedef {{name: string, render: () => Node[]}} View
 */

// Browsers lay out more than this slowly. The rest is a download away.
const TEXT_BYTES = 128 * 1024;
const HEX_BYTES = 16 * 1024;
const IMAGE_BYTES = 16 * 1024 * 1024;
const DEEPEST_INDENT = 32;

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

/** @type {[RegExp, string][]} For images stored without their type. */
const SIGNATURES = [
  [/^\x89PNG/, 'image/png'],
  [/^\xff\xd8\xff/, 'image/jpeg'],
  [/^GIF8[79]a/, 'image/gif'],
  [/^RIFF.{4}WEBP/s, 'image/webp'],
];

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * Indents the text's own tokens. Parsing and printing would round large numbers and drop repeated
 * names, and so show something that is not stored.
 * @param {string} text valid JSON
 */
function renderJson(text) {
  const pre = element('pre');
  const tokens = text.match(JSON_TOKEN) ?? [];
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, DEEPEST_INDENT))}`;
  tokens.forEach((token, index) => {
    if (token === '{' || token === '[') {
      depth++;
      pre.append(token + newline());
    } else if (token === '}' || token === ']') {
      depth--;
      pre.append(newline() + token);
    } else if (token === ',' || token === ':') {
      pre.append(token + (token === ',' ? newline() : ' '));
    } else {
      const tone = tokens[index + 1] === ':' ? 'blue' : token[0] === '"' ? 'green' : 'amber';
      pre.append(element('span', { 'data-tone': tone }, token));
    }
  });
  return [pre];
}

/** @param {Bytes} bytes */
function renderHex(bytes) {
  const lines = [];
  for (let offset = 0; offset < Math.min(bytes.length, HEX_BYTES); offset += 16) {
    const line = [...bytes.subarray(offset, offset + 16)];
    const digits = line.map((byte) => byte.toString(16).padStart(2, '0')).join(' ');
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, '.');
    lines.push(`${offset.toString(16).padStart(8, '0')}  ${digits.padEnd(47)}  ${letters}`);
  }
  return [element('pre', { class: 'hex' }, lines.join('\n')), ...noteOfCut(bytes, HEX_BYTES)];
}

/**
 * From a data: URL. A blob: URL has this page's origin, which an SVG would share if someone opened
 * it in a tab of its own.
 * @param {Bytes} bytes
 * @param {string} type
 */
function renderImage(bytes, type) {
  const image = element('img', { alt: 'The stored image' });
  image.addEventListener('error', () =>
    image.replaceWith(placeholder('This browser cannot draw the image.')),
  );
  const reader = new FileReader();
  reader.addEventListener('load', () => (image.src = String(reader.result)));
  reader.readAsDataURL(new Blob([bytes], { type }));
  return [image];
}

/**
 * @param {Bytes} bytes
 * @param {number} shown
 */
function noteOfCut(bytes, shown) {
  if (bytes.length <= shown) return [];
  return [placeholder(`The first ${format.bytes(shown)} of ${format.bytes(bytes.length)}.`)];
}

/**
 * @param {Bytes} bytes
 * @returns {string | null} null if the value is binary
 */
function leadingText(bytes) {
  const start = bytes.subarray(0, TEXT_BYTES);
  if (start.includes(0)) return null;
  try {
    // As a stream, so that a character split by the cut is no error.
    return new TextDecoder('utf-8', { fatal: true }).decode(start, {
      stream: bytes.length > TEXT_BYTES,
    });
  } catch {
    return null;
  }
}

/**
 * @param {Bytes} bytes
 * @param {string} storedType
 */
function imageType(bytes, storedType) {
  const start = String.fromCharCode(...bytes.subarray(0, 12));
  return (
    storedType.match(/^image\/[\w.+-]+/i)?.[0] ??
    SIGNATURES.find(([pattern]) => pattern.test(start))?.[1]
  );
}

/**
 * The views that suit a value, best first.
 * @param {Bytes} bytes
 * @param {string} storedType
 * @returns {View[]}
 */
export function viewsOf(bytes, storedType) {
  if (bytes.length === 0)
    return [{ name: 'Text', render: () => [placeholder('The value is empty.')] }];
  const views = [];
  const image = imageType(bytes, storedType);
  const text = leadingText(bytes);
  if (image && bytes.length <= IMAGE_BYTES)
    views.push({ name: 'Image', render: () => renderImage(bytes, image) });
  if (text !== null) {
    if (bytes.length <= TEXT_BYTES && isJson(text))
      views.push({ name: 'JSON', render: () => renderJson(text) });
    views.push({
      name: 'Text',
      render: () => [element('pre', {}, text), ...noteOfCut(bytes, TEXT_BYTES)],
    });
  }
  return [...views, { name: 'Hex', render: () => renderHex(bytes) }];
}
