#include "tests/soak/mixed.h"
#include "tests/support/slow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KEYS 20000
#define RECENT_KEYS 200
#define EVENTS_PER_VISIT 5000
#define LAST_KEY "last"

struct key {
    unsigned version;
    size_t pieces;     // 0 when it must be absent
    double gone_after; // no earlier than its deadline
};

static unsigned draw(unsigned *seed, unsigned below)
{
    return (unsigned)rand_r(seed) % below; // NOLINT(cert-msc30-c,cert-msc50-cpp)
}

static bool has_status(struct mixed *mixed, const struct reply *reply, int one, int other)
{
    bool is_expected = reply->status == one || reply->status == other;
    if (!is_expected && mixed->failed++ < 10)
        fprintf(stderr, "%s %s gave %d: %.200s\n", reply->method, reply->path, reply->status,
                reply->body);
    return is_expected;
}

static void note_wrong(struct mixed *mixed, const char *name, const char *value)
{
    if (mixed->wrong++ < 10)
        fprintf(stderr, "wrong value for %s: %.80s\n", name, value);
}

// A value repeats its key, version and length, so that anyone can check it.
static const char *value_of(const char *name, const struct key *key)
{
    return text_repeat(text("%s %u %zu;", name, key->version, key->pieces), key->pieces);
}

// Small values, then middling, then large, then all three: each shift strands the last one's pages.
static size_t draw_pieces(const struct mixed *mixed, unsigned *seed)
{
    static const unsigned typical[] = {5, 200, 25000};
    size_t phase = (size_t)((now_ms() - mixed->started_at) / mixed->cycle_ms * 4) % 4;
    unsigned pieces = typical[phase < COUNT_OF(typical) ? phase : draw(seed, COUNT_OF(typical))];
    return pieces / 2 + draw(seed, pieces);
}

static void write_key(struct mixed *mixed, const char *name, struct key *key, unsigned *seed)
{
    unsigned ttl_ms = 1 + draw(seed, draw(seed, 4) ? MIXED_LONGEST_TTL_MS : 100);
    key->version++;
    key->pieces = draw_pieces(mixed, seed);
    const struct reply *reply =
        PUT(mixed->server, text("/keys/%s?ttl=%ums", name, ttl_ms), .body = value_of(name, key),
            .headers = {draw(seed, 8) ? NULL : "Transfer-Encoding: chunked"});
    key->gone_after = now_ms() + ttl_ms + 1;
    mixed->puts += has_status(mixed, reply, 201, 204);
    mixed->created += reply->status == 201;
}

// Any entry may have been evicted, so a miss is never wrong.
static void read_key(struct mixed *mixed, const char *name, struct key *key, bool takes)
{
    bool may_exist = key->pieces && now_ms() <= key->gone_after;
    const struct reply *reply = takes ? DELETE(mixed->server, text("/keys/%s?return=value", name))
                                      : GET(mixed->server, text("/keys/%s", name));
    has_status(mixed, reply, 200, 404);
    bool is_hit = reply->status == 200;
    if (is_hit && (!may_exist || strcmp(reply->body, value_of(name, key)) != 0))
        note_wrong(mixed, name, reply->body);
    ++*(is_hit ? &mixed->hits : &mixed->misses);
    mixed->deletes += takes && is_hit;
    if (takes || !is_hit)
        key->pieces = 0;
}

static void hang_up_after(struct mixed *mixed, const char *bytes, unsigned *seed)
{
    int socket = raw_try_connect(mixed->server);
    if (socket < 0) {
        mixed->failed++;
        return;
    }
    raw_send(socket, bytes);
    raw_readable(socket, (int)draw(seed, 3));
    if (draw(seed, 2)) // with a reset
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(socket);
    mixed->hang_ups++;
}

// Neither changes the key, nor counts as a read.
static void abandon_transfer(struct mixed *mixed, const char *name, unsigned *seed)
{
    size_t sent = 1 + draw(seed, 200000);
    hang_up_after(mixed,
                  draw(seed, 2) ? raw_request(text("GET /keys/%s?peek=true", name))
                                : text("%s%s", slow_put_head(text("/keys/%s", name), sent + 1),
                                       text_repeat("x", sent)),
                  seed);
}

void mixed_use_keys(struct mixed *mixed, int client)
{
    struct key keys[KEYS] = {0};
    unsigned seed = (unsigned)client, newest = KEYS;
    for (; now_ms() < mixed->ends_at && !mixed->failed; scratch_clear()) {
        unsigned choice = draw(&seed, 200), back = draw(&seed, choice % 2 ? RECENT_KEYS : KEYS);
        unsigned index = (choice < 80 ? ++newest : newest - back) % KEYS;
        const char *name = text("key/%d/%u", client, index);
        if (choice < 100)
            write_key(mixed, name, &keys[index], &seed);
        else if (choice < 199)
            read_key(mixed, name, &keys[index], choice < 110);
        else
            abandon_transfer(mixed, name, &seed);
    }
}

static void store_mass(struct mixed *mixed, int batch, double lapse_at)
{
    const int count = 2000;
    char *body = scratch_alloc((size_t)count * 200), *end = stpcpy(body, "{\"entries\":[");
    int ttl_ms = (int)MAX(lapse_at - now_ms(), 1);
    for (int i = 0; i < count; i++) {
        const char *name = text("mass/%d/%d", batch, i);
        end += sprintf(end, "{\"key\":\"%s\",\"value\":\"%s\",\"ttl\":\"%dms\"},", name,
                       value_of(name, &(struct key){.pieces = 4}), ttl_ms);
    }
    stpcpy(end - 1, "]}");
    if (has_status(mixed, POST(mixed->server, "/batch/put", .body = body), 200, 200)) {
        mixed->puts += count;
        mixed->created += count;
    }
}

void mixed_expire_masses(struct mixed *mixed)
{
    for (int batch = 0; now_ms() < mixed->ends_at && !mixed->failed;) {
        double lapse_at = now_ms() + 3000;
        for (int i = 0; i < 50 && now_ms() < lapse_at; i++, scratch_clear())
            store_mass(mixed, batch++, lapse_at);
        sleep_ms((int)MAX(lapse_at - now_ms(), 0) + 1000);
    }
}

void mixed_hang_up(struct mixed *mixed)
{
    for (unsigned seed = 1; now_ms() < mixed->ends_at && !mixed->failed; sleep_ms(20)) {
        const char *const beginnings[] = {
            "",
            "GET /keys/a HTT",
            raw_request("GET /events?values=true"),
            raw_request("GET /keys?prefix=mass/&limit=10000"),
            raw_request("DELETE /keys?prefix=none/"),
            text("%s9000\r\n%s", slow_put_head("/keys/a", SLOW_CHUNKED), text_repeat("x", 0x9000)),
        };
        hang_up_after(mixed, beginnings[draw(&seed, COUNT_OF(beginnings))], &seed);
        scratch_clear();
    }
}

static void check_event(struct mixed *mixed, const char *name, const cJSON *event)
{
    const char *value = cJSON_GetStringValue(json_at(event, "value"));
    mixed->events++;
    if (!value && json_at(event, "value_omitted"))
        return;
    char *numbers = value ? strchr(value, ' ') : NULL;
    struct key key = {0};
    if (numbers) {
        key.version = (unsigned)strtoul(numbers, &numbers, 10);
        key.pieces = MIN(strtoul(numbers, NULL, 10), strlen(value));
    }
    if (!key.pieces || strcmp(value, value_of(name, &key)) != 0)
        note_wrong(mixed, name, value ?: "none");
}

// False once it has seen the last key, or the stream has broken.
static bool visit(struct mixed *mixed, char id[64])
{
    struct stream *stream = stream_open(mixed->server, "/events?values=true",
                                        .headers = {*id ? text("Last-Event-ID: %s", id) : NULL});
    for (int i = 0; i < EVENTS_PER_VISIT; i++) {
        const struct message *message = stream_next(stream);
        if (!message) {
            mixed->failed++;
            return false;
        }
        snprintf(id, 64, "%s", message->id);
        mixed->gaps += strcmp(message->event, "gap") == 0;
        const char *name = cJSON_GetStringValue(json_at(message->json, "key"));
        if (name)
            check_event(mixed, name, message->json);
        if (name && strcmp(name, LAST_KEY) == 0)
            return false;
    }
    return true;
}

void mixed_listen(struct mixed *mixed)
{
    char id[64] = "";
    while (visit(mixed, id))
        scratch_clear();
}

void mixed_end_listening(struct mixed *mixed)
{
    const char *value = value_of(LAST_KEY, &(struct key){.pieces = 1});
    assert_status(PUT(mixed->server, "/keys/" LAST_KEY "?ttl=1ms", .body = value), 201);
    mixed->puts++;
    mixed->created++;
}
