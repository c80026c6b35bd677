// The Authorization header: only a token gets in, and any token can.
#include <nettle/base64.h>

#include "api/routes/routes.h"
#include "tests/fuzz/harness.h"

static unsigned status_of(struct text authorization, struct text token, enum access needed)
{
    struct config config = {.token = {.data = (char *)token.data, .length = token.length},
                            .read_token = {.data = "look", .length = strlen("look")}};
    struct fake_request fake = {.request.headers[HEADER_AUTHORIZATION] = authorization};
    CHECK(access_admit(&fake.request, &config, needed) == !fake.request.status);
    return fake.request.status;
}

static bool carries(struct text authorization, const char *token)
{
    const char *string = fuzz_string(authorization);
    if (strncasecmp(string, "Bearer ", 7) == 0)
        return text_equals(text_trim(text_skip(authorization, 7)), text_of(token));
    if (strncasecmp(string, "Basic ", 6) != 0)
        return false;
    char *decoded = fuzz_string(authorization);
    size_t length = 0;
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    base64_decode_update(&decoder, &length, (uint8_t *)decoded, authorization.length - 6,
                         string + 6);
    struct text password = {decoded, length};
    text_split(&password, ':');
    return text_equals(password, text_of(token));
}

static void check_usable_as_token(struct text token)
{
    struct text pair = fuzz_format("user:%s", token.data);
    char *encoded = fuzz_keep(calloc(1, BASE64_ENCODE_RAW_LENGTH(pair.length) + 1));
    base64_encode_raw(encoded, pair.length, (const uint8_t *)pair.data);
    CHECK(status_of(fuzz_format("basic %s", encoded), token, ACCESS_WRITE) == 0);
    CHECK(status_of(fuzz_format("BEARER %s", token.data), token, ACCESS_WRITE) == 0);
    CHECK(status_of(fuzz_format("Bearer %s!", token.data), token, ACCESS_READ) == 401);
}

void fuzz(struct text input)
{
    unsigned reading = status_of(input, TEXT("sesame"), ACCESS_READ);
    unsigned writing = status_of(input, TEXT("sesame"), ACCESS_WRITE);
    CHECK(writing == 401 ? reading == 401
                         : reading == 0 && carries(input, writing ? "look" : "sesame"));

    struct text token = text_trim(text_of(fuzz_string(input)));
    if (token.length && token.length <= CONFIG_TOKEN_MAX)
        check_usable_as_token(text_of(fuzz_string(token)));
}
