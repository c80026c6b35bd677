// The JSON reader and the checks on a batch. What they accept is fit to store, and comes through a
// write and a second read unchanged.
#include "api/json/writer.h"
#include "api/routes/batch_body.h"
#include "api/routes/query.h"
#include "service/base/clock.h"
#include "service/base/units.h"
#include "tests/fuzz/harness.h"

static const struct config config = {.max_value = KIB, .default_ttl_ms = 5000};

static void write_entry(struct buffer *out, struct item item)
{
    CHECK(!key_check(item.key) && item.value.length <= config.max_value);
    CHECK(!label_check(item.labels.content_type) && !label_check(item.labels.content_encoding));
    CHECK(MAX(item.settings.ttl_ms, item.settings.idle_ms) <= DURATION_MAX_MS);
    // Text with no type would be given one by the second read.
    if (!item.labels.content_type.length)
        item.labels.content_type = TEXT("none");
    buffer_append(out, TEXT("{\"key\":"));
    json_string(out, item.key);
    json_value_members(out, &item);
    json_settings_members(out, &item.settings);
    if (!item.settings.fixed_deadline)
        buffer_printf(out, ",\"ttl\":\"%jums\"", (uintmax_t)item.settings.ttl_ms);
    buffer_append(out, TEXT("},"));
}

// The batch as the writer would put it; no data if it was refused.
static struct text rewrite(struct text json, bool has_entries)
{
    struct batch_body body = {0};
    struct buffer out = {0};
    if (batch_body_read(&body, has_entries ? BATCH_PUT : BATCH_GET, json, &config)) {
        buffer_append(&out, has_entries ? TEXT("{\"entries\":[") : TEXT("{\"keys\":["));
        for (size_t i = 0; i < body.count && has_entries; i++)
            write_entry(&out, body.changes[i].item);
        for (size_t i = 0; i < body.count && !has_entries; i++) {
            CHECK(!key_check(body.texts[i]));
            json_string(&out, body.texts[i]);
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
    clock_set(600000000000000, 1800000000000000); // a date that has passed is stored as now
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
