#include "api/server/exchange.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

// Ended exchanges are reused, the newest first, since that one is still in the processor's cache.
#define SPARES_MAX 256
#define SPARES_KEPT_AT_REST 2
#define SPARES_LAST_MS 1000

static struct exchange *take_spare(struct exchanges *exchanges)
{
    struct exchange *spare = exchanges->spares;
    ASAN_UNPOISON_MEMORY_REGION(spare, exchanges->each_bytes);
    exchanges->spares = spare->next_spare;
    exchanges->spare_count--;
    return spare;
}

static void add_spare(struct exchanges *exchanges, struct exchange *spare)
{
    spare->next_spare = exchanges->spares;
    exchanges->spares = spare;
    ASAN_POISON_MEMORY_REGION(spare, exchanges->each_bytes);
    if (++exchanges->spare_count > SPARES_KEPT_AT_REST && !exchanges->spares_expire.is_set)
        timer_set(&exchanges->loop->timers, &exchanges->spares_expire,
                  exchanges->loop->now + SPARES_LAST_MS);
}

static void free_spares(struct exchanges *exchanges, size_t kept)
{
    while (exchanges->spare_count > kept)
        free(take_spare(exchanges));
}

static void expire_spares(struct timer *timer)
{
    free_spares(CONTAINER_OF(timer, struct exchanges, spares_expire), SPARES_KEPT_AT_REST);
}

void exchanges_init(struct exchanges *exchanges, struct budget *budget, size_t carrier_bytes)
{
    exchanges->carrier_offset =
        sizeof(struct exchange) + roundup(exchanges->handler->state_size, alignof(max_align_t));
    exchanges->each_bytes = exchanges->carrier_offset + carrier_bytes;
    exchanges->account.budget = budget;
    exchanges->spares_expire.fire = expire_spares;
    struct link *lists[] = {&exchanges->transferring, &exchanges->complete, &exchanges->waiting,
                            &exchanges->awaiting,     &exchanges->woken,    &exchanges->yielding,
                            &exchanges->small_uploads};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
}

void exchanges_free(struct exchanges *exchanges)
{
    free_spares(exchanges, 0);
}

struct exchange *exchange_open(struct exchanges *exchanges, struct connection *connection)
{
    struct exchange *exchange =
        exchanges->spare_count ? take_spare(exchanges) : malloc(exchanges->each_bytes);
    if (!exchange)
        return NULL;
    memset(exchange, 0, offsetof(struct exchange, head.room));
    exchange->request.is_on_unix_socket = connection->is_on_unix_socket;
    exchange->request.worker = exchanges->worker;
    exchange->request.waiter = &exchange->waiter;
    exchange->request.state = exchange->state;
    exchange->home = exchanges;
    exchange->connection = connection;
    exchange->carrier = (char *)exchange + exchanges->carrier_offset;
    exchange->reply.header_count = 1;
    list_init(&exchange->link);
    list_init(&exchange->upload.link);
    waiter_init(&exchange->waiter, &exchanges->loop->inbox);
    exchanges->count++;
    return exchange;
}

size_t exchange_footprint(const struct exchange *exchange)
{
    return exchange->home->each_bytes + head_extra_bytes(&exchange->head);
}

struct text exchange_reply_bytes(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    bool is_bodiless =
        request->method == METHOD_HEAD || request->status == 204 || request->status == 304;
    return is_bodiless || !exchange->reply.body.length ? TEXT("") : exchange->reply.body;
}

void exchange_mark_slow(struct exchange *exchange, bool is_slow)
{
    if (is_slow != exchange->is_slow)
        exchange->home->slow_count += is_slow ? 1 : (size_t)-1;
    exchange->is_slow = is_slow;
}

static void leave_lists(struct exchange *exchange)
{
    exchange_mark_slow(exchange, false);
    list_remove(&exchange->link);
    list_remove(&exchange->upload.link);
}

void exchange_enter(struct exchange *exchange, struct link *list)
{
    leave_lists(exchange);
    list_move_to_end(list, &exchange->link);
}

void exchange_start_transfer(struct exchange *exchange)
{
    pace_start(&exchange->pace, exchange->home->loop->now);
    exchange_enter(exchange, &exchange->home->transferring);
}

void exchange_set_share(struct exchange *exchange, size_t bytes)
{
    budget_set(&exchange->home->account, &exchange->share, bytes);
}

void exchange_unpark(struct exchange *exchange)
{
    exchange->parked.kind = PARKED_NOT;
    waiter_reset(&exchange->waiter);
    timer_cancel(&exchange->home->loop->timers, &exchange->timer);
}

bool exchange_must_finish(const struct exchange *exchange)
{
    enum parking kind = exchange->parked.kind;
    return kind == PARKED_FOR_WORK || kind == PARKED_FOR_SLICE ||
           (kind == PARKED_FOR_ROOM && exchange->phase == PHASE_ANSWER);
}

void exchange_desert(struct exchange *exchange)
{
    exchange->is_deserted = true;
    if (exchange_must_finish(exchange))
        return;
    exchange_unpark(exchange);
    leave_lists(exchange);
}

void exchange_close(struct exchange *exchange)
{
    if (exchange->phase != PHASE_HEAD)
        connection_end_request(exchange->connection);
    exchange->connection = NULL;
    exchange->home->orphan_count++;
    exchange->is_deserted = true;
    if (!exchange_must_finish(exchange))
        exchange_end(exchange);
}

void exchange_end(struct exchange *exchange)
{
    struct exchanges *home = exchange->home;
    exchange_unpark(exchange);
    leave_lists(exchange);
    if (exchange->phase != PHASE_HEAD)
        home->handler->end(home->handler->context, &exchange->request);
    buffer_free(&exchange->request.body);
    buffer_free(&exchange->request.output);
    head_free(&exchange->head);
    exchange_set_share(exchange, 0);
    home->count--;
    home->orphan_count--;
    if (home->spare_count < SPARES_MAX)
        add_spare(home, exchange);
    else
        free(exchange);
}

bool request_is_stopping(const struct request *request)
{
    return *exchange_of(request)->home->is_stopping;
}
