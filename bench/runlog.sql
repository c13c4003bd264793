-- A run log of 100 tables with ten runs for each of their last DAYS days. Every tenth table has a gap near its start.
create temp view names as select n, case n when 0 then 'public.orders' else 'public.table_' || n end as table_name from generate_series(0, 99) n;

insert into loader.tables select table_name, current_date - DAYS, 'UTC', '6 hours' from names;

insert into loader.runs (table_name, day, status, mode, trigger, rows_read, inserted, updated, unchanged, bytes, started_at, finished_at, duration_ms, lock_ms, error)
select table_name, day, status, 'swap', 'schedule', rows, inserted, updated, (rows - inserted - updated) * (status = 'loaded')::int, rows * 120,
       started_at, started_at + '3 s', 3000, 2, case status when 'refused' then '1 bad row' end
from generate_series(DAYS, 1, -1) age, generate_series(1, 10) turn, names,
lateral (select current_date - age as day, now() - age * interval '1 day' + turn * interval '1 hour' as started_at,
                case when turn = 5 and (n + age) % 20 = 0 then 'refused' else 'loaded' end as status,
                100000 + (n * 7919 + age * 104729) % 20000 as rows) run,
lateral (select rows * (turn = 1)::int as inserted, (turn > 1 and status = 'loaded')::int * (n + age) % 50 as updated) counts
where (n % 10, age) <> (9, DAYS - 1)
order by age desc, turn, n;

insert into loader.run_files select run_id, 1, format('s3://lake/%s/dt=%s/part-0.parquet', table_name, day), bytes, 'md5:' || md5(run_id::text), rows_read from loader.runs;

insert into loader.day_states (table_name, day, settled, live_run_id, last_run_id, last_status, input_run_id, source, from_pattern, columns, fingerprint, stamp)
select table_name, day, 'loaded', max(run_id), max(run_id), 'loaded', max(run_id), format('s3://lake/%s/dt=%s/', table_name, day), true,
       '{day,order_ref,customer,product,quantity,amount,status}', md5(day::text), md5(table_name)
from loader.runs group by day, table_name order by day;

insert into loader.watermarks select table_name, current_date - case n % 10 when 9 then DAYS else 1 end from names;
