"""What the log says while the store grants nothing: when that begins, when IDs stop, and when it ends."""

import logging

from ringid._util.background import SafeLog
from ringid.errors import RingIdError, Unavailable

log = SafeLog()


class OutageLog:
    def __init__(self) -> None:
        self._kind: type[RingIdError] | None = None  # of the latest failure
        self._began_mono = 0.0
        self._has_stopped = False

    def failed(self, error: RingIdError, left_s: float | None, mono: float, is_bug: bool) -> None:
        """`left_s` is how long the node can go on, or None if it has never had a lease."""
        if self._kind is None:
            self._began_mono = mono
        is_news, self._kind = type(error) is not self._kind, type(error)
        if left_s is None:
            if is_news and isinstance(error, Unavailable):
                log.info("waiting for a lease: %s", error, exc_info=is_bug)
        elif not left_s and not self._has_stopped:
            self._has_stopped = True
            log.error("the node has no lease, and has stopped issuing IDs: %s", error, exc_info=is_bug)
        elif is_news and left_s:
            log.warning(
                "cannot renew the lease: %s. The node can issue IDs for %.0f s more, or longer after a "
                "fence, and keeps trying. A restart would not help, since a new process needs the store",
                *(str(error).rstrip("."), left_s),
                exc_info=is_bug,
            )

    def succeeded(self, mono: float) -> None:
        if self._kind:
            log.log(
                logging.WARNING if self._has_stopped else logging.INFO,
                "the store has granted a lease after %.0f s%s",
                mono - self._began_mono,
                ", and the node issues IDs again" if self._has_stopped else "",
            )
        self._kind, self._has_stopped = None, False
