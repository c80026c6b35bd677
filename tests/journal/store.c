#include "tests/journal/store.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

bool store_is_writable(const struct server *server)
{
    return cJSON_IsTrue(json_at(reply_json(GET(server, "/stats")), "journal.writable"));
}

void store_compact(const struct server *server)
{
    long long before = stats_number(server, "journal.compactions");
    const char *value = text_repeat("x", 1 << 20);
    WAIT_UNTIL(PUT(server, "/keys/ballast", .body = value)->status < 300 &&
               stats_number(server, "journal.compactions") > before);
    assert_status(DELETE(server, "/keys/ballast"), 204);
}

void store_compact_calmly(const struct server *server)
{
    long long before = stats_number(server, "journal.compactions");
    keys_store(server, "/keys/ballast", text_repeat("x", 20 << 20));
    assert_status(DELETE(server, "/keys/ballast"), 204);
    WAIT_UNTIL(stats_number(server, "journal.compactions") > before);
}

size_t store_bytes(const char *directory)
{
    glob_t files;
    assert_int_equal(glob(text("%s/*", directory), 0, NULL, &files), 0);
    size_t bytes = 0;
    struct stat status;
    for (size_t i = 0; i < files.gl_pathc; i++)
        bytes += stat(files.gl_pathv[i], &status) == 0 ? (size_t)status.st_size : 0;
    globfree(&files);
    return bytes;
}

const char *store_back_up(const char *directory)
{
    const char *copy = scratch_directory();
    run("sh", "-c", "until rm -f $1/* && cp -p $0/0* $1; do :; done", directory, copy);
    return copy;
}

void store_write(const char *path, const void *bytes, size_t size)
{
    remove(path); // truncating would make some file systems sync
    FILE *file = fopen(path, "w");
    CHECK(file, "cannot create %s", path);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static const char *fingerprint(const char *directory)
{
    return run("find", directory, "-type", "f", "-exec", "cksum", "{}", "+").output;
}

void store_check_refused(const char *directory, const char *message, const char *const *words)
{
    const char *before = fingerprint(directory);
    struct outcome outcome = process_run(server_command(words, true));
    assert_contains(outcome.output, message);
    assert_int_equal(outcome.status, 1);
    assert_string_equal(fingerprint(directory), before);
}
