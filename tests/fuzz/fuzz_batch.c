// The JSON reader and the checks on a batch. What they accept is fit to store, and comes through a
// write and a second read unchanged.
#include "api/json/writer.h"
#include "api/routes/batch_body.h"
#include "api/routes/query.h"
#include "service/base/units.h"
#include "tests/fuzz/harness.h"

static const struct config config = {.max_value = KIB, .default_ttl_ms = 5000};

static void write_entry(struct buffer *out, struct text key, const struct batch_entry *given)
{
    CHECK(!key_check(key) && given->value.length <= config.max_value);
    CHECK(!label_check(given->labels.content_type) && !label_check(given->labels.content_encoding));
    CHECK(MAX(given->ttl_ms, given->idle_ms) <= DURATION_MAX_MS);
    struct labels labels = given->labels;
    // Text with no type would be given one by the second read.
    labels.content_type = labels.content_type.length ? labels.content_type : TEXT("none");
    struct entry *entry = entry_create(key, labels, given->value);
    buffer_append(out, TEXT("{\"key\":"));
    json_string(out, key);
    json_value_members(out, entry);
    json_ttl_member(out, given->ttl_ms);
    buffer_printf(out, ",\"idle\":\"%jums\"},", (uintmax_t)given->idle_ms);
    free(entry);
}

// The batch as the writer would put it; no data if it was refused.
static struct text rewrite(struct text json, bool has_entries)
{
    struct batch_body body;
    struct buffer out = {0};
    if (has_entries ? batch_body_read_entries(&body, json, &config)
                    : batch_body_read_keys(&body, json)) {
        buffer_append(&out, has_entries ? TEXT("{\"entries\":[") : TEXT("{\"keys\":["));
        for (size_t i = 0; i < body.count && has_entries; i++)
            write_entry(&out, body.keys[i], &body.entries[i]);
        for (size_t i = 0; i < body.count && !has_entries; i++) {
            CHECK(!key_check(body.keys[i]));
            json_string(&out, body.keys[i]);
            buffer_append(&out, TEXT(","));
        }
        out.length -= body.count > 0;
        buffer_append(&out, TEXT("]}"));
    } else {
        CHECK(body.detail[0] && body.problem != PROBLEM_OUT_OF_MEMORY);
    }
    batch_body_free(&body);
    struct text written = text_of(out.data ? fuzz_string(buffer_text(&out)) : NULL);
    buffer_free(&out);
    return written;
}

// cJSON would cut a string short at either of these.
static bool has_nul(struct text json)
{
    for (size_t i = 0; i < json.length; i += 1 + (json.data[i] == '\\'))
        if (!json.data[i] || text_starts_with(text_skip(json, i), TEXT("\\u0000")))
            return true;
    return false;
}

void fuzz(struct text input)
{
    struct text json = {fuzz_string(input), input.length};
    for (int has_entries = 0; has_entries <= 1; has_entries++) {
        struct text written = rewrite(json, has_entries);
        if (!written.data)
            continue;
        CHECK(text_is_utf8(json) && !has_nul(json));
        CHECK(text_equals(rewrite(written, has_entries), written));
        CHECK(text_equals(rewrite(fuzz_format("\xEF\xBB\xBF%s\r\n", written.data), has_entries),
                          written));
        CHECK(!rewrite(fuzz_format("%s{}", json.data), has_entries).data);
    }
}
