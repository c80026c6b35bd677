#include "service/journal/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "service/base/log.h"
#include "service/journal/directory.h"
#include "service/journal/guard.h"
#include "service/journal/reader.h"
#include "service/journal/replay.h"

// How often pages that have been read are let go, since they count as resident.
#define STRIDE MIB

struct load {
    const struct journal_options *options;
    int directory;
    uint64_t newest[2];
    struct replay replay;
    bool has_guessed, is_cancelled;

    // The file in hand.
    struct file_id id;
    struct reader reader;
    struct record records[CACHE_PREFETCH_MAX];
    size_t count;
    enum read_status status;
    bool is_closed; // its end record has been read
};

static bool refuse(const struct load *load, const char *reason)
{
    log_write(LOG_ERROR, "cannot load %s/%s: %s; no file was changed", load->options->path,
              file_name(load->id).text, reason);
    return false;
}

static bool refuse_contents(const struct load *load)
{
    char reason[96];
    if (load->status == READ_NEWER)
        snprintf(reason, sizeof reason,
                 "it has the newer format version %u, and this is version %d",
                 load->reader.header.version, FORMAT_VERSION);
    else
        snprintf(reason, sizeof reason, "it is damaged at byte %zu", load->reader.position);
    return refuse(load, reason);
}

static void read_header(void *context)
{
    struct load *load = context;
    load->status = reader_open(&load->reader, load->reader.file);
    if (load->status == READ_OK && load->reader.header.generation != load->id.generation)
        load->status = READ_DAMAGED;
}

static void read_records(void *context)
{
    struct load *load = context;
    size_t until = load->reader.position + STRIDE;
    for (load->count = 0; load->count < COUNT_OF(load->records) && load->reader.position < until;) {
        struct record *record = &load->records[load->count];
        load->status = reader_next(&load->reader, record);
        if (load->is_closed && load->status != READ_FINISHED)
            load->status = READ_DAMAGED;
        if (load->status != READ_OK)
            return;
        load->is_closed = record->kind == RECORD_END;
        load->count += !load->is_closed;
    }
}

static void let_pages_go(const struct load *load)
{
    madvise((void *)load->reader.file.data, load->reader.file.length, MADV_DONTNEED);
}

// The first file is taken to go on as it begins.
static void guess_entries(struct load *load)
{
    if (load->has_guessed || !load->count)
        return;
    load->has_guessed = true;
    size_t record_bytes = load->reader.position / load->count;
    cache_expect(load->replay.cache, load->reader.written / record_bytes);
}

static bool apply_records(struct load *load)
{
    for (size_t pause_at = 0; load->status == READ_OK;) {
        if (load->reader.position >= pause_at) {
            let_pages_go(load);
            pause_at = load->reader.position + STRIDE;
            load->is_cancelled = load->options->is_cancelled();
            if (load->is_cancelled)
                return false;
        }
        if (!guard_run(read_records, load))
            return refuse(load, strerror(errno));
        guess_entries(load);
        struct text keys[COUNT_OF(load->records)];
        for (size_t i = 0; i < load->count; i++)
            keys[i] = load->records[i].key;
        cache_prefetch(load->replay.cache, keys, load->count);
        for (size_t i = 0; i < load->count; i++)
            if (!replay_apply(&load->replay, &load->records[i]))
                return refuse(load, "out of memory");
    }
    return true;
}

// A file that is not the last may be a log that a crash kept from being synced.
static bool map_file(struct load *load, struct text *file)
{
    int fd = openat(load->directory, file_name(load->id).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_older_log = load->id.kind == FILE_LOG && load->id.generation < load->newest[FILE_LOG];
    off_t size = is_older_log && fdatasync(fd) != 0 ? -1 : lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    close(fd);
    *file = (struct text){bytes, (size_t)size};
    return size >= 0 && bytes != MAP_FAILED;
}

// Reads the header, and the records if they are to be applied.
static bool read_file(struct load *load, struct file_id id, bool applies)
{
    load->id = id;
    load->is_closed = false;
    struct text *file = &load->reader.file;
    if (!map_file(load, file))
        return refuse(load, strerror(errno));
    bool succeeded = guard_run(read_header, load) ? !applies || apply_records(load)
                                                  : refuse(load, strerror(errno));
    if (file->length)
        munmap((void *)file->data, file->length);
    bool is_bad = load->status == READ_DAMAGED || load->status == READ_NEWER;
    return succeeded && (!is_bad || refuse_contents(load));
}

// A log with no end record is the last that counts. A crash may leave later ones, but none of them
// can have been synced.
static bool check_later_logs(struct load *load, uint64_t last)
{
    struct load later = *load;
    for (uint64_t generation = last + 1; generation <= load->newest[FILE_LOG]; generation++) {
        if (!read_file(&later, (struct file_id){FILE_LOG, generation}, false))
            return false;
        if (later.reader.header.synced > FILE_HEADER_SIZE)
            return refuse_contents(load);
    }
    return true;
}

static bool read_files(struct load *load, struct loaded *loaded)
{
    uint64_t snapshot = load->newest[FILE_SNAPSHOT], newest_log = load->newest[FILE_LOG];
    *loaded = (struct loaded){.first = MAX(snapshot, 1)};
    if (!snapshot && !newest_log)
        return true;
    if (snapshot) {
        if (!read_file(load, (struct file_id){FILE_SNAPSHOT, snapshot}, true))
            return false;
        if (!load->is_closed)
            return refuse_contents(load);
        loaded->end = load->reader.position;
    }
    for (loaded->last = loaded->first;; loaded->last++) {
        if (!read_file(load, (struct file_id){FILE_LOG, loaded->last}, true))
            return false;
        loaded->older_bytes += loaded->end;
        loaded->end = load->reader.position;
        if (!load->is_closed || loaded->last == newest_log)
            break;
    }
    // A copy may have caught the end record and not the next log. Then this one goes on.
    if (load->is_closed)
        loaded->end -= RECORD_SIZE_MIN;
    loaded->is_torn = load->status == READ_TORN || load->is_closed || loaded->last < newest_log;
    return check_later_logs(load, loaded->last);
}

enum load_status load_directory(struct cache *cache, int directory,
                                const struct journal_options *options, struct loaded *loaded)
{
    struct load load = {.options = options, .directory = directory};
    if (!directory_list(directory, load.newest)) {
        log_write(LOG_ERROR, "cannot list %s: %s", options->path, strerror(errno));
        return LOAD_FAILED;
    }
    replay_begin(&load.replay, cache, options->limits.max_memory);
    bool succeeded;
    do
        succeeded = read_files(&load, loaded);
    while (succeeded && replay_again(&load.replay));
    loaded->newest_stamp = load.replay.newest_stamp;
    loaded->has_dropped = load.replay.has_dropped;
    replay_end(&load.replay);
    return succeeded ? LOAD_DONE : load.is_cancelled ? LOAD_CANCELLED : LOAD_FAILED;
}
