// The figures that /stats and /metrics report, each declared once in figures.c.
#pragma once

#include "api/routes/api.h"

enum figure_kind {
    FIGURE_GAUGE,
    FIGURE_COUNTER,
    FIGURE_TRUTH,
    FIGURE_TEXT,
};

struct figure {
    enum figure_kind kind;
    const char *path;   // in /stats, with dots between levels
    const char *metric; // in /metrics, with any labels; NULL to leave it out
    const char *help;   // NULL when it continues the metric before it
    double number;      // NAN for none
    const char *text;
};

typedef void figure_visitor(void *context, const struct figure *figure);

void figures_each(const struct api *api, const struct store_figures *store, figure_visitor *visit,
                  void *context);
