// The Authorization header: only a token gets in, and any token can.
#include <ctype.h>
#include <nettle/base64.h>

#include "api/routes/routes.h"
#include "tests/fuzz/harness.h"

static unsigned status_of(struct text authorization, struct text token, enum access needed)
{
    struct config config = {.threads = 1};
    config.tokens[TOKENS_ADMIN] =
        (struct config_files){{{.content = {(char *)token.data, .length = token.length}}}, 1};
    config.tokens[TOKENS_READ] =
        (struct config_files){{{.content = {"look", .length = strlen("look")}}}, 1};
    struct api api = {.config = &config, .gate = gate_create(&config)};
    struct call call = {.api = &api};
    struct fake_request fake = {
        .request = {.headers[HEADER_AUTHORIZATION] = authorization, .state = &call}};
    CHECK(api.gate && access_admit(&fake.request, needed) == !fake.request.status);
    gate_destroy(api.gate);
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
    bool is_token = token.length && token.length <= CONFIG_TOKEN_MAX &&
                    !text_starts_with(token, TEXT("\xEF\xBB\xBF")) &&
                    !text_equals(token, TEXT("look"));
    for (size_t i = 0; i < token.length; i++)
        is_token &= !iscntrl((unsigned char)token.data[i]);
    if (is_token)
        check_usable_as_token(text_of(fuzz_string(token)));
}
