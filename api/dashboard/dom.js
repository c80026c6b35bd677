// Building the page. Text from the cache only ever becomes a text node, never markup.

/**
 * The element of index.html with this id.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`#${id} is not a ${type.name}`);
  return found;
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string>} attributes
 */
function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = withAttributes(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

/**
 * @param {'svg' | 'path'} tag
 * @param {Record<string, string>} attributes
 */
export function shape(tag, attributes) {
  return withAttributes(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes);
}

/**
 * Leaves equal text alone, so that a selection survives and screen readers do not repeat it.
 * @param {Element} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Makes `children` the children of `parent` without moving those already in order, which would
 * take the focus from them.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {HTMLElement} meter
 * @param {number} share from 0 to 1
 */
export function fillMeter(meter, share) {
  meter.style.setProperty('--share', Math.min(Math.max(share, 0), 1).toFixed(3));
}

/** @param {string} text */
export function placeholder(text) {
  return element('p', { class: 'placeholder' }, text);
}
