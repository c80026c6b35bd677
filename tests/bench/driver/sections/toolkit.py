"""What a rate limiter and scoped tokens cost, beside a plain GET."""

import hashlib
import json
import secrets

from ..cache import http
from ..lapse import Lapse
from ..load import Keys, Load
from ..peers import Redis, Webdis
from ..process import find, running
from ..report import NO_RESULT, show
from ..rig import NoResult, Rig

# The same decision as Lapse's. Its arguments are the microseconds a token takes, and the burst.
GCRA = """
local clock = redis.call('TIME')
local now, each = clock[1] * 1e6 + clock[2], tonumber(ARGV[1])
local debt = math.max((redis.call('GET', KEYS[1]) or 0) - now, 0) + each
local left = each * ARGV[2] - debt
if left < 0 then return {0, math.ceil(-left / 1000)} end
redis.call('SET', KEYS[1], string.format('%d', now + debt), 'PX', math.ceil(debt / 1000))
return {1, math.floor(left / each), math.ceil(debt / 1000)}
"""


def script_load(webdis: Webdis, keys: Keys) -> Load:
    assert isinstance(webdis.backend, Redis)
    webdis.backend.ask("SCRIPT", "LOAD", GCRA)
    name = hashlib.sha1(GCRA.encode()).hexdigest()
    load = http(webdis, keys, "GET", f"/EVALSHA/{name}/1/{keys.pattern}/60000000/1000000", "200")
    load.each_key_once().run()
    if webdis.size() != keys.count:  # Webdis answers 200 for a script that fails
        raise NoResult("the script did not store its keys")
    return load


def limiter(rig: Rig) -> None:
    """A rate limiter's decision

    20,000 limiters, drawn at random, on 64 connections. A call is admitted by a bucket that is in
    use, or refused, or finds its bucket full again: its key is then made anew, and lapses 1 ms
    later. Webdis runs a Redis script that admits in the same way.
    """
    values = Keys(rig.count(20_000))
    has_peer = find("webdis") and find(Redis.program)
    with Lapse(rig) as lapse, running([Webdis(rig)] if has_peer else []) as peers:
        lapse.fill(values)
        loads = {"Lapse, GET": lapse.get(values)}
        for what, rate, status in (("admitted", "1/1m&burst=1000000", "200"),
                                   ("refused", "1/1d", "429"), ("anew", "1000/1s", "200 429")):
            keys, target = Keys(values.count, f"{what[:3]}:{'#' * 12}"), "/keys/{key}?rate=" + rate
            lapse.load(keys, "POST", target, "200").each_key_once().run()
            loads[f"Lapse, {what}"] = lapse.load(keys, "POST", target, status)
        loads |= {peer.name: script_load(peer, values) for peer in peers}
        trials = {name: load.trial(0.4) for name, load in loads.items()}
        costs = rig.interleave("A decision", trials, rounds=15)
    for what in "admitted", "refused", "anew":
        rig.report.check_ratio(f"A decision, {what}, over a GET", costs[f"Lapse, {what}"],
                               costs["Lapse, GET"], "at most", 1.15, "µs")
    rig.report.check_ratio("Webdis and the script over Lapse", costs.get(Webdis.name, NO_RESULT),
                           costs["Lapse, admitted"], "at least", 2, "µs")


def tokens(rig: Rig) -> None:
    """1,000 tokens

    GETs of 100 B with one of 1,000 tokens, each of which has a prefix, beside the same requests to
    a server with no tokens. Two servers of each kind take part, since two processes can differ by
    as much as is allowed here.
    """
    keys = Keys(rig.count(20_000))
    entries = [{"token": secrets.token_hex(16), "allow": "write", "prefix": f"{number}/"}
               for number in range(999)]
    entries.append({"token": secrets.token_hex(16), "allow": "write", "prefix": "key:"})
    access_file = rig.scratch / "access.json"
    access_file.write_text(json.dumps(entries))
    servers = [Lapse(rig, *["--access-file", access_file] * (index % 2)) for index in range(4)]
    with running(servers):
        for server in servers:
            server.headers = [f"Authorization: Bearer {entries[-1]['token']}"]
            server.put(keys).each_key_once().run()
        trials = {f"Lapse {index}": server.get(keys).trial(0.25)
                  for index, server in enumerate(servers)}
        costs = list(rig.interleave("GET", trials, rounds=25).values())
    rig.report.check("CPU that they add to a GET", 100 * (sum(costs[1::2]) / sum(costs[::2]) - 1),
                     "under", 3, "%", f"to {show(sum(costs[::2]) / 2, 'µs')}")
