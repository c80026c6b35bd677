#include "service/journal/source.h"

#include <sys/mman.h>
#include <unistd.h>

#include "service/journal/guard.h"

// How often pages that have been read are let go, since they count as resident.
#define STRIDE (512 * KIB)

static void read_header(void *context)
{
    struct source *source = context;
    struct reader *reader = &source->reader;
    source->status = reader_open(reader, reader->file, reader->checks_parts);
    if (source->status == READ_OK && reader->header.number != source->id.number) {
        source->status = READ_DAMAGED;
        reader->position = 0;
    }
}

bool source_open(struct source *source, int directory, struct file_id id, uint64_t length,
                 bool checks_parts)
{
    source->id = id;
    source->reader = (struct reader){.checks_parts = checks_parts};
    source->has_ended = false;
    source->count = source->resident_from = 0;
    int fd = directory_open_file(directory, id);
    if (fd < 0)
        return false;
    off_t size = lseek(fd, 0, SEEK_END);
    length = MIN(length, (uint64_t)size);
    void *bytes = size > 0 ? mmap(NULL, length, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    close(fd);
    if (size < 0 || bytes == MAP_FAILED)
        return false;
    source->reader.file = (struct text){bytes, length};
    return guard_run(read_header, source);
}

static void read_records(void *context)
{
    struct source *source = context;
    size_t until = source->reader.position + STRIDE;
    while (source->count < COUNT_OF(source->records) && source->reader.position < until) {
        struct decoded *decoded = &source->records[source->count];
        source->status = reader_next(&source->reader, decoded);
        if (source->has_ended && source->status != READ_FINISHED)
            source->status = READ_DAMAGED;
        if (source->status != READ_OK)
            return;
        source->has_ended = decoded->form == DECODED_END;
        source->count += !source->has_ended;
    }
}

bool source_read(struct source *source, struct cache *cache)
{
    const struct reader *reader = &source->reader;
    if (reader->position >= source->resident_from + STRIDE) {
        madvise((void *)reader->file.data, reader->file.length, MADV_DONTNEED);
        source->resident_from = reader->position;
    }
    source->count = 0;
    if (!guard_run(read_records, source))
        return false;
    struct text keys[COUNT_OF(source->records)];
    size_t count = 0;
    for (size_t i = 0; i < source->count; i++)
        count += (keys[count] = source->records[i].item.key).length != 0;
    cache_prefetch(cache, keys, count);
    return true;
}

void source_rewind(struct source *source, size_t index)
{
    source->reader.position = source->records[index].position;
    source->status = READ_OK;
    source->has_ended = false;
}

void source_close(struct source *source)
{
    if (source->reader.file.length)
        munmap((void *)source->reader.file.data, source->reader.file.length);
    source->reader.file = (struct text){0};
}
