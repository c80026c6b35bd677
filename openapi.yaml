openapi: 3.1.0
info:
  title: Lapse
  version: 0.1.0
  summary: An HTTP cache with exact expiry.
  description: |
    Stores any bytes under a key and expires them on time. Subscribers hear of each expiry, and a
    key with a `queue` becomes a job that one worker must acknowledge.

    Every GET route also answers HEAD and ignores the cache-buster `_`. Query names and JSON field
    names match in any letter case, and an unknown one is 400. A method that a route lacks is 405
    with `Allow`, and an unknown path is 404. Errors are RFC 9457 problem documents.
servers:
  - url: /
security:
  - {}
  - bearer: []
  - basic: []
tags:
  - {name: key, description: One key.}
  - {name: keys, description: Many keys at once.}
  - {name: queues, description: The jobs that timers become when they lapse.}
  - {name: events, description: The feed of removed entries.}
  - {name: monitors, description: The threads that expire and evict entries.}
  - {name: service, description: 'Statistics, health and built-in files.'}

paths:
  /keys/{key}:
    parameters:
      - $ref: '#/components/parameters/Key'
    get:
      operationId: getKey
      tags: [key]
      summary: Read a value
      description: |
        An entry past its deadline is never returned. `ttl`, `expires`, `idle`, `pin` and `queue`
        are accepted and ignored.
      parameters:
        - $ref: '#/components/parameters/Peek'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - name: Range
          in: header
          description: One range of bytes. Any other form is ignored.
          schema: {type: string}
          example: bytes=0-1023
        - name: If-Range
          in: header
          description: Send the range only if this is the entry's ETag, and else the whole value.
          schema: {type: string}
        - {name: ttl, in: query, description: Ignored., schema: {type: string}}
        - {name: idle, in: query, description: Ignored., schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/Value'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/NotModified'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '416': {$ref: '#/components/responses/BadRange'}
        '503': {$ref: '#/components/responses/Unavailable'}
    head:
      operationId: headKey
      tags: [key]
      summary: Read a value's headers and settings
      description: Never counts as a read, as with `peek`.
      parameters:
        - $ref: '#/components/parameters/Peek'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
        - {name: ttl, in: query, description: Ignored., schema: {type: string}}
        - {name: idle, in: query, description: Ignored., schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/Value'}
        '304': {$ref: '#/components/responses/NotModified'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '503': {$ref: '#/components/responses/Unavailable'}
    put:
      operationId: putKey
      tags: [key]
      summary: Store a value
      description: |
        Replaces the value and its settings. With none of `ttl`, `expires` and `idle`, the server's
        `--default-ttl` applies. With `ttl=keep` or `If-Match`, the entry keeps its pin and its
        queue unless others are named. A write that fails leaves the old entry as it was.
      parameters:
        - $ref: '#/components/parameters/TtlOrKeep'
        - $ref: '#/components/parameters/Expires'
        - $ref: '#/components/parameters/Idle'
        - $ref: '#/components/parameters/Pin'
        - $ref: '#/components/parameters/Queue'
        - $ref: '#/components/parameters/TtlHeader'
        - $ref: '#/components/parameters/ContentEncoding'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      requestBody: {$ref: '#/components/requestBodies/Value'}
      responses:
        '201': {$ref: '#/components/responses/Created'}
        '204': {$ref: '#/components/responses/Replaced'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
    post:
      operationId: postKey
      tags: [key]
      summary: Add to a counter, ask a rate limiter, take a lease, or store
      description: |
        With `incr`, adds to a counter and answers with the sum. With `rate`, makes one decision of
        a token bucket. With `lease`, answers a hit as GET does; on a miss one caller gets 404 with
        `X-Lease` and loads the value, while the others wait for it. Those three take no body. With
        none of them, stores the body as PUT does.
      parameters:
        - name: incr
          in: query
          description: |
            Added to the stored decimal number, or to 0 if the key is absent. `ttl`, `expires` and
            `idle` apply only to a counter that has no deadline yet.
          schema: {type: integer, format: int64}
          example: 1
        - name: min
          in: query
          description: With `incr`. A sum below this is 409, and changes nothing.
          schema: {type: integer, format: int64}
        - name: max
          in: query
          description: With `incr`. A sum above this is 409, and changes nothing.
          schema: {type: integer, format: int64}
        - name: rate
          in: query
          description: So many calls in a period. The key lapses when the bucket is full again.
          schema: {type: string}
          example: 100/1m
        - name: burst
          in: query
          description: With `rate`. The size of the bucket, which is the rate's count by default.
          schema: {type: integer, minimum: 1, maximum: 1000000000}
        - name: cost
          in: query
          description: With `rate`. What this call takes, at most `burst`. 0 only looks.
          schema: {type: integer, minimum: 0, maximum: 1000000000, default: 1}
        - name: lease
          in: query
          description: How long the caller that misses has to store the value, from 1 ms to 1 h.
          schema: {$ref: '#/components/schemas/Duration'}
          example: 10s
        - name: wait
          in: query
          description: How long to wait for another's lease. Twice `lease` by default; 0 is not at all.
          schema: {$ref: '#/components/schemas/Duration'}
          example: 5s
        - name: refresh
          in: query
          description: |
            With `lease`. If the entry is older than this, one caller gets `X-Lease` beside the
            value, and the others get the value at once.
          schema: {$ref: '#/components/schemas/Duration'}
          example: 1m
        - $ref: '#/components/parameters/TtlOrKeep'
        - $ref: '#/components/parameters/Expires'
        - $ref: '#/components/parameters/Idle'
        - $ref: '#/components/parameters/Pin'
        - $ref: '#/components/parameters/Queue'
        - $ref: '#/components/parameters/TtlHeader'
        - $ref: '#/components/parameters/ContentEncoding'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      requestBody: {$ref: '#/components/requestBodies/Value'}
      responses:
        '200':
          description: The counter's new value, the limiter's decision, or the stored value.
          headers:
            ETag: {description: Not with `rate`., schema: {$ref: '#/components/schemas/ETag'}}
            X-TTL: {$ref: '#/components/headers/Ttl'}
            X-Lease: {$ref: '#/components/headers/Lease'}
          content:
            application/json:
              schema:
                anyOf:
                  - {type: integer, format: int64, description: With `incr`.}
                  - $ref: '#/components/schemas/Admission'
                  - $ref: '#/components/schemas/Bytes'
              example: {remaining: 99, reset: 0.6}
            '*/*':
              schema: {$ref: '#/components/schemas/Bytes'}
        '201': {$ref: '#/components/responses/Created'}
        '204': {$ref: '#/components/responses/Replaced'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404':
          description: '`not_found`. With `X-Lease`, the caller now holds the lease.'
          headers:
            X-Lease: {$ref: '#/components/headers/Lease'}
          content:
            application/problem+json:
              schema: {$ref: '#/components/schemas/Problem'}
        '409': {$ref: '#/components/responses/Conflict'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '429': {$ref: '#/components/responses/RateLimited'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
    patch:
      operationId: touchKey
      tags: [key]
      summary: Change an entry's expiry, pin or queue
      description: Changes only the settings named. The value and its ETag stay. A body is 400.
      parameters:
        - $ref: '#/components/parameters/Ttl'
        - $ref: '#/components/parameters/Expires'
        - $ref: '#/components/parameters/Idle'
        - $ref: '#/components/parameters/Pin'
        - $ref: '#/components/parameters/Queue'
        - $ref: '#/components/parameters/TtlHeader'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '204': {description: Changed.}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
    delete:
      operationId: deleteKey
      tags: [key]
      summary: Remove or take a value, or give up a lease
      parameters:
        - name: return
          in: query
          description: Answer with the value removed. Of callers that race, one gets it.
          schema: {type: string, enum: [value]}
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Value'}
        '204': {description: 'The key is gone, or was never there.'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}

  /keys:
    get:
      operationId: listKeys
      tags: [keys]
      summary: List keys
      description: |
        In no order. Follow `cursor` until it is null: a key that is live throughout appears at
        least once. Listing does not count as reading.
      parameters:
        - $ref: '#/components/parameters/Prefix'
        - name: limit
          in: query
          description: The most keys on a page.
          schema: {type: integer, minimum: 1, maximum: 10000, default: 100}
        - {name: cursor, in: query, description: From the page before., schema: {type: string}}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/KeyPage'}
              example: {keys: [{key: session/42, size: 14, ttl: 1799.5}], cursor: null}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
    delete:
      operationId: deleteKeys
      tags: [keys]
      summary: Remove keys by prefix, or all of them
      description: |
        Needs either a `prefix` that is not empty, or `all=true`. Timers stay, and count as `kept`.
      parameters:
        - $ref: '#/components/parameters/Prefix'
        - {name: all, in: query, description: Remove every key., schema: {type: boolean}}
        - name: timers
          in: query
          description: Cancel the timers among them too.
          schema: {type: boolean, default: false}
      responses:
        '200': {$ref: '#/components/responses/Deleted'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}

  /batch/get:
    post:
      operationId: batchGet
      tags: [keys]
      summary: Read many values
      description: The reply, at most 16 MiB, is valid input for `/batch/put`.
      parameters:
        - name: peek
          in: query
          description: |
            Count as no read, and give each entry's settings in place of its time left. Posting
            that reply to `/batch/put` elsewhere makes the same entries.
          schema: {type: boolean, default: false}
      requestBody: {$ref: '#/components/requestBodies/Keys'}
      responses:
        '200':
          description: An entry or null for each key, in the order asked.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries:
                    type: array
                    items:
                      oneOf: [{$ref: '#/components/schemas/Entry'}, {type: 'null'}]
              example: {entries: [{key: a, value: '1', etag: '"6641170085cfce89"', ttl: 9.5}, null]}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /batch/put:
    post:
      operationId: batchPut
      tags: [keys]
      summary: Store many values
      description: |
        If any entry is invalid, none is stored. Each write is atomic; the batch as a whole is not.
      requestBody:
        required: true
        description: At most 16 MiB. Nulls are skipped.
        content:
          application/json:
            schema:
              type: object
              required: [entries]
              additionalProperties: false
              properties:
                entries:
                  type: array
                  maxItems: 10000
                  items:
                    oneOf: [{$ref: '#/components/schemas/NewEntry'}, {type: 'null'}]
            example:
              entries:
                - {key: a, value: '1', ttl: 60}
                - {key: b, value: AP8=, encoding: base64, idle: 30m}
      responses:
        '200':
          description: All were stored.
          content:
            application/json:
              schema:
                type: object
                required: [stored]
                properties:
                  stored: {$ref: '#/components/schemas/Count'}
              example: {stored: 2}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
  /batch/delete:
    post:
      operationId: batchDelete
      tags: [keys]
      summary: Remove many keys
      requestBody: {$ref: '#/components/requestBodies/Keys'}
      responses:
        '200': {$ref: '#/components/responses/Deleted'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}

  /queues:
    get:
      operationId: listQueues
      tags: [queues]
      summary: List the queues that have a timer or a job
      responses: &queue-responses
        '200': {$ref: '#/components/responses/Queues'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /queues/{queue}:
    parameters:
      - $ref: '#/components/parameters/QueueName'
    get:
      operationId: getQueue
      tags: [queues]
      summary: Show one queue
      description: A list of one. Queues need no creating, so an unused name shows zeros.
      responses: *queue-responses
    delete:
      operationId: deleteJobs
      tags: [queues]
      summary: Drop a queue's ready and claimed jobs
      description: Its timers stay, and become jobs when they lapse.
      responses:
        '200': {$ref: '#/components/responses/Deleted'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
  /queues/{queue}/claim:
    parameters:
      - $ref: '#/components/parameters/QueueName'
    post:
      operationId: claimJobs
      tags: [queues]
      summary: Take ready jobs, or wait for one
      description: |
        Each job goes to one caller, in the order that they became ready. One that is not
        acknowledged within `lease` is ready again. A reply ends at about 4 MiB of values.
      parameters:
        - name: limit
          in: query
          description: The most jobs to take. The call returns as soon as there is one.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 1}
        - name: wait
          in: query
          description: How long to wait for a job. 20 s by default; 0 is not at all.
          schema: {$ref: '#/components/schemas/Duration'}
        - name: lease
          in: query
          description: How long the caller has to acknowledge them. 30 s by default.
          schema: {$ref: '#/components/schemas/Duration'}
        - name: max_attempts
          in: query
          description: A job that has had this many goes to the queue `<queue>.dead` instead.
          schema: {type: integer, minimum: 1, maximum: 1000000000}
      responses:
        '200':
          description: The jobs, or none if `wait` ran out.
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
  /queues/{queue}/ack:
    parameters:
      - $ref: '#/components/parameters/QueueName'
    post:
      operationId: acknowledgeJobs
      tags: [queues]
      summary: End jobs that are done
      requestBody: {$ref: '#/components/requestBodies/Receipts'}
      responses:
        '200':
          description: How many ended.
          content:
            application/json:
              schema:
                type: object
                required: [acked, lost]
                properties:
                  acked: {$ref: '#/components/schemas/Count'}
                  lost: {$ref: '#/components/schemas/LostReceipts'}
              example: {acked: 1, lost: []}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}
  /queues/{queue}/defer:
    parameters:
      - $ref: '#/components/parameters/QueueName'
    post:
      operationId: deferJobs
      tags: [queues]
      summary: Take more time for jobs, or retry them later
      parameters:
        - name: for
          in: query
          description: They are ready again after this long. 1 minute by default; 0 is now.
          schema: {$ref: '#/components/schemas/Duration'}
      requestBody: {$ref: '#/components/requestBodies/Receipts'}
      responses:
        '200':
          description: How many were put off. Their receipts stay good.
          content:
            application/json:
              schema:
                type: object
                required: [deferred, lost]
                properties:
                  deferred: {$ref: '#/components/schemas/Count'}
                  lost: {$ref: '#/components/schemas/LostReceipts'}
              example: {deferred: 1, lost: []}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/NotStored'}

  /events:
    get:
      operationId: streamEvents
      tags: [events]
      summary: Follow expiries, evictions and deletions
      description: |
        Server-Sent Events. The stream opens with `ready`. Then each removed entry gives one
        `expired`, `evicted` or `deleted` event, whose data is an `Event`. `gap` says that events
        may have been missed. `heartbeat` carries the current id after 15 s of silence. While
        the service loads or stops, the stream holds only `retry:` and ends.
      parameters:
        - $ref: '#/components/parameters/Prefix'
        - name: cause
          in: query
          description: The causes wanted.
          explode: false
          schema:
            type: array
            items: {$ref: '#/components/schemas/Cause'}
            default: [expired, evicted]
        - name: values
          in: query
          description: Include the values of expired and evicted entries.
          schema: {type: boolean, default: false}
        - {name: after, in: query, description: Resume after this id., schema: {type: string}}
        - name: lastEventId
          in: query
          description: As `after`, and wins over it.
          schema: {type: string}
        - name: Last-Event-ID
          in: header
          description: As `after`, and wins over both.
          schema: {type: string}
      responses:
        '200':
          description: The stream.
          content:
            text/event-stream:
              schema: {type: string, contentSchema: {$ref: '#/components/schemas/Event'}}
              example: |
                id: a9de98201211bd51-000000000000000c
                event: expired
                data: {"key":"a","cause":"expired","created_at":1798761600000,"at":1798761601000}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}

  /monitors:
    get:
      operationId: getMonitors
      tags: [monitors]
      summary: Show both monitors
      responses:
        '200':
          description: The `monitors` part of `/stats`.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Monitors'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /monitors/{name}:
    parameters:
      - $ref: '#/components/parameters/MonitorName'
    get:
      operationId: getMonitor
      tags: [monitors]
      summary: Show one monitor
      responses: &monitor-responses
        '200': {$ref: '#/components/responses/Monitor'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /monitors/{name}/start:
    parameters:
      - $ref: '#/components/parameters/MonitorName'
    post:
      operationId: startMonitor
      tags: [monitors]
      summary: Start a monitor, unless it is running
      responses: *monitor-responses
  /monitors/{name}/stop:
    parameters:
      - $ref: '#/components/parameters/MonitorName'
    post:
      operationId: stopMonitor
      tags: [monitors]
      summary: Stop a monitor, if it is running
      description: Stopping `capacity` lifts the entry limit. The memory limit always holds.
      responses: *monitor-responses
  /monitors/{name}/run:
    parameters:
      - $ref: '#/components/parameters/MonitorName'
    post:
      operationId: runMonitor
      tags: [monitors]
      summary: Make one pass now
      description: Works on a stopped monitor too. The reply includes `evicted`.
      responses: *monitor-responses

  /access:
    get:
      operationId: getAccess
      tags: [service]
      summary: Show what the caller's token allows
      responses:
        '200':
          description: On a server with no tokens, `admin`.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Access'}
              example: {allow: write, name: shop, prefix: shop/, queues: [holds]}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
  /stats:
    get:
      operationId: getStats
      tags: [service]
      summary: Show sizes, limits and counters
      responses:
        '200':
          description: Counters run from the start of the process.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Stats'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /metrics:
    get:
      operationId: getMetrics
      tags: [service]
      summary: Show metrics for Prometheus
      responses:
        '200':
          description: The Prometheus text format.
          content:
            text/plain:
              schema: {type: string}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /healthz:
    get:
      operationId: getHealth
      tags: [service]
      summary: Check that the process is alive
      security: []
      responses:
        '200':
          description: It is.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        '400': {$ref: '#/components/responses/BadRequest'}
        '403': {$ref: '#/components/responses/Forbidden'}
  /readyz:
    get:
      operationId: getReadiness
      tags: [service]
      summary: Check that it is neither loading nor stopping
      security: []
      responses:
        '200':
          description: It is ready.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ready}}}
        '400': {$ref: '#/components/responses/BadRequest'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /openapi.yaml:
    get:
      operationId: getSpec
      tags: [service]
      summary: Fetch this document
      security: []
      responses: &file-responses
        '200': {$ref: '#/components/responses/File'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '403': {$ref: '#/components/responses/Forbidden'}
  /:
    get:
      operationId: getDashboard
      tags: [service]
      summary: Open the dashboard
      security: []
      responses: *file-responses
  /dashboard/{file}:
    get:
      operationId: getDashboardFile
      tags: [service]
      summary: Fetch one of the dashboard's scripts, styles or images
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/File'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: Needed if the server has tokens. `/access` says what one allows.
    basic:
      type: http
      scheme: basic
      description: The token as the password, with any user name.

  parameters:
    Key:
      name: key
      in: path
      required: true
      description: All that follows `/keys/`, percent-decoded once. `a/b` and `a%2Fb` are one key.
      schema: {$ref: '#/components/schemas/Key'}
      example: session/42
    Ttl:
      name: ttl
      in: query
      description: Expire this long from now.
      schema: {$ref: '#/components/schemas/Duration'}
      example: 30m
    TtlOrKeep:
      name: ttl
      in: query
      description: |
        Expire this long from now. `keep` replaces a live entry and leaves its `ttl` and `idle` as
        they are; if there is none, the answer is 404.
      schema:
        anyOf: [{$ref: '#/components/schemas/Duration'}, {const: keep}]
      example: 30m
    TtlHeader:
      name: X-TTL
      in: header
      description: Stands for `ttl`.
      schema: {type: string}
    Expires:
      name: expires
      in: query
      description: Expire at this time, in place of `ttl`. If it has passed, the entry lapses at once.
      schema: {$ref: '#/components/schemas/Date'}
    Idle:
      name: idle
      in: query
      description: Expire once not read for this long. With `ttl` too, the earlier deadline wins.
      schema: {$ref: '#/components/schemas/Duration'}
    Pin:
      name: pin
      in: query
      description: |
        Never evict the entry. By default that holds for a create-only write, a new counter and a
        limiter that has a deadline and at most 1 KiB, while pinned entries take under a quarter of
        the limits.
      schema: {type: boolean}
    Queue:
      name: queue
      in: query
      description: |
        Make the key a timer, which becomes a job in this queue when it lapses. It needs a deadline
        and a value of at most 1 MiB, and is pinned. Empty makes a timer an ordinary key again.
      schema:
        anyOf: [{$ref: '#/components/schemas/QueueName'}, {const: ''}]
    QueueName:
      name: queue
      in: path
      required: true
      schema: {$ref: '#/components/schemas/QueueName'}
    Peek:
      name: peek
      in: query
      description: |
        Leave idle expiry, eviction order and hit counts as they are, and give the entry's settings.
      schema: {type: boolean, default: false}
    ContentEncoding:
      name: Content-Encoding
      in: header
      description: Stored with the value and sent back with it. The bytes are not decoded.
      schema: {type: string}
    Lease:
      name: X-Lease
      in: header
      description: A write fills this lease, and DELETE gives it up. 412 if it has lapsed or is void.
      schema: {type: string}
    IfMatch:
      name: If-Match
      in: header
      description: Go ahead only if the entry has one of these ETags or, with `*`, exists.
      schema: {type: string}
    IfNoneMatch:
      name: If-None-Match
      in: header
      description: Go ahead only if the entry has none of these ETags or, with `*`, is absent.
      schema: {type: string}
    Prefix:
      name: prefix
      in: query
      description: Only keys that start with this. A `+` is a space, so write a plus as `%2B`.
      schema: {type: string}
      example: session/
    MonitorName:
      name: name
      in: path
      required: true
      schema: {type: string, enum: [ttl, capacity]}

  headers:
    ETag:
      description: Names this version of the value. Never reused for the key.
      required: true
      schema: {$ref: '#/components/schemas/ETag'}
    Lease:
      description: The caller holds the lease. Send this back with the PUT that fills the key.
      schema: {type: string}
    ContentRange:
      required: true
      schema: {type: string, pattern: '^bytes (\d+-\d+|\*)/\d+$'}
    RetryAfter:
      description: Whole seconds, rounded up.
      required: true
      schema: {type: integer, minimum: 1}
    Ttl:
      description: Seconds left, to 3 decimals. Absent if the entry does not expire.
      schema: {type: number, minimum: 0}
      example: 1799.998

  requestBodies:
    Value:
      description: Any bytes, up to `--max-value`. The `Content-Type` is stored with them.
      content:
        '*/*':
          schema: {$ref: '#/components/schemas/Bytes'}
          example: '{"user":"ada"}'
    Keys:
      required: true
      description: At most 16 MiB.
      content:
        application/json:
          schema:
            type: object
            required: [keys]
            additionalProperties: false
            properties:
              keys: {type: array, maxItems: 10000, items: {$ref: '#/components/schemas/Key'}}
          example: {keys: [a, b]}
    Receipts:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [receipts]
            additionalProperties: false
            properties:
              receipts: {type: array, maxItems: 10000, items: {type: string}}
          example: {receipts: [6641170085cfce89-1]}

  responses:
    Value:
      description: The stored bytes, with the stored `Content-Type` or `application/octet-stream`.
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
        X-TTL: {$ref: '#/components/headers/Ttl'}
        Cache-Control:
          description: '`no-store` beside any of the settings below.'
          required: true
          schema: {type: string, enum: [no-cache, no-store]}
        Content-Encoding: {description: As stored., schema: {type: string}}
        Accept-Ranges: {description: On HEAD., schema: {type: string, const: bytes}}
        X-Idle: {description: 'On HEAD or with `peek`, in seconds.', schema: {type: number}}
        X-Expires:
          description: On HEAD or with `peek`. The deadline that reading does not move.
          schema: {$ref: '#/components/schemas/Time'}
        X-Pinned: {description: On HEAD or with `peek`., schema: {type: string, const: 'true'}}
        X-Queue:
          description: On HEAD or with `peek`.
          schema: {$ref: '#/components/schemas/QueueName'}
      content:
        '*/*':
          schema: {$ref: '#/components/schemas/Bytes'}
          example: '{"user":"ada"}'
    Part:
      description: The range that was asked for.
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
        X-TTL: {$ref: '#/components/headers/Ttl'}
        Content-Range: {$ref: '#/components/headers/ContentRange'}
      content:
        '*/*':
          schema: {$ref: '#/components/schemas/Bytes'}
    NotModified:
      description: '`If-None-Match` names the current version. `X-TTL` is 0 if it does not expire.'
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
        X-TTL: {$ref: '#/components/headers/Ttl'}
    Created:
      description: The key is new.
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
    Replaced:
      description: A live entry was replaced.
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
    Deleted:
      description: How many live entries, or jobs, were removed.
      content:
        application/json:
          schema:
            type: object
            required: [deleted]
            properties:
              deleted: {$ref: '#/components/schemas/Count'}
              kept: {type: integer, minimum: 1, description: Timers that were left. Absent for none.}
          example: {deleted: 2}
    Queues:
      description: In order of name.
      content:
        application/json:
          schema:
            type: object
            required: [queues]
            properties:
              queues: {type: array, items: {$ref: '#/components/schemas/Queue'}}
          example:
            queues: [{name: holds, scheduled: 40, ready: 2, claimed: 1, oldest_ready_seconds: 0.25}]
    Monitor:
      description: The monitor's part of `/stats`.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Monitor'}
          example: {running: true, runs: 3, clear_factor: 0.01}
    File:
      description: A file built into the program.
      content:
        '*/*':
          schema: {type: string}
    BadRequest:
      description: |
        `bad_key`, `bad_duration`, `bad_parameter`, `unknown_parameter`, `bad_header`,
        `bad_framing`, `bad_json`, `bad_batch` or `missing_body`. Nothing was changed.
      content: &problem
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unauthorized:
      description: '`unauthorized`: the token is missing or wrong.'
      headers:
        WWW-Authenticate: {required: true, schema: {type: string}}
      content: *problem
    Forbidden:
      description: |
        `read_only` or `out_of_scope`: the token does not allow it. Or `forbidden_host` or
        `forbidden_origin`.
      content: *problem
    NotFound:
      description: '`not_found` for a key, `no_route` for any other path.'
      content: *problem
    Conflict:
      description: |
        `not_a_number`; `overflow` if the sum does not fit in 64 bits; `out_of_range`, with the
        current `value`, if it would pass `min` or `max`; or `not_a_limiter`.
      content: *problem
    PreconditionFailed:
      description: '`precondition_failed` or `lease_lost`. Nothing was changed.'
      headers:
        ETag:
          description: The entry's current one, if a condition failed and the entry exists.
          schema: {$ref: '#/components/schemas/ETag'}
      content: *problem
    TooLarge:
      description: '`value_too_large` or `batch_too_large`.'
      content: *problem
    BadRange:
      description: '`range_not_satisfiable`: the range starts beyond the value.'
      headers:
        Content-Range: {$ref: '#/components/headers/ContentRange'}
      content: *problem
    RateLimited:
      description: '`rate_limited`, with `remaining` and `retry_after`. The call used nothing.'
      headers:
        Retry-After: {$ref: '#/components/headers/RetryAfter'}
      content: *problem
    Unavailable:
      description: '`loading`, `stopping`, `overloaded`, `wait_timeout` or `out_of_memory`.'
      headers:
        Retry-After: {$ref: '#/components/headers/RetryAfter'}
      content: *problem
    NotStored:
      description: |
        `no_room`: pinned entries and jobs fill their share, or there are too many queues.
        `storage_failed`: the disk under `--data-dir` is full or failing. Neither changes anything.
        `not_durable`: the change was made, but that disk failed before it was recorded.
      content: *problem

  schemas:
    Key:
      type: string
      description: 1 to 1,024 bytes of UTF-8 with no control character.
      minLength: 1
      maxLength: 1024
    Bytes:
      description: Any bytes.
    Count: {type: integer, minimum: 0}
    Duration:
      type: [string, number]
      description: |
        Seconds, or numbers with the units `ms`, `s`, `m`, `h` and `d`. Rounded up to 1 ms, and at
        most 10 years. As an expiry, 0 means none.
      examples: [60, 0.5, 250ms, 1h30m]
    Date:
      type: [string, number]
      description: An RFC 3339 time with a zone, or Unix seconds. At most 10 years ahead.
      examples: ['2030-01-31T09:00:00+01:00', 1896076800.5]
    Time:
      type: string
      description: RFC 3339, in UTC.
      pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$'
    ETag: {type: string, pattern: '^"[^"]+"$'}
    QueueName:
      type: string
      description: 1 to 64 characters, and `.dead` after them for its dead letters.
      pattern: '^[a-z0-9._-]{1,64}(\.dead)?$'
      examples: [holds]
    SecondsLeft:
      type: number
      minimum: 0
      description: Seconds until the entry expires. Absent if it does not.
    Encoding:
      type: string
      const: base64
      description: Says that `value` is base64. Replies use it unless the value is UTF-8 with no NUL.
    Entry:
      type: object
      description: |
        `idle`, `expires`, `pin` and `queue` come only with `peek`. `ttl` then comes only as 0, for
        an entry that never expires, and text that was stored with no type has an empty one.
      required: [key, value, etag]
      properties:
        key: {$ref: '#/components/schemas/Key'}
        value: {type: string}
        encoding: {$ref: '#/components/schemas/Encoding'}
        content_type: {type: string}
        content_encoding: {type: string}
        etag: {type: string}
        ttl: {$ref: '#/components/schemas/SecondsLeft'}
        idle: {type: number, description: Seconds without a read after which it expires.}
        expires: {$ref: '#/components/schemas/Time'}
        pin: {const: true}
        queue: {$ref: '#/components/schemas/QueueName'}
    NewEntry:
      type: object
      required: [key, value]
      additionalProperties: false
      properties:
        key: {$ref: '#/components/schemas/Key'}
        value: {type: string}
        encoding: {$ref: '#/components/schemas/Encoding'}
        content_type:
          type: string
          description: For text, `text/plain; charset=utf-8` unless given.
        content_encoding: {type: string}
        ttl: {$ref: '#/components/schemas/Duration'}
        expires: {$ref: '#/components/schemas/Date'}
        idle: {$ref: '#/components/schemas/Duration'}
        pin: {type: boolean}
        queue: {$ref: '#/components/schemas/QueueName'}
        etag: {type: string, description: Ignored.}
    KeyPage:
      type: object
      required: [keys, cursor]
      properties:
        keys:
          type: array
          items:
            type: object
            required: [key, size]
            properties:
              key: {$ref: '#/components/schemas/Key'}
              size: {type: integer, minimum: 0, description: 'Of the value, in bytes.'}
              ttl: {$ref: '#/components/schemas/SecondsLeft'}
              idle: {type: number, description: Seconds without a read after which it expires.}
              expires: {$ref: '#/components/schemas/Time'}
              pin: {const: true}
              queue: {$ref: '#/components/schemas/QueueName'}
        cursor: {type: [string, 'null'], description: Null on the last page.}
    Admission:
      type: object
      description: With `rate`.
      required: [remaining, reset]
      properties:
        remaining: {type: integer, minimum: 0, description: What is left in the bucket.}
        reset: {type: number, minimum: 0, description: Seconds until it is full again.}
    Job:
      type: object
      required: [id, receipt, attempt, key, created_at, at, value]
      properties:
        id: {type: string, description: 'The same on each attempt, so it suits an idempotency key.'}
        receipt: {type: string, description: Good until the job is acknowledged or claimed again.}
        attempt: {type: integer, minimum: 1}
        key: {$ref: '#/components/schemas/Key'}
        created_at: {type: integer, description: 'When the value was stored, in Unix milliseconds.'}
        at: {type: integer, description: "The timer's deadline, in Unix milliseconds."}
        value: {type: string}
        encoding: {$ref: '#/components/schemas/Encoding'}
        content_type: {type: string}
        content_encoding: {type: string}
    LostReceipts:
      type: array
      description: Those whose job has ended, or has been claimed again.
      items: {type: string}
    Queue:
      type: object
      required: [name, scheduled, ready, claimed, oldest_ready_seconds]
      properties:
        name: {$ref: '#/components/schemas/QueueName'}
        scheduled: {type: integer, minimum: 0, description: Timers that have yet to lapse.}
        ready: {type: integer, minimum: 0, description: Jobs that a claim would get.}
        claimed: {type: integer, minimum: 0, description: Jobs under a lease or deferred.}
        oldest_ready_seconds: {type: number, minimum: 0}
    Cause: {type: string, enum: [expired, evicted, deleted]}
    Event:
      type: object
      required: [key, cause, created_at, at]
      properties:
        key: {$ref: '#/components/schemas/Key'}
        cause: {$ref: '#/components/schemas/Cause'}
        created_at: {type: integer, description: 'When the value was stored, in Unix milliseconds.'}
        at: {type: integer, description: 'When it was removed or, if it expired, its deadline.'}
        value: {type: string}
        encoding: {$ref: '#/components/schemas/Encoding'}
        content_type: {type: string}
        content_encoding: {type: string}
        value_omitted: {const: true, description: 'The value was over 64 KiB, or was not kept.'}
    Monitor:
      type: object
      required: [running, runs]
      properties:
        running: {type: boolean}
        runs: {$ref: '#/components/schemas/Count'}
        lag_ms:
          type: object
          description: On `ttl`. How long after their deadlines entries were removed.
          required: [p50, p99, max]
          properties: {p50: {type: number}, p99: {type: number}, max: {type: number}}
        clear_factor: {type: number, description: On `capacity`. The share freed by a pass.}
        evicted: {type: integer, minimum: 0, description: After `run`. How many that pass removed.}
    Monitors:
      type: object
      required: [ttl, capacity]
      properties:
        ttl: {$ref: '#/components/schemas/Monitor'}
        capacity: {$ref: '#/components/schemas/Monitor'}
      examples:
        - ttl: {running: true, runs: 4, lag_ms: {p50: 0.1, p99: 0.4, max: 0.9}}
          capacity: {running: true, runs: 0, clear_factor: 0.01}
    Access:
      type: object
      required: [allow]
      properties:
        allow: {type: string, enum: [admin, write, read, metrics]}
        name: {type: string}
        prefix: {type: string, description: Its keys start with this. Absent if it may use any.}
        queues:
          type: array
          description: The queues that it may name, with their dead letters. Absent if any.
          items: {$ref: '#/components/schemas/QueueName'}
    Stats:
      type: object
      required: [size, bytes, pinned, queues, max_entries, max_memory, max_value, policy, hits,
        misses, hit_ratio, puts, deletes, evictions, monitors, leases, requests, connections,
        max_connections, events, overload, rss_bytes, uptime_seconds, loading, version]
      properties:
        size: {type: integer, minimum: 0, description: Entries held.}
        bytes: {type: integer, minimum: 0, description: Taken by entries and their indexes.}
        pinned:
          type: object
          description: Entries that cannot be evicted, and jobs.
          required: [size, bytes]
          properties:
            size: {$ref: '#/components/schemas/Count'}
            bytes: {$ref: '#/components/schemas/Count'}
        queues:
          type: object
          description: All queues together.
          required: [count, scheduled, ready, claimed, oldest_ready_seconds]
          properties:
            count: {$ref: '#/components/schemas/Count'}
            scheduled: {$ref: '#/components/schemas/Count'}
            ready: {$ref: '#/components/schemas/Count'}
            claimed: {$ref: '#/components/schemas/Count'}
            oldest_ready_seconds: {type: number, minimum: 0}
        max_entries: {type: [integer, 'null']}
        max_memory: {$ref: '#/components/schemas/Count'}
        max_value: {$ref: '#/components/schemas/Count'}
        policy: {type: string, enum: [lru, s3fifo]}
        hits: {$ref: '#/components/schemas/Count'}
        misses: {$ref: '#/components/schemas/Count'}
        hit_ratio: {type: number, minimum: 0, maximum: 1}
        puts: {$ref: '#/components/schemas/Count'}
        deletes: {$ref: '#/components/schemas/Count'}
        evictions:
          type: object
          required: [ttl, capacity, total]
          properties:
            ttl: {$ref: '#/components/schemas/Count'}
            capacity: {$ref: '#/components/schemas/Count'}
            total: {$ref: '#/components/schemas/Count'}
        monitors: {$ref: '#/components/schemas/Monitors'}
        leases: {type: integer, minimum: 0, description: Held now.}
        requests: {$ref: '#/components/schemas/Count'}
        connections: {type: integer, minimum: 0, description: Open now.}
        max_connections: {$ref: '#/components/schemas/Count'}
        events:
          type: object
          required: [subscribers, history_bytes]
          properties:
            subscribers: {$ref: '#/components/schemas/Count'}
            history_bytes: {$ref: '#/components/schemas/Count'}
        overload:
          type: object
          description: The budget for transfers in flight, batches and leases.
          required: [bytes, limit, refused, dropped]
          properties:
            bytes: {$ref: '#/components/schemas/Count'}
            limit: {$ref: '#/components/schemas/Count'}
            refused: {$ref: '#/components/schemas/Count'}
            dropped: {$ref: '#/components/schemas/Count'}
        journal:
          type: object
          description: Only with `--data-dir`.
          required: [bytes, last_sync_at, compactions, compacting, errors, state, writable]
          properties:
            bytes: {$ref: '#/components/schemas/Count'}
            last_sync_at: {type: [integer, 'null'], description: Unix milliseconds.}
            compactions: {$ref: '#/components/schemas/Count'}
            compacting: {type: boolean}
            errors: {$ref: '#/components/schemas/Count'}
            state: {type: string, enum: [loading, writable, full, broken, rewriting]}
            writable: {type: boolean, description: False while the disk is full or failing.}
        rss_bytes: {$ref: '#/components/schemas/Count'}
        uptime_seconds: {type: number}
        loading: {type: boolean, description: Whether the journal is still being read.}
        version: {type: string}
    Problem:
      type: object
      required: [status, title, code, detail]
      properties:
        status: {type: integer}
        title: {type: string, description: The status phrase.}
        code:
          type: string
          description: Stable, and meant for programs.
          enum: [bad_key, bad_duration, bad_parameter, unknown_parameter, bad_header, bad_framing,
            bad_json, bad_batch, missing_body, unauthorized, read_only, out_of_scope,
            forbidden_host, forbidden_origin, not_found, no_route, method_not_allowed,
            not_a_number, overflow, out_of_range, not_a_limiter, precondition_failed, lease_lost,
            value_too_large, batch_too_large, range_not_satisfiable, rate_limited, head_too_large,
            loading, stopping, overloaded, wait_timeout, out_of_memory, no_room, storage_failed,
            not_durable]
        detail: {type: string, description: 'What went wrong and what to do, for people.'}
        stored: {type: integer, description: How far a batch of writes got before it failed.}
        deleted: {type: integer, description: How far a delete of many keys got before it failed.}
        acked: {type: integer, description: How many jobs had ended before it failed.}
        deferred: {type: integer, description: How many jobs had been put off before it failed.}
        value: {type: integer, format: int64, description: 'With `out_of_range`, the counter now.'}
        remaining: {type: integer, description: 'With `rate_limited`, what is left in the bucket.'}
        retry_after: {type: number, description: 'With `rate_limited`, seconds until it would pass.'}
      examples:
        - {status: 404, title: Not Found, code: not_found, detail: There is no such key.}
