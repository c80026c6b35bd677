// The clients of the timer soak. They run off the main thread, so they only take notes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/soak/timers.h"
#include "tests/support/jobs.h"

#define LONGEST_TTL_MS 1500
// A setter changes one of its latest timers, which is then about as likely as not to have lapsed.
#define RECENT 512
#define FILLER_BYTES 50000

// False if the server was down, or went down before it answered.
static bool is_answered(struct timer_soak *soak, const struct reply *reply, int usual, int other)
{
    if (reply->status == usual || reply->status == other)
        return true;
    if (reply->status != 0 && reply->status != 503) {
        fprintf(stderr, "%s %s gave %d: %s\n", reply->method, reply->path, reply->status,
                reply->body);
        soak->odd_replies++;
    }
    while (GET(&soak->address, "/readyz")->status != 200 && !soak->is_over)
        sleep_ms(2);
    return false;
}

// libcurl sends a request again if its connection dies, so a restart waits for these to end.
static const struct reply *send_once(struct timer_soak *soak, const char *method, const char *path,
                                     const char *body)
{
    soak->busy_setters++;
    const struct reply *reply = HTTP(&soak->address, method, path, .body = body);
    soak->busy_setters--;
    return reply;
}

static const char *path_with_deadline(int number, long long deadline)
{
    return text("/keys/timer/%d?queue=q&expires=%.3f", number, (double)deadline / 1000);
}

static int set_one(struct timer_soak *soak, unsigned *seed)
{
    int number = soak->story_count++;
    struct timer_story *story = &soak->stories[number];
    story->earliest = story->latest = (long long)unix_ms() + rand_r(seed) % LONGEST_TTL_MS;
    const struct reply *reply =
        send_once(soak, "PUT", path_with_deadline(number, story->latest), text("%d", number));
    story->fate = is_answered(soak, reply, 201, 201) ? TIMER_SET : TIMER_IN_DOUBT;
    soak->set_count += story->fate == TIMER_SET;
    return number;
}

static void postpone(struct timer_soak *soak, int number, unsigned *seed)
{
    struct timer_story *story = &soak->stories[number];
    long long deadline = story->latest + 1 + rand_r(seed) % LONGEST_TTL_MS;
    const struct reply *reply =
        send_once(soak, "PATCH", path_with_deadline(number, deadline), NULL);
    if (!is_answered(soak, reply, 204, 404) || reply->status == 204)
        story->latest = deadline;
    if (reply->status == 204) {
        story->earliest = deadline;
        story->was_postponed = true;
    }
}

static void cancel(struct timer_soak *soak, int number)
{
    const struct reply *reply =
        send_once(soak, "DELETE", text("/keys/timer/%d?return=value", number), NULL);
    if (!is_answered(soak, reply, 200, 404))
        soak->stories[number].fate = TIMER_IN_DOUBT;
    else if (reply->status == 200)
        soak->stories[number].fate = TIMER_CANCELLED;
}

void timers_set(struct timer_soak *soak, unsigned seed)
{
    int recent[RECENT];
    for (int made = 0; !soak->is_calm; scratch_clear()) {
        usleep(200);
        if (soak->set_count >= soak->allowance)
            continue;
        recent[made++ % RECENT] = set_one(soak, &seed);
        int other = recent[rand_r(&seed) % MIN(made, RECENT)], choice = rand_r(&seed) % 10;
        if (soak->stories[other].fate == TIMER_SET && choice < 2)
            postpone(soak, other, &seed);
        else if (soak->stories[other].fate == TIMER_SET && choice < 4)
            cancel(soak, other);
    }
}

static const char *string_at(const cJSON *json, const char *path)
{
    return cJSON_GetStringValue(json_at(json, path)) ?: "";
}

static struct delivery note(struct timer_soak *soak, const cJSON *job, double asked_at)
{
    struct delivery delivery = {
        .timer = (int)strtol(string_at(job, "value"), NULL, 10),
        .attempt = (int)cJSON_GetNumberValue(json_at(job, "attempt")),
        .id = strtoull(string_at(job, "id"), NULL, 16),
        .deadline = (long long)cJSON_GetNumberValue(json_at(job, "at")),
        .asked_at = asked_at,
        .received_at = unix_ms(),
    };
    soak->odd_replies += strcmp(string_at(job, "key"), text("timer/%d", delivery.timer)) != 0;
    int place = soak->delivery_count++;
    if (place < soak->delivery_room)
        soak->deliveries[place] = delivery;
    return delivery;
}

static void acknowledge(struct timer_soak *soak, const cJSON *jobs, const struct delivery *notes)
{
    const struct reply *reply = POST(&soak->address, "/queues/q/ack", .body = jobs_receipts(jobs));
    if (!is_answered(soak, reply, 200, 200))
        return;
    for (const cJSON *job = jobs->child; job; job = job->next, notes++)
        if (!strstr(reply->body, text("\"%s\"", string_at(job, "receipt"))))
            soak->stories[notes->timer].acknowledged_attempt = notes->attempt;
}

static void die_while_claiming(struct timer_soak *soak, const char *path, unsigned *seed)
{
    int socket = raw_try_connect(&soak->address);
    if (socket < 0)
        return;
    raw_send(socket, raw_request(text("POST %s", path)));
    sleep_ms(rand_r(seed) % 3);
    close(socket);
    soak->worker_deaths++;
}

static void work_once(struct timer_soak *soak, unsigned *seed)
{
    struct delivery notes[20];
    const char *path = text("/queues/q/claim?wait=20ms&lease=%dms&limit=%zu", LEASE_MS,
                            1 + (size_t)rand_r(seed) % COUNT_OF(notes));
    int luck = soak->is_calm ? INT_MAX : rand_r(seed) % 30;
    if (luck == 0) {
        die_while_claiming(soak, path, seed);
        return;
    }
    double asked_at = unix_ms();
    const struct reply *reply = POST(&soak->address, path);
    const cJSON *jobs = json_at(reply_json(reply), "jobs");
    if (!is_answered(soak, reply, 200, 200) || !jobs->child)
        return;
    size_t count = 0;
    for (const cJSON *job = jobs->child; job; job = job->next)
        notes[count++] = note(soak, job, asked_at);
    if (luck == 1) { // it dies at work
        http_disconnect();
        soak->worker_deaths++;
    } else {
        acknowledge(soak, jobs, notes);
    }
}

void timers_work(struct timer_soak *soak, unsigned seed)
{
    for (; !soak->is_over; scratch_clear()) {
        soak->busy_workers++;
        bool works = soak->has_workers;
        if (works)
            work_once(soak, &seed);
        soak->busy_workers--;
        if (!works) {
            http_disconnect();
            sleep_ms(5);
        }
    }
}

void timers_fill_cache(struct timer_soak *soak, unsigned seed)
{
    static char value[FILLER_BYTES];
    for (; !soak->is_calm; scratch_clear()) {
        const char *path = text("/keys/page/%d", rand_r(&seed));
        is_answered(soak,
                    PUT(&soak->address, path, .body = value,
                        .size = 1 + (size_t)rand_r(&seed) % sizeof value),
                    201, 204);
    }
}
