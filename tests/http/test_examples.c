// The curl examples in the manual, each page against a server of its own.
#include "tests/support/support.h"

#include <string.h>

// A page's JSON is its server's access file.
static const struct server *server_for(const char *page)
{
    const char *fence = "```json\n", *json = strstr(text_of_file(page, NULL), fence);
    if (!json)
        return server_start();
    json += strlen(fence);
    return server_start("--access-file", scratch_file(text("%.*s", (int)strcspn(json, "`"), json)));
}

static void the_examples_print_what_the_page_says(void **page)
{
    struct outcome outcome = run("tests/http/examples.sh", *page, server_for(*page)->url);
    CHECK(outcome.status == 0, "%s", outcome.output);
}

#define PAGE(path)                                                                                 \
    {                                                                                              \
        path, the_examples_print_what_the_page_says, NULL, support_teardown, path                  \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAGE("README.md"),      PAGE("docs/access.md"), PAGE("docs/api.md"),
        PAGE("docs/events.md"), PAGE("docs/queues.md"), PAGE("docs/recipes.md"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
