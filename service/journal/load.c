// The log is the segments from the first that is needed, for as long as each is whole and the next
// follows on from it. A crash may leave later ones, but none of those can have been synced.
#include "service/journal/load.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "service/base/clock.h"
#include "service/base/log.h"
#include "service/journal/replay.h"
#include "service/journal/source.h"

#define BATCHES_PER_LOOK 256

struct load {
    const struct journal_options *options;
    int directory;
    uint64_t lowest[FILE_KINDS], highest[FILE_KINDS];
    struct replay replay;
    struct source source;
    bool is_cancelled;
};

static bool refuse(const struct load *load, struct file_id id, const char *reason)
{
    log_write(LOG_ERROR, "cannot load %s/%s: %s; no file was changed", load->options->path,
              file_name(id).text, reason);
    return false;
}

static bool refuse_damage(const struct load *load, struct file_id id, size_t position)
{
    char reason[64];
    snprintf(reason, sizeof reason, "it is damaged at byte %zu", position);
    return refuse(load, id, reason);
}

// A segment that is missing, or whose header a crash has kept from the disk, gets one of all
// zeroes.
static bool read_header(const struct load *load, uint64_t number, struct file_header *header)
{
    struct file_id id = {FILE_SEGMENT, number};
    *header = (struct file_header){0};
    int fd = directory_open_file(load->directory, id);
    if (fd < 0)
        return errno == ENOENT || refuse(load, id, strerror(errno));
    char bytes[HEADER_SIZE];
    ssize_t length = pread(fd, bytes, sizeof bytes, 0);
    close(fd);
    if (length < 0)
        return refuse(load, id, strerror(errno));
    enum read_status status = reader_read_header((struct text){bytes, (size_t)length}, header);
    if (status == READ_NEWER) {
        char reason[96];
        snprintf(reason, sizeof reason,
                 "it has the newer format version %u, and this is version %d", header->version,
                 FORMAT_VERSION);
        return refuse(load, id, reason);
    }
    if (status == READ_TORN)
        *header = (struct file_header){0};
    return status != READ_DAMAGED || refuse_damage(load, id, 0);
}

// In version 1 the log begins at the newest snapshot. From version 2 on, the headers say where.
static bool survey(const struct load *load, struct loaded *loaded)
{
    uint64_t snapshot = load->highest[FILE_SNAPSHOT], first = MAX(snapshot, 1);
    *loaded = (struct loaded){.lead_ms = clock_wall_lead_ms()};
    bool has_offset = false;
    for (uint64_t number = load->highest[FILE_SEGMENT];
         number >= MAX(first, load->lowest[FILE_SEGMENT]); number--) {
        struct file_header header;
        if (!read_header(load, number, &header))
            return false;
        first = MAX(first, header.first);
        loaded->lead_ms += has_offset ? 0 : header.date_offset_ms;
        has_offset |= header.version != 0;
    }
    loaded->first = (struct file_id){first == snapshot ? FILE_SNAPSHOT : FILE_SEGMENT, first};
    return true;
}

static bool apply_records(struct load *load)
{
    struct source *source = &load->source;
    for (unsigned batches = 0; source->status == READ_OK; batches++) {
        if (batches % BATCHES_PER_LOOK == 0 && (load->is_cancelled = load->options->is_cancelled()))
            return false;
        if (!source_read(source, load->replay.cache))
            return refuse(load, source->id, strerror(errno));
        for (size_t i = 0; i < source->count; i++)
            if (!replay_apply(&load->replay, &source->records[i]))
                return refuse(load, source->id, "out of memory");
    }
    return source->status == READ_FINISHED || source->status == READ_TORN ||
           refuse_damage(load, source->id, source->reader.position);
}

static bool read_file(struct load *load, struct file_id id, uint64_t length, struct loaded *loaded)
{
    struct source *source = &load->source;
    bool succeeded = source_open(source, load->directory, id, length, true)
                         ? apply_records(load)
                         : refuse(load, id, strerror(errno));
    loaded->older_bytes += loaded->end;
    loaded->end = source->reader.position;
    if (source->reader.header.version == 1)
        loaded->last_version_1 = id.number;
    else
        loaded->largest_segment = MAX(loaded->largest_segment, loaded->end);
    source_close(source);
    return succeeded;
}

static bool check_later_segments(const struct load *load, const struct loaded *loaded)
{
    for (uint64_t number = loaded->last + 1; number <= load->highest[FILE_SEGMENT]; number++) {
        struct file_header header;
        if (!read_header(load, number, &header))
            return false;
        if (header.synced <= header.size)
            continue;
        struct file_id next = {FILE_SEGMENT, loaded->last + 1};
        return faccessat(load->directory, file_name(next).text, F_OK, 0) != 0
                   ? refuse(load, next, strerror(errno))
                   : refuse_damage(load, (struct file_id){FILE_SEGMENT, loaded->last}, loaded->end);
    }
    return true;
}

static bool read_files(struct load *load, struct loaded *loaded)
{
    const struct source *source = &load->source;
    loaded->older_bytes = loaded->end = 0;
    if (!load->highest[FILE_SNAPSHOT] && !load->highest[FILE_SEGMENT])
        return true;
    if (loaded->first.kind == FILE_SNAPSHOT) {
        if (!read_file(load, loaded->first, UINT64_MAX, loaded))
            return false;
        if (!source->has_ended)
            return refuse_damage(load, loaded->first, loaded->end);
    }
    for (loaded->last = loaded->first.number;; loaded->last++) {
        struct file_header next;
        if (!read_header(load, loaded->last + 1, &next) ||
            !read_file(load, (struct file_id){FILE_SEGMENT, loaded->last},
                       next.previous_length ?: UINT64_MAX, loaded))
            return false;
        bool follows = next.version == 1
                           ? source->has_ended
                           : next.previous_length && next.previous_length == loaded->end;
        if (!follows)
            break;
    }
    loaded->is_torn = source->status == READ_TORN || loaded->last < load->highest[FILE_SEGMENT];
    // The segments before one that has no header were removed on its word, so it is not merely
    // torn.
    if (!loaded->end && loaded->last > 1)
        return refuse_damage(load, source->id, 0);
    return check_later_segments(load, loaded);
}

// Entries can be evicted to fit lower limits, but pins and jobs are a promise.
static bool check_pins(struct cache *cache, const char *path)
{
    struct cache_usage usage = cache_usage(cache);
    struct cache_goal share = cache_pinned_share(cache);
    struct cache_goal pins = {usage.pinned_size, usage.pinned_bytes};
    if (pins.size > share.size || pins.bytes > share.bytes)
        pins = cache_lasting_pins(cache);
    bool is_memory = pins.bytes > share.bytes;
    if (!is_memory && pins.size <= share.size)
        return true;
    log_write(LOG_ERROR,
              "cannot load %s: its %zu pinned entries and jobs need --max-%s of at least %zu; no "
              "file was changed",
              path, pins.size, is_memory ? "memory" : "entries",
              howmany(is_memory ? pins.bytes : pins.size, 3) * 4);
    return false;
}

enum load_status load_directory(struct cache *cache, int directory,
                                const struct journal_options *options, struct loaded *loaded)
{
    struct load load = {.options = options, .directory = directory};
    if (!directory_list(directory, load.lowest, load.highest)) {
        log_write(LOG_ERROR, "cannot list %s: %s", options->path, strerror(errno));
        return LOAD_FAILED;
    }
    if (!survey(&load, loaded))
        return LOAD_FAILED;
    replay_begin(&load.replay, cache, options->limits.max_memory, loaded);
    bool succeeded;
    do
        succeeded = read_files(&load, loaded);
    while (succeeded && replay_again(&load.replay));
    replay_end(&load.replay);
    if (succeeded && check_pins(cache, options->path))
        return LOAD_DONE;
    return load.is_cancelled ? LOAD_CANCELLED : LOAD_FAILED;
}
