-- +goose Up
create index runs_by_table on loader.runs (table_name, run_id);
create index runs_of_all_tables on loader.runs (day, run_id);
create index runs_by_start on loader.runs (started_at);
create index runs_troubled on loader.runs (run_id) where status in ('refused', 'failed', 'rolled_back');

create table loader.day_totals (
  table_name       text not null,
  day              date not null,
  mode             text,
  rows             bigint,
  loaded_runs      integer not null,
  unchanged_runs   integer not null,
  refused_runs     integer not null,
  failed_runs      integer not null,
  rolled_back_runs integer not null,
  inserted         bigint not null,
  updated          bigint not null,
  unchanged        bigint not null,
  deleted          bigint not null,
  duplicates       bigint not null,
  rejected         bigint not null,
  bytes            bigint not null,
  duration_ms      bigint not null,
  lock_ms          double precision not null,
  primary key (table_name, day)
);
create index day_totals_by_day on loader.day_totals (day);
comment on table loader.day_totals is 'Sums over each day''s runs, which outlast their pruning. BI tools read loader.daily_summary instead.';
comment on column loader.day_totals.table_name is 'The table, with its schema.';
comment on column loader.day_totals.day is 'The day.';
comment on column loader.day_totals.mode is 'Mode of the latest run that succeeded.';
comment on column loader.day_totals.rows is 'inserted + updated + unchanged of the latest run that succeeded.';
comment on column loader.day_totals.loaded_runs is 'Runs that ended as loaded.';
comment on column loader.day_totals.unchanged_runs is 'Runs that ended as unchanged.';
comment on column loader.day_totals.refused_runs is 'Runs that ended as refused.';
comment on column loader.day_totals.failed_runs is 'Runs that ended as failed.';
comment on column loader.day_totals.rolled_back_runs is 'Rollbacks.';
comment on column loader.day_totals.inserted is 'Rows inserted.';
comment on column loader.day_totals.updated is 'Rows updated.';
comment on column loader.day_totals.unchanged is 'Rows that changed nothing.';
comment on column loader.day_totals.deleted is 'Rows deleted.';
comment on column loader.day_totals.duplicates is 'Rows that lost to another with the same key.';
comment on column loader.day_totals.rejected is 'Bad rows, those of refused runs included.';
comment on column loader.day_totals.bytes is 'Size of the files.';
comment on column loader.day_totals.duration_ms is 'Time that the runs took, in milliseconds.';
comment on column loader.day_totals.lock_ms is 'Time for which they held an exclusive lock, in milliseconds.';

insert into loader.day_totals
select table_name, day,
       (array_agg(mode order by run_id desc) filter (where status not in ('refused', 'failed')))[1],
       (array_agg(inserted + updated + unchanged order by run_id desc) filter (where status not in ('refused', 'failed')))[1],
       count(*) filter (where status = 'loaded'), count(*) filter (where status = 'unchanged'), count(*) filter (where status = 'refused'),
       count(*) filter (where status = 'failed'), count(*) filter (where status = 'rolled_back'),
       sum(inserted), sum(updated), sum(unchanged), sum(deleted), sum(duplicates), sum(rejected), sum(bytes),
       coalesce(sum(duration_ms), 0), coalesce(sum(lock_ms), 0)
from loader.runs where status <> 'running' and (trigger, status) <> ('retention', 'loaded') group by 1, 2;

-- +goose StatementBegin
create function loader.add_to_day_totals() returns trigger language plpgsql as $$
declare
  succeeded boolean := new.status not in ('refused', 'failed');
begin
  -- The lock's time is known only after the run's end has been written.
  if old.status = new.status then
    update loader.day_totals set lock_ms = lock_ms + coalesce(new.lock_ms, 0) - coalesce(old.lock_ms, 0)
    where table_name = new.table_name and day = new.day;
    return null;
  end if;
  insert into loader.day_totals as t values (
    new.table_name, new.day, case when succeeded then new.mode end, case when succeeded then new.inserted + new.updated + new.unchanged end,
    (new.status = 'loaded')::int, (new.status = 'unchanged')::int, (new.status = 'refused')::int,
    (new.status = 'failed')::int, (new.status = 'rolled_back')::int,
    new.inserted, new.updated, new.unchanged, new.deleted, new.duplicates, new.rejected, new.bytes,
    coalesce(new.duration_ms, 0), coalesce(new.lock_ms, 0))
  on conflict (table_name, day) do update set
    mode = coalesce(excluded.mode, t.mode), rows = coalesce(excluded.rows, t.rows),
    loaded_runs = t.loaded_runs + excluded.loaded_runs, unchanged_runs = t.unchanged_runs + excluded.unchanged_runs,
    refused_runs = t.refused_runs + excluded.refused_runs, failed_runs = t.failed_runs + excluded.failed_runs,
    rolled_back_runs = t.rolled_back_runs + excluded.rolled_back_runs,
    inserted = t.inserted + excluded.inserted, updated = t.updated + excluded.updated, unchanged = t.unchanged + excluded.unchanged,
    deleted = t.deleted + excluded.deleted, duplicates = t.duplicates + excluded.duplicates, rejected = t.rejected + excluded.rejected,
    bytes = t.bytes + excluded.bytes, duration_ms = t.duration_ms + excluded.duration_ms, lock_ms = t.lock_ms + excluded.lock_ms;
  return null;
end
$$;
-- +goose StatementEnd
-- A day that retention has removed keeps its figures, which are the norm of the days after it.
create trigger add_to_day_totals after insert or update of status, lock_ms on loader.runs
for each row when (new.status <> 'running' and (new.trigger, new.status) <> ('retention', 'loaded'))
execute function loader.add_to_day_totals();

create view loader.daily_summary as
select table_name, day, rows, inserted, updated, deleted, rejected,
       loaded_runs + unchanged_runs + refused_runs + failed_runs + rolled_back_runs as runs,
       refused_runs + failed_runs as troubled_runs, duration_ms, usual_rows, usual_updated, volume_flag, update_flag,
       volume_flag is not null or update_flag is not null as unusual
from loader.day_totals t,
lateral (
  select case when count(*) >= 5 then percentile_disc(0.5) within group (order by rows) end as usual_rows,
         case when count(*) >= 5 then percentile_disc(0.5) within group (order by updated) end as usual_updated,
         case when count(*) filter (where weekday) >= 2 then percentile_disc(0.5) within group (order by rows) filter (where weekday) end as weekday_rows
  from (select rows, updated, (t.day - day) % 7 = 0 as weekday from loader.day_totals
        where table_name = t.table_name and day >= t.day - 28 and day < t.day and rows is not null) earlier
) norm,
lateral (
  -- A quiet Sunday is no news if Sundays are quiet, and neither is chance among a few rows.
  select case when abs(rows - usual_rows) <= 3 * sqrt(usual_rows::float8) then null
              when rows > 2 * usual_rows and rows > 2 * coalesce(weekday_rows, 0) then 'high'
              when 2 * rows < usual_rows and 2 * rows < coalesce(weekday_rows, usual_rows) then 'low' end as volume_flag,
         case when updated > 3 * usual_updated and updated - usual_updated > greatest(5, usual_rows / 50) then 'high'
              when mode = 'upsert' and 3 * updated < usual_updated and usual_updated - updated > greatest(5, usual_rows / 50) then 'low' end as update_flag
) flags;
comment on view loader.daily_summary is 'Each table and day that has had a run, with flags for a day that is far from the 28 before it.';
comment on column loader.daily_summary.table_name is 'The table, with its schema.';
comment on column loader.daily_summary.day is 'The day.';
comment on column loader.daily_summary.rows is 'The day''s volume: the rows that its latest successful run took; NULL if none has succeeded.';
comment on column loader.daily_summary.inserted is 'Rows inserted, over all the day''s runs.';
comment on column loader.daily_summary.updated is 'Rows updated, over all the day''s runs.';
comment on column loader.daily_summary.deleted is 'Rows deleted, over all the day''s runs.';
comment on column loader.daily_summary.rejected is 'Bad rows, over all the day''s runs.';
comment on column loader.daily_summary.runs is 'Runs that have ended.';
comment on column loader.daily_summary.troubled_runs is 'Those of them that were refused or failed.';
comment on column loader.daily_summary.duration_ms is 'Time that the runs took, in milliseconds.';
comment on column loader.daily_summary.usual_rows is 'Median of rows over the 28 days before; NULL if fewer than 5 of them are loaded.';
comment on column loader.daily_summary.usual_updated is 'Median of updated over those days.';
comment on column loader.daily_summary.volume_flag is 'high or low if rows is over twice or under half of both usual_rows and the median for the weekday; else NULL.';
comment on column loader.daily_summary.update_flag is 'high if updated is over three times usual_updated, low if an upsert''s is under a third, and off by more than 2% of usual_rows; else NULL.';
comment on column loader.daily_summary.unusual is 'Whether either flag is set.';
