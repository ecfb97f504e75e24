"""What both ends of a MessagePack-RPC connection agree on."""

from ringid._util.values import printable, show
from ringid.errors import BY_CODE, RingIdError

DEFAULT_PORT = 7070
REQUEST, RESPONSE, NOTIFICATION = 0, 1, 2
MAX_IDS = 100_000
MAX_RUN_IDS = 1_000_000
MAX_REQUEST_BYTES = 4096
MAX_MESSAGE_CHARS = 2000  # what a client keeps of an error's text


def error_to_wire(error: RingIdError) -> tuple[int, str]:
    return error.code, printable(str(error))


def error_from_wire(error: object) -> RingIdError:
    match error:
        case [int(code), str(message)]:
            return BY_CODE.get(code, RingIdError)(printable(message[:MAX_MESSAGE_CHARS]))
    return RingIdError(f"the server sent the error {show(error)}")
