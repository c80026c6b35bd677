// Takes an exchange through its steps. A transport calls these as a request arrives and its reply
// leaves. After each call, `parked.kind` says whether it must wait for the transport's `go_on`.
#pragma once

#include "api/server/exchange.h"

// The head is whole. The transport has set `body_length`, in case the head does not announce one.
void flow_begin(struct exchange *exchange, bool needs_host);
// Whether a reply that precedes the body should wait while that is read and discarded. Clients cope
// better with that, and in HTTP/1 it keeps the connection.
bool flow_refusal_can_wait(const struct exchange *exchange);
// False when the exchange is parked, and the piece must be offered again.
bool flow_take(struct exchange *exchange, struct text piece);
// For a large body of a known size, when the transport has put the bytes after those in the buffer.
void flow_take_in_place(struct exchange *exchange, size_t length);
// The request is whole, and not parked. It is answered now, or later in this turn together with
// others, so that their look-ups can wait for memory at the same time.
void flow_answer(struct exchange *exchange);
void flow_answer_later(struct exchange *exchange);

// What a stream has ready to send. It is empty when the stream is parked or `reply.has_ended`.
struct text flow_peek_stream(struct exchange *exchange);
void flow_consume_stream(struct exchange *exchange, size_t length);

// Answers those that were put off.
void flows_answer(struct exchanges *exchanges);

// ---- For the worker

// Runs one round of the steps that are due.
void flows_run(struct exchanges *exchanges);
// Whether another round is due at once.
bool flows_are_due(const struct exchanges *exchanges);
// Wakes those that are parked for others or for room.
void flows_wake_waiting(struct exchanges *exchanges);
// Ends those that have outlived their connections.
void flows_end_orphans(struct exchanges *exchanges);
