#include "tests/support/scratch.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kept {
    struct kept *older;
    void *thing;
    void (*release)(void *);
};

static _Thread_local struct kept *newest;

static void *must(void *result)
{
    if (!result) {
        perror("scratch");
        abort();
    }
    return result;
}

void *scratch_keep(void *thing, void (*release)(void *))
{
    struct kept *kept = must(malloc(sizeof *kept));
    *kept = (struct kept){newest, thing, release};
    newest = kept;
    return thing;
}

void *scratch_alloc(size_t size)
{
    return scratch_keep(must(calloc(1, size + 1)), free);
}

void scratch_clear(void)
{
    while (newest) {
        struct kept *kept = newest;
        newest = kept->older;
        kept->release(kept->thing);
        free(kept);
    }
}

char *text(const char *format, ...)
{
    char *result;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&result, format, arguments);
    va_end(arguments);
    return scratch_keep(must(length < 0 ? NULL : result), free);
}

char *text_repeat(const char *piece, size_t times)
{
    size_t length = strlen(piece);
    size_t size = length * times;
    char *result = scratch_alloc(size);
    for (size_t done = 0; done < size;) {
        size_t step = done == 0 ? length : done < size - done ? done : size - done;
        memcpy(result + done, done == 0 ? piece : result, step);
        done += step;
    }
    return result;
}

char *text_of_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *contents;
    size_t length;
    FILE *copy = must(open_memstream(&contents, &length));
    char block[8192];
    while (!feof(file) && !ferror(file))
        fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
    fclose(copy);
    fclose(file);
    if (size)
        *size = length;
    return scratch_keep(contents, free);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(void *path)
{
    nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_directory(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = text("%s/lapse-test-XXXXXX", parent ? parent : "/tmp");
    return scratch_keep(must(mkdtemp(path)), remove_tree);
}

const char *scratch_file(const char *contents)
{
    const char *path = text("%s/file", scratch_directory());
    FILE *file = must(fopen(path, "we"));
    fputs(contents, file);
    fclose(file);
    return path;
}

void scratch_replace(const char *path, const char *contents)
{
    if (rename(scratch_file(contents), path) != 0)
        abort();
}
