// /, /dashboard/{name} and /openapi.yaml
#include "api/routes/assets.h"

#include "api/routes/routes.h"

static const char *type_of(const struct asset *asset)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".yaml", "application/yaml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(strrchr(asset->name, '.'), types[i][0]) == 0)
            return types[i][1];
    return "application/octet-stream";
}

void asset_get(struct request *request)
{
    struct text name = call_of(request)->name;
    if (!name.data)
        name = request->path.length > 1 ? text_skip(request->path, 1) : TEXT("index.html");
    const struct asset *asset = assets;
    while (asset->name && !text_equals(name, text_of(asset->name)))
        asset++;
    if (!asset->name) {
        reply_problem(request, PROBLEM_NO_ROUTE, "The dashboard has no file \"%.*s\". It is at /.",
                      TEXT_SHOWN(name));
        return;
    }
    reply_header(request, "Content-Type", type_of(asset));
    reply_header(request, "Cache-Control", "no-cache");
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Content-Security-Policy",
                 "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
                 "form-action 'none'; frame-ancestors 'none'");
    reply(request, 200, (struct text){(const char *)asset->bytes, asset->length});
}
