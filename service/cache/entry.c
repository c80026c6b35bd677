#include "service/cache/entry.h"

#include "service/base/check.h"
#include "service/base/macros.h"

struct plan entry_plan(const struct item *item)
{
    const struct labels *labels = &item->labels;
    CHECK(item->key.length && item->key.length <= ITEM_KEY_MAX);
    CHECK(item->value.length <= ITEM_VALUE_MAX);
    CHECK(MAX(labels->content_type.length, labels->content_encoding.length) <= ITEM_LABEL_MAX);
    bool is_large = item->value.length > ENTRY_INLINE_MAX;
    struct plan plan = {
        .extent_size = is_large ? extent_round(item->value.length) : 0,
        .labels_code = labels_code(*labels),
        .has_sliding = is_large || item->settings.idle_ms,
        .has_timer = is_large || item_has_queue(item),
    };
    plan.block_size = sizeof(struct entry) + plan.has_sliding * sizeof(struct sliding) +
                      plan.has_timer * sizeof(struct timer) + item->key.length +
                      labels_packed_size(*labels, plan.labels_code) +
                      (is_large ? sizeof(struct large) : item->value.length);
    return plan;
}

void entry_write(struct entry *entry, struct plan plan, const struct item *item,
                 struct extent extent)
{
    entry->inline_length = plan.extent_size ? ENTRY_LARGE : item->value.length;
    entry->last_key_byte = item->key.length - 1;
    entry->labels_code = plan.labels_code;
    entry->has_sliding = plan.has_sliding;
    entry->has_timer = plan.has_timer;
    entry->stamp = item->stamp;
    char *out = text_copy((char *)entry_key(entry).data, item->key);
    out = labels_pack(out, item->labels, plan.labels_code);
    if (plan.extent_size)
        *entry_large(entry) = (struct large){extent, item->value.length};
    else
        text_copy(out, item->value);
}

void entry_write_settings(struct entry *entry, const struct settings *settings,
                          uint16_t queue_number, uint64_t now)
{
    if (entry->has_sliding)
        *(struct sliding *)entry->bytes =
            (struct sliding){settings->idle_ms, settings->fixed_deadline, now};
    if (entry->has_timer)
        *(struct timer *)entry_after_sliding(entry) = (struct timer){.queue_number = queue_number};
}

static struct text read_labels_and_value(const struct entry *entry, struct labels *labels)
{
    struct text key = entry_key(entry);
    const char *value = labels_unpack(key.data + key.length, entry->labels_code, labels);
    const struct large *large = entry_large(entry);
    return large ? (struct text){large->extent.data, large->length}
                 : (struct text){value, entry->inline_length};
}

struct text entry_value(const struct entry *entry)
{
    struct labels unused;
    return read_labels_and_value(entry, &unused);
}

void entry_describe(const struct entry *entry, struct item *item)
{
    item->key = entry_key(entry);
    item->value = read_labels_and_value(entry, &item->labels);
    item->stamp = entry->stamp;
    item->attempt = item->reference = 0;

    struct settings *settings = &item->settings;
    const struct sliding *sliding = entry_sliding(entry);
    const struct timer *timer = entry_timer(entry);
    settings->ttl_ms = 0;
    settings->deadline = entry->deadline;
    settings->fixed_deadline = sliding ? sliding->fixed_deadline : settings->deadline;
    settings->idle_ms = sliding ? sliding->idle_ms : 0;
    settings->is_pinned = entry_is_pinned(entry);
    settings->queue[0] = '\0';
    if (timer && timer->lapsed_at) {
        item->attempt = timer->attempt;
        settings->fixed_deadline = timer->lapsed_at;
        settings->idle_ms = 0;
    }
}
