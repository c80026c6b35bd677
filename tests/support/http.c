#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local CURL *connection;

static void free_headers(void *headers)
{
    curl_slist_free_all(headers);
}

static struct curl_slist *headers_for(const struct server *server, const struct request *request)
{
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(request->headers) && request->headers[i]; i++)
        headers = curl_slist_append(headers, request->headers[i]);
    // Otherwise curl labels every body as a form.
    headers = curl_slist_append(headers, "Content-Type:");
    if (server->token)
        headers = curl_slist_append(headers, text("Authorization: Bearer %s", server->token));
    return scratch_keep(headers, free_headers);
}

void http_prepare(CURL *curl, const struct server *server, const struct request *request)
{
    curl_easy_setopt(curl, CURLOPT_URL, server->url);
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, request->path);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_for(server, request));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION,
                     server->speaks_http2 ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE
                                          : CURL_HTTP_VERSION_1_1);
    if (server->unix_path[0])
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, server->unix_path);
    if (server->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, server->ca_file);
    if (request->body) {
        size_t size = request->size ? request->size : strlen(request->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    }
}

static curl_socket_t refuse_to_connect(void *context UNUSED, curlsocktype purpose UNUSED,
                                       struct curl_sockaddr *address UNUSED)
{
    return CURL_SOCKET_BAD;
}

// libcurl 7.88 fails on a connection that it reuses with "prior knowledge". So that is asked for
// only once it is clear that a new connection is needed.
static CURLcode perform(const struct server *server)
{
    if (!server->speaks_http2 || server->ca_file)
        return curl_easy_perform(connection);
    curl_easy_setopt(connection, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2TLS);
    curl_easy_setopt(connection, CURLOPT_OPENSOCKETFUNCTION, refuse_to_connect);
    CURLcode result = curl_easy_perform(connection);
    if (result != CURLE_COULDNT_CONNECT)
        return result;
    curl_easy_setopt(connection, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(connection, CURLOPT_OPENSOCKETFUNCTION, NULL);
    return curl_easy_perform(connection);
}

const struct reply *http_send(const struct server *server, const struct request *request)
{
    if (!connection)
        connection = curl_easy_init();
    curl_easy_reset(connection);
    http_prepare(connection, server, request);

    struct reply *reply = scratch_alloc(sizeof *reply);
    char *head;
    char *body;
    size_t head_size;
    FILE *head_file = open_memstream(&head, &head_size);
    FILE *body_file = open_memstream(&body, &reply->size);
    curl_easy_setopt(connection, CURLOPT_HEADERDATA, head_file);
    curl_easy_setopt(connection, CURLOPT_WRITEDATA, body_file);
    curl_easy_setopt(connection, CURLOPT_TIMEOUT_MS, (long)PATIENCE_MS);
    CURLcode result = perform(server);
    fclose(head_file);
    fclose(body_file);

    reply->method = request->method;
    reply->path = request->path;
    reply->head = scratch_keep(head, free);
    reply->body = scratch_keep(body, free);
    if (result != CURLE_OK) {
        reply->body = curl_easy_strerror(result);
        reply->size = strlen(reply->body);
        return reply;
    }
    long status, version;
    curl_easy_getinfo(connection, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(connection, CURLINFO_HTTP_VERSION, &version);
    reply->status = (version == CURL_HTTP_VERSION_2_0) == server->speaks_http2 ? (int)status : 0;
    return reply;
}

void http_disconnect(void)
{
    curl_easy_cleanup(connection);
    connection = NULL;
}
