// /metrics: the figures in Prometheus's text format.
#include <inttypes.h>
#include <math.h>

#include "api/routes/figures.h"
#include "api/routes/routes.h"

// Powers of two, at which a histogram's counts are exact: 16 microseconds to 17 seconds.
#define FIRST_BOUND_US 16
#define LAST_BOUND_US (1 << 24)

struct queue_row {
    char name[QUEUE_NAME_ROOM];
    struct queue_figures figures;
};

static void write_heading(struct buffer *out, const char *metric, const char *type,
                          const char *help)
{
    int length = (int)strcspn(metric, "{");
    buffer_printf(out, "# HELP lapse_%.*s %s\n# TYPE lapse_%.*s %s\n", length, metric, help, length,
                  metric, type);
}

static void write_figure(void *out, const struct figure *figure)
{
    if (!figure->metric || isnan(figure->number))
        return;
    if (figure->help)
        write_heading(out, figure->metric, figure->kind == FIGURE_COUNTER ? "counter" : "gauge",
                      figure->help);
    buffer_printf(out, "lapse_%s %.15g\n", figure->metric, figure->number);
}

// `histogram` is a copy that nothing is adding to, so that its lines agree.
static void write_histogram(struct buffer *out, const char *metric, const char *help,
                            const struct histogram *histogram)
{
    write_heading(out, metric, "histogram", help);
    for (uint64_t bound = FIRST_BOUND_US; bound <= LAST_BOUND_US; bound *= 2)
        buffer_printf(out, "lapse_%s_bucket{le=\"%.6f\"} %" PRIu64 "\n", metric,
                      (double)bound / 1e6, histogram_count_up_to(histogram, bound));
    uint64_t count = histogram_count_up_to(histogram, UINT64_MAX);
    buffer_printf(out, "lapse_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", metric, count);
    buffer_printf(out, "lapse_%s_sum %.6f\n", metric, (double)histogram->sum_us / 1e6);
    buffer_printf(out, "lapse_%s_count %" PRIu64 "\n", metric, count);
}

static void keep_queue(void *context, const struct queue_figures *figures)
{
    struct queue_row row = {.figures = *figures};
    text_copy(row.name, text_of(figures->name));
    buffer_append(context, (struct text){(const char *)&row, sizeof row});
}

// A queue's name has no character that a label would have to escape.
static void write_queues(struct buffer *out, const struct buffer *kept)
{
    const struct queue_row *rows = (const struct queue_row *)kept->data;
    size_t count = kept->length / sizeof *rows;
    write_heading(out, "queue_jobs", "gauge", "Timers that are scheduled, and jobs.");
    for (size_t i = 0; i < count; i++) {
        const struct queue_figures *queue = &rows[i].figures;
        const char *states[] = {"scheduled", "ready", "claimed"};
        size_t numbers[] = {queue->scheduled, queue->ready, queue->claimed};
        for (size_t state = 0; state < COUNT_OF(states); state++)
            buffer_printf(out, "lapse_queue_jobs{queue=\"%s\",state=\"%s\"} %zu\n", rows[i].name,
                          states[state], numbers[state]);
    }
    write_heading(out, "queue_oldest_ready_seconds", "gauge",
                  "How long the first ready job has waited.");
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "lapse_queue_oldest_ready_seconds{queue=\"%s\"} %.3f\n", rows[i].name,
                      (double)rows[i].figures.oldest_ready_ms / 1000);
}

static void finish(struct request *request)
{
    write_queues(&request->output, &request->body);
    if (request->body.failure)
        reply_out_of_memory(request);
    else
        reply_output(request, 200, "text/plain; version=0.0.4; charset=utf-8");
}

static void write_figures(struct request *request)
{
    const struct api *api = call_of(request)->api;
    const struct store_figures *store = &call_of(request)->task.figures;
    struct buffer *out = &request->output;
    write_heading(out, "build_info", "gauge", "The version, as a label.");
    buffer_append(out, TEXT("lapse_build_info{version=\"" LAPSE_VERSION "\"} 1\n"));
    figures_each(api, store, write_figure, out);

    write_heading(out, "http_requests_total", "counter", "Requests answered.");
    traffic_write_counts(api->traffic, "lapse_http_requests_total", out);
    struct histogram latency = {0}, lag = {0};
    traffic_latency(api->traffic, &latency);
    write_histogram(out, "http_request_duration_seconds",
                    "From a request's head to the end of its reply, streams and claims aside.",
                    &latency);
    histogram_add(&lag, store->lag);
    write_histogram(out, "expiry_lag_seconds", "From an entry's deadline to its removal.", &lag);
    if (!store->queue_count) {
        finish(request);
        return;
    }
    // The lines of a metric must be together, so the queues are kept first. A GET has no body.
    call_new_task(request, TASK_LIST_QUEUES)->queue_listing =
        (struct queue_listing){NULL, keep_queue, &request->body};
    call_run(request, finish);
}

void metrics_get(struct request *request)
{
    stats_take(request, write_figures);
}
