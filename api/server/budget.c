#include "api/server/budget.h"

#include <stdatomic.h>

// Even a tiny cache takes a few uploads at a time.
#define LIMIT_MIN (4 * MIB)
#define WANTED_FOR_MS 1000
// Leases and overhead last long, so they may fill only an eighth and a quarter. A request that
// finds other requests using no more than an eighth may go over the limit, so that the largest
// value and the largest batch always have room.
#define SMALL_PART 8
#define OVERHEAD_PART 4
// A worker that has no time to sleep lets this much go unpublished.
#define UNPUBLISHED_MAX (256 * KIB)

void budget_init(struct budget *budget, size_t max_memory, const struct server_handler *handler)
{
    *budget = (struct budget){.limit = MAX(max_memory / 4, LIMIT_MIN), .handler = handler};
    waitlist_init(&budget->waiters);
}

static struct server_burden burden_of(const struct budget *budget)
{
    return budget->handler->burden(budget->handler->context);
}

size_t budget_used(const struct budget *budget)
{
    struct server_burden burden = burden_of(budget);
    return budget->large_bytes + budget->small_bytes + budget->overhead_bytes +
           burden.removed_bytes + burden.lease_bytes;
}

bool budget_may_lease(const struct budget *budget)
{
    return burden_of(budget).lease_bytes < budget->limit / SMALL_PART;
}

static size_t large_part(size_t bytes)
{
    return bytes > BUDGET_SMALL_SHARE ? bytes : 0;
}

// The caller sees to the count of large shares.
static void record(struct budget_account *account, struct share *share, size_t bytes)
{
    account->small_bytes += (bytes - large_part(bytes)) - (share->bytes - large_part(share->bytes));
    share->bytes = bytes;
}

void budget_set(struct budget_account *account, struct share *share, size_t bytes)
{
    struct budget *budget = account->budget;
    size_t before = large_part(share->bytes), after = large_part(bytes);
    record(account, share, bytes);
    if (after == before)
        return;
    budget->large_bytes += after - before;
    if (after > before)
        return;
    if (budget->overdrawn_by == share)
        budget->overdrawn_by = NULL;
    waitlist_wake_all(&budget->waiters);
}

// Requests that hold a part and need more, such as chunked uploads, could all wait for each other.
// So one of them at a time may go over the limit.
static bool may_overdraw(struct budget *budget, struct share *share, size_t others)
{
    struct share *holder = NULL;
    return large_part(share->bytes) && others <= budget->limit &&
           (atomic_compare_exchange_strong(&budget->overdrawn_by, &holder, share) ||
            holder == share);
}

bool budget_try(struct budget_account *account, struct share *share, size_t bytes, uint64_t now)
{
    struct budget *budget = account->budget;
    size_t own = large_part(share->bytes);
    if (large_part(bytes) <= own) {
        budget_set(account, share, bytes);
        return true;
    }
    struct server_burden burden = burden_of(budget);
    size_t large = budget->large_bytes, lasting = burden.lease_bytes + budget->overhead_bytes;
    do {
        size_t others = large - own + budget->small_bytes + burden.removed_bytes;
        if (others + lasting + bytes > budget->limit && others > budget->limit / SMALL_PART &&
            !may_overdraw(budget, share, others)) {
            budget->wanted_until = now + WANTED_FOR_MS;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&budget->large_bytes, &large, large - own + bytes));
    record(account, share, bytes);
    return true;
}

void budget_publish(struct budget_account *account, bool will_sleep)
{
    size_t bytes = account->small_bytes, published = account->published_bytes;
    if (bytes >= published && bytes - published <= (will_sleep ? 0 : UNPUBLISHED_MAX))
        return;
    account->budget->small_bytes += bytes - published;
    account->published_bytes = bytes;
}

void budget_set_overhead(struct budget *budget, size_t *charged, size_t bytes)
{
    if (bytes != *charged)
        budget->overhead_bytes += bytes - *charged;
    *charged = bytes;
}

bool budget_has_room_for_overhead(const struct budget *budget)
{
    return budget->overhead_bytes < budget->limit / OVERHEAD_PART;
}

bool budget_is_short(const struct budget *budget, uint64_t now)
{
    return now < budget->wanted_until || budget_used(budget) > budget->limit;
}

bool budget_has_many_small_shares(const struct budget *budget)
{
    return budget->small_bytes > budget->limit / SMALL_PART;
}

// Nothing admits a removal, so removed values alone can pass the limit. That does no harm until new
// entries take their room in the cache, which fast writers do long before a reader is found slow.
bool budget_is_overrun(const struct budget *budget)
{
    struct server_burden burden = burden_of(budget);
    return burden.removed_bytes > budget->limit + burden.unused_bytes + MIB;
}
