// Timers through kill -9, in a cache that other traffic keeps full, with workers that die. Of each
// three kills, one comes at random, one in a compaction, and one with no worker attached.
//
//     timers [TIMERS KILLS [SEED]]
#include "tests/soak/timers.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/soak/figure.h"

static struct timer_soak soak = {.seed = 1};
static int timer_count = 2000, kill_count = 6;

struct client {
    void (*loop)(struct timer_soak *soak, unsigned seed);
    unsigned seed;
    pthread_t thread;
};

static void *run_client(void *argument)
{
    const struct client *client = argument;
    client->loop(&soak, client->seed);
    http_disconnect();
    scratch_clear();
    return NULL;
}

static bool is_compacting(const struct server *server)
{
    return cJSON_IsTrue(json_at(reply_json(GET(server, "/stats")), "journal.compacting"));
}

static struct server *start(const char *directory)
{
    return server_start("--listen", text("unix:%s/socket", directory), "--data-dir",
                        text("%s/data", directory), "--max-memory", "8m", "--threads", "2");
}

// Returns the server that is left running.
static struct server *kill_again_and_again(struct server *server, const char *directory)
{
    int in_compactions = 0, unattended = 0, while_full = 0;
    for (int round = 1; round <= kill_count; round++) {
        soak.has_workers = round % 3 != 0;
        WAIT_UNTIL(soak.has_workers || soak.busy_workers == 0);
        // It is killed while timers are still being set.
        int share = timer_count / kill_count, due = round * share - rand_r(&soak.seed) % share;
        soak.allowance = round < kill_count ? (round + 1) * share : timer_count;
        WAIT_UNTIL(soak.set_count >= due && stats_number(server, "evictions.capacity") > 0);
        sleep_ms(rand_r(&soak.seed) % 50);
        while_full += stats_number(server, "bytes") > stats_number(server, "max_memory") * 9 / 10;
        bool was_compacting;
        WAIT_UNTIL((was_compacting = is_compacting(server)) || round % 3 != 2);
        server_kill(server);
        WAIT_UNTIL(soak.busy_setters == 0);
        in_compactions += was_compacting;
        unattended += !soak.has_workers;
        server = start(directory);
    }
    figure_note("kills", kill_count);
    figure_at_least("  in a compaction", in_compactions, floor(kill_count / 3.0));
    figure_at_least("  with no worker attached", unattended, floor(kill_count / 3.0));
    figure_exactly("  with the cache full", while_full, kill_count);
    return server;
}

static int compare_deliveries(const void *first, const void *second)
{
    const struct delivery *a = first, *b = second;
    return a->timer != b->timer ? a->timer - b->timer : a->attempt - b->attempt;
}

static void judge_deliveries(bool *is_delivered)
{
    int early = 0, misdated = 0, after_cancel = 0, after_ack = 0, within_lease = 0, new_ids = 0;
    qsort(soak.deliveries, (size_t)soak.delivery_count, sizeof *soak.deliveries,
          compare_deliveries);
    for (int i = 0; i < soak.delivery_count; i++) {
        const struct delivery *this = &soak.deliveries[i];
        const struct timer_story *story = &soak.stories[this->timer];
        early += this->received_at < (double)MAX(story->earliest, this->deadline);
        misdated += this->deadline < story->earliest || this->deadline > story->latest;
        after_cancel += story->fate == TIMER_CANCELLED;
        after_ack += story->acknowledged_attempt && this->attempt > story->acknowledged_attempt;
        if (is_delivered[this->timer]) {
            const struct delivery *last = this - 1;
            double leased_from = MAX(last->asked_at, (double)last->deadline);
            within_lease +=
                this->attempt == last->attempt || this->received_at < leased_from + LEASE_MS;
            new_ids += this->id != last->id;
        }
        is_delivered[this->timer] = true;
    }
    figure_note("deliveries", soak.delivery_count);
    figure_exactly("  early", early, 0);
    figure_exactly("  with a deadline that was never set", misdated, 0);
    figure_exactly("  of a timer whose cancel was answered", after_cancel, 0);
    figure_exactly("  after an acknowledgement was answered", after_ack, 0);
    figure_exactly("  within the lease of the one before", within_lease, 0);
    figure_exactly("  under another id than the one before", new_ids, 0);
}

static void judge_timers(const bool *is_delivered)
{
    int postponed = 0, cancelled = 0, in_doubt = 0, lost = 0;
    for (int i = 0; i < soak.story_count; i++) {
        const struct timer_story *story = &soak.stories[i];
        postponed += story->was_postponed;
        cancelled += story->fate == TIMER_CANCELLED;
        in_doubt += story->fate == TIMER_IN_DOUBT;
        lost += story->fate == TIMER_SET && !is_delivered[i];
    }
    figure_at_least("timers", soak.set_count, timer_count);
    figure_at_least("  postponed", postponed, 1);
    figure_at_least("  cancelled", cancelled, 1);
    figure_at_most("  whose set or cancel a kill cut off", in_doubt, SETTERS * kill_count);
    figure_exactly("  never delivered", lost, 0);
    figure_at_least("workers that died", soak.worker_deaths, 1);
    figure_exactly("replies that the API does not allow", soak.odd_replies, 0);
}

static void every_timer_that_is_not_cancelled_is_delivered_in_its_time(void **state UNUSED)
{
    const char *directory = scratch_directory();
    struct server *server = start(directory);
    size_t story_room = (size_t)timer_count + SETTERS * ((size_t)kill_count + 1);
    soak.address = *server;
    soak.stories = scratch_alloc(2 * story_room * sizeof *soak.stories);
    soak.delivery_room = 4 * timer_count;
    soak.deliveries = scratch_alloc((size_t)soak.delivery_room * sizeof *soak.deliveries);
    static struct client clients[1 + SETTERS + WORKERS];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i].loop = i == 0 ? timers_fill_cache : i <= SETTERS ? timers_set : timers_work;
        clients[i].seed = (unsigned)rand_r(&soak.seed);
        assert_int_equal(pthread_create(&clients[i].thread, NULL, run_client, &clients[i]), 0);
    }

    server = kill_again_and_again(server, directory);
    soak.has_workers = true;
    WAIT_UNTIL(soak.set_count >= timer_count);
    soak.is_calm = true;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        if (clients[i].loop == timers_work && !soak.is_over) {
            WAIT_UNTIL(stats_number(server, "queues.count") == 0);
            soak.is_over = true;
        }
        pthread_join(clients[i].thread, NULL);
    }

    assert_in_range(soak.delivery_count, 1, soak.delivery_room);
    bool *is_delivered = scratch_alloc((size_t)soak.story_count);
    judge_deliveries(is_delivered);
    judge_timers(is_delivered);
    assert_int_equal(stats_number(server, "pinned.bytes"), 0);
    assert_int_equal(figure_misses(), 0);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        timer_count = (int)strtol(argv[1], NULL, 10);
        kill_count = (int)strtol(argv[2], NULL, 10);
    }
    if (argc > 3)
        soak.seed = (unsigned)strtoul(argv[3], NULL, 10);
    const struct CMUnitTest tests[] = {
        TEST(every_timer_that_is_not_cancelled_is_delivered_in_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
