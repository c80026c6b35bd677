#include "service/base/extent.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "service/base/check.h"
#include "service/base/clock.h"
#include "service/base/list.h"
#include "service/base/macros.h"

#define LANES 48
// Slots are mapped many at a time and never unmapped, since the kernel limits how many separate
// mappings a process may have.
#define REGION_SLOTS 256
#define REGION_BYTES_MAX (64 * MIB)
#define SPARE_MS 500
// The kernel takes or gives this much in a fraction of a millisecond.
#define QUICK_BYTES (2 * MIB)

// Lives in the first bytes of a spare extent.
struct spare {
    struct extent extent;
    struct link by_age, in_lane;
    uint64_t since;
};

// The slots of one capacity that are not in use.
struct lane {
    struct link spares; // the newest last
    char **empty;       // those with no page; it has room for every slot
    size_t empty_count, slot_count;
};

static struct {
    size_t ceiling;
    void (*wake)(void *context);
    void *context;

    pthread_mutex_t lock; // covers the rest; the totals may also be read without it
    struct lane lanes[LANES];
    struct link spares;
    size_t owed; // spare bytes that must go now, because fresh ones passed the ceiling
    bool release_is_asleep;
    _Atomic size_t used, spare;
} pool = {
    .ceiling = SIZE_MAX,
    .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    .spares = {&pool.spares, &pool.spares},
    .release_is_asleep = true,
};

size_t extent_round(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) & ~(page - 1);
}

static struct lane *lane_of(size_t capacity)
{
    return &pool.lanes[__builtin_ctzll(capacity)];
}

static void wake_release(void)
{
    if (pool.wake)
        pool.wake(pool.context);
}

static void drop_pages(char *data, size_t size)
{
    ASAN_UNPOISON_MEMORY_REGION(data, size);
    for (size_t done = 0; done < size; done += QUICK_BYTES)
        madvise(data + done, MIN(size - done, QUICK_BYTES), MADV_DONTNEED);
}

static struct spare *oldest_spare(void)
{
    return list_is_empty(&pool.spares) ? NULL
                                       : CONTAINER_OF(pool.spares.next, struct spare, by_age);
}

static struct extent take_spare(struct spare *spare)
{
    list_remove(&spare->by_age);
    list_remove(&spare->in_lane);
    pool.spare -= spare->extent.size;
    pool.owed = MIN(pool.owed, pool.spare);
    return spare->extent;
}

// The caller holds the lock, which this lets go of for a while.
static void release(struct spare *spare)
{
    pool.owed -= MIN(pool.owed, spare->extent.size);
    struct extent extent = take_spare(spare);
    pthread_mutex_unlock(&pool.lock);
    drop_pages(extent.data, extent.size);
    pthread_mutex_lock(&pool.lock);
    struct lane *lane = lane_of(extent.capacity);
    lane->empty[lane->empty_count++] = extent.data;
}

static void make_way_for(size_t fresh_bytes)
{
    if (!pool.spare || pool.used + pool.spare <= pool.ceiling)
        return;
    pthread_mutex_lock(&pool.lock);
    pool.owed = MIN(pool.owed + fresh_bytes, pool.spare);
    for (size_t paid = 0; pool.owed && paid + oldest_spare()->extent.size <= QUICK_BYTES;) {
        paid += oldest_spare()->extent.size;
        release(oldest_spare());
    }
    bool is_paid = pool.owed == 0;
    pthread_mutex_unlock(&pool.lock);
    if (!is_paid)
        wake_release();
}

void extent_resize(struct extent *extent, size_t size)
{
    size_t before = extent->size;
    size = extent_round(size);
    CHECK(size <= extent->capacity);
    if (size == before)
        return;
    extent->size = size;
    pool.used += size - before; // wraps round to a subtraction when it shrinks
    if (size < before) {
        drop_pages(extent->data + size, before - size);
        return;
    }
    make_way_for(size - before);
#ifdef MADV_POPULATE_WRITE
    // One call costs a third of a fault for each page.
    if (size - before <= QUICK_BYTES)
        madvise(extent->data + before, size - before, MADV_POPULATE_WRITE);
#endif
}

static bool add_region(struct lane *lane, size_t capacity)
{
    size_t slots = MAX(MIN(REGION_SLOTS, REGION_BYTES_MAX / capacity), 1);
    char **empty = reallocarray(lane->empty, lane->slot_count + slots, sizeof *empty);
    if (!empty)
        return false;
    lane->empty = empty;
    char *region = mmap(NULL, slots * capacity, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED)
        return false;
    madvise(region, slots * capacity, MADV_NOHUGEPAGE); // a huge page would fill the unused parts
    if (!lane->slot_count)
        list_init(&lane->spares);
    lane->slot_count += slots;
    while (slots--)
        empty[lane->empty_count++] = region + slots * capacity;
    return true;
}

// The newest, unless cutting it down to `size` would be slow.
static struct spare *fitting_spare(struct lane *lane, size_t size)
{
    if (!lane->slot_count || list_is_empty(&lane->spares))
        return NULL;
    struct spare *newest = CONTAINER_OF(lane->spares.previous, struct spare, in_lane);
    return newest->extent.size <= size + QUICK_BYTES ? newest : NULL;
}

bool extent_get(struct extent *extent, size_t size, size_t capacity)
{
    *extent = (struct extent){0};
    capacity = MAX(capacity, size);
    if (capacity > (size_t)1 << (LANES - 1))
        return false;
    capacity = (size_t)2 << (63 - __builtin_clzll(extent_round(MAX(capacity, 1)) - 1));
    struct lane *lane = lane_of(capacity);
    pthread_mutex_lock(&pool.lock);
    struct spare *spare = fitting_spare(lane, size);
    if (spare) {
        *extent = take_spare(spare);
        pool.used += extent->size;
    } else if (lane->empty_count || add_region(lane, capacity)) {
        *extent = (struct extent){lane->empty[--lane->empty_count], 0, capacity};
    }
    pthread_mutex_unlock(&pool.lock);
    if (!extent->data)
        return false;
    ASAN_UNPOISON_MEMORY_REGION(extent->data, extent->size);
    extent_resize(extent, MAX(extent->size, MAX(size, sizeof *spare)));
    return true;
}

void extent_put(struct extent *extent)
{
    struct extent whole = *extent; // which may lie in its own pages
    if (!whole.data)
        return;
    *extent = (struct extent){0};
    struct spare *spare = (struct spare *)whole.data;
    ASAN_POISON_MEMORY_REGION(whole.data, whole.size);
    ASAN_UNPOISON_MEMORY_REGION(spare, sizeof *spare);
    *spare = (struct spare){.extent = whole, .since = clock_now_ms()};
    list_init(&spare->by_age);
    list_init(&spare->in_lane);

    pthread_mutex_lock(&pool.lock);
    list_move_to_end(&pool.spares, &spare->by_age);
    list_move_to_end(&lane_of(whole.capacity)->spares, &spare->in_lane);
    pool.used -= whole.size;
    pool.spare += whole.size;
    bool wakes = pool.release_is_asleep;
    pool.release_is_asleep = false;
    pthread_mutex_unlock(&pool.lock);
    if (wakes)
        wake_release();
}

struct extent_usage extents_usage(void)
{
    return (struct extent_usage){pool.used, pool.spare};
}

void extents_configure(size_t ceiling, void (*wake)(void *context), void *context)
{
    pool.ceiling = ceiling;
    pool.wake = wake;
    pool.context = context;
}

uint64_t extents_release(void)
{
    uint64_t now = clock_now_ms();
    pthread_mutex_lock(&pool.lock);
    struct spare *oldest = oldest_spare();
    // Waiting for half as long again lets one wake-up serve all that have come due by then.
    uint64_t due = oldest ? oldest->since + SPARE_MS * 3 / 2 : CLOCK_NEVER;
    pool.release_is_asleep = !oldest;
    if (oldest && (pool.owed || oldest->since + SPARE_MS <= now)) {
        release(oldest);
        due = now;
    }
    pthread_mutex_unlock(&pool.lock);
    return due;
}
