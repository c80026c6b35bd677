#include "tests/bench/reply.h"

#include <err.h>
#include <stdlib.h>

#include "service/base/macros.h"

// "\r\n0\r\n\r\n". The bodies that come in chunks are JSON, which cannot hold these bytes.
#define LAST_CHUNK 0x0d0a300d0a0d0aULL
#define LAST_CHUNK_MASK 0xffffffffffffffULL

static void reject(const struct reply *reply, const char *why)
{
    errx(1, "%s: %.*s", why, (int)strcspn(reply->head, "\r\n"), reply->head);
}

static void read_head(struct reply *reply, const struct reply_rules *rules)
{
    char *blank_line = strstr(reply->head, "\r\n\r\n");
    if (!blank_line)
        return;
    *blank_line = '\0';
    reply->head_length = blank_line + 4 - reply->head;
    const char *declared = strcasestr(reply->head, "\nContent-Length:");
    if (rules->bodiless || (!declared && !strcasestr(reply->head, "\nTransfer-Encoding:")))
        reply->length = reply->head_length;
    else if (declared)
        reply->length = reply->head_length + strtoull(strchr(declared, ':') + 1, NULL, 10);
}

static bool ends_chunks(struct reply *reply, struct text bytes)
{
    for (size_t i = bytes.length - MIN(bytes.length, 8); i < bytes.length; i++)
        reply->last_bytes = reply->last_bytes << 8 | (unsigned char)bytes.data[i];
    return (reply->last_bytes & LAST_CHUNK_MASK) == LAST_CHUNK;
}

static bool starts_well(const struct reply *reply, const struct reply_rules *rules)
{
    for (struct text rest = text_of(rules->starts); rest.data;)
        if (text_starts_with(text_of(reply->head), text_split(&rest, '|')))
            return true;
    return false;
}

void reply_judge(const struct reply *reply, const struct reply_rules *rules)
{
    if (!starts_well(reply, rules))
        reject(reply, "unexpected reply");
    if (reply->length && reply->received > reply->length)
        reject(reply, "bytes after the reply");
    if (reply->received - reply->head_length < rules->least_body)
        reject(reply, "short body");
}

bool reply_take(struct reply *reply, const struct reply_rules *rules, struct text bytes)
{
    size_t room = sizeof(reply->head) - 1;
    if (reply->received < room)
        memcpy(reply->head + reply->received, bytes.data,
               MIN(bytes.length, room - reply->received));
    reply->received += bytes.length;

    if (rules->exact_bytes)
        reply->length = rules->exact_bytes;
    else if (!reply->head_length)
        read_head(reply, rules);
    if (reply->length ? reply->received < reply->length : !ends_chunks(reply, bytes))
        return false;

    reply_judge(reply, rules);
    return true;
}
