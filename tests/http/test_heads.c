// Large heads: what is served, and that what is not changes nothing.
#include "tests/support/support.h"

#include <microhttpd.h>
#include <string.h>
#include <unistd.h>

#define INCREMENT(key) "POST /keys/" key "?incr=1 HTTP/1.1\r\nHost: localhost\r\n"

static const char *padded_to(size_t size, const char *start)
{
    const char *around = "X-Padding: \r\n\r\n";
    return text("%sX-Padding: %s\r\n\r\n", start,
                text_repeat("p", size - strlen(start) - strlen(around)));
}

static void a_head_of_16_kib_is_served_with_8_kib_of_cookies_however_split(void **state UNUSED)
{
    const char *const ways[] = {
        text("Cookie: a=%s\r\n", text_repeat("v", 8190)),
        text_repeat(text("Cookie: a=%s\r\n", text_repeat("v", 160)), 50),
        text("Cookie: %s\r\n", text_repeat(";", 8192)),
        text("Cookie: %sz=1\r\n",
             text_repeat("application=0123456789012345678901234567890; ", 182)),
        text("Cookie: %sz\r\n", text_repeat("a=1; ", 1638)),
        text_repeat(text("Cookie: %sz=1\r\n", text_repeat("a=1; ", 204)), 8),
        text_repeat(text("Cookie: a=%s\r\n", text_repeat("v", 39)), 200),
    };
    struct server *server = server_start();
    int socket = raw_connect(server);
    // The manual gives a lower limit for a library that cannot be kept from parsing cookies.
    bool parses_all = !server->speaks_http2 && MHD_VERSION > 0x01000100;
    for (size_t i = 0; i < (parses_all ? 2 : COUNT_OF(ways)); i++) {
        raw_send(socket, padded_to(16 * KIB, text(INCREMENT("a") "%s", ways[i])));
        assert_body(raw_reply(socket), text("%zu", i + 1));
        raw_send(socket,
                 padded_to(16 * KIB, text("GET / HTTP/1.1\r\nHost: localhost\r\n%s", ways[i])));
        assert_contains(assert_status(raw_reply(socket), 200)->body, "</html>");
    }
    close(socket);
}

static void a_larger_head_is_refused_in_the_usual_form(void **state UNUSED)
{
    struct server *server = server_start();
    assert_problem(raw_exchange(server, padded_to(17 * KIB, INCREMENT("a"))), 431,
                   "head_too_large");
    assert_problem(GET(server, text("/keys/a?_=%s", text_repeat("1", 17 * KIB))), 431,
                   "head_too_large");
    assert_false(keys_exist(server, "/keys/a"));
}

// With more requests behind it, since those take up room too.
static void assert_answered_or_unchanged(const struct server *server, const char *headers)
{
    assert_status(DELETE(server, "/keys/a"), 204);
    const struct reply *reply =
        raw_exchange(server, text(INCREMENT("a") "%s\r\n%s", headers,
                                  text_repeat(padded_to(KIB, INCREMENT("b")), 30)));
    CHECK((reply->status == 200) == keys_exist(server, "/keys/a"), "%zu bytes of %.20s gave %d",
          strlen(headers), headers, reply->status);
}

static void a_write_gets_its_reply_or_changes_nothing(void **state UNUSED)
{
    struct server *server = server_start("--cors-origin", "*");
    for (size_t size = 7000; size < 70000; size += size / 150, scratch_clear()) {
        assert_answered_or_unchanged(server, text("Cookie: a=%s\r\n", text_repeat("c", size)));
        assert_answered_or_unchanged(server, text("Origin: http://%s\r\n", text_repeat("o", size)));
    }
    for (size_t lines = 100; lines < 600; lines += 3, scratch_clear())
        assert_answered_or_unchanged(server, text_repeat("A: b\r\n", lines));
}

static void white_space_around_a_value_is_dropped(void **state UNUSED)
{
    struct server *server = server_start();
    double since = now_ms();
    assert_body(raw_exchange(server, INCREMENT("a") "X-TTL:  \t1h \r\n\r\n"), "1");
    assert_countdown(GET(server, "/keys/a"), 3600, since);
}

static void a_condition_with_a_forbidden_byte_is_not_passed_over(void **state UNUSED)
{
    struct server *server = server_start();
    assert_status(raw_exchange(server, INCREMENT("a") "If-Match: \x01\r\n\r\n"), 400);
    assert_status(raw_exchange(server, INCREMENT("a") "If-Match : *\r\n\r\n"), 400);
    assert_false(keys_exist(server, "/keys/a"));
}

static void each_reply_has_the_date(void **state UNUSED)
{
    struct server *server = server_start();
    time_t before = time(NULL);
    struct tm date = {0};
    const char *rest =
        strptime(reply_header(GET(server, "/nothing"), "Date"), "%a, %d %b %Y %T", &date);
    assert_string_equal(rest, " GMT");
    assert_in_range(timegm(&date), before - 1, time(NULL) + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_head_of_16_kib_is_served_with_8_kib_of_cookies_however_split),
        TEST(a_larger_head_is_refused_in_the_usual_form),
        TEST(a_write_gets_its_reply_or_changes_nothing),
        TEST(white_space_around_a_value_is_dropped),
        TEST(a_condition_with_a_forbidden_byte_is_not_passed_over),
        TEST(each_reply_has_the_date),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
