#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_BATCH = 10000
};

const struct reply *keys_fill_with(const struct server *server, const char *prefix, int count,
                                   const char *members)
{
    int per_batch = (int)MIN(LARGEST_BATCH, 8 * MIB / (strlen(prefix) + strlen(members)));
    for (int first = 0;; first += per_batch) {
        char *body;
        size_t size;
        FILE *file = open_memstream(&body, &size);
        fputs("{\"entries\":[", file);
        for (int i = first; i < count && i < first + per_batch; i++)
            fprintf(file, "%s{\"key\":\"%s%d\",%s}", i == first ? "" : ",", prefix, i, members);
        fputs("]}", file);
        fclose(file);
        const struct reply *reply = POST(server, "/batch/put", .body = body);
        free(body);
        if (reply->status != 200 || first + per_batch >= count)
            return reply;
    }
}

void keys_fill(const struct server *server, const char *prefix, int count, const char *value,
               const char *ttl)
{
    const char *members = text("\"value\":\"%s\",\"ttl\":\"%s\"", value, ttl);
    assert_status(keys_fill_with(server, prefix, count, members), 200);
}

const char *keys_store(const struct server *server, const char *path, const char *value)
{
    const struct reply *reply = PUT(server, path, .body = value);
    if (reply->status != 204)
        assert_status(reply, 201);
    const char *etag = reply_header(reply, "ETag");
    CHECK(etag, "PUT %s gave no ETag", path);
    return etag;
}

bool keys_exist(const struct server *server, const char *path)
{
    const struct reply *reply = HEAD(server, path);
    if (reply->status != 404)
        assert_status(reply, 200);
    return reply->status == 200;
}

double keys_seconds_left(const struct reply *reply)
{
    const char *header = reply_header(reply, "X-TTL");
    CHECK(header, "%s %s gave no X-TTL:\n%s%s", reply->method, reply->path, reply->head,
          reply->body);
    return strtod(header, NULL);
}

void keys_check_countdown(const char *file, int line, const struct reply *reply, double seconds,
                          double since)
{
    const double rounding = 0.002;
    double least = seconds - (now_ms() - since) / 1e3 - rounding;
    double left = keys_seconds_left(reply);
    if (left < least || left > seconds + rounding)
        check_failed(file, line, "%s %s: expected an X-TTL of %.3f to %.3f, got %.3f",
                     reply->method, reply->path, least, seconds, left);
}
