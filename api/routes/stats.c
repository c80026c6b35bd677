// /stats: the figures as a JSON tree.
#include <cJSON.h>
#include <math.h>
#include <stdio.h>

#include "api/json/arena.h"
#include "api/routes/figures.h"
#include "api/routes/routes.h"

// cJSON's own printer drops digits from large whole numbers.
static cJSON *create_number(double number)
{
    char text[32];
    snprintf(text, sizeof text, number >= 1e15 ? "%.0f" : "%.15g", number);
    return isnan(number) ? cJSON_CreateNull() : cJSON_CreateRaw(text);
}

// cJSON's functions take NULL quietly, and the arena remembers the failure.
static void add_figure(void *root, const struct figure *figure)
{
    char path[64], *rest = path;
    snprintf(path, sizeof path, "%s", figure->path);
    cJSON *parent = root;
    const char *name = strsep(&rest, ".");
    for (; rest; name = strsep(&rest, "."))
        parent =
            cJSON_GetObjectItemCaseSensitive(parent, name) ?: cJSON_AddObjectToObject(parent, name);
    cJSON_AddItemToObject(parent, name,
                          figure->kind == FIGURE_TEXT    ? cJSON_CreateString(figure->text)
                          : figure->kind == FIGURE_TRUTH ? cJSON_CreateBool(figure->number != 0)
                                                         : create_number(figure->number));
}

void reply_stats(struct request *request, const char *section, const char *name,
                 const struct monitor_pass *pass)
{
    const struct call *call = call_of(request);
    struct json_arena arena;
    json_arena_open(&arena, SIZE_MAX);
    cJSON *shown = cJSON_CreateObject();
    figures_each(call->api, &call->task.figures, add_figure, shown);
    if (section)
        shown = cJSON_GetObjectItemCaseSensitive(shown, section);
    if (name)
        shown = cJSON_GetObjectItemCaseSensitive(shown, name);
    if (pass)
        cJSON_AddItemToObject(shown, "evicted", create_number((double)pass->evicted));
    buffer_append(&request->output, text_of(cJSON_PrintUnformatted(shown)));
    buffer_append(&request->output, TEXT("\n"));
    json_arena_close();
    json_arena_free(&arena);
    if (arena.failure)
        reply_out_of_memory(request);
    else
        reply_json(request);
}

void stats_take(struct request *request, request_step *next)
{
    call_new_task(request, TASK_FIGURES)->figures = (struct store_figures){0};
    call_run(request, next);
}

static void show_all(struct request *request)
{
    reply_stats(request, NULL, NULL, NULL);
}

void stats_get(struct request *request)
{
    stats_take(request, show_all);
}
