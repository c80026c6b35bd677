#include "service/journal/reader.h"

#include "service/base/macros.h"

// The unit in which a disk keeps or loses a write.
#define SECTOR 512

static bool is_zero(const char *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

// A file may get its name before its header has reached the disk.
enum read_status reader_read_header(struct text start, struct file_header *header)
{
    if (header_decode(start, header))
        return READ_OK;
    if (header->version > FORMAT_VERSION)
        return READ_NEWER;
    bool is_whole = start.length >= (header->size ?: HEADER_SIZE);
    return is_whole && !is_zero(start.data, MIN(start.length, HEADER_SIZE)) ? READ_DAMAGED
                                                                            : READ_TORN;
}

enum read_status reader_open(struct reader *reader, struct text file, bool checks_parts)
{
    *reader = (struct reader){.file = file, .checks_parts = checks_parts, .written = file.length};
    enum read_status status = reader_read_header(file, &reader->header);
    if (status != READ_OK)
        return status;
    reader->position = reader->header.size;
    while (reader->written > SECTOR && is_zero(file.data + reader->written - SECTOR, SECTOR))
        reader->written -= SECTOR;
    while (file.data[reader->written - 1] == 0) // the header does not end in one
        reader->written--;
    return READ_OK;
}

static bool decode(const struct reader *reader, size_t size, struct decoded *decoded)
{
    return size <= reader->written - reader->position &&
           record_decode((struct text){reader->file.data + reader->position, size},
                         reader->header.version, reader->checks_parts, decoded);
}

static bool has_lost_sector(const struct reader *reader, size_t size)
{
    size_t end = reader->position + size;
    for (size_t at = reader->position, next; at < end; at = next) {
        next = MIN(roundup(at + 1, SECTOR), end);
        if (is_zero(reader->file.data + at, next - at))
            return true;
    }
    return false;
}

// A file may be cut short anywhere. Beyond what was synced it may also have holes, since sectors
// reach the disk in any order. But a record that is all there and wrong has been damaged.
static enum read_status explain(const struct reader *reader, const size_t sizes[2])
{
    bool is_framed = sizes[0] == sizes[1];
    if (is_framed && sizes[0] > reader->written - reader->position)
        return READ_TORN;
    if (reader->position < reader->header.synced)
        return READ_DAMAGED;
    if (is_framed)
        return has_lost_sector(reader, sizes[0]) ? READ_TORN : READ_DAMAGED;
    struct decoded decoded;
    bool is_whole = decode(reader, sizes[0], &decoded) || decode(reader, sizes[1], &decoded);
    return is_whole ? READ_DAMAGED : READ_TORN;
}

enum read_status reader_next(struct reader *reader, struct decoded *decoded)
{
    if (reader->position == reader->written)
        return reader->position < reader->header.synced ? READ_TORN : READ_FINISHED;
    if (reader->written - reader->position < RECORD_WORD)
        return READ_TORN;
    size_t sizes[2];
    record_read_frame(reader->file.data + reader->position, sizes);
    if (sizes[0] != sizes[1] || !decode(reader, sizes[0], decoded))
        return explain(reader, sizes);
    decoded->position = reader->position;
    reader->position += sizes[0];
    return READ_OK;
}
