"""The public views. They join to nothing but small tables, so no planner can make them slow."""

from typing import Any

import sqlalchemy as sa

from abnet.store.serving import serving_view
from abnet.store.tables import Command, StoreTables


def public_views(tables: StoreTables) -> dict[str, sa.Select[Any]]:
    runs, members, users = tables.runs.c, tables.members.c, tables.users.c
    holdouts = tables.published(tables.members).with_only_columns(
        runs.layer, members.user_id, members.cluster_id
    )
    communities = tables.published(
        tables.users, users.user_id, users.community, users.probability, users.community_name
    )
    coefficients = tables.published(tables.coefficients, *list(tables.coefficients.c)[1:])
    # An experiment's frozen communities or, until it has any, the last ones found.
    last_found = tables.latest(Command.COMMUNITIES, Command.ASSIGN)
    is_current = (runs.command == Command.ASSIGN) | runs.run_number.in_(last_found)
    is_last_fit = runs.run_number.in_(tables.latest_with_rows(tables.coefficients))
    return {
        "abnet_holdouts": holdouts.where(members.kind == "holdout").distinct(),
        "abnet_communities": communities.where(users.eligible, is_current),
        "abnet_lcanr": coefficients.where(is_last_fit),
        "abnet_lcanr_communities": communities.where(
            users.eligible, runs.command == Command.LCANR, is_last_fit
        ),
        "abnet_results": _results(tables, tables.effects),
        "abnet_segments": _breakdown(tables, "segments", "segment", "value"),
        "abnet_weeks": _breakdown(tables, "weeks", "week"),
        "abnet_new_users": _breakdown(tables, "new_users"),
        "abnet_serving": serving_view(tables),
        "abnet_assignments": assignments_view(tables),
    }


def assignments_view(tables: StoreTables) -> sa.Select[Any]:
    runs, members = tables.runs.c, tables.members.c
    return tables.published(
        tables.members, members.user_id, members.arm, members.cluster_id, members.community,
        members.probability, runs.as_of.label("assigned_at"), members.phase, members.kind,
        members.community_name,
    ).where(members.kind != "holdout")  # fmt: skip


def _breakdown(tables: StoreTables, kind: str, *keys: str) -> sa.Select[Any]:
    return _results(tables, tables.breakdowns, *keys).where(tables.breakdowns.c.kind == kind)


def _results(tables: StoreTables, table: sa.Table, *keys: str) -> sa.Select[Any]:
    runs, latest = tables.runs.c, tables.latest(Command.ANALYZE).subquery("latest")
    rows = tables.published(
        table,
        runs.published_at.label("analyzed_at"),
        runs.as_of,
        latest.c.run_number.is_not(None).label("is_latest"),
        *(table.c[name] for name in (*keys, *tables.effects.c.keys()[1:])),
    )
    return rows.outerjoin(latest, latest.c.run_number == runs.run_number)
