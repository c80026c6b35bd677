#include "service/cache/slabs.h"

#include <sanitizer/asan_interface.h>
#include <stdatomic.h>

#include "service/base/check.h"

#define BLOCKS_MAX (1U << SLAB_BLOCK_BITS)
#define SLABS_MAX (1U << (32 - SLAB_BLOCK_BITS))
// An entry that is being sent cannot move, and so may keep this much from going back.
#define SLAB_BYTES_MAX MIB
#define GROWTH_MAX (16 * KIB)
#define SLABS_TRIED 8

#define FINE_STEP 8
#define FINE_MAX_BITS 10
#define FINE_CLASSES ((1U << FINE_MAX_BITS) / FINE_STEP)
#define DOUBLING_BITS 5 // 32 classes from one power of two to the next

// Lies at the start of its own extent.
struct slab {
    alignas(CACHE_LINE) struct extent extent;
    struct link link;
    struct link *list; // that it was last filed in, or NULL
    uint32_t number;
    uint16_t used;
    uint16_t resident; // the blocks that its pages reach
    uint64_t taken[BLOCKS_MAX / 64];
};

unsigned slabs_class_for(size_t block_size)
{
    size_t last_byte = block_size - 1;
    if (last_byte >> FINE_MAX_BITS == 0)
        return (unsigned)(last_byte / FINE_STEP);
    unsigned doublings = 63 - (unsigned)__builtin_clzll(last_byte) - FINE_MAX_BITS;
    unsigned step = (unsigned)(last_byte >> (FINE_MAX_BITS + doublings - DOUBLING_BITS));
    unsigned size_class = FINE_CLASSES + ((doublings - 1) << DOUBLING_BITS) + step;
    CHECK(size_class < SLAB_CLASSES);
    return size_class;
}

static size_t block_size_of(unsigned size_class)
{
    if (size_class < FINE_CLASSES)
        return (size_class + 1) * (size_t)FINE_STEP;
    unsigned coarse = size_class - FINE_CLASSES, steps = 1U << DOUBLING_BITS;
    return (size_t)(steps + coarse % steps + 1) << (FINE_MAX_BITS - DOUBLING_BITS + coarse / steps);
}

static size_t bytes_for(const struct size_class *class, size_t blocks)
{
    return extent_round(sizeof(struct slab) + blocks * class->block_size);
}

static size_t blocks_in(const struct size_class *class, size_t bytes)
{
    return MIN((bytes - sizeof(struct slab)) / class->block_size, BLOCKS_MAX);
}

static void init_class(struct size_class *class, size_t block_size)
{
    *class = (struct size_class){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                 .block_size = (uint32_t)block_size};
    size_t bytes = extent_round(MIN(BLOCKS_MAX * block_size, SLAB_BYTES_MAX));
    class->blocks_per_slab = (uint32_t)blocks_in(class, bytes);
    class->block_cost =
        (uint32_t)howmany(bytes_for(class, class->blocks_per_slab), class->blocks_per_slab);
    for (unsigned grade = 0; grade < SLAB_GRADES; grade++)
        list_init(&class->with_holes[grade]);
    list_init(&class->able_to_grow);
}

bool slabs_init(struct slabs *slabs)
{
    // Slab 0 is never used, so that no entry is number 0.
    *slabs = (struct slabs){
        .alarm_at = SIZE_MAX, .numbering = PTHREAD_MUTEX_INITIALIZER, .number_count = 1};
    for (unsigned i = 0; i < SLAB_CLASSES; i++)
        init_class(&slabs->classes[i], block_size_of(i));
    if (!extent_get(&slabs->directory, 1, SLABS_MAX * sizeof *slabs->places))
        return false;
    slabs->places = (struct slab_place *)slabs->directory.data;
    return true;
}

void slabs_destroy(struct slabs *slabs)
{
    extent_put(&slabs->directory);
}

// ---- One slab. The caller holds its class's lock.

static struct slab *slab_of(const struct slabs *slabs, entry_id id)
{
    return (struct slab *)slabs->places[id >> SLAB_BLOCK_BITS].blocks - 1;
}

static struct slab *slab_at(const struct link *link)
{
    return CONTAINER_OF(link, struct slab, link);
}

static char *block_at(const struct size_class *class, struct slab *slab, size_t index)
{
    return (char *)(slab + 1) + index * class->block_size;
}

static unsigned lowest_free(const struct slab *slab)
{
    unsigned word = 0;
    while (slab->taken[word] == UINT64_MAX)
        word++;
    return word * 64 + (unsigned)__builtin_ctzll(~slab->taken[word]);
}

static bool is_taken(const struct slab *slab, unsigned index)
{
    return slab->taken[index / 64] >> index % 64 & 1;
}

// One more than the last block that is taken.
static unsigned top_of(const struct slab *slab)
{
    unsigned word = COUNT_OF(slab->taken) - 1;
    while (slab->taken[word] == 0)
        word--;
    return word * 64 + 64 - (unsigned)__builtin_clzll(slab->taken[word]);
}

static void file_in(struct slab *slab, struct link *list)
{
    if (list && list != slab->list)
        list_move_to_end(list, &slab->link);
    else if (!list)
        list_remove(&slab->link);
    slab->list = list;
}

static void refile(struct size_class *class, struct slab *slab)
{
    if (slab->used < slab->resident)
        file_in(slab, &class->with_holes[slab->used * SLAB_GRADES / class->blocks_per_slab]);
    else
        file_in(slab, slab->used < class->blocks_per_slab ? &class->able_to_grow : NULL);
}

static void note_size(struct size_class *class, struct slab *slab)
{
    unsigned before = slab->resident;
    slab->resident = (uint16_t)MIN(blocks_in(class, slab->extent.size), class->blocks_per_slab);
    class->holes += (size_t)slab->resident - before;
    if (slab->resident > before)
        ASAN_POISON_MEMORY_REGION(block_at(class, slab, before),
                                  (size_t)(slab->resident - before) * class->block_size);
    refile(class, slab);
}

static void grow(struct size_class *class, struct slab *slab)
{
    size_t step = MIN(slab->extent.size / 2, GROWTH_MAX);
    size_t size = MAX(bytes_for(class, slab->resident + 1U), slab->extent.size + step);
    extent_resize(&slab->extent, MIN(size, bytes_for(class, class->blocks_per_slab)));
    note_size(class, slab);
}

// Returns how many bytes went back.
static size_t trim(struct size_class *class, struct slab *slab)
{
    size_t before = slab->extent.size;
    extent_resize(&slab->extent, bytes_for(class, top_of(slab)));
    note_size(class, slab);
    return before - slab->extent.size;
}

static uint32_t take_number(struct slabs *slabs)
{
    pthread_mutex_lock(&slabs->numbering);
    uint32_t number = slabs->first_free;
    if (number) {
        slabs->first_free = slabs->places[number].next_free;
    } else if (slabs->number_count < SLABS_MAX) {
        number = slabs->number_count++;
        extent_resize(&slabs->directory, slabs->number_count * sizeof *slabs->places);
    }
    pthread_mutex_unlock(&slabs->numbering);
    return number;
}

static struct slab *create_slab(struct slabs *slabs, struct size_class *class)
{
    struct extent extent;
    size_t most = bytes_for(class, class->blocks_per_slab);
    uint32_t number = extent_get(&extent, bytes_for(class, 1), most) ? take_number(slabs) : 0;
    if (!number) {
        extent_put(&extent);
        return NULL;
    }
    extent_resize(&extent, MIN(extent.size, most));
    struct slab *slab = (struct slab *)extent.data;
    *slab = (struct slab){.extent = extent, .number = number};
    list_init(&slab->link);
    slabs->places[number] = (struct slab_place){
        block_at(class, slab, 0), class->block_size, {(uint32_t)(class - slabs->classes)}};
    note_size(class, slab);
    return slab;
}

static void destroy_slab(struct slabs *slabs, struct size_class *class, struct slab *slab)
{
    class->holes -= slab->resident;
    list_remove(&slab->link);
    pthread_mutex_lock(&slabs->numbering);
    slabs->places[slab->number].next_free = slabs->first_free;
    slabs->first_free = slab->number;
    pthread_mutex_unlock(&slabs->numbering);
    extent_put(&slab->extent);
}

static entry_id take_from(struct size_class *class, struct slab *slab)
{
    unsigned index = lowest_free(slab);
    slab->taken[index / 64] |= (uint64_t)1 << index % 64;
    slab->used++;
    class->holes--;
    refile(class, slab);
    struct entry *entry = (struct entry *)block_at(class, slab, index);
    ASAN_UNPOISON_MEMORY_REGION(entry, class->block_size);
    atomic_store_explicit(&entry->holders, 1, memory_order_relaxed);
    return slab->number << SLAB_BLOCK_BITS | index;
}

// ---- Classes

static struct size_class *lock_class(struct slabs *slabs, unsigned size_class)
{
    pthread_mutex_lock(&slabs->classes[size_class].lock);
    return &slabs->classes[size_class];
}

// The total is shared by all threads, so it hears only of changes that could free a page.
static void unlock_class(struct slabs *slabs, struct size_class *class)
{
    size_t now = class->holes * class->block_size, before = class->published_hole_bytes;
    bool has_grown = now >= before + 4 * KIB;
    if (has_grown || before >= now + 4 * KIB || (before && !now)) {
        class->published_hole_bytes = now;
        slabs->hole_bytes += now - before;
    }
    pthread_mutex_unlock(&class->lock);
    if (has_grown && slabs->hole_bytes > slabs->alarm_at &&
        atomic_exchange(&slabs->alarm_at, SIZE_MAX) != SIZE_MAX)
        slabs->alarm(slabs->context);
}

static struct slab *fullest_with_holes(const struct size_class *class, const struct slab *except)
{
    for (unsigned grade = SLAB_GRADES; class->holes && grade-- > 0;)
        LIST_EACH (link, &class->with_holes[grade])
            if (slab_at(link) != except)
                return slab_at(link);
    return NULL;
}

// There is one.
static struct slab *emptiest_with_holes(const struct size_class *class)
{
    const struct link *list = class->with_holes;
    while (list_is_empty(list))
        list++;
    return slab_at(list->previous);
}

entry_id slabs_take(struct slabs *slabs, unsigned size_class)
{
    struct size_class *class = lock_class(slabs, size_class);
    struct slab *slab = fullest_with_holes(class, NULL);
    if (!slab && !list_is_empty(&class->able_to_grow))
        grow(class, slab = slab_at(class->able_to_grow.next));
    else if (!slab)
        slab = create_slab(slabs, class);
    entry_id id = slab ? take_from(class, slab) : 0;
    unlock_class(slabs, class);
    return id;
}

void slabs_free(struct slabs *slabs, entry_id id)
{
    struct size_class *class = lock_class(slabs, slabs_class_of(slabs, id));
    struct slab *slab = slab_of(slabs, id);
    unsigned index = id % BLOCKS_MAX;
    CHECK(is_taken(slab, index));
    ASAN_POISON_MEMORY_REGION(block_at(class, slab, index), class->block_size);
    slab->taken[index / 64] &= ~((uint64_t)1 << index % 64);
    class->holes++;
    if (--slab->used)
        refile(class, slab);
    else
        destroy_slab(slabs, class, slab);
    unlock_class(slabs, class);
}

// ---- Packing

// Only an entry that a table holds, and nobody else, can move.
static bool take_reference_if_idle(struct entry *entry)
{
    uint32_t holders = entry->holders;
    unsigned owner = holders >> ENTRY_OWNER_SHIFT;
    return owner != OWNER_NONE && owner != OWNER_REMOVED && (holders & ENTRY_COUNT_MASK) == 1 &&
           atomic_compare_exchange_strong(&entry->holders, &holders, holders + 1);
}

// From the top down, since only the pages above the last entry can go back.
static size_t choose_from(struct size_class *class, struct slab *slab, entry_id *ids, size_t most)
{
    size_t count = 0, holes_elsewhere = class->holes - (slab->resident - slab->used);
    unsigned stays = slab->used - (unsigned)MIN(holes_elsewhere, slab->used);
    for (unsigned index = top_of(slab); index-- > stays && count < most;) {
        if (!is_taken(slab, index))
            continue;
        if (!take_reference_if_idle((struct entry *)block_at(class, slab, index)))
            break;
        ids[count++] = slab->number << SLAB_BLOCK_BITS | index;
    }
    return count;
}

// Its holes cannot go back for now, so it waits behind the others.
static void set_aside(struct size_class *class, struct slab *slab)
{
    list_remove(&slab->link);
    slab->list = &class->with_holes[SLAB_GRADES - 1];
    list_move_to_end(slab->list->next, &slab->link);
}

static bool choose_in_class(struct size_class *class, entry_id *ids, size_t most, size_t *count,
                            size_t *returned)
{
    for (int tries = 0; tries < SLABS_TRIED && class->holes; tries++) {
        struct slab *slab = emptiest_with_holes(class);
        *count = choose_from(class, slab, ids, most);
        size_t trimmed = *count ? 0 : trim(class, slab);
        *returned += trimmed;
        if (*count || trimmed)
            return true;
        set_aside(class, slab);
    }
    return false;
}

bool slabs_choose_moves(struct slabs *slabs, entry_id *ids, size_t most, size_t *count,
                        size_t *returned)
{
    *count = 0;
    // Packing a class that has few holes costs more in page faults than it gains.
    size_t worthwhile = MAX(slabs->hole_bytes / SLAB_CLASSES, 2 * extent_round(1));
    unsigned first = slabs->class_to_pack;
    for (unsigned i = 0; i < SLAB_CLASSES; i++) {
        unsigned size_class = (first + i) % SLAB_CLASSES;
        if (slabs->classes[size_class].published_hole_bytes < worthwhile)
            continue;
        struct size_class *class = lock_class(slabs, size_class);
        bool has_work = choose_in_class(class, ids, most, count, returned);
        unlock_class(slabs, class);
        if (has_work) {
            slabs->class_to_pack = size_class;
            return true;
        }
    }
    return false;
}

entry_id slabs_take_better(struct slabs *slabs, entry_id id)
{
    struct size_class *class = lock_class(slabs, slabs_class_of(slabs, id));
    struct slab *own = slab_of(slabs, id), *slab = fullest_with_holes(class, own);
    if (!slab && own->used < own->resident && lowest_free(own) < id % BLOCKS_MAX)
        slab = own;
    entry_id better = slab ? take_from(class, slab) : 0;
    unlock_class(slabs, class);
    return better;
}
