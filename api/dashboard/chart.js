// A line chart of the recent past, in SVG. Pointing at it shows the figures of that moment.

import { element, setText, shape } from './dom.js';
import { duration } from './format.js';

/**
 * @typedef {{at: number, values: number[]}} Point a value for each series; NaN where there is none
 *
 * @typedef {object} ChartOptions
 * @property {string} title
 * @property {string} unit follows the headline figure
 * @property {{name: string, tone: string}[]} series
 * @property {(value: number) => string} format
 * @property {(values: number[]) => number} headline
 * @property {number} leastTop the scale reaches at least this far
 */

/** The chart spans the time since the page opened, within these bounds. */
const SHORTEST_MS = 60_000;
const LONGEST_MS = 300_000;
/** Points further apart than this are not joined. */
const BREAK_MS = 3500;
const SIZE = 1000;
/** Keeps a line at the top or bottom of the scale from being cut in half. */
const MARGIN = 25;

/**
 * The next round number up.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * Splits one series into stretches without a hole.
 * @param {Point[]} points
 * @param {number} series
 */
function stretches(points, series) {
  /** @type {Point[][]} */
  const found = [];
  points.forEach((point, index) => {
    if (Number.isNaN(point.values[series])) return;
    const stretch = found.at(-1);
    const previous = points[index - 1];
    if (stretch && stretch.at(-1) === previous && point.at - previous.at < BREAK_MS)
      stretch.push(point);
    else found.push([point]);
  });
  return found;
}

export class Chart {
  /** @type {Point[]} */
  #points = [];
  /** @type {number | null} Where the pointer is, from 0 at the left to 1 at the right. */
  #pointer = null;
  #options;
  #series;
  #figure = element('b');
  #scale = element('small');
  #span = element('small');
  #cursor = shape('path', { class: 'cursor' });

  /** @param {ChartOptions} options */
  constructor(options) {
    this.#options = options;
    this.#series = options.series.map(({ name, tone }) => ({
      name,
      area: shape('path', { class: 'area', 'data-tone': tone }),
      line: shape('path', { 'data-tone': tone }),
      dots: shape('path', { class: 'dots', 'data-tone': tone }),
      legend: element('small', { 'data-tone': tone }),
    }));

    const svg = shape('svg', {
      viewBox: `0 ${-MARGIN} ${SIZE} ${SIZE + 2 * MARGIN}`,
      preserveAspectRatio: 'none',
      'aria-hidden': 'true',
    });
    svg.append(
      shape('path', {
        class: 'grid',
        d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join(''),
      }),
      ...this.#series.flatMap(({ area, line, dots }) => [dots, line, area]).reverse(),
      this.#cursor,
    );
    const plot = element('div', { class: 'plot' }, svg, this.#scale, this.#span);
    plot.addEventListener('pointermove', ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      this.#point((clientX - left) / width);
    });
    plot.addEventListener('pointerleave', () => this.#point(null));

    this.node = element(
      'section',
      { class: 'card tile', 'aria-label': options.title },
      element('h2', {}, options.title),
      element('p', { class: 'figure' }, this.#figure, options.unit),
      plot,
      element('div', { class: 'legend' }, ...this.#series.map(({ legend }) => legend)),
    );
    this.#draw();
  }

  /** @param {Point} point */
  add(point) {
    this.#points = [...this.#points.filter(({ at }) => point.at - at <= LONGEST_MS), point];
    this.#draw();
  }

  /** @param {number | null} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    this.#draw();
  }

  #draw() {
    const points = this.#points;
    const end = points.at(-1)?.at ?? 0;
    const span = Math.max(end - (points[0]?.at ?? 0), SHORTEST_MS);
    const values = points.flatMap((point) => point.values).filter(Number.isFinite);
    const top = roundUp(Math.max(this.#options.leastTop, ...values));
    /** @param {Point} point */
    const x = ({ at }) => Math.round(SIZE * (1 - (end - at) / span));

    this.#series.forEach((paths, series) => {
      const outlines = { line: '', area: '', dots: '' };
      // A red line along the floor would suggest trouble where there is none.
      const drawn = series === 0 || points.some((point) => point.values[series] > 0);
      for (const stretch of drawn ? stretches(points, series) : []) {
        const line = `M${stretch.map((point) => `${x(point)} ${Math.round(SIZE * (1 - point.values[series] / top))}`).join('L')}`;
        if (stretch.length === 1) outlines.dots += `${line}h0`;
        outlines.line += line;
        if (series === 0) outlines.area += `${line}V${SIZE}H${x(stretch[0])}Z`;
      }
      paths.line.setAttribute('d', outlines.line);
      paths.area.setAttribute('d', outlines.area);
      paths.dots.setAttribute('d', outlines.dots);
    });

    const pointedAt = this.#pointer === null ? null : end - span * (1 - this.#pointer);
    const pointed = pointedAt === null ? undefined : points.find(({ at }) => at >= pointedAt);
    this.#cursor.setAttribute('d', pointed ? `M${x(pointed)} 0V${SIZE}` : '');
    setText(this.#scale, this.#options.format(top));
    setText(
      this.#span,
      pointed
        ? `${duration((end - pointed.at) / 1000)} ago`
        : `last ${Math.round(span / 60_000)} min`,
    );
    this.#label((pointed ?? points.at(-1))?.values ?? this.#series.map(() => NaN));
  }

  /** @param {number[]} values */
  #label(values) {
    /** @param {number} value */
    const text = (value) => (Number.isNaN(value) ? '–' : this.#options.format(value));
    setText(this.#figure, text(this.#options.headline(values)));
    this.#series.forEach(({ name, legend }, index) =>
      setText(legend, `${name} ${text(values[index])}`),
    );
  }
}
