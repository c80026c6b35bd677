// Collects a request's body, within its route's limit and the overload budget.
#pragma once

#include "api/server/exchange.h"

// Makes room for `length` more bytes. On false the request has been parked or refused.
bool upload_make_room(struct exchange *exchange, size_t length);
// Keeps a piece for which there is room, or discards it if the body is not wanted.
void upload_take(struct exchange *exchange, struct text piece);
// Notes that the client has just been heard from, or has just been asked for the body.
void upload_note_activity(struct exchange *exchange);
// After the last piece. On false the request has been refused.
bool upload_finish(struct exchange *exchange);
