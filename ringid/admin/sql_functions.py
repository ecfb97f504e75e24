"""The text of SQL functions that agree with a `Layout`.

They use whole microseconds throughout, since a float would round a time into the next tick, and no
operation that reads the session's time zone.
"""

from ringid._util.values import MAX_ID, iso, to_datetime
from ringid.layout import Layout

_HEADER = """\
-- ringid's functions for the layout {layout}
-- Replacing them with another layout's spoils any index or stored column that uses them.
"""
_UNSORTED = """
-- There is no ringid_floor or ringid_at, since this layout's IDs do not sort by time.
"""

_POSTGRESQL_READERS = """
CREATE OR REPLACE FUNCTION ringid_time(id bigint) RETURNS timestamptz
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
  -- Whole days go apart, since an interval is multiplied as a float.
  SELECT (date '1970-01-01' + (ms / 86400000)::int + ms % 86400000 * interval '1 ms') AT TIME ZONE 'UTC'
  FROM (SELECT CASE WHEN {is_id} THEN {unix_ms} END) AS unix (ms)
$$;

CREATE OR REPLACE FUNCTION ringid_worker(id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
  SELECT CASE WHEN {is_id} THEN {worker}::bigint END
$$;
"""
# Each is made for three types, or PostgreSQL would convert the other two in the session's zone.
_POSTGRESQL_AS_UTC = {
    "timestamptz": "moment AT TIME ZONE 'UTC'",
    "timestamp": "moment",
    "date": "moment::timestamp",
}
_POSTGRESQL_MAKERS = """
CREATE OR REPLACE FUNCTION ringid_floor(moment {type}) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
  SELECT CASE WHEN us <= 0 THEN 0 WHEN us > {last_start_us} THEN {ceiling}
    ELSE ((us::bigint + {tick_us} - 1) / {tick_us}) << {time_shift} END
  FROM (SELECT extract(epoch FROM {as_utc}) * 1000000 - {epoch_us}) AS since_epoch (us)
$$;

CREATE OR REPLACE FUNCTION ringid_at(moment {type}, old_key bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  us numeric := extract(epoch FROM {as_utc}) * 1000000 - {epoch_us};
BEGIN
  IF us < {first_us} THEN
    RAISE datetime_field_overflow USING MESSAGE = '{too_early}';
  ELSIF us >= {end_us} THEN
    RAISE datetime_field_overflow USING MESSAGE = '{too_late}';
  END IF;
  RETURN ((us::bigint / {tick_us}) << {time_shift}) | {key_fields};
END
$$;
"""

_MYSQL_READERS = """\
-- Every time that they take or give is in UTC: pass UTC_TIMESTAMP(), not NOW().

-- With the binary log on, making a function needs SUPER, or log_bin_trust_function_creators = 1.
-- This trial fails first if so, with error 1419, and the functions that exist stay as they are.
DROP FUNCTION IF EXISTS ringid_trial;
CREATE FUNCTION ringid_trial() RETURNS INT DETERMINISTIC NO SQL RETURN 1;
DROP FUNCTION ringid_trial;

DROP FUNCTION IF EXISTS ringid_time;
CREATE FUNCTION ringid_time(id BIGINT) RETURNS DATETIME(3) DETERMINISTIC NO SQL
RETURN CASE WHEN {is_id}
  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL ({unix_ms}) * 1000 MICROSECOND END;

DROP FUNCTION IF EXISTS ringid_worker;
CREATE FUNCTION ringid_worker(id BIGINT) RETURNS BIGINT DETERMINISTIC NO SQL
RETURN CASE WHEN {is_id} THEN {worker} END;
"""
_MYSQL_MAKERS = """
DROP FUNCTION IF EXISTS ringid_floor;
DROP FUNCTION IF EXISTS ringid_at;
DELIMITER //

CREATE FUNCTION ringid_floor(moment DATETIME(6)) RETURNS BIGINT DETERMINISTIC NO SQL
BEGIN
  DECLARE us BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '{epoch}', moment);
  RETURN CASE WHEN us <= 0 THEN 0 WHEN us > {last_start_us} THEN {ceiling}
    ELSE ((us + {tick_us} - 1) DIV {tick_us}) << {time_shift} END;
END//

CREATE FUNCTION ringid_at(moment DATETIME(6), old_key BIGINT) RETURNS BIGINT DETERMINISTIC NO SQL
BEGIN
  DECLARE us BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '{epoch}', moment);
  IF us < {first_us} THEN
    SIGNAL SQLSTATE '22008' SET MESSAGE_TEXT = '{too_early}';
  ELSEIF us >= {end_us} THEN
    SIGNAL SQLSTATE '22008' SET MESSAGE_TEXT = '{too_late}';
  END IF;
  RETURN ((us DIV {tick_us}) << {time_shift}) | {key_fields};
END//

DELIMITER ;
"""


def postgresql(layout: Layout) -> str:
    terms = _terms(layout)
    makers = "".join(
        _POSTGRESQL_MAKERS.format(**terms, type=name, as_utc=as_utc)
        for name, as_utc in _POSTGRESQL_AS_UTC.items()
    )
    return (_HEADER + _POSTGRESQL_READERS).format(**terms) + (makers if layout.sorts_by_time else _UNSORTED)


def mysql(layout: Layout) -> str:
    makers = _MYSQL_MAKERS if layout.sorts_by_time else _UNSORTED
    return (_HEADER + _MYSQL_READERS + makers).format(**_terms(layout))


def _terms(layout: Layout) -> dict[str, object]:
    """Numbers, and the expressions that both dialects spell alike. No text of the user's is among them."""

    def field(name: str) -> str:
        return f"((id >> {layout.shifts[name]}) & {2 ** layout.bits[name] - 1})"

    tick_us = layout.tick_ms * 1000
    first = iso(layout.start_of(layout.first_tick))
    return {
        "layout": layout,
        "is_id": f"id BETWEEN 0 AND {layout.max_id}"
        + ("" if layout.sorts_by_time else f" AND {field('time')} <= {layout.last_tick}"),
        "unix_ms": f"{field('time')} * {layout.tick_ms} + {layout.epoch_ms}",
        "worker": field("worker") if layout.bits["worker"] else "NULL",
        "key_fields": f"((old_key & {2**layout.key_bits - 1}) << {layout.bits['gene']})",
        "time_shift": layout.shifts["time"],
        "ceiling": min(layout.max_id + 1, MAX_ID),
        "epoch": f"{to_datetime(layout.epoch_ms):%Y-%m-%d %H:%M:%S.%f}",
        "epoch_us": layout.epoch_ms * 1000,
        "tick_us": tick_us,
        "first_us": layout.first_tick * tick_us,
        "last_start_us": layout.last_tick * tick_us,
        "end_us": (layout.last_tick + 1) * tick_us,
        "too_early": f"ringid_at: the layout has no IDs before {first}, so choose an earlier epoch",
        "too_late": f"ringid_at: the layout has no IDs from {iso(layout.end_ms)} on",
    }
