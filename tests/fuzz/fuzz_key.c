// Percent-decoding, and what may be a key or a label.
#include <ctype.h>
#include <microhttpd.h>
#include <unistr.h>

#include "api/routes/query.h"
#include "tests/fuzz/harness.h"

static bool is_key(struct text text)
{
    for (size_t at = 0; at < text.length;) {
        ucs4_t character;
        int length = u8_mbtoucr(&character, (const uint8_t *)text.data + at, text.length - at);
        if (length < 0 || character < 0x20 || (character >= 0x7F && character <= 0x9F))
            return false;
        at += (size_t)length;
    }
    return text.length >= 1 && text.length <= ITEM_KEY_MAX;
}

static void check_against_libmicrohttpd(struct text input, char *room)
{
    char *string = fuzz_string(input);
    struct text encoded = {input.data, strlen(string)}, decoded;
    bool is_well_formed = true;
    for (const char *at = string; (at = strchr(at, '%')); at++)
        is_well_formed &= isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
    struct text expected = {string, is_well_formed ? MHD_http_unescape(string) : 0};
    if (percent_decode(encoded, room, &decoded))
        CHECK(!is_well_formed || expected.length > ITEM_KEY_MAX);
    else
        CHECK(is_well_formed && text_equals(decoded, expected));
}

static void check_decodes_once(struct text input, char *room)
{
    char *encoded = fuzz_keep(malloc(3 * input.length + 1));
    for (size_t i = 0; i < input.length; i++)
        snprintf(encoded + 3 * i, 4, i % 2 ? "%%%02x" : "%%%02X", (unsigned char)input.data[i]);
    struct text decoded;
    if (percent_decode((struct text){encoded, 3 * input.length}, room, &decoded))
        CHECK(input.length > ITEM_KEY_MAX);
    else
        CHECK(text_equals(decoded, input));
}

void fuzz(struct text input)
{
    char *room = fuzz_keep(malloc(ITEM_KEY_MAX));
    check_against_libmicrohttpd(input, room);
    check_decodes_once(input, room);
    CHECK(!key_check(input) == is_key(input));
    if (!label_check(input))
        CHECK(input.length <= ITEM_LABEL_MAX && text_is_utf8(input) &&
              !strpbrk(fuzz_string(input), "\r\n"));
}
