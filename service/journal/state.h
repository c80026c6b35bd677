// The inside of a journal.
//
// No thread that serves clients touches the disk. Under its shard's lock a change only adds a
// record to the backlog (intake.c), and its reply waits until that has been written. Three threads
// do the rest:
//
//   writer.c      checksums the backlog and appends it to the last segment, the tail
//   syncer.c      puts the segments on the disk, and removes those that are no longer needed
//   compaction.c  reads the oldest segment, and records again whatever in it is still live
//
// So a compaction frees space a segment at a time, and needs little more than one in hand. That
// much is set aside in advance (space.c), which is why a full disk can always be cleared.
//
// `lock` is taken after any of the cache's, and is never held during a system call on a file.
#pragma once

#include <pthread.h>

#include "service/base/background.h"
#include "service/journal/journal.h"
#include "service/journal/source.h"

// Closed segments that wait for a sync. Each has a descriptor.
#define UNSYNCED_SEGMENTS_MAX 8

struct segment {
    int fd; // or -1
    struct file_header header;
    uint64_t end, size; // of its records, and of the file, which is zeros after them
};

// A value that is too long to copy, which follows its record in parts.
struct borrowed {
    size_t offset; // of the end of that record
    struct text value;
    uint32_t reference;
};

struct backlog {
    struct buffer records;  // with no checksums yet
    struct buffer borrowed; // an array, in order
    uint64_t size;          // on disk
};

enum compaction_stage {
    COMPACTION_NONE,
    COMPACTION_COPYING,
    COMPACTION_FREEING, // all is copied, and the last segments have yet to go
    COMPACTION_STOPPED, // for good
};

struct largest {
    uint64_t segment, record;
};

struct journal {
    struct journal_options options;
    struct cache *cache;
    int directory;
    int64_t lead_ms; // of the journal's clock over the steady one
    struct background *writer, *syncer, *compactor;
    struct waitlist awaiting_room, awaiting_write;
    // Marks: each counts the bytes of all records up to some point.
    _Atomic uint64_t accepted, safe;
    _Atomic bool needs_writer;
    _Atomic uint64_t writing_since; // 0 while the writer rests

    // For the writer, or whoever has stopped it.
    struct backlog batch;
    struct buffer spare_sizes; // an array, from first_spare on
    uint64_t first_spare, spare_bytes;
    uint64_t grow_again_at;      // after the disk has refused, else 0
    uint64_t keeps_spares_until; // for a large record that asked for them

    // For the compactor.
    struct source source;
    struct file_id next_to_copy;
    uint64_t copied_bytes, copy_again_at;
    uint64_t rewrite_cursor, rewrite_began_at;

    pthread_mutex_t syncing; // taken before `lock`, by whoever syncs

    pthread_mutex_t lock; // covers the rest
    _Atomic enum journal_state state;
    struct backlog backlog;
    uint64_t written, synced; // marks
    struct segment tail;      // only the writer changes it
    struct segment unsynced[UNSYNCED_SEGMENTS_MAX];
    size_t unsynced_count;
    uint64_t first; // the oldest segment that is needed
    uint64_t first_of_version_2;
    uint64_t first_rewritten; // while the files before it are all that a start would read, else 0
    uint64_t closed_bytes;    // of the files before the tail
    uint64_t file_bytes;      // of all of them
    uint64_t free_bytes;      // on the disk, as last seen
    uint64_t sync_due, last_sync_at;
    int64_t synced_date_offset_ms;
    bool has_new_names; // in the directory, since it was last synced
    uint64_t compactions, errors;

    uint64_t room;        // set aside on the disk, and not yet promised to a record
    uint64_t wanted_room; // by a record that is waiting for it
    uint64_t too_large;   // a size that the disk has lately refused, or 0
    uint64_t full_since;
    bool has_freed_space, wants_new_tail;
    struct largest largest, largest_since_compaction;

    enum compaction_stage stage;
    uint64_t last_to_copy;   // the tail when the compaction began
    uint64_t outdated_bytes; // since then
    // Reasons for the next one, beside the size of the files.
    bool must_compact;  // they have records that should not be replayed again
    bool lacks_records; // an optional one was not taken
    bool removals_wait; // for room
    bool is_mending;    // this one is for one of the first two
    // The compactor waits for the writer; and the disk had no room for its last copy.
    bool copies_wait, copies_lack_room;
    uint64_t allowance; // what the files may take while they are over their bound
    // The segments before `first` may go once the records up to `mark` are on the disk.
    struct trim {
        uint64_t first, mark;
    } next_trim, written_trim;
};

static inline bool compaction_is_under_way(const struct journal *journal)
{
    return journal->stage == COMPACTION_COPYING || journal->stage == COMPACTION_FREEING;
}

// ---- journal.c

// The writer and the syncer are stopped.
void journal_close_segments(struct journal *journal);
// For these two the caller holds `lock`.
// Reports errno, and refuses every change until all has been written again.
void journal_break(struct journal *journal, const char *action);
// What the records take, without the room that is set aside.
uint64_t journal_used_bytes(const struct journal *journal);

// ---- intake.c

struct recorder intake_recorder(struct journal *journal);
// Drops its references too.
void backlog_clear(struct journal *journal, struct backlog *backlog);

// ---- space.c

// The room that a record of this need must leave. The caller holds `lock`.
uint64_t space_floor(const struct journal *journal, enum record_need need);
// The rest are for the writer. What a segment can still promise.
uint64_t space_left_in(const struct segment *segment);
// Sets aside or gives back space, and brings `room` and the state up to date. Returns when to call
// it again.
uint64_t space_keep(struct journal *journal);
// Makes the first spare the segment that `header` describes.
bool space_open_segment(struct journal *journal, const struct file_header *header,
                        struct segment *segment);
void space_free_spares(struct journal *journal);

// ---- writer.c

background_step writer_step;
// Gives the tail's unused space back.
void writer_trim_tail(struct journal *journal);

// ---- syncer.c

background_step syncer_step;
// Syncs all that has been written, and removes the segments that that makes needless.
void syncer_sync(struct journal *journal);
bool segment_write_header(const struct segment *segment);
// What the journal's clock is ahead of the date now.
int64_t syncer_date_offset_ms(const struct journal *journal);

// ---- compaction.c

background_step compaction_step;
// These three are called with `lock` held.
// Starts one if it is time to.
void compaction_consider(struct journal *journal);
// Whether writers must wait for one, to keep the files within their bound.
bool compaction_holds_writers(const struct journal *journal);
// Whether waiting could bring more room.
bool compaction_may_free_room(const struct journal *journal);

// ---- rewrite.c

// The compactor's step while the journal is broken or rewriting.
uint64_t rewrite_step(struct journal *journal);
