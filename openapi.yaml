openapi: 3.1.0
info:
  title: Lapse
  version: 0.1.0
  summary: An HTTP cache with exact expiry.
  description: |
    Stores any bytes under a key, expires them on time, and tells subscribers when it does.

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
      description: An entry past its deadline is never returned.
      parameters: &read-parameters
        - name: peek
          in: query
          description: Leave idle expiry, eviction order and hit counts as they are.
          schema: {type: boolean, default: false}
        - {name: ttl, in: query, description: Ignored., schema: {type: string}}
        - {name: idle, in: query, description: Ignored., schema: {type: string}}
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses: &read-responses
        '200': {$ref: '#/components/responses/Value'}
        '304': {$ref: '#/components/responses/NotModified'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '503': {$ref: '#/components/responses/Unavailable'}
    head:
      operationId: headKey
      tags: [key]
      summary: Read a value's headers
      description: Never counts as a read, as with `peek`.
      parameters: *read-parameters
      responses: *read-responses
    put:
      operationId: putKey
      tags: [key]
      summary: Store a value
      description: |
        Replaces the value and its expiry. With neither `ttl` nor `idle`, the server's
        `--default-ttl` applies. A write that fails leaves the old entry as it was.
      parameters:
        - $ref: '#/components/parameters/TtlOrKeep'
        - $ref: '#/components/parameters/Idle'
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
        '507': {$ref: '#/components/responses/StorageFailed'}
    post:
      operationId: postKey
      tags: [key]
      summary: Add to a counter, take a lease, or store
      description: |
        With `incr`, adds to a counter and answers with the sum. With `lease`, answers a hit as GET
        does; on a miss one caller gets 404 with `X-Lease` and loads the value, while the others
        wait for it. Those two take no body. With neither, stores the body as PUT does.
      parameters:
        - name: incr
          in: query
          description: |
            Added to the stored decimal number, or to 0 if the key is absent. `ttl` and `idle`
            apply only if this creates the key.
          schema: {type: integer, format: int64}
          example: 1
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
        - $ref: '#/components/parameters/TtlOrKeep'
        - $ref: '#/components/parameters/Idle'
        - $ref: '#/components/parameters/TtlHeader'
        - $ref: '#/components/parameters/ContentEncoding'
        - $ref: '#/components/parameters/Lease'
        - $ref: '#/components/parameters/IfMatch'
        - $ref: '#/components/parameters/IfNoneMatch'
      requestBody: {$ref: '#/components/requestBodies/Value'}
      responses:
        '200':
          description: The counter's new value as a JSON number or, with `lease`, the stored value.
          headers:
            ETag: {$ref: '#/components/headers/ETag'}
            X-TTL: {$ref: '#/components/headers/Ttl'}
          content:
            '*/*':
              schema: {$ref: '#/components/schemas/Bytes'}
              example: 42
        '201': {$ref: '#/components/responses/Created'}
        '204': {$ref: '#/components/responses/Replaced'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404':
          description: '`not_found`. With `X-Lease`, the caller now holds the lease.'
          headers:
            X-Lease:
              description: The token to send back with the PUT that fills the key.
              schema: {type: string}
          content:
            application/problem+json:
              schema: {$ref: '#/components/schemas/Problem'}
        '409': {$ref: '#/components/responses/Conflict'}
        '412': {$ref: '#/components/responses/PreconditionFailed'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/StorageFailed'}
    patch:
      operationId: touchKey
      tags: [key]
      summary: Change when an entry expires
      description: Changes only the settings named. The value and its ETag stay. A body is 400.
      parameters:
        - $ref: '#/components/parameters/Ttl'
        - $ref: '#/components/parameters/Idle'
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
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/StorageFailed'}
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
        '507': {$ref: '#/components/responses/StorageFailed'}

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
      description: Needs either a `prefix` that is not empty, or `all=true`.
      parameters:
        - $ref: '#/components/parameters/Prefix'
        - {name: all, in: query, description: Remove every key., schema: {type: boolean}}
      responses:
        '200': {$ref: '#/components/responses/Deleted'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
        '507': {$ref: '#/components/responses/StorageFailed'}

  /batch/get:
    post:
      operationId: batchGet
      tags: [keys]
      summary: Read many values
      description: The reply, at most 16 MiB, is valid input for `/batch/put`.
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
        '507': {$ref: '#/components/responses/StorageFailed'}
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
        '507': {$ref: '#/components/responses/StorageFailed'}

  /events:
    get:
      operationId: streamEvents
      tags: [events]
      summary: Follow expiries, evictions and deletions
      description: |
        Server-Sent Events. The stream opens with `ready`. Then each removed entry gives one
        `expired`, `evicted` or `deleted` event, whose data is an `Event`. `gap` says that events
        may have been missed. A heartbeat carries the current id after 15 s of silence. While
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
        - name: Last-Event-ID
          in: header
          description: As `after`, and wins over it.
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
      description: Needed if the server has a token. The read token allows GET, HEAD and `/batch/get`.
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
    Idle:
      name: idle
      in: query
      description: Expire once not read for this long. With `ttl` too, the earlier deadline wins.
      schema: {$ref: '#/components/schemas/Duration'}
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
      schema: {type: string, pattern: '^"[^"]+"$'}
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

  responses:
    Value:
      description: The stored bytes, with the stored `Content-Type` or `application/octet-stream`.
      headers:
        ETag: {$ref: '#/components/headers/ETag'}
        X-TTL: {$ref: '#/components/headers/Ttl'}
        Cache-Control: {required: true, schema: {type: string, const: no-cache}}
        Content-Encoding: {description: As stored., schema: {type: string}}
      content:
        '*/*':
          schema: {$ref: '#/components/schemas/Bytes'}
          example: '{"user":"ada"}'
    NotModified:
      description: '`If-None-Match` names the current version.'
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
      description: How many live entries were removed.
      content:
        application/json:
          schema:
            type: object
            required: [deleted]
            properties:
              deleted: {$ref: '#/components/schemas/Count'}
          example: {deleted: 2}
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
      description: '`read_only`, `forbidden_host` or `forbidden_origin`.'
      content: *problem
    NotFound:
      description: '`not_found` for a key, `no_route` for any other path.'
      content: *problem
    Conflict:
      description: '`not_a_number`, or `overflow` if the sum does not fit in 64 bits.'
      content: *problem
    PreconditionFailed:
      description: '`precondition_failed` or `lease_lost`. Nothing was changed.'
      content: *problem
    TooLarge:
      description: '`value_too_large` or `batch_too_large`.'
      content: *problem
    Unavailable:
      description: '`loading`, `stopping`, `overloaded`, `wait_timeout` or `out_of_memory`.'
      headers:
        Retry-After: {description: Seconds., required: true, schema: {type: integer}}
      content: *problem
    StorageFailed:
      description: '`storage_failed`: the disk under `--data-dir` is full or failing.'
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
      required: [key, value, etag]
      properties:
        key: {$ref: '#/components/schemas/Key'}
        value: {type: string}
        encoding: {$ref: '#/components/schemas/Encoding'}
        content_type: {type: string}
        content_encoding: {type: string}
        etag: {type: string}
        ttl: {$ref: '#/components/schemas/SecondsLeft'}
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
        idle: {$ref: '#/components/schemas/Duration'}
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
        cursor: {type: [string, 'null'], description: Null on the last page.}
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
    Stats:
      type: object
      required: [size, bytes, max_entries, max_memory, max_value, policy, hits, misses, hit_ratio,
        puts, deletes, evictions, monitors, leases, requests, connections, max_connections, events,
        overload, rss_bytes, uptime_seconds, version]
      properties:
        size: {type: integer, minimum: 0, description: Entries held.}
        bytes: {type: integer, minimum: 0, description: Taken by entries and their indexes.}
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
          required: [bytes, last_sync_at, compactions, compacting, errors, writable]
          properties:
            bytes: {$ref: '#/components/schemas/Count'}
            last_sync_at: {type: [integer, 'null'], description: Unix milliseconds.}
            compactions: {$ref: '#/components/schemas/Count'}
            compacting: {type: boolean}
            errors: {$ref: '#/components/schemas/Count'}
            writable: {type: boolean}
        rss_bytes: {$ref: '#/components/schemas/Count'}
        uptime_seconds: {type: number}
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
            bad_json, bad_batch, missing_body, unauthorized, read_only, forbidden_host,
            forbidden_origin, not_found, no_route, method_not_allowed, not_a_number, overflow,
            precondition_failed, lease_lost, value_too_large, batch_too_large, head_too_large,
            loading, stopping, overloaded, wait_timeout, out_of_memory, storage_failed]
        detail: {type: string, description: 'What went wrong and what to do, for people.'}
        stored: {type: integer, description: How far a batch of writes got before it failed.}
        deleted: {type: integer, description: How far a delete of many keys got before it failed.}
      examples:
        - {status: 404, title: Not Found, code: not_found, detail: There is no such key.}
