#include "service/cache/etag.h"

#include "service/base/units.h"

void etag_format(uint64_t stamp, char out[ETAG_LENGTH + 1])
{
    out[0] = out[ETAG_LENGTH - 1] = '"';
    units_format_hex(out + 1, stamp);
    out[ETAG_LENGTH] = '\0';
}

bool etag_list_is_valid(struct text list)
{
    bool has_tag = false;
    while (list.data) {
        struct text tag = text_trim(text_split(&list, ','));
        uint64_t stamp;
        if (tag.length && !memchr(tag.data, '"', tag.length) && !text_equals(tag, TEXT("*")) &&
            !units_parse_hex(tag, &stamp))
            return false;
        has_tag |= tag.length > 0;
    }
    return has_tag;
}

bool etag_list_matches(struct text list, uint64_t stamp, bool accept_weak)
{
    while (stamp && list.data) {
        struct text tag = text_trim(text_split(&list, ','));
        if (text_equals(tag, TEXT("*")))
            return true;
        if (accept_weak && text_starts_with(tag, TEXT("W/")))
            tag = text_skip(tag, 2);
        // The quotes are optional, as a shell so easily eats them.
        if (tag.length == ETAG_LENGTH && tag.data[0] == '"' && tag.data[ETAG_LENGTH - 1] == '"')
            tag = (struct text){tag.data + 1, ETAG_LENGTH - 2};
        uint64_t number;
        if (units_parse_hex(tag, &number) && number == stamp)
            return true;
    }
    return false;
}
