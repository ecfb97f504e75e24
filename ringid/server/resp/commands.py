"""The commands, for one connection: ringid's own three, and those that clients send on connecting."""

from collections.abc import Iterator

from ringid._util.values import show
from ringid.errors import BY_CODE, InvalidRequest, RingIdError, Unauthorized
from ringid.server.access import NoToken
from ringid.server.methods import Methods, Order
from ringid.server.resp.frames import encode, encode_error, encode_id, encode_ids
from ringid.server.service import Service, read_number

OK = b"+OK\r\n"
REDIS_VERSION = "7.0.0"  # whose handshake this follows; clients choose what to send by it

_INFO = f"# Server\r\nserver_name:ringid\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\n"
_INFO += "# Persistence\r\nloading:0\r\n# Replication\r\nrole:master\r\n"
_USAGE = {
    "NEXTID": "[GENE key] [TAG tag]",
    "NEXTIDS": "count [GENE key] [TAG tag]",
    "DECODE": "id",
    "AUTH": "[user] token",
    "HELLO": "[2|3 [AUTH user token] [SETNAME name]]",
    "PING": "[text]",
    "ECHO": "text",
    "SELECT": "0",
    "CLIENT": "subcommand",
}


def error_reply(error: RingIdError) -> bytes:
    word = "NOAUTH" if isinstance(error, NoToken) else BY_CODE[error.code].__name__.upper()
    return encode_error(word, error)


def ids_reply(order: Order) -> Iterator[bytes]:
    return iter([encode_id(order.runs[0][0])]) if order.method == "next_id" else encode_ids(order.runs)


class Commands:
    def __init__(self, service: Service, methods: Methods, number: int, peer: str) -> None:
        self.methods = methods
        self.has_quit = False
        self._service, self._number, self._peer = service, number, peer
        self._version = 2
        self._name: str | None = None

    def call(self, command: str, arguments: list[str]) -> bytes | Order:
        """The reply, or an `Order` for the caller to fill."""
        match command := command.upper(), arguments:
            case "NEXTID", options:
                return self.methods.order("next_id", 1, _read_options(command, options))
            case "NEXTIDS", [count, *options]:
                return self.methods.order(
                    "next_ids", read_number("count", count), _read_options(command, options)
                )
            case "DECODE", [id]:
                return self._encode(self.methods.call("decode", [id]))
            case "AUTH", [token] | [_, token]:
                return self._sign_in(token) or OK
            case "HELLO", _:
                return self._hello(*arguments)
            case "QUIT", _:
                self.has_quit = True
                return OK
        self.methods.need_permit()
        match command, arguments:
            case "PING", []:
                return b"+PONG\r\n"
            case "PING" | "ECHO", [text]:
                return self._encode(text)
            case "SELECT", ["0"]:
                return OK
            case "INFO", _:
                return self._encode(_INFO)
            case "COMMAND", _:
                return self._describe_commands(*arguments)
            case "CLIENT", [subcommand, *rest]:
                return self._client(subcommand.upper(), rest)
        raise _misuse(command)

    def _encode(self, value: object) -> bytes:
        return encode(value, self._version)

    def _sign_in(self, token: str) -> bytes | None:
        """The refusal, if any, in the word by which clients know a wrong password."""
        try:
            self.methods.call("auth", [token])
        except Unauthorized as error:
            return encode_error("WRONGPASS", self._service.report(error, self._peer))
        return None

    def _hello(self, version: str | None = None, *options: str) -> bytes:
        if version not in (None, "2", "3"):
            return encode_error("NOPROTO", "unsupported protocol version: expected 2 or 3")
        name = self._name
        while options:
            match options[0].upper(), *options[1:]:
                case "AUTH", _, token, *_:
                    if refusal := self._sign_in(token):
                        return refusal
                    options = options[3:]
                case "SETNAME", name, *_:
                    options = options[2:]
                case _:
                    raise _misuse("HELLO")
        self.methods.need_permit()
        self._version, self._name = int(version or self._version), name
        about = {"server": "ringid", "version": REDIS_VERSION, "proto": self._version, "id": self._number}
        return self._encode(about | {"mode": "standalone", "role": "master", "modules": []})

    def _describe_commands(self, subcommand: str = "", *_: str) -> bytes:
        """Nothing, which is enough for redis-cli."""
        return self._encode({"DOCS": {}, "COUNT": 0}.get(subcommand.upper(), []))

    def _client(self, subcommand: str, arguments: list[str]) -> bytes:
        match subcommand, arguments:
            case "SETNAME", [name]:
                self._name = name
                return OK
            case "SETINFO", [_, _]:
                return OK
            case "GETNAME", []:
                return self._encode(self._name or None)
            case "ID", []:
                return self._encode(self._number)
        # Clients try newer features this way on every connection, so it does not count as a failed request.
        return encode_error("ERR", f"unknown subcommand {show(subcommand)}")


def _read_options(command: str, words: list[str]) -> dict[str, str]:
    options = dict(zip(map(str.lower, words[::2]), words[1::2], strict=False))
    if 2 * len(options) != len(words) or options.keys() - {"gene", "tag"}:
        raise _misuse(command)
    return options


def _misuse(command: str) -> InvalidRequest:
    if command in _USAGE:
        return InvalidRequest(f"wrong arguments: expected {command} {_USAGE[command]}")
    advice = (
        "pipeline without a transaction" if command in ("MULTI", "EXEC") else "try NEXTID, NEXTIDS or DECODE"
    )
    return InvalidRequest(f"unknown command {show(command)}: this is ringid, which stores nothing; {advice}")
