"""Gathers what the page shows, and draws it."""

import asyncio
import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2

from ringid._util import values
from ringid._util.clocks import real_monotonic
from ringid.errors import RingIdError
from ringid.server.http.page import charts, counters, decoder, leases, words
from ringid.server.http.page.recorder import Recorder
from ringid.server.http.page.verdict import Concern, of_missing
from ringid.server.http.probes import CachedProbe, Probes
from ringid.server.service import Service

MAX_COUNTERS = 1024
REDRAW_S = 0.5  # all open pages share one drawing


class PageView:
    def __init__(self, service: Service, probes: Probes, recorder: Recorder) -> None:
        self._service, self._probes, self._recorder = service, probes, recorder
        self.name = ""  # of the server, once it listens
        self._watch = leases.LeaseWatch(service.settings, bool(service.node and service.node.store.is_costly))
        self._drawing, self._stale_at_mono = "", 0.0
        self._one_at_a_time = asyncio.Lock()
        script, style = (
            files(__package__).joinpath(name).read_text("utf-8") for name in ("page.js", "page.css")
        )
        self.headers = {
            "content-security-policy": f"default-src 'none'; script-src {_digest(script)}; "
            f"style-src {_digest(style)}; connect-src 'self'; img-src data:; base-uri 'none'; "
            "form-action 'self'; frame-ancestors 'none'",
            "x-content-type-options": "nosniff",
        }
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, ""),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: values.printable(value) if type(value) is str else value,
        )
        pages.filters.update(
            iso=values.iso, duration=words.duration, time_of_day=words.time_of_day, grouped="{:,}".format
        )
        self._template = pages.get_template("page.html", globals={"script": script, "style": style})

    async def draw(self, typed: str) -> str:
        """`typed` is what was put in the decoder, if anything."""
        service, probes = self._service, self._probes
        report, table, trouble, explanation = await asyncio.gather(
            _glance(probes.leases if service.node else None),
            _glance(probes.counters if service.segments else None),
            _glance(None if service.node else probes.supply),
            decoder.examine(typed, service, probes),
        )
        async with self._one_at_a_time:
            if explanation:
                return await self._render(report, table, trouble, typed, explanation)
            if real_monotonic() >= self._stale_at_mono:
                self._drawing = await self._render(report, table, trouble, "", None)
                self._stale_at_mono = real_monotonic() + REDRAW_S
            return self._drawing

    async def _render(
        self, report: Any, table: Any, trouble: Any, typed: str, explanation: decoder.Explanation | None
    ) -> str:
        service, recorder = self._service, self._recorder
        verdict = recorder.note(status := await service.status())
        node = status["node"]
        store_error, table_error = (_failure(answer) for answer in (report, table))
        stored, missing = table if table and not table_error else ({}, set())
        # The page may learn of a fault before the server, which asks only when it needs something.
        topics = {concern.topic for concern in verdict.concerns}
        if trouble and "counter" not in topics:
            outlook = "No IDs are served"
            verdict = verdict.with_more(
                Concern("counter", "bad", "Unavailable", _failure(trouble), "", outlook)
            )
        elif table_error and not topics & {"counter", "fallback counter"}:
            verdict = verdict.with_more(Concern("table", "warn", "Counters unreadable", table_error))
        elif missing and not topics & {"counter", "fallback counter"}:
            verdict = verdict.with_more(of_missing(missing))
        if store_error and "node" not in topics:
            verdict = verdict.with_more(Concern("store", "warn", "Store unreadable", store_error))
        rows, left_out = counters.listed(status, service.settings.fallback_tag, stored, missing, MAX_COUNTERS)
        # A thousand leases take a tenth of a second to draw, for which callers of IDs must not wait.
        return await asyncio.to_thread(
            self._template.render,
            host=self.name,
            verdict=verdict,
            recorder=recorder,
            charts=charts.draw(recorder, node),
            settings=service.settings,
            node=node,
            errors=status["errors"],
            store_error=store_error,
            leases=self._watch.arrange(report, node, 1000 * recorder.now_mono)
            if node and not store_error
            else None,
            table_error=table_error,
            has_counters=bool(rows or service.segments),
            counters=rows,
            counters_left_out=left_out,
            typed=typed,
            explanation=explanation,
        )


async def _glance(probe: CachedProbe[Any] | None) -> Any:
    return await probe.glance() if probe else None


def _failure(answer: object) -> str:
    return words.sentence(str(answer)) if isinstance(answer, RingIdError) else ""


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
