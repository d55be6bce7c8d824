"""A sliced log in DuckDB, at the same work as `evaluate`: its checks, its counts, and its sums by user."""

import json
import sys

import duckdb

path = sys.argv[1]
database = duckdb.connect()
database.execute("SET TimeZone = 'UTC'")
database.execute(
    f"""CREATE TEMP TABLE log AS
    SELECT request_id, user_id, market, surface, timestamp::DATE AS day, position, item, click
    FROM '{path}'"""
)
[(n_wrong,)] = database.sql(
    """SELECT count(*) FROM (
        SELECT 1 FROM log GROUP BY user_id, request_id
        HAVING list_unique(list(hash(item))) < count(*) OR bit_count(bit_or(1 << position)) < count(*)
            OR min(hash(market, surface)) < max(hash(market, surface)) OR max(day) - min(day) > 1)"""
).fetchall()
assert not n_wrong
database.sql(
    """SELECT market, surface, day, count(*), count(DISTINCT user_id) FROM log WHERE position = 1
    GROUP BY GROUPING SETS ((), (day), (market), (market, day), (surface), (surface, day))"""
).fetchall()
database.execute(
    """CREATE TEMP TABLE sums AS
    SELECT market, surface, day, gender, hash(user_id) % 256 AS bucket,
        sum(1 / log2(position + 1)) AS exposure, count(*) AS slots, sum(click::INT) AS clicks
    FROM log JOIN 'providers.csv' USING (item) GROUP BY ALL"""
)
database.sql("SELECT item, sum(1 / log2(position + 1)) FROM log GROUP BY item").fetchall()
shares = database.sql("SELECT gender, sum(exposure) / sum(sum(exposure)) OVER () FROM sums GROUP BY gender")
print(json.dumps(dict(shares.fetchall())))
