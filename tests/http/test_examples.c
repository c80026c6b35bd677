// The curl examples in the manual, each page against a server of its own.
#include "tests/support/support.h"

static void the_examples_print_what_the_page_says(void **page)
{
    struct outcome outcome = run("tests/http/examples.sh", *page, server_start()->url);
    CHECK(outcome.status == 0, "%s", outcome.output);
}

#define PAGE(path)                                                                                 \
    {                                                                                              \
        path, the_examples_print_what_the_page_says, NULL, support_teardown, path                  \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAGE("README.md"),
        PAGE("docs/api.md"),
        PAGE("docs/events.md"),
        PAGE("docs/queues.md"),
        PAGE("docs/recipes.md"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
