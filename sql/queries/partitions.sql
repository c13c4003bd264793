-- Relation 0 makes pg_get_expr take no lock, and bounds hold only constants.
select c.oid, n.nspname, c.relname, c.relkind::text, pg_get_expr(c.relpartbound, 0)
from pg_inherits i
join pg_class c on c.oid = i.inhrelid and c.relispartition
join pg_namespace n on n.oid = c.relnamespace
where i.inhparent = to_regclass($1)
order by c.oid
