#include "api/routes/figures.h"

#include <math.h>

#include "api/routes/routes.h"
#include "service/base/clock.h"
#include "service/base/memory.h"
#include "service/base/units.h"

// clang-format off
#define GAUGE(path, number, metric, help) {FIGURE_GAUGE, path, metric, help, (double)(number), NULL}
#define COUNTER(path, number, metric, help) \
    {FIGURE_COUNTER, path, metric, help, (double)(number), NULL}
#define TRUTH(path, truth, metric, help) {FIGURE_TRUTH, path, metric, help, truth, NULL}
#define STATS_ONLY(path, number) GAUGE(path, number, NULL, NULL)
#define STRING(path, string) {FIGURE_TEXT, path, NULL, NULL, 0, string}
// clang-format on

static double lag_ms(const struct api *api, double quantile)
{
    return (double)histogram_quantile_us(&api->ttl.lag, quantile) / 1000;
}

static double hit_ratio(const struct cache_counts *counts)
{
    uint64_t reads = counts->hits + counts->misses;
    uint64_t thousandths = reads ? (counts->hits * 1000 + reads / 2) / reads : 0;
    return (double)thousandths / 1000;
}

static void each_of_journal(struct journal_usage journal, figure_visitor *visit, void *context)
{
    const struct figure figures[] = {
        GAUGE("journal.bytes", journal.bytes, "journal_bytes", "Size of the journal's files."),
        STATS_ONLY("journal.last_sync_at",
                   journal.last_sync_at ? (double)journal.last_sync_at : NAN),
        COUNTER("journal.compactions", journal.compactions, "journal_compactions_total",
                "Snapshots that have replaced older files."),
        TRUTH("journal.compacting", journal.is_compacting, "journal_compacting",
              "Whether a compaction is under way."),
        COUNTER("journal.errors", journal.errors, "journal_errors_total",
                "Writes, syncs and compactions that the disk failed."),
        TRUTH("journal.writable", journal.is_writable, "journal_writable",
              "Whether the journal takes writes."),
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        visit(context, &figures[i]);
}

void figures_each(struct api *api, figure_visitor *visit, void *context)
{
    const struct config *config = api->config;
    // Counting waits for each shard's lock, so the size then has no entry whose event is out.
    struct cache_counts counts = cache_counts(api->cache);
    struct cache_usage cache = cache_usage(api->cache);
    struct server_usage server = server_usage(api->server);
    struct history_usage history = history_usage(api->history);
    uint64_t expired = counts.removals[CACHE_EXPIRED], evicted = counts.removals[CACHE_EVICTED];

    // Lines of one metric must be next to each other.
    const struct figure figures[] = {
        GAUGE("size", cache.size, "entries", "Entries in the cache."),
        GAUGE("bytes", cache.bytes, "memory_bytes", "Memory of the entries and their indexes."),
        GAUGE("max_entries", config->max_entries ? (double)config->max_entries : NAN, "max_entries",
              "The entry limit."),
        GAUGE("max_memory", config->max_memory, "max_memory_bytes", "The memory limit."),
        GAUGE("max_value", config->max_value, "max_value_bytes", "The largest value allowed."),
        STRING("policy", cache_policy_names[config->policy]),
        COUNTER("hits", counts.hits, "hits_total", "Reads that found their key."),
        COUNTER("misses", counts.misses, "misses_total", "Reads that did not find their key."),
        STATS_ONLY("hit_ratio", hit_ratio(&counts)),
        COUNTER("puts", counts.puts, "puts_total", "Values stored, increments included."),
        COUNTER("deletes", counts.removals[CACHE_DELETED], "deletes_total",
                "Entries that clients removed."),
        COUNTER("evictions.ttl", expired, "evictions_total{cause=\"ttl\"}",
                "Entries that lapsed or made way for others."),
        COUNTER("evictions.capacity", evicted, "evictions_total{cause=\"capacity\"}", NULL),
        STATS_ONLY("evictions.total", expired + evicted),
        TRUTH("monitors.ttl.running", monitor_is_running(api->ttl.monitor),
              "monitor_running{monitor=\"ttl\"}", "Whether the monitor is running."),
        TRUTH("monitors.capacity.running", monitor_is_running(api->capacity.monitor),
              "monitor_running{monitor=\"capacity\"}", NULL),
        COUNTER("monitors.ttl.runs", monitor_runs(api->ttl.monitor),
                "monitor_runs_total{monitor=\"ttl\"}",
                "Passes that removed something, or were asked for."),
        COUNTER("monitors.capacity.runs", monitor_runs(api->capacity.monitor),
                "monitor_runs_total{monitor=\"capacity\"}", NULL),
        STATS_ONLY("monitors.ttl.lag_ms.p50", lag_ms(api, 0.5)),
        STATS_ONLY("monitors.ttl.lag_ms.p99", lag_ms(api, 0.99)),
        STATS_ONLY("monitors.ttl.lag_ms.max", lag_ms(api, 1)),
        STATS_ONLY("monitors.capacity.clear_factor", (double)config->clear_factor / FRACTION_ONE),
        GAUGE("leases", counts.leases, "leases", "Leases held."),
        GAUGE("events.subscribers", history.readers, "event_subscribers", "Open event streams."),
        GAUGE("events.history_bytes", history.bytes, "event_history_bytes",
              "Memory of the events held for subscribers."),
        GAUGE("overload.bytes", server.budget_bytes, "overload_bytes",
              "Memory held for transfers, batches and leases."),
        GAUGE("overload.limit", server.budget_limit, "overload_limit_bytes", "Its limit."),
        COUNTER("overload.refused", server.refused, "overload_refused_total",
                "Requests answered 503 because that budget was full."),
        COUNTER("overload.dropped", server.dropped, "overload_dropped_total",
                "Slow transfers cut because that budget was full."),
        STATS_ONLY("requests", traffic_total(api->traffic)),
        GAUGE("connections", server.connections, "connections", "Open connections."),
        GAUGE("max_connections", config->max_connections, "max_connections",
              "The connection limit."),
        GAUGE("rss_bytes", memory_resident_bytes(), "resident_memory_bytes",
              "Resident memory of the process."),
        GAUGE("uptime_seconds", (double)(clock_now_ms() - api->started_ms) / 1000, "uptime_seconds",
              "Time since the start."),
        STRING("version", LAPSE_VERSION),
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        visit(context, &figures[i]);
    if (api->journal)
        each_of_journal(journal_usage(api->journal), visit, context);
}
