// The head of a reply as text. The library sends most of them, but does not always get the chance.
#pragma once

#include "api/server/exchange.h"

// Room for a status line and the headers that frame a reply.
#define FIELDS_PREAMBLE_MAX 128

// Appends the reply's headers, each with its line end.
void fields_append(struct buffer *out, const struct exchange *exchange);
// What must precede those in a reply that the library does not send.
struct text fields_preamble(char out[FIELDS_PREAMBLE_MAX], const struct exchange *exchange,
                            bool closes);
