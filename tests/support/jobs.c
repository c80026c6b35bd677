#include "tests/support/jobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/support.h"

void jobs_make(const struct server *server, const char *queue, const char *prefix, int count)
{
    int before = jobs_count(server, queue, "ready");
    assert_status(keys_fill_with(server, prefix, count,
                                 text("\"value\":\"v\",\"expires\":1,\"queue\":\"%s\"", queue)),
                  200);
    WAIT_UNTIL(jobs_count(server, queue, "ready") == before + count);
}

const cJSON *jobs_claim(const struct server *server, const char *queue, const char *query)
{
    const struct reply *reply = POST(server, text("/queues/%s/claim?%s", queue, query));
    const cJSON *jobs = json_at(reply_json(assert_status(reply, 200)), "jobs");
    CHECK(cJSON_IsArray(jobs), "a claim gave %s", reply->body);
    return jobs;
}

const cJSON *jobs_claim_one(const struct server *server, const char *queue, const char *query)
{
    const cJSON *jobs = jobs_claim(server, queue, query);
    CHECK(cJSON_GetArraySize(jobs) == 1, "expected one job, got %.600s", json_print(jobs));
    return jobs->child;
}

const char *jobs_receipts(const cJSON *jobs)
{
    char *body;
    size_t size;
    FILE *file = open_memstream(&body, &size);
    fputs("{\"receipts\":[", file);
    const cJSON *first = cJSON_IsArray(jobs) ? jobs->child : jobs;
    for (const cJSON *job = first; job; job = job == jobs ? NULL : job->next)
        fprintf(file, "%s\"%s\"", job == first ? "" : ",",
                cJSON_GetStringValue(json_at(job, "receipt")));
    fputs("]}", file);
    fclose(file);
    return scratch_keep(body, free);
}

void jobs_acknowledge(const struct server *server, const char *queue, const cJSON *jobs)
{
    assert_body(
        POST(server, text("/queues/%s/ack", queue), .body = jobs_receipts(jobs)),
        text("{\"acked\":%d,\"lost\":[]}\n", cJSON_IsArray(jobs) ? cJSON_GetArraySize(jobs) : 1));
}

int jobs_count(const struct server *server, const char *queue, const char *state)
{
    const struct reply *reply = assert_status(GET(server, text("/queues/%s", queue)), 200);
    return (int)json_number(reply_json(reply), text("queues.0.%s", state));
}
