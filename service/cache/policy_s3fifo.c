// S3-FIFO (Yang et al., SOSP 2023). A new key waits in a small queue, and reaches the main one only
// if it is used there or comes back soon after its eviction. So a scan flushes only the small
// queue.
#include "service/cache/order.h"

enum {
    SMALL,
    MAIN,
};

#define SMALL_SHARE 10 // a tenth
#define FREQUENCY_MAX 3
#define REQUEUES_PER_CALL 128 // bounds the time under the lock
#define WAYS 8

// The keys lately evicted from the small queue, as fingerprints in a set-associative table. A ghost
// counts until as many others have followed it as the main queue holds.
struct ghosts {
    uint32_t set_count, last_number;
    struct ghost {
        uint32_t fingerprint, number; // both 0 when unused
    } sets[][WAYS];
};

static uint32_t fingerprint_of(uint64_t hash)
{
    return (uint32_t)hash | 1;
}

static struct ghost *set_of(struct ghosts *ghosts, uint64_t hash)
{
    return ghosts->sets[((hash >> 40) * ghosts->set_count) >> 24];
}

// Two places for each entry keep the sets from overflowing. When the shard's size has moved far
// from that, the ghosts are forgotten. NULL without memory, which only costs some hits.
static struct ghosts *fitting_ghosts(struct order *order)
{
    struct ghosts *ghosts = (struct ghosts *)order->policy_state.data;
    uint32_t wanted = 2 * order_length(order) / WAYS + 1;
    if (ghosts && 3 * ghosts->set_count >= 2 * wanted && 2 * ghosts->set_count <= 3 * wanted)
        return ghosts;
    size_t size = sizeof *ghosts + wanted * sizeof ghosts->sets[0];
    extent_put(&order->policy_state);
    if (!extent_get(&order->policy_state, 1, size))
        return NULL;
    extent_resize(&order->policy_state, 0); // the pages that come back are zeroes
    extent_resize(&order->policy_state, size);
    ghosts = (struct ghosts *)order->policy_state.data;
    ghosts->set_count = wanted;
    return ghosts;
}

static void remember(struct order *order, uint64_t hash)
{
    struct ghosts *ghosts = fitting_ghosts(order);
    if (!ghosts)
        return;
    struct ghost *set = set_of(ghosts, hash), *oldest = set;
    for (struct ghost *ghost = set; ghost < set + WAYS && oldest->fingerprint; ghost++)
        if (!ghost->fingerprint ||
            ghosts->last_number - ghost->number > ghosts->last_number - oldest->number)
            oldest = ghost;
    *oldest = (struct ghost){fingerprint_of(hash), ++ghosts->last_number};
}

static bool recall(struct order *order, uint64_t hash)
{
    struct ghosts *ghosts = (struct ghosts *)order->policy_state.data;
    if (!ghosts)
        return false;
    struct ghost *set = set_of(ghosts, hash);
    for (struct ghost *ghost = set; ghost < set + WAYS; ghost++) {
        if (ghost->fingerprint == fingerprint_of(hash)) {
            uint32_t age = ghosts->last_number - ghost->number;
            *ghost = (struct ghost){0};
            return age <= order_length(order) - order_length(order) / SMALL_SHARE;
        }
    }
    return false;
}

static void added(struct order *order, entry_id id, uint64_t hash)
{
    order_push(order, recall(order, hash) ? MAIN : SMALL, id);
}

static void used(struct order *order, entry_id id)
{
    struct entry *entry = order_entry(order, id);
    if (entry->frequency < FREQUENCY_MAX)
        entry->frequency++;
}

static const struct fifo *next_fifo(const struct order *order)
{
    bool small_is_full = order->fifos[SMALL].length * SMALL_SHARE >= order_length(order);
    return &order->fifos[small_is_full ? SMALL : MAIN];
}

static entry_id choose(struct order *order)
{
    for (int i = 0; i < REQUEUES_PER_CALL; i++) {
        entry_id id = next_fifo(order)->oldest;
        struct entry *entry = order_entry(order, id);
        if (entry->frequency == 0) {
            if (entry->fifo == SMALL)
                remember(order, table_hash_of(order->table, id));
            return id;
        }
        entry->frequency = entry->fifo == SMALL ? 0 : entry->frequency - 1;
        order_requeue(order, MAIN, id);
    }
    return 0;
}

const struct policy policy_s3fifo = {added, used, next_fifo, choose,
                                     .bytes_per_entry = 3 * sizeof(struct ghost)};
