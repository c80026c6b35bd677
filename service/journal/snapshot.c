#include "service/journal/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/base/macros.h"
#include "service/journal/directory.h"
#include "service/journal/record.h"

#define BUFFER_BYTES (128 * KIB)
#define BATCH_ENTRIES 64

// Entries are only picked up under the shard's lock, and are written outside it.
struct batch {
    uint64_t newest_stamp;
    size_t count, bytes;
    struct cache_record stores[BATCH_ENTRIES];
};

static bool pick_up(void *context, struct entry *entry, const struct cache_expiry *expiry,
                    uint64_t ttl_ms)
{
    (void)ttl_ms; // one that has lapsed stays, since its event is still to come
    struct batch *batch = context;
    if (batch->count == BATCH_ENTRIES || batch->bytes >= BUFFER_BYTES)
        return false;
    if (entry->stamp <= batch->newest_stamp) {
        batch->stores[batch->count++] = (struct cache_record){
            .kind = CACHE_RECORD_STORE, .entry = entry_retain(entry), .expiry = *expiry};
        batch->bytes += entry->value_length;
    }
    return true;
}

static void add(struct snapshot *snapshot, const struct record *record)
{
    snapshot->size += record_size(record);
    if (!snapshot->file)
        return; // it is only being measured
    struct encoded encoded;
    record_encode(record, &encoded);
    for (const struct iovec *part = encoded.parts; part < encoded.parts + RECORD_PARTS; part++)
        fwrite(part->iov_base, 1, part->iov_len, snapshot->file);
}

static void add_batch(struct snapshot *snapshot)
{
    struct batch batch = {.newest_stamp = snapshot->newest_stamp};
    cache_walk(snapshot->cache, &snapshot->cursor, TEXT(""), pick_up, &batch);
    for (size_t i = 0; i < batch.count; i++) {
        struct record record = record_of(&batch.stores[i]);
        add(snapshot, &record);
        cache_release(snapshot->cache, (struct entry *)batch.stores[i].entry);
    }
}

uint64_t snapshot_measure(struct cache *cache)
{
    struct snapshot snapshot = {.cache = cache,
                                .newest_stamp = UINT64_MAX,
                                .cursor = CACHE_WALK_START,
                                .size = FILE_HEADER_SIZE + RECORD_SIZE_MIN};
    while (snapshot.cursor != CACHE_WALK_END)
        add_batch(&snapshot);
    return snapshot.size;
}

bool snapshot_begin(struct snapshot *snapshot)
{
    snapshot->cursor = CACHE_WALK_START;
    snapshot->size = FILE_HEADER_SIZE;
    snapshot->flushed = 0;
    snapshot->buffer = malloc(BUFFER_BYTES);
    int fd = snapshot->buffer ? directory_create_draft(snapshot->directory) : -1;
    if (fd < 0)
        return false;
    snapshot->file = fdopen(fd, "w");
    if (!snapshot->file) {
        close(fd);
        return false;
    }
    __fsetlocking(snapshot->file, FSETLOCKING_BYCALLER);
    setvbuf(snapshot->file, snapshot->buffer, _IOFBF, BUFFER_BYTES);
    fwrite((char[FILE_HEADER_SIZE]){0}, 1, FILE_HEADER_SIZE, snapshot->file);
    return true;
}

bool snapshot_step(struct snapshot *snapshot, size_t lump)
{
    uint64_t goal = snapshot->size + BUFFER_BYTES;
    while (snapshot->cursor != CACHE_WALK_END && snapshot->size < goal)
        add_batch(snapshot);
    if (ferror(snapshot->file))
        return false;
    sched_yield(); // to a worker that shares this core
    if (snapshot->size < snapshot->flushed + lump)
        return true;
    // Waits for the last lump and starts on this one, so that the disk works while the walk does.
    int fd = fileno(snapshot->file);
    unsigned how = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
    bool succeeded = sync_file_range(fd, 0, 0, how) == 0 || errno == ENOSYS;
    // The pages of what is on the disk serve again, in place of a second copy of the cache.
    if (succeeded && snapshot->flushed)
        posix_fadvise(fd, 0, (off_t)snapshot->flushed, POSIX_FADV_DONTNEED);
    snapshot->flushed = snapshot->size;
    return succeeded;
}

bool snapshot_publish(struct snapshot *snapshot)
{
    int fd = fileno(snapshot->file);
    add(snapshot, &(struct record){.kind = RECORD_END});
    return fflush(snapshot->file) == 0 && !ferror(snapshot->file) &&
           file_write_header(fd, snapshot->generation, snapshot->size) &&
           directory_publish_draft(snapshot->directory, fd,
                                   (struct file_id){FILE_SNAPSHOT, snapshot->generation});
}

void snapshot_close(struct snapshot *snapshot)
{
    if (snapshot->file)
        fclose(snapshot->file);
    free(snapshot->buffer);
    snapshot->file = NULL;
    snapshot->buffer = NULL;
    directory_discard_draft(snapshot->directory);
}
