#include "service/config/file.h"

#include <errno.h>
#include <stdio.h>

#define FILE_MAX MIB
#define STEP (4 * KIB)

// On false, errno says why.
static bool read_all(FILE *stream, struct buffer *content)
{
    for (size_t length = STEP; length == STEP && content->length < FILE_MAX;) {
        char *room = buffer_room(content, STEP + 1);
        if (!room)
            return false;
        length = fread(room, 1, STEP, stream);
        room[length] = '\0';
        content->length += length;
    }
    return !ferror(stream);
}

const char *config_file_read(struct config_file *file)
{
    static _Thread_local char failure[128];
    buffer_free(&file->content);
    FILE *stream = fopen(file->path, "re");
    bool is_read = stream && read_all(stream, &file->content);
    if (!is_read)
        snprintf(failure, sizeof failure, "not readable: %s", strerror(errno));
    if (stream)
        fclose(stream);
    size_t length = file->content.length;
    return !is_read ? failure : length == 0 ? "empty" : length >= FILE_MAX ? "too long" : NULL;
}
