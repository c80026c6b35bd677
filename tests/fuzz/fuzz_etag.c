// If-Match and If-None-Match lists, against a regular expression.
#include <regex.h>

#include "service/cache/etag.h"
#include "tests/fuzz/harness.h"

#define STAMP 0x0123456789abcdefULL
#define TAG "(0123456789abcdef|\"0123456789abcdef\")"
#define AN_ITEM_IS(pattern) "(^|,)[[:space:]]*(\\*|" pattern ")[[:space:]]*(,|$)"

void fuzz(struct text input)
{
    static regex_t strong, weak;
    if (!strong.re_nsub)
        CHECK(regcomp(&strong, AN_ITEM_IS(TAG), REG_EXTENDED) == 0 &&
              regcomp(&weak, AN_ITEM_IS("(W/)?" TAG), REG_EXTENDED) == 0);
    const char *string = fuzz_string(input);
    struct text list = {input.data, strlen(string)};
    CHECK(etag_list_matches(list, STAMP, false) == !regexec(&strong, string, 0, NULL, 0));
    CHECK(etag_list_matches(list, STAMP, true) == !regexec(&weak, string, 0, NULL, 0));
    CHECK(!etag_list_matches(input, 0, true));

    // Whatever comes before it, the ETag that was given out matches.
    uint64_t stamp = 0;
    memcpy(&stamp, string, MIN(list.length, sizeof stamp));
    char etag[ETAG_LENGTH + 1];
    etag_format(stamp | 1, etag);
    CHECK(etag_list_matches(fuzz_format("%s, %s", string, etag), stamp | 1, false));
}
