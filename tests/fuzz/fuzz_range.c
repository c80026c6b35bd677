// A Range header, against values of several sizes.
#include <regex.h>

#include "api/routes/syntax.h"
#include "tests/fuzz/harness.h"

// `from` is where the first number would be, in a header that has the strict form.
static void check_strict(struct byte_range range, const char *from, size_t size)
{
    const char *to = strchr(from, '-') + 1;
    bool is_suffix = *from == '-';
    uint64_t last = *to ? strtoull(to, NULL, 10) : UINT64_MAX;
    uint64_t first = is_suffix ? size - MIN(last, size) : strtoull(from, NULL, 10);
    if (!is_suffix && last < first)
        CHECK(range.kind == RANGE_WHOLE);
    else if (first >= size)
        CHECK(range.kind == RANGE_BEYOND);
    else
        CHECK(range.kind == RANGE_PART && range.start == first &&
              range.start + range.length - 1 == (is_suffix ? size - 1 : MIN(last, size - 1)));
}

void fuzz(struct text input)
{
    static const size_t sizes[] = {0, 1, 10, 1000, ITEM_VALUE_MAX};
    static regex_t strict;
    if (!strict.re_nsub)
        CHECK(regcomp(&strict, "^bytes=([0-9]+-[0-9]*|-[0-9]+)$", REG_EXTENDED) == 0);
    const char *string = fuzz_string(input);
    bool is_strict = strlen(string) == input.length && regexec(&strict, string, 0, NULL, 0) == 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct byte_range range = range_parse(input, sizes[i]);
        CHECK(range.kind != RANGE_PART ||
              (range.length && range.start < sizes[i] && range.length <= sizes[i] - range.start));
        CHECK(range.kind == RANGE_WHOLE || !memchr(input.data, ',', input.length));
        if (is_strict)
            check_strict(range, string + strlen("bytes="), sizes[i]);
    }
}
