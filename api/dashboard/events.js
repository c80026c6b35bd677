// Reads /events with fetch, because EventSource cannot send a token.

import { chunksOf, request } from './api.js';

/** @typedef {{event: string, data: string}} Message */

const RETRY_MS = 1000;
/** The service sends a heartbeat every 15 s, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;

/** A subscription that reconnects by itself and resumes after the last message it saw. */
export class Subscription {
  #lastId = '';
  #session = new AbortController();
  #onMessage;
  #onState;

  /**
   * @param {(message: Message) => void} onMessage
   * @param {(connected: boolean) => void} onState
   */
  constructor(onMessage, onState) {
    this.#onMessage = onMessage;
    this.#onState = onState;
  }

  /** @param {Record<string, string>} query */
  async open(query) {
    this.close();
    const { signal } = (this.#session = new AbortController());
    while (!signal.aborted) {
      // A stream that fails and one that ends call for the same thing: another try.
      await this.#read(query, signal).catch(() => {});
      if (signal.aborted) return;
      this.#onState(false);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  close() {
    this.#session.abort();
  }

  /**
   * @param {Record<string, string>} query
   * @param {AbortSignal} closed
   */
  async #read(query, closed) {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let watchdog = watch();
    const signal = AbortSignal.any([closed, silence.signal]);
    const { body } = await request('GET', 'events', {
      query: { ...query, after: this.#lastId },
      signal,
    });
    const decoder = new TextDecoder();
    let unfinished = '';
    for await (const chunk of chunksOf(body)) {
      clearTimeout(watchdog);
      watchdog = watch();
      const blocks = (unfinished + decoder.decode(chunk, { stream: true })).split('\n\n');
      unfinished = blocks.pop() ?? '';
      for (const block of blocks) this.#dispatch(block);
    }
  }

  /** @param {string} block the lines of one message */
  #dispatch(block) {
    const message = { event: '', data: '' };
    for (const line of block.split('\n')) {
      if (line.startsWith('id: ')) this.#lastId = line.slice(4);
      else if (line.startsWith('event: ')) message.event = line.slice(7);
      else if (line.startsWith('data: ')) message.data = line.slice(6);
    }
    if (message.event === 'ready') this.#onState(true);
    else if (message.event && message.event !== 'heartbeat') this.#onMessage(message);
  }
}
