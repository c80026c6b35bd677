// Requests, counted by route and status, and their latency. Each worker has its own counts.
#include <inttypes.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "api/routes/routes.h"
#include "service/base/check.h"
#include "service/base/clock.h"

#define ROUTES_MAX 40

// One for each status that HTTP defines, and a last one that stays free.
#define COLUMNS 64

struct traffic {
    size_t worker_count;
    _Atomic unsigned statuses[COLUMNS]; // each takes the next free column when it is first seen
    struct tally {
        // The row after the last route's is for requests that matched none.
        alignas(CACHE_LINE) _Atomic uint64_t counts[COLUMNS][ROUTES_MAX];
        struct histogram latency;
    } tallies[];
};

struct traffic *traffic_create(size_t workers)
{
    CHECK(route_count < ROUTES_MAX);
    size_t size = sizeof(struct traffic) + workers * sizeof(struct tally);
    struct traffic *traffic = aligned_alloc(alignof(struct traffic), size);
    if (traffic) {
        memset(traffic, 0, size);
        traffic->worker_count = workers;
    }
    return traffic;
}

static size_t column_of(struct traffic *traffic, unsigned status)
{
    size_t column = 0;
    for (; column < COLUMNS - 1; column++) {
        unsigned owner = traffic->statuses[column];
        if (!owner && atomic_compare_exchange_strong(&traffic->statuses[column], &owner, status))
            break;
        if (owner == status)
            break;
    }
    return column;
}

void traffic_record(struct traffic *traffic, const struct request *request)
{
    const struct route *route = call_of(request)->route;
    struct tally *tally = &traffic->tallies[request->worker];
    size_t column = column_of(traffic, request->status);
    tally->counts[column][route ? (size_t)(route - routes) : route_count]++;
    if (!route || !route->is_untimed)
        histogram_record(&tally->latency, clock_now_us() - request->started_us);
}

static uint64_t count_of(const struct traffic *traffic, size_t route, size_t column)
{
    uint64_t count = 0;
    for (size_t i = 0; i < traffic->worker_count; i++)
        count += traffic->tallies[i].counts[column][route];
    return count;
}

uint64_t traffic_total(const struct traffic *traffic)
{
    uint64_t total = 0;
    for (size_t route = 0; route <= route_count; route++)
        for (size_t column = 0; traffic->statuses[column]; column++)
            total += count_of(traffic, route, column);
    return total;
}

void traffic_latency(const struct traffic *traffic, struct histogram *total)
{
    for (size_t i = 0; i < traffic->worker_count; i++)
        histogram_add(total, &traffic->tallies[i].latency);
}

// Labels come from the routes table alone, never from a client.
void traffic_write_counts(const struct traffic *traffic, const char *metric, struct buffer *out)
{
    for (size_t route = 0; route <= route_count; route++) {
        const char *method =
            method_names[route < route_count ? routes[route].method : METHOD_OTHER];
        const char *path = route < route_count ? routes[route].path.data : "other";
        for (size_t column = 0; traffic->statuses[column]; column++) {
            uint64_t count = count_of(traffic, route, column);
            if (count)
                buffer_printf(out, "%s{method=\"%s\",route=\"%s\",status=\"%u\"} %" PRIu64 "\n",
                              metric, method, path, traffic->statuses[column], count);
        }
    }
}
