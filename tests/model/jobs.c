// What workers do with queues.
#include "tests/model/model.h"

// Each queue's dead letters go to the one two further on.
static const char *const names[] = {"a", "b", "a.dead", "b.dead"};

static bool is_ready_in(const struct model_job *job, const char *name)
{
    return strcmp(job->queue, name) == 0 && job->ready_at <= clock_now_ms();
}

static void end_job(struct model_job *job)
{
    *job = model.jobs[--model.job_count];
}

static void check_claimed(const struct claim *claim, const struct item *item)
{
    struct model_job *job = job_of(item);
    AGREE(is_ready_in(job, claim->name) && item->attempt == ++job->attempt);
    EACH_JOB (other)
        AGREE(!is_ready_in(other, claim->name) || other->ready_at >= job->ready_at);
    job->ready_at = clock_now_ms() + claim->lease_ms;
    cache_release(cache, item->reference);
}

void claim_some(struct key *key UNUSED)
{
    size_t number = draw(COUNT_OF(names));
    struct claim claim = {names[number], 1 + draw(3), SIZE_MAX, .lease_ms = 1 + draw(30)};
    // It takes them all, since jobs that were ready together may come in any order.
    if (number < 2 && draw(4) == 0) {
        claim.limit = JOBS_MAX;
        claim.max_attempts = 2;
    }
    size_t ready = 0;
    EACH_JOB (job) {
        if (is_ready_in(job, claim.name) && claim.max_attempts && job->attempt >= 2) {
            job->queue = names[number + 2];
            job->attempt = 0;
            job->ready_at = clock_now_ms();
            model.buried++;
        }
        ready += is_ready_in(job, claim.name);
    }
    enum cache_status status;
    do
        status = cache_claim(cache, &claim, NULL);
    while (status == CACHE_AGAIN);
    cache_end_claim(cache, &claim);
    check_status(status, ready ? CACHE_OK : CACHE_NOT_FOUND);
    AGREE(claim.count == MIN(ready, claim.limit));
    for (size_t i = 0; i < claim.count; i++)
        check_claimed(&claim, &claim_jobs(&claim)[i]);
    buffer_free(&claim.jobs);
}

void settle_one(struct key *key UNUSED)
{
    if (!model.job_count)
        return;
    struct model_job *job = &model.jobs[draw(model.job_count)];
    const char *name = draw(8) ? job->queue : names[draw(COUNT_OF(names))];
    struct receipt receipt = {job->stamp + (draw(8) == 0 ? 1U << 20 : 0),
                              .attempt = job->attempt - (job->attempt && draw(8) == 0)};
    bool is_good = receipt.id == job->stamp && receipt.attempt && receipt.attempt == job->attempt &&
                   strcmp(name, job->queue) == 0;
    uint64_t defer_ms = draw(4) ? ACKNOWLEDGE : draw(3) * 20;
    AGREE(settle_job(name, receipt, defer_ms) == is_good);
    model.lost_receipts += !is_good;
    if (is_good && defer_ms == ACKNOWLEDGE)
        end_job(job);
    else if (is_good)
        job->ready_at = clock_now_ms() + defer_ms;
}

void count_queues(struct key *key UNUSED)
{
    const char *name = names[draw(COUNT_OF(names))];
    struct queue_figures expected = {0};
    EACH_KEY (each)
        expected.scheduled += each->is_held && strcmp(each->queue, name) == 0;
    EACH_JOB (job) {
        expected.ready += is_ready_in(job, name);
        expected.claimed += strcmp(job->queue, name) == 0 && !is_ready_in(job, name);
        if (is_ready_in(job, name))
            expected.oldest_ready_ms =
                MAX(expected.oldest_ready_ms, clock_now_ms() - job->ready_at);
    }
    struct queue_figures figures = figures_of(name);
    AGREE(memcmp(&figures, &expected, sizeof figures) == 0);
}

void drop_queue(struct key *key UNUSED)
{
    if (draw(20))
        return;
    const char *name = names[draw(COUNT_OF(names))];
    size_t before = model.job_count;
    for (size_t i = before; i-- > 0;)
        if (strcmp(model.jobs[i].queue, name) == 0)
            end_job(&model.jobs[i]);
    AGREE(drop_jobs(name) == before - model.job_count);
}
