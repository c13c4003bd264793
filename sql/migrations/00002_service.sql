-- +goose Up
create table loader.identity (
  id uuid primary key default gen_random_uuid()
);
insert into loader.identity default values;
comment on table loader.identity is 'One row, which tells this database''s notifications from those of any other.';
comment on column loader.identity.id is 'Random; a part of every idempotency key.';

create table loader.deliveries (
  delivery_id     bigint generated always as identity primary key,
  key             text not null,
  destination     text not null,
  event           text not null,
  table_name      text not null,
  day             date not null,
  run_id          bigint,
  state           text not null default 'pending' check (state in ('pending', 'delivered', 'failed')),
  attempts        integer not null default 0,
  last_error      text,
  created_at      timestamptz not null default now(),
  next_attempt_at timestamptz default now(),
  delivered_at    timestamptz,
  body            text not null,
  unique (key, destination)
);
create index deliveries_open on loader.deliveries (destination, delivery_id) where state <> 'delivered';
create index deliveries_by_run on loader.deliveries (run_id);
comment on table loader.deliveries is 'Each notification, once for each destination.';
comment on column loader.deliveries.delivery_id is 'Identifies the delivery; later ones have greater ids.';
comment on column loader.deliveries.key is 'The Idempotency-Key, the same on every attempt.';
comment on column loader.deliveries.destination is 'The destination''s name in the config. Holds no secret.';
comment on column loader.deliveries.event is 'loaded, refused, failed, late or rolled_back.';
comment on column loader.deliveries.table_name is 'The table, with its schema; of a group, the first that the event is about.';
comment on column loader.deliveries.day is 'The day.';
comment on column loader.deliveries.run_id is 'The run that is announced; NULL for a late day.';
comment on column loader.deliveries.state is 'pending, delivered, or failed (for good, until loader resend).';
comment on column loader.deliveries.attempts is 'How often sending has begun.';
comment on column loader.deliveries.last_error is 'Why the latest attempt that failed did so.';
comment on column loader.deliveries.created_at is 'When the notification was enqueued.';
comment on column loader.deliveries.next_attempt_at is 'When it may be sent next; NULL unless it is pending.';
comment on column loader.deliveries.delivered_at is 'When the destination accepted it.';
comment on column loader.deliveries.body is 'The notification, as JSON. Holds no cell values.';

create table loader.sightings (
  table_name    text not null,
  day           date not null,
  location      text not null default '',
  basis         text not null default '',
  listings      text[] not null default '{}',
  content       text not null default '',
  written_at    timestamptz,
  settings      text not null default '',
  outcome       text not null default '' check (outcome in ('', 'taken', 'refused', 'rolled_back', 'failed')),
  run_id        bigint not null default 0,
  failures      integer not null default 0,
  retry_at      timestamptz,
  resting       text not null default '',
  resting_since timestamptz,
  unreadable    timestamptz,
  late_at       timestamptz,
  held          boolean not null default false,
  primary key (table_name, day)
);
create index sightings_held on loader.sightings (table_name, day) where held;
comment on table loader.sightings is 'What the scheduler last saw at each day''s source. BI tools read loader.days instead.';
comment on column loader.sightings.table_name is 'The table, with its schema.';
comment on column loader.sightings.day is 'The day.';
comment on column loader.sightings.location is 'Where the files were looked for.';
comment on column loader.sightings.basis is 'The day''s latest load, rollback or skip at that time.';
comment on column loader.sightings.listings is 'Hashes of the listings under which these bytes have been seen.';
comment on column loader.sightings.content is 'Hash of the files'' checksums.';
comment on column loader.sightings.written_at is 'When the newest of the files was written.';
comment on column loader.sightings.settings is 'Hash of the table''s settings at that time.';
comment on column loader.sightings.outcome is 'taken (loaded, or overruled by a person), refused, rolled_back or failed; empty if no files were seen.';
comment on column loader.sightings.run_id is 'The latest run that tried these files, or 0.';
comment on column loader.sightings.failures is 'Failed runs in a row.';
comment on column loader.sightings.retry_at is 'When a failed run is tried again.';
comment on column loader.sightings.resting is 'Hash of the checksums of changed files whose times do not show the change.';
comment on column loader.sightings.resting_since is 'When those files were first seen.';
comment on column loader.sightings.unreadable is 'When the newest of the files that a failed run could not read was written.';
comment on column loader.sightings.late_at is 'When the day was announced as late.';
comment on column loader.sightings.held is 'Whether a correction waits to be dealt with, which keeps the day watched behind the lookback.';

create table loader.journal_entries (
  entry_id    text primary key,
  replayed_at timestamptz not null default now()
);
comment on table loader.journal_entries is 'The entries of local journals that have reached the run log, so that none does so twice.';
comment on column loader.journal_entries.entry_id is 'Identifies the entry.';
comment on column loader.journal_entries.replayed_at is 'When it reached the run log.';
