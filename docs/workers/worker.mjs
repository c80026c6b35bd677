// Works through a queue: node worker.mjs http://localhost:8080/queues/holds
import { setTimeout as sleep } from 'node:timers/promises';

async function call(action, body) {
  const reply = await fetch(`${process.argv[2]}/${action}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${process.env.LAPSE_TOKEN}` },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

for (;;) {
  try {
    for (const job of (await call('claim?wait=20s&lease=30s&max_attempts=5')).jobs) {
      // Your work goes here. It can run twice, so let job.id be its idempotency key.
      console.log('releasing', job.key, 'of', job.value);
      await call('ack', { receipts: [job.receipt] });
    }
  } catch (error) {
    console.error(error); // A job that was not acknowledged comes again.
    await sleep(1000);
  }
}
