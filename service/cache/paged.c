#include "service/cache/paged.h"

#include <stdlib.h>

#include "service/base/macros.h"

static bool resize_directory(struct paged *array, size_t capacity)
{
    char **pages = reallocarray(array->pages, capacity, sizeof *pages);
    if (!pages)
        return false;
    array->pages = pages;
    array->directory_capacity = capacity;
    return true;
}

bool paged_reserve(struct paged *array, size_t bytes)
{
    while (array->page_count * PAGED_PAGE < bytes) {
        if (array->page_count == array->directory_capacity &&
            !resize_directory(array, MAX(2 * array->directory_capacity, 4)))
            return false;
        char *page = malloc(PAGED_PAGE);
        if (!page)
            return false;
        array->pages[array->page_count++] = page;
    }
    return true;
}

void paged_trim(struct paged *array, size_t bytes)
{
    while (array->page_count * PAGED_PAGE >= bytes + PAGED_PAGE)
        free(array->pages[--array->page_count]);
    if (array->page_count == 0) {
        free(array->pages);
        *array = (struct paged){0};
    } else if (array->page_count < array->directory_capacity / 4) {
        resize_directory(array, array->directory_capacity / 2);
    }
}
