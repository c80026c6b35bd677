#include "api/server/greeting.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <sys/socket.h>

#include "service/base/macros.h"

// HTTP/2's preface starts with a method that is reserved for it.
#define PREFACE_START TEXT("PRI ")

#define RECORD_HEADER_BYTES 5
#define RECORD_OF_HANDSHAKE 22
#define MESSAGE_HEADER_BYTES 4
#define EXTENSION_ALPN 16

// After the length of the whole list, each name has its own length in front.
static int look_for_http2(void *is_offered, unsigned extension, const unsigned char *list,
                          unsigned length)
{
    for (unsigned at = 2; extension == EXTENSION_ALPN && at + 3 <= length; at += 1U + list[at])
        *(bool *)is_offered |= memcmp(list + at, "\2h2", 3) == 0;
    return 0;
}

// A hello that is spread over several records, which is rare, gets HTTP/1.
static enum greeting read_hello(struct text bytes)
{
    const unsigned char *record = (const unsigned char *)bytes.data;
    if (bytes.length && record[0] != RECORD_OF_HANDSHAKE)
        return GREETING_HTTP1;
    if (bytes.length < RECORD_HEADER_BYTES)
        return GREETING_UNFINISHED;
    size_t start = RECORD_HEADER_BYTES + MESSAGE_HEADER_BYTES;
    size_t end = RECORD_HEADER_BYTES + (size_t)(record[3] << 8 | record[4]);
    if (end <= start || end > GREETING_BYTES_MAX)
        return GREETING_HTTP1;
    if (bytes.length < end)
        return GREETING_UNFINISHED;
    bool is_offered = false;
    gnutls_datum_t hello = {(unsigned char *)record + start, (unsigned)(end - start)};
    gnutls_ext_raw_parse(&is_offered, look_for_http2, &hello, GNUTLS_EXT_RAW_FLAG_TLS_CLIENT_HELLO);
    return is_offered ? GREETING_HTTP2 : GREETING_HTTP1;
}

enum greeting greeting_read(struct text bytes, bool is_tls)
{
    return is_tls                                   ? read_hello(bytes)
           : text_starts_with(bytes, PREFACE_START) ? GREETING_HTTP2
           : text_starts_with(PREFACE_START, bytes) ? GREETING_UNFINISHED
                                                    : GREETING_HTTP1;
}

enum greeting greeting_peek(int fd, bool is_tls)
{
    char bytes[GREETING_BYTES_MAX];
    ssize_t length = recv(fd, bytes, is_tls ? sizeof bytes : PREFACE_START.length, MSG_PEEK);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? GREETING_UNFINISHED : GREETING_GONE;
    return greeting_read((struct text){bytes, (size_t)length}, is_tls);
}
