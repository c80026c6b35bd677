// cJSON's parser, behind the checks that it leaves out. Its strings have no length, so whatever
// would put a NUL into one, and so cut a key short, is refused here.
#pragma once

#include <cJSON.h>

#include "service/base/text.h"

struct json_error {
    const char *reason; // completes "the body ..."
    size_t offset;
};

// `body` has a NUL after it. The tree lives in the open arena. On NULL, look at the arena's
// failure first, and then at `error`.
cJSON *json_parse(struct text body, struct json_error *error);
// Counts from 1.
size_t json_line_at(struct text body, size_t offset);
// Puts each of the object's fields in `found`, at the place of its name among at most 32. Names
// match in any letter case, and a null counts as left out. Returns the first name that is unknown
// or repeated, which has no data if there is none.
struct text json_find_fields(const cJSON *object, const struct text *names, unsigned count,
                             const cJSON **found);
// Decodes in place. False if the string is not base64.
bool json_decode_base64(char *string, struct text *bytes);
