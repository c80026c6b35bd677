#include "api/routes/figures.h"

#include <math.h>

#include "api/routes/routes.h"
#include "service/base/clock.h"
#include "service/base/resident.h"
#include "service/base/units.h"

// clang-format off
#define GAUGE(path, number, metric, help) {FIGURE_GAUGE, path, metric, help, (double)(number), NULL}
#define COUNTER(path, number, metric, help) \
    {FIGURE_COUNTER, path, metric, help, (double)(number), NULL}
#define TRUTH(path, truth, metric, help) {FIGURE_TRUTH, path, metric, help, truth, NULL}
#define STATS_ONLY(path, number) GAUGE(path, number, NULL, NULL)
#define STRING(path, string) {FIGURE_TEXT, path, NULL, NULL, 0, string}
// clang-format on

static double lag_ms(const struct store_figures *store, double quantile)
{
    return (double)histogram_quantile_us(store->lag, quantile) / 1000;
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
        STRING("journal.state", journal_state_names[journal.state]),
        TRUTH("journal.writable",
              journal.state == JOURNAL_LOADING || journal.state == JOURNAL_WRITABLE,
              "journal_writable", "0 while the disk is full or failing."),
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        visit(context, &figures[i]);
}

void figures_each(const struct api *api, const struct store_figures *store, figure_visitor *visit,
                  void *context)
{
    const struct config *config = api->config;
    struct cache_counts counts = store->counts;
    struct cache_usage cache = store->usage;
    struct server_usage server = server_usage(api->server);
    uint64_t expired = counts.removals[CACHE_EXPIRED], evicted = counts.removals[CACHE_EVICTED];

    // Lines of one metric must be next to each other.
    const struct figure figures[] = {
        GAUGE("size", cache.size, "entries", "Entries in the cache."),
        GAUGE("bytes", cache.bytes, "memory_bytes", "Memory of the entries and their indexes."),
        GAUGE("pinned.size", cache.pinned_size, "pinned_entries", "Pinned entries, and jobs."),
        GAUGE("pinned.bytes", cache.pinned_bytes, "pinned_bytes", "Their memory."),
        STATS_ONLY("queues.count", store->queue_count),
        STATS_ONLY("queues.scheduled", store->queues.scheduled),
        STATS_ONLY("queues.ready", store->queues.ready),
        STATS_ONLY("queues.claimed", store->queues.claimed),
        STATS_ONLY("queues.oldest_ready_seconds", (double)store->queues.oldest_ready_ms / 1000),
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
        TRUTH("monitors.ttl.running", store->monitors[MONITOR_TTL].is_running,
              "monitor_running{monitor=\"ttl\"}", "Whether the monitor is running."),
        TRUTH("monitors.capacity.running", store->monitors[MONITOR_CAPACITY].is_running,
              "monitor_running{monitor=\"capacity\"}", NULL),
        COUNTER("monitors.ttl.runs", store->monitors[MONITOR_TTL].runs,
                "monitor_runs_total{monitor=\"ttl\"}",
                "Passes that removed something, or were asked for."),
        COUNTER("monitors.capacity.runs", store->monitors[MONITOR_CAPACITY].runs,
                "monitor_runs_total{monitor=\"capacity\"}", NULL),
        STATS_ONLY("monitors.ttl.lag_ms.p50", lag_ms(store, 0.5)),
        STATS_ONLY("monitors.ttl.lag_ms.p99", lag_ms(store, 0.99)),
        STATS_ONLY("monitors.ttl.lag_ms.max", lag_ms(store, 1)),
        STATS_ONLY("monitors.capacity.clear_factor", (double)config->clear_factor / FRACTION_ONE),
        GAUGE("leases", counts.leases, "leases", "Leases held."),
        GAUGE("events.subscribers", store->events.subscribers, "event_subscribers",
              "Open event streams."),
        GAUGE("events.history_bytes", store->events.bytes, "event_history_bytes",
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
        GAUGE("rss_bytes", resident_bytes(), "resident_memory_bytes",
              "Resident memory of the process."),
        GAUGE("uptime_seconds", (double)(clock_now_ms() - api->started_ms) / 1000, "uptime_seconds",
              "Time since the start."),
        TRUTH("loading", store->is_loading, "loading", "Whether the journal is still being read."),
        STRING("version", LAPSE_VERSION),
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        visit(context, &figures[i]);
    if (store->has_journal)
        each_of_journal(store->journal, visit, context);
}
