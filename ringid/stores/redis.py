"""Redis keeps a namespace in one hash with no TTL, so it is lost whole or not at all."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import exceptions

from ringid._util import urls
from ringid._util.deadline_clock import running_timeout
from ringid._util.values import printable, show
from ringid.core.records import HEADER_FIELD, Reading, Write
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.stores.base import HISTORY_SUFFIX, Outcome, Store, replica_error
from ringid.stores.redis_primary import EPOCH, Command, Primary, as_dict

LIST_KEY = "ringid:/namespaces"  # in database 0. No namespace can have that name
LIST_EVERY_S = 30.0  # since a flush of database 0 takes the list with it
LIST_WITHIN_S = 0.5
WAIT_FOR_REPLICAS_MS = 750
_UNCONFIRMED = (
    "Redis has replicas that need not confirm a lease ({0} attached, and replicas is {1}): if a failover "
    "leaves two primaries taking writes, IDs can repeat. Set replicas to {0}, or use redis+sentinel://"
)

# The incarnation is master_replid, which changes on restart, promotion and fail-back.
# Times stay below 2^53, so Lua's doubles hold them, as long as they are never turned into text.
_PRELUDE = """
local ok, info = pcall(redis.call, 'INFO', 'replication')
if not ok then info = '' end
local replicas = tonumber(string.match(info, 'connected_slaves:(%d+)') or 0)
local role = string.match(info, 'role:(%a+)') or 'master'
local incarnation = ''
if ARGV[1] == 'check' then
    incarnation = string.match(info, 'master_replid:(%x+)')
    if not incarnation then return redis.error_reply('NOINCARNATION INFO is not allowed') end
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""
# A replica shows its primary's master_replid, and may take writes that the primary never sees.
_ONLY_A_PRIMARY = """
if role ~= 'master' then return redis.error_reply('NOTPRIMARY role') end
"""
_READ = (
    _PRELUDE
    + """
if #ARGV == 1 then return {now, incarnation, redis.call('HGETALL', KEYS[1]), replicas, role} end
local found = {}
for i = 2, #ARGV do
    local value = redis.call('HGET', KEYS[1], ARGV[i])
    if value then
        table.insert(found, ARGV[i])
        table.insert(found, value)
    end
end
return {now, incarnation, found, replicas, role}
"""
)
# Under Sentinel, the epoch of the latest write is noted beside the history. In another epoch the server may
# have missed writes and kept its master_replid. Taking that out of the header makes every release fence.
_CHECK_EPOCH = """
if KEYS[2] and (redis.call('HGET', KEYS[2], 'epoch') or '0') ~= ARGV[7] then
    local header = redis.call('HGET', KEYS[1], 'header')
    if header then
        redis.call('HSET', KEYS[1], 'header', (string.gsub(header, '"' .. incarnation .. '"', '""')))
    end
    redis.call('HSET', KEYS[2], 'epoch', ARGV[7])
end
"""
_WRITE = (
    _PRELUDE
    + _ONLY_A_PRIMARY
    + _CHECK_EPOCH
    + """
local old = redis.call('HMGET', KEYS[1], 'header', ARGV[2])
if incarnation ~= ARGV[4] or (old[1] or '') ~= ARGV[5] or (old[2] or '') ~= ARGV[6] then return 1 end
if ARGV[8] and (now < tonumber(ARGV[8]) or now > tonumber(ARGV[9])) then return 2 end
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
return 0
"""
)
# Redis checks the ACL, its role, its memory and its disk before HSET notices the field without a value.
_REHEARSE = (
    _PRELUDE
    + _ONLY_A_PRIMARY
    + """
redis.call('HMGET', KEYS[1], 'header')
redis.call('HGET', KEYS[1], 'header')
local refusal = redis.pcall('HSET', KEYS[1], 'field', 'value', 'field without a value')
if not string.find(refusal.err, 'number of arg') then return refusal end
"""
)
_INFO = "local ok, info = pcall(redis.call, 'INFO'); return ok and info or ''"
# The list's fields are DATABASE/KEY. One counts while that key has a header. If the list's server could not
# see the header when the field was set (a Cluster, a proxy, or a namespace yet to be made), it always counts.
_RIVALS = """
local selected, own, rivals = ARGV[1], ARGV[1] .. '/' .. ARGV[2], {}
local function enter(database)
    if database ~= selected then redis.call('SELECT', database) end
    selected = database
end
local function header(field)
    local database, key = string.match(field, '(%d+)/(.*)')
    enter(database)
    return redis.call('HGET', key, 'header')
end
local function is_seen(field)
    local ok, found = pcall(header, field)
    return ok and found
end
if ARGV[3] ~= 'add' then
    enter('0')
    local listed = redis.call('HGETALL', KEYS[1])
    for i = 1, #listed, 2 do
        local ok, found = pcall(header, listed[i])
        local is_gone = ok and not found and listed[i + 1] == 'seen'
        if listed[i] ~= own and not is_gone then table.insert(rivals, listed[i]) end
    end
    local ok, keyspace = pcall(redis.call, 'INFO', 'keyspace')  -- a namespace may predate the list
    for database in string.gmatch(ok and keyspace or '', 'db(%d+):') do
        for _, likely in ipairs({database .. '/' .. ARGV[2], database .. '/ringid:default'}) do
            if likely ~= own and is_seen(likely) then table.insert(rivals, likely) end
        end
    end
end
if ARGV[3] ~= 'look' and #rivals == 0 then
    local mark = is_seen(own) and 'seen' or ''
    enter('0')
    if redis.call('HGET', KEYS[1], own) ~= mark then redis.call('HSET', KEYS[1], own, mark) end
end
return rivals
"""
# Scripts too, so that they need nothing more of an ACL or a proxy.
_READ_HISTORY = "return redis.call('HGET', KEYS[1], ARGV[1])"
_WRITE_HISTORY = "return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])"


class RedisStore(Store):
    def __init__(self, url: str, namespace: str, durable: bool = False, replicas: int = 0) -> None:
        self.name = urls.redact(url)
        self.key = f"ringid:{namespace}"
        self.history_key = f"ringid:{{{self.key}}}{HISTORY_SUFFIX}"  # the braces keep it in the same slot
        self._primary = Primary(url, self.key)
        self._lister = Primary(url, LIST_KEY) if self._primary.mode == "cluster" else self._primary
        self._list_at_mono = 0.0
        self._incarnation_check = "skip" if durable else "check"
        self._replicas = replicas
        notes_epoch = self._primary.mode == "sentinel" and not durable
        self._written_keys = (self.key, self.history_key) if notes_epoch else (self.key,)

    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        now_ms, incarnation, found, attached, role = await self._eval(
            _READ, self.key, self._incarnation_check, *fields or ()
        )
        is_exposed = attached > self._replicas and not self._primary.mode
        self.risks = [_UNCONFIRMED.format(attached, self._replicas)] if is_exposed else []
        return Reading(now_ms, incarnation, as_dict(found), role != "master")

    async def write(self, write: Write) -> Outcome:
        keys = self._written_keys
        script = ("EVAL", _WRITE, len(keys), *keys, self._incarnation_check, write.field, write.value)
        old = (write.incarnation, write.old_header or "", write.old_value or "")
        wait = [("WAIT", self._replicas, WAIT_FOR_REPLICAS_MS)] if self._replicas else []
        replies = await self.send((*script, *old, EPOCH, *(write.within_ms or ())), *wait, writes=True)
        if (outcome := Outcome(replies[0])) is not Outcome.WRITTEN:
            return outcome
        if wait and replies[1] < self._replicas:
            raise Unavailable(
                f"{self.name}: only {replies[1]} of {self._replicas} replicas confirmed the write"
            )
        now_mono = asyncio.get_running_loop().time()
        if write.field == HEADER_FIELD or now_mono >= self._list_at_mono:
            self._list_at_mono = now_mono + LIST_EVERY_S
            with suppress(RingIdError, TimeoutError):  # the lease does not depend on it
                async with running_timeout(LIST_WITHIN_S):
                    await self._use_list("add")
        return outcome

    async def rivals(self, *, reserve: bool = False) -> list[str]:
        try:
            found = await self._use_list("reserve" if reserve else "look")
        except ConfigError as error:
            raise ConfigError(
                f"cannot look for other namespaces, so only `ringid init` creates this one: {error}"
            ) from None
        places = (field.partition("/ringid:") for field in sorted(set(found)))
        return [f"{show(name)} in database {printable(database)}" for database, _, name in places]

    async def _use_list(self, action: str) -> Any:
        script = ("EVAL", _RIVALS, 1, LIST_KEY, self._primary.database, self.key, action)
        return (await self.send(script, to=self._lister))[0]

    async def read_history(self, field: str) -> str:
        return await self._eval(_READ_HISTORY, self.history_key, field) or ""

    async def write_history(self, field: str, text: str) -> None:
        await self._eval(_WRITE_HISTORY, self.history_key, field, text)

    async def info(self) -> str:
        """The text of `INFO`, or nothing if scripts may not call it. A proxy passes on only the script."""
        return str(await self._eval(_INFO, self.key))

    async def rehearse_write(self) -> None:
        """Raise what a renewal would raise, but change nothing."""
        wait = [("WAIT", 0, 1)] if self._replicas else []
        await self.send(("EVAL", _REHEARSE, 1, self.key, self._incarnation_check), *wait, writes=True)

    async def _eval(self, script: str, key: str, *arguments: str) -> Any:
        return (await self.send(("EVAL", script, 1, key, *arguments)))[0]

    async def send(self, *commands: Command, writes: bool = False, to: Primary | None = None) -> list[Any]:
        """redis-py's errors leave as ringid's."""
        try:
            return await (to or self._primary).send(commands, writes)
        except (exceptions.RedisError, OSError) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> RingIdError:
        text = printable(str(error))[:400]
        if isinstance(error, exceptions.AuthenticationError):
            return ConfigError(f"{self.name} refused the login: check the user and the password")
        if "NOTPRIMARY" in text:
            return replica_error(self.name)
        reason = text.partition("verify failed: ")[2].partition(" (_ssl")[0]
        for sign, meaning in (
            ("WRONGTYPE", f"the key {self.key} is not a hash, and was left alone: choose another namespace"),
            (
                "NOINCARNATION",
                "INFO is not allowed in scripts, so a restart of Redis would go unnoticed: "
                "add +info to the user's ACL, or set durable=true if this Redis never loses a write",
            ),
            ("No such master", "Sentinel knows no service of that name"),
            ("DB index", "the database number is out of range"),
            ("SELECT is not allowed", "a cluster has only database 0: use redis+cluster://"),
            ("cluster support disabled", "this is no cluster: use redis://"),
            ("'eval'", "it runs no script for this user: allow EVAL, which in an ACL is +eval"),
            ("unknown command", "a command that ringid needs is unknown here: check the scheme and the port"),
            ("not valid for", "its certificate is for another host: use that name, or ssl_check_hostname=no"),
            ("certificate verify failed", f"its certificate is not trusted ({reason}): check ssl_ca_certs"),
        ):
            if sign.lower() in text.lower():
                return ConfigError(f"{self.name}: {meaning}")
        if isinstance(error, exceptions.AskError):  # MOVED too
            if self._primary.mode:
                return Unavailable(f"{self.name}: the namespace's slot has just moved to another server")
            return ConfigError(f"{self.name} is part of a cluster: use redis+cluster://")
        if isinstance(error, exceptions.NoPermissionError) or (
            isinstance(error, exceptions.ResponseError) and ("executing the script" in text or "ACL" in text)
        ):
            return ConfigError(f"{self.name}: the user's ACL forbids what ringid needs: {text}")
        has_hung_up = "reset by peer" in text or "closed by server" in text
        hint = " (if that lasts: does it want TLS, or a client certificate?)" if has_hung_up else ""
        return Unavailable(f"{self.name} is unavailable: {text.partition(' script: ')[0]}{hint}")

    async def close(self) -> None:
        await asyncio.gather(self._primary.close(), self._lister.close())
