// The harness for tests that drive the real binary, which $LAPSE_BINARY names.
//
//     static void a_value_lapses(void **state UNUSED)
//     {
//         struct server *server = server_start("--max-entries", "100");
//         assert_status(PUT(server, "/keys/a?ttl=50ms", .body = "1"), 201);
//         WAIT_UNTIL(stats_number(server, "evictions.ttl") == 1);
//         assert_problem(GET(server, "/keys/a"), 404, "not_found");
//     }
//
// Most programs in tests/http run a second time, speaking HTTP/2: see rules.mk there.
//
// A test frees nothing: TEST() stops its servers, checks how they exited, and clears the scratch
// memory that replies live in. cmocka can only fail a test on the main thread, so other threads
// make requests and hand their findings back.
#pragma once

#include "tests/support/check.h"
#include "tests/support/http.h"
#include "tests/support/http2.h"
#include "tests/support/json.h"
#include "tests/support/keys.h"
#include "tests/support/process.h"
#include "tests/support/raw.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"
#include "tests/support/stream.h"
#include "tests/support/threads.h"
#include "tests/support/wait.h"

#define TEST(function) cmocka_unit_test_teardown(function, support_teardown)

int support_teardown(void **state);
