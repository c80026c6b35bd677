// Putting the embedded store together, and taking it apart.
#include "service/store/embedded.h"

#include <errno.h>
#include <stdlib.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/base/random.h"

static void prefetch(struct store *store, const struct text *keys, size_t count)
{
    cache_prefetch(embedded_of(store)->cache, keys, count);
}

static void flush(struct store *store, unsigned worker)
{
    (void)worker;
    if (store->is_loaded)
        cache_flush_records(embedded_of(store)->cache);
}

static struct cache_usage usage(const struct store *store)
{
    return cache_usage(embedded_of(store)->cache);
}

static bool is_removed(const struct store *store, const struct item *item)
{
    return cache_is_removed(embedded_of(store)->cache, item->reference);
}

// What lapsed meanwhile goes before any client comes, so that its jobs are ready and in order.
static enum load_status load_journal(struct embedded *embedded)
{
    enum load_status status = journal_load(embedded->journal);
    size_t expired = 0;
    for (uint64_t now = clock_now_ms();
         status == LOAD_DONE && cache_expire(embedded->cache, now, &expired);)
        status = embedded->is_cancelled() ? LOAD_CANCELLED : LOAD_DONE;
    return status;
}

static enum load_status load(struct store *store)
{
    struct embedded *embedded = embedded_of(store);
    enum load_status status = LOAD_DONE;
    if (embedded->journal) {
        // A start counts as a subscriber, so that those expiries are kept for any that come back.
        struct filter all = {.causes = 1U << CACHE_EXPIRED, .wants_values = true};
        struct subscription start;
        if (!history_subscribe(embedded->history, &start, &all, NULL)) {
            log_write(LOG_ERROR, "cannot load the journal: out of memory");
            return LOAD_FAILED;
        }
        status = load_journal(embedded);
        history_unsubscribe(embedded->history, &start);
    }
    if (status == LOAD_DONE) {
        monitor_set_running(&embedded->ttl.monitor, true);
        monitor_set_running(&embedded->capacity.monitor, true);
        store->is_loaded = true;
    }
    return status;
}

static void begin_stop(struct store *store)
{
    if (embedded_of(store)->journal)
        journal_begin_stop(embedded_of(store)->journal);
}

// The threads wake each other and the workers, so all are stopped before any is destroyed.
static void stop(struct store *store)
{
    struct embedded *embedded = embedded_of(store);
    struct background *threads[] = {embedded->capacity.monitor.thread, embedded->ttl.monitor.thread,
                                    embedded->janitor.thread};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        if (threads[i])
            background_stop(threads[i]);
    if (embedded->journal)
        journal_close(embedded->journal);
    embedded->journal = NULL;
}

// The cache is left to the kernel, which frees millions of entries far sooner than this could.
static void destroy(struct store *store)
{
    struct embedded *embedded = embedded_of(store);
    monitor_destroy(&embedded->capacity.monitor);
    monitor_destroy(&embedded->ttl.monitor);
    if (embedded->history)
        history_destroy(embedded->history);
    janitor_destroy(&embedded->janitor);
}

static const struct store_type embedded_type = {
    embedded_step, embedded_end, prefetch,   flush, usage,
    is_removed,    load,         begin_stop, stop,  destroy,
};

static bool assemble(struct embedded *embedded, const struct config *config,
                     const struct cache_options *limits)
{
    struct cache *cache = embedded->cache = cache_create(limits);
    return cache && janitor_start(&embedded->janitor, cache) &&
           (embedded->history = history_create(cache, config->event_buffer)) &&
           ttl_monitor_init(&embedded->ttl, cache) &&
           capacity_monitor_init(&embedded->capacity, cache, limits, config->clear_factor);
}

struct store *embedded_open(const struct config *config, bool (*is_cancelled)(void))
{
    static struct embedded embedded; // there is one set of extents, and so one janitor
    embedded = (struct embedded){.store.type = &embedded_type, .is_cancelled = is_cancelled};
    random_fill(&embedded.epoch, sizeof embedded.epoch);
    event_ids_init(&embedded.event_ids);
    struct journal_options options = {
        config->data_dir,
        {config->max_memory, config->max_entries, (enum cache_policy)config->policy,
         config->threads},
        is_cancelled,
    };
    if (!assemble(&embedded, config, &options.limits))
        log_write(LOG_ERROR, "cannot set up the cache: %s", strerror(errno));
    else if (!config->data_dir || (embedded.journal = journal_open(embedded.cache, &options)))
        return &embedded.store;
    destroy(&embedded.store);
    return NULL;
}
