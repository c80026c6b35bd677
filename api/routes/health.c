// /healthz and /readyz
#include "api/routes/routes.h"

void health_alive(struct request *request)
{
    buffer_append(&request->output, TEXT("{\"status\":\"ok\"}\n"));
    reply_json(request);
}

void health_ready(struct request *request)
{
    if (request_is_stopping(request)) {
        reply_problem(request, PROBLEM_STOPPING, "The service is stopping.");
        return;
    }
    buffer_append(&request->output, TEXT("{\"status\":\"ready\"}\n"));
    reply_json(request);
}
