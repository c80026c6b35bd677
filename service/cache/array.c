#include "service/cache/array.h"

#include "service/base/macros.h"

#define FIRST_CELLS ((size_t)1 << ARRAY_FIRST_BITS)

// How far it grows beyond what is asked. It shrinks at twice that, so that it does not flap.
static size_t slack_for(size_t cells)
{
    return FIRST_CELLS * MIN(1 + cells / (64 * FIRST_CELLS), 16);
}

static bool resize(struct array *array, size_t cells)
{
    array->capacity = 0;
    for (size_t i = 0; i < COUNT_OF(array->parts); i++) {
        struct extent *part = &array->parts[i];
        size_t most = FIRST_CELLS << i, wanted = MIN(cells - array->capacity, most);
        if (!wanted)
            extent_put(part);
        else if (part->data || extent_get(part, wanted * sizeof(entry_id), most * sizeof(entry_id)))
            extent_resize(part, wanted * sizeof(entry_id));
        else
            return false;
        array->capacity += wanted;
    }
    return true;
}

bool array_grow(struct array *array, size_t cells)
{
    return cells <= ARRAY_CELLS_MAX &&
           resize(array, MIN(roundup(cells, slack_for(cells)), ARRAY_CELLS_MAX));
}

void array_trim(struct array *array, size_t cells)
{
    if (array->capacity > cells + 2 * slack_for(cells))
        resize(array, roundup(cells + 1, slack_for(cells)));
}

void array_free(struct array *array)
{
    resize(array, 0);
}
