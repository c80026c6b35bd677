// A receipt, alone and in the body of an acknowledgement. It names a job only if it is that job's.
#include "api/routes/batch_body.h"
#include "api/routes/syntax.h"
#include "tests/fuzz/harness.h"

static void check_meaning(struct text given, struct receipt receipt)
{
    if (!receipt.attempt)
        return;
    struct buffer written = {0};
    receipt_write(&written, &(struct item){.stamp = receipt.id, .attempt = receipt.attempt});
    struct receipt again = receipt_parse(buffer_text(&written));
    CHECK(again.id == receipt.id && again.attempt == receipt.attempt);
    buffer_free(&written);

    char *dash;
    CHECK(strtoull(fuzz_string(given), &dash, 16) == receipt.id && *dash == '-');
    CHECK(strtoull(dash + 1, NULL, 10) == receipt.attempt);
}

void fuzz(struct text input)
{
    check_meaning(input, receipt_parse(input));
    struct batch_body body;
    if (batch_body_read(&body, BATCH_RECEIPTS, (struct text){fuzz_string(input), input.length},
                        NULL)) {
        for (size_t i = 0; i < body.count; i++) {
            CHECK(text_is_utf8(body.texts[i])); // a lost one goes back out in JSON
            if (i < 16)
                check_meaning(body.texts[i], body.receipts[i]);
        }
    } else {
        CHECK(body.detail[0] && body.problem != PROBLEM_OUT_OF_MEMORY);
    }
    batch_body_free(&body);
}
